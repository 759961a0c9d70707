import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs import training
from brax.training.agents.ppo import networks, networks_vision
from brax.training.agents.ppo import train as ppo
from brax.training.agents.ppo.losses import compute_gae
from brax.training.agents.sac import train as sac

import jaxenv
from jaxenv import wrappers
from tests.exports.cases import ENDINGS, FILMED_FINAL, FILMED_OBS, FILMED_REWARDS, Guessing, Steered, filmed
from tests.helpers import Noisy, close, equal, key, python, snippets

BRIEFLY = {"num_timesteps": 64, "num_envs": 8, "batch_size": 8, "num_minibatches": 1, "num_eval_envs": 4}


def play(env, num_steps, count=2, action=0.0):
    """The states after each step of a batch, by instance."""

    def step(state, _):
        return (env.step(state, jnp.full((count, env.action_size), action)),) * 2

    states = jax.lax.scan(step, env.reset(jax.random.split(jax.random.PRNGKey(0), count)), length=num_steps)[1]
    return jax.tree.map(lambda x: np.swapaxes(x, 0, 1), jax.device_get(states))


def batch(env, **options):
    env = jaxenv.to_brax(env)
    return env.wrap(env, **options)


@pytest.mark.parametrize("goal", ENDINGS)
def test_endings_and_totals(goal):
    (length, terminated, _), states = ENDINGS[goal], play(batch(Steered(goal=goal)), 6)
    counts = np.arange(6) % length + 1
    done, totals = counts == length, states.info["episode_metrics"]
    equal([states.obs[1, :, 0], states.info["final_obs"][1, :, 0]], [counts % length, counts])
    equal([states.done[1], states.info["episode_done"][1]], [done] * 2)
    equal(states.info["truncation"][1], done & (not terminated))
    equal([totals["sum_reward"][1], totals["length"][1], totals["cost"][1]], [counts, counts, [1] * 6])


def test_braxs_targets_never_take_a_time_out_for_a_failure():
    states, values = play(batch(Steered()), 3), jnp.array([[0.0], [1.0], [2.0]])
    truncation, done = states.info["truncation"][:1].T, states.done[:1].T
    targets, _ = compute_gae(truncation, done * (1 - truncation), states.reward[:1].T, values, jnp.zeros(1), 0.0, 0.5)
    equal(targets[:, 0], [1.5, 2, 2])  # Brax leaves that step out, so its target is its value.


def test_every_reset_is_a_fresh_draw():
    envs = jaxenv.vectorize(Noisy(end_rate=1.0), 1, randomize=lambda key: {"scale": Noisy().reset(key)[0]})
    assert len(np.unique(play(batch(envs), 50, count=4).obs)) == 400


@pytest.mark.parametrize(("length", "repeats", "rewards"), [(2, 1, [1, 1]), (5, 1, [1] * 5), (5, 2, [2, 2, 1])])
def test_the_trainers_episode_length_and_action_repeat_hold(length, repeats, rewards):
    states = play(batch(Steered(), episode_length=length, action_repeat=repeats), len(rewards))
    equal([states.reward[0], states.info["steps"][0]], [rewards, np.cumsum(rewards)])
    equal(states.info["truncation"][0], np.cumsum(rewards) == length)


def test_actions_from_minus_one_to_one_span_the_tasks():
    equal([play(batch(Steered()), 1, action=x).metrics["action"][0, 0] for x in (-1.0, 0.0, 1.0)], [-2, 1, 4])


def test_a_step_that_cannot_be_trusted_is_a_time_out():
    states = play(batch(Steered()), 1, action=np.nan)
    equal([states.done, states.info["truncation"], states.metrics["untrusted_steps"]], 1)


def test_one_instance_steps_and_is_drawn():
    env = jaxenv.to_brax(Steered())
    first = jax.jit(env.reset)(key())
    second = jax.jit(env.step)(first, jnp.zeros(1))
    assert (env.observation_size, env.action_size, env.episode_length, second.obs.tolist()) == (1, 1, 3, [1])
    equal([frame.mean() for frame in env.render([first.pipeline_state, second.pipeline_state])], [0, 1])


def test_pictures_have_their_frames_as_channels():
    env = batch(filmed())
    states = play(env, 4)
    assert env.observation_size == {"pixels/view": (8, 9, 6)}
    for obs, counts in [(states.obs, FILMED_OBS), (states.info["final_obs"], FILMED_FINAL)]:
        close(255 * obs["pixels/view"][1, :, 0, 0, ::3], counts)
    equal(states.reward[1], FILMED_REWARDS)


@pytest.mark.slow
def test_pictures_reach_braxs_cnn_and_whole_episodes_its_evaluator():
    env, factory = jaxenv.to_brax(filmed()), networks_vision.make_ppo_networks_vision
    options = {"vision": True, "augment_pixels": True, "network_factory": factory, **BRIEFLY}
    *_, metrics = ppo.train(env, episode_length=env.episode_length, wrap_env_fn=env.wrap, **options)
    assert [metrics[f"eval/{name}"] for name in ("episode_reward", "avg_episode_length", "episode_cost")] == [5, 5, 1]


@pytest.mark.slow
def test_the_critic_gets_its_own_observation_on_several_devices():
    env, logged = jaxenv.to_brax(wrappers.FrameStack(jaxenv.vectorize(Guessing(), 1), 2)), {}
    obs = env.reset(key()).obs
    equal(np.append(obs["state"], obs["privileged_state"]), [2, 3, 2, 3, 0, 1, 0, 1, *[7] * 6])
    _, (_, policy, value), _ = ppo.train(
        env,
        episode_length=env.episode_length,
        wrap_env_fn=env.wrap,
        network_factory=functools.partial(networks.make_ppo_networks, value_obs_key="privileged_state"),
        normalize_observations=True,
        num_resets_per_eval=2,
        log_training_metrics=True,
        training_metrics_steps=1,
        progress_fn=lambda _, metrics: logged.update(metrics),
        **BRIEFLY,
    )
    assert [len(each["params"]["hidden_0"]["kernel"]) for each in (policy, value)] == [8, 6]
    assert logged["episode/length"] == logged["eval/avg_episode_length"] == 4


def test_braxs_own_wrappers_are_refused():
    with pytest.raises(TypeError, match=r"Pass wrap_env_fn=env\.wrap"):
        play(training.wrap(jaxenv.to_brax(Steered())), 1)


def test_what_brax_cannot_take_is_refused():
    with pytest.raises(TypeError, match="give a vector of floats"):
        jaxenv.to_brax(jaxenv.make("CartPole-v1"))
    with jaxenv.from_gym("Pendulum-v1", 1) as envs, pytest.raises(TypeError, match="needs native envs"):
        jaxenv.to_brax(envs)
    with pytest.raises(ValueError, match="statistics of NormalizeObservation"):
        jaxenv.to_brax(wrappers.NormalizeObservation(jaxenv.vectorize(Steered(), 1)))
    env = jaxenv.to_brax(Steered())
    with pytest.raises(ValueError, match="randomize="):
        sac.train(env, 100, 3, wrap_env_fn=env.wrap, num_envs=4, randomization_fn=lambda sys, rng: (sys, None))
    with pytest.raises(TypeError, match="wrap is for what to_brax returns"):
        env.wrap(training.VmapWrapper(env))


@pytest.mark.slow
@pytest.mark.parametrize("label", ["brax_ppo", "brax_sac"])
def test_brax_learns_as_in_the_manual(label, tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # It needs the optimiser.
    result = python(tmp_path, "-c", snippets("docs/exports.md", label) + "print(metrics['eval/episode_reward'])")
    assert float(result.stdout.split()[-1]) > 500  # Random actions get under 200 in both.


def test_a_write_to_the_steps_moves_the_time_limit():
    env = jaxenv.to_brax(Steered())
    env = env.wrap(env)
    state = env.reset(jax.random.split(key(), 2))
    state.info["steps"] = jnp.array([0.0, 2.0])
    for done in [0, 1], [0, 0], [1, 0]:
        state = jax.jit(env.step)(state, jnp.zeros((2, 1)))
        equal(state.done, done)
