"""What loops, planners, exports and training do about steps that cannot be trusted."""

import gc

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import Status
from jaxenv.training import PPOConfig, train
from tests.helpers import Fragile, equal, idle_policy, key

TINY = PPOConfig(total_steps=1600, num_steps=4, num_epochs=1, num_minibatches=1, hidden_sizes=(4,))


def some_break(count, num_envs=100):
    """Episodes of four steps, of which the third diverges in the first `count` instances."""
    breaks_at = jnp.where(jnp.arange(num_envs) < count, 3.0, 99.0)
    return jaxenv.vectorize(Fragile(), num_envs, max_episode_steps=4, per_env={"breaks_at": breaks_at})


def test_a_rollout_has_each_status():
    envs = some_break(1, 2)
    _, traj = jaxenv.rollout(envs, envs.reset(key())[0], idle_policy(envs), key(), 3)
    equal(traj.status, [[0, 0], [0, 0], [Status.DIVERGED, 0]])


def test_evaluate_reports_a_few():
    envs = some_break(5)
    with pytest.warns(RuntimeWarning, match=r"5 of 100 episodes ended .* the env diverged"):
        result = jaxenv.evaluate(envs, idle_policy(envs), key(), 100)
    equal(result.status, [Status.DIVERGED] * 5 + [0] * 95)
    equal(result.returns, [2] * 5 + [4] * 95)


@pytest.mark.parametrize(("count", "num_episodes"), [(6, 100), (1, 1)])
def test_evaluate_gives_no_score_if_there_are_many(count, num_episodes):
    envs = some_break(count)
    with pytest.raises(RuntimeError, match=rf"{count} of {num_episodes} episodes .*DIVERGED.* shorter timestep"):
        jaxenv.evaluate(envs, idle_policy(envs), key(), num_episodes)
    assert np.isnan(jax.jit(lambda: jaxenv.evaluate(envs, idle_policy(envs), key(), num_episodes))().returns).all()


def test_training_counts_and_reports_a_few():
    with pytest.warns(RuntimeWarning, match=r"In training, 10 of 402 episodes"):
        run = train(some_break(2), TINY, progress=False)
    equal(run.metrics["untrusted_steps"][:, 0], [2, 2, 4, 2])
    with pytest.warns(RuntimeWarning, match="2 of 100 episodes"):
        run.evaluate(100)
    with pytest.raises(RuntimeError, match="2 of 4 episodes"):
        run.evaluate(4)


def test_training_stops_if_there_are_many_and_keeps_the_run(tmp_path):
    with pytest.raises(RuntimeError, match=r"after iteration 2\. Of late, 20 of 200 episodes .* shorter timestep"):
        train(envs := some_break(10), TINY, run_dir=tmp_path, gif_frames=0, progress=False)
    assert len(jaxenv.training.load(tmp_path, envs).metrics["env_steps"]) == 1


def test_a_long_sound_start_hides_no_fault():
    def curriculum(progress):
        return {"breaks_at": 99.0 if progress.env_steps < 64 * 150 else 3.0}

    envs, config = jaxenv.vectorize(Fragile(), 16, max_episode_steps=4), TINY.replace(total_steps=64 * 155)
    with pytest.raises(RuntimeError, match="after iteration 15"):
        train(envs, config, curriculum=curriculum, progress=False)


def test_a_planner_does_not_escape_costs_by_diverging():
    class Costly(jaxenv.Env):
        observation_space, action_space = jaxenv.spaces.Box(0, 1, ()), jaxenv.spaces.Discrete(2)

        def reset(self, key):
            return jnp.zeros(()), jnp.zeros(())

        def step(self, key, state, action):
            return state, jaxenv.TimeStep(obs=jnp.where(action, jnp.nan, 0.0), reward=-1.0, terminated=False)

    future = jaxenv.planning.simulate(Costly(), key(), jnp.zeros(()), jnp.array([[0, 0, 0], [0, 1, 0]]))
    equal(future.status, [0, Status.DIVERGED])
    equal(future.active, [[1, 1, 1], [1, 1, 0]])
    planner = jaxenv.planning.RandomShooting(Costly(), horizon=3, num_candidates=64)
    equal(planner.plan(key(), jnp.zeros(())).actions, [0, 0, 0])


@pytest.mark.parametrize("action", [2, -1, 2**32 + 1])
def test_an_export_refuses_the_actions_that_gymnasium_refuses(action):
    real, single = gymnasium.make("CartPole-v1"), gymnasium.make("jaxenv/CartPole-v1")
    vector = gymnasium.make_vec("jaxenv/CartPole-v1", 2)
    for env in (real, single, vector):
        env.reset(seed=0)
    with pytest.raises(AssertionError):
        real.unwrapped.step(action)
    for env, bad, good in ((single.unwrapped, action, 1), (vector, np.array([0, action]), np.array([0, 1]))):
        with pytest.raises(ValueError, match=f"is {action}, which is not in Discrete"):
            env.step(bad)
        assert not np.any(env.step(good)[3])  # Nothing is lost.


def test_an_export_truncates_a_step_that_diverges_and_tells_of_it():
    single, vector = jaxenv.to_gymnasium(Fragile(breaks_at=1.0)), jaxenv.to_gymnasium(some_break(1, 2))
    single.reset(), vector.reset()
    with pytest.warns(RuntimeWarning, match="truncated, because the env diverged"):
        obs, *rest, info = single.step(0)
    assert (obs.tolist(), rest, info["status"]) == ([0], [0, False, True], Status.DIVERGED)
    assert all("status" not in vector.step(np.zeros(2, int))[4] for _ in range(2))
    with pytest.warns(RuntimeWarning, match="truncated, because the env diverged"):
        obs, _, _, truncated, info = vector.step(np.zeros(2, int))
    equal([obs[:, 0], truncated, info["status"], info["_status"]], [[2, 3], [1, 0], [Status.DIVERGED, 0], [1, 0]])


def test_an_export_raises_for_a_drawn_value_that_make_refuses():
    envs = jaxenv.to_gymnasium(jaxenv.make_vec("Pendulum-v1", 2, randomize=lambda key: {"m": -1.0}))
    envs.reset()
    with pytest.raises(ValueError, match="a parameter was invalid"):
        envs.step(np.zeros((2, 1), np.float32))


@pytest.mark.every_jax
@pytest.mark.parametrize("loop", ["evaluate", "rollout"])
def test_a_loop_called_from_plain_python_leaves_no_program_behind(loop):
    envs = some_break(0, 2)
    state, client = envs.reset(key())[0], jax.devices()[0].client

    def programs_after_a_call():
        if loop == "evaluate":
            jaxenv.evaluate(envs, idle_policy(envs), key(), 2)
        else:
            jaxenv.rollout(envs, state, idle_policy(envs), key(), 2)
        gc.collect()
        return len(client.live_executables())

    first = programs_after_a_call()
    assert programs_after_a_call() <= first
