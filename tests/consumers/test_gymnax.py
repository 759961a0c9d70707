import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rejax
from gymnax.wrappers.gym import GymnaxToVectorGymWrapper

import jaxenv
from jaxenv import wrappers
from tests.exports.cases import FILMED_FINAL, FILMED_OBS, FILMED_REWARDS, counts_in, flat_and_filmed
from tests.helpers import Counter, Fragile, Noisy, equal, key, run_export_snippet


@pytest.fixture(params=["bare", "wrapped"])
def form(request):
    """Gives an env in one of the two forms that the export takes."""
    if request.param == "bare":
        return lambda env: env
    return lambda env: wrappers.FlattenObservation(jaxenv.vectorize(env, 1))


def play(env, num_steps, action=0, params=None, seed=0):
    """The results of each step, without the state."""

    def step(state, key):
        obs, state, *rest = env.step(key, state, action, params)
        return state, (obs, *rest)

    first_key, steps_key = jax.random.split(key(seed))
    return jax.lax.scan(step, env.reset(first_key, params)[1], jax.random.split(steps_key, num_steps))[1]


@pytest.mark.parametrize("five_values", [False, True])
def test_endings_under_vmap_over_parameters(five_values, form):
    env = jaxenv.to_gymnax(form(Counter()), five_values=five_values)

    def endings(goal):
        obs, _, *flags, info = play(env, 3, params=env.default_params.replace(env=form(Counter(goal=goal))))
        return obs[:, 0], info["final_observation"][:, 0], flags

    obs, final, flags = jax.vmap(endings)(jnp.array([2.0, 3.0, 9.0]))
    equal(obs, [[1, 0, 1], [1, 2, 0], [1, 2, 0]])
    equal(final, [[1, 2, 1], [1, 2, 3], [1, 2, 3]])
    equal(flags, [obs == 0] if five_values else [[[0, 1, 0], [0, 0, 1], [0, 0, 0]], [[0, 0, 0], [0, 0, 1], [0, 0, 1]]])


def test_gradients_pass_as_in_gymnaxs_own_env(form):
    def slopes(env):
        params = env.default_params
        state = env.reset(key(), params)[1]
        obs, reward = jax.jacobian(lambda action: env.step(key(), state, action, params)[:3:2])(jnp.ones(1))
        return bool(obs.any()), bool(reward.any())

    assert (
        slopes(jaxenv.to_gymnax(form(jaxenv.make("Pendulum-v1"))))
        == slopes(gymnax.make("Pendulum-v1")[0])
        == (False, True)
    )


def test_the_methods_without_auto_reset():
    env = jaxenv.to_gymnax(Counter(goal=1.0))
    obs, state, reward, terminated, _ = env.step_env(key(), env.reset_env(key(), env.default_params)[1], 0)
    assert (obs[0], reward, terminated, env.is_terminated(state), env.is_truncated(state)) == (1, 1, True, True, False)


def test_under_gymnaxs_gym_wrapper(form):
    envs = GymnaxToVectorGymWrapper(jaxenv.to_gymnax(form(Counter())), num_envs=2)
    envs.reset(seed=0)
    equal([envs.step(jnp.zeros(2, int))[0][:, 0] for _ in range(4)], [[1, 1], [2, 2], [0, 0], [1, 1]])


def test_rejax_ppo_learns_the_lander():
    env = jaxenv.to_gymnax(jaxenv.make("LunarLander-v3"), five_values=True)
    sizes = {"num_envs": 64, "num_steps": 64, "num_epochs": 4, "total_timesteps": 409_600, "eval_freq": 409_600}
    ppo = rejax.PPO.create(env=env, learning_rate=2e-3, gamma=0.995, skip_initial_evaluation=True, **sizes)
    _, (_, returns) = jax.jit(ppo.train)(jax.random.PRNGKey(0))
    assert returns[-1].mean() > 0  # Random actions get -180.


def test_rejax_sac_learns_from_dict_observations_as_in_the_manual():
    with jax.numpy_rank_promotion("allow"):  # Rejax's SAC needs it.
        returns = run_export_snippet("gymnax")["returns"]
    assert returns[0].mean() < 200 < 500 < returns[-1].mean()


class TwoLives(Counter):
    def step(self, key, state, action):
        state, ts = super().step(key, state, action)
        return state, ts.replace(terminated=ts.obs[0] >= 1, info={"game_goes_on": ts.obs[0] == 1})


def test_a_game_that_goes_on_is_not_reset(form):
    env = jaxenv.to_gymnax(form(TwoLives()))
    state, seen = env.reset(key())[1], []
    for _ in range(3):
        obs, state, _, terminated, *_ = env.step(key(), state, 0)
        seen.append((obs.item(), terminated.item()))
    assert seen == [(1, True), (0, True), (1, True)]


def test_repeats_pixels_stacks_and_flattening_under_vmap():
    env = jaxenv.to_gymnax(flat_and_filmed())
    obs, reward, _, truncated, info = jax.vmap(lambda seed: play(env, 4, jnp.zeros(1), seed=seed))(jnp.arange(3))
    assert obs.shape[2:] == env.observation_space().shape
    equal([counts_in(obs), counts_in(info["final_observation"])], [[FILMED_OBS] * 3, [FILMED_FINAL] * 3])
    equal([reward, truncated], [[FILMED_REWARDS] * 3, [[0, 0, 1, 0]] * 3])


@pytest.mark.parametrize("limit", [2, 5])
def test_the_time_limit_is_that_of_the_params(limit, form):
    env = jaxenv.to_gymnax(form(Counter()))
    params = env.default_params.replace(max_steps_in_episode=limit)
    equal(play(env, 10, params=params)[3], np.arange(1, 11) % limit == 0)


class Jitter(wrappers.Wrapper):
    def on_step(self, key, memory, ts):
        return memory, ts.replace(info={"jitter": jax.random.uniform(key)})


def test_a_wrapped_step_and_its_reset_draw_from_the_key_alone():
    env = jaxenv.to_gymnax(Jitter(jaxenv.vectorize(Noisy(end_rate=1.0), 1)))
    state = env.step(key(1), env.reset(key(0))[1], jnp.zeros(1))[1]

    def draws(key):
        obs, _, reward, *_, info = env.step(key, state, jnp.zeros(1))
        return jnp.stack([obs[0], reward, info["jitter"]])

    drawn = jax.vmap(draws)(keys := jax.random.split(key(2), 50))
    assert len(np.unique(drawn)) == 150
    equal(draws(keys[7]), drawn[7])


def test_a_step_that_cannot_be_trusted_is_truncated(form):
    obs, _, _, truncated, info = play(jaxenv.to_gymnax(form(Fragile(breaks_at=2.0))), 3)
    equal([obs[:, 0], truncated, info["status"]], [[1, 0, 1], [0, 1, 0], [0, jaxenv.Status.DIVERGED, 0]])


def test_frozen_statistics_are_taken_and_running_ones_refused():
    for normalizer in (wrappers.NormalizeReward, wrappers.NormalizeObservation):
        with pytest.raises(ValueError, match=f"statistics of {normalizer.__name__}"):
            jaxenv.to_gymnax(wrappers.FrameStack(normalizer(jaxenv.vectorize(Counter(), 1)), 2))
    envs = wrappers.NormalizeObservation(jaxenv.vectorize(Counter(), 4))
    state = envs.step(envs.reset(key())[0], jnp.zeros(4, int))[0]
    env = jaxenv.to_gymnax(envs.frozen(state, onto=jaxenv.vectorize(Counter(), 1)))
    np.testing.assert_allclose(play(env, 3)[0][:, 0], [1, 3, -1], rtol=1e-5)


def test_what_cannot_be_mapped_is_refused():
    with jaxenv.from_gym("CartPole-v1", 1) as envs, pytest.raises(TypeError, match="needs native envs"):
        jaxenv.to_gymnax(wrappers.FrameStack(envs, 2))
    with pytest.raises(ValueError, match="Make them with num_envs=1"):
        jaxenv.to_gymnax(jaxenv.vectorize(Counter(), 2))
    with pytest.raises(ValueError, match="Leave devices out"):
        jaxenv.to_gymnax(jaxenv.vectorize(Counter(), 1, devices=jax.devices()[0]))
    env = jaxenv.to_gymnax(jaxenv.vectorize(Counter(), 1))
    with pytest.raises(TypeError, match="has no step_env"):
        env.step_env(key(), env.reset(key())[1], 0)


def test_the_time_in_the_state_moves_the_limit(form):
    env = jaxenv.to_gymnax(form(Counter()))
    state = env.reset(key())[1]
    assert [bool(env.step(key(), state._replace(time=jnp.int32(time)), 0)[4]) for time in (1, 2)] == [False, True]
