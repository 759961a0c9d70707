"""A step that cannot be trusted says why, is truncated, has finite outputs, and its instance starts anew."""

import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import Status, spaces, wrappers
from tests.helpers import Counter, Fragile, Noisy, close, compilations, equal, idle, key, play


def assert_cut(ts, status, obs_before):
    """For one instance's step."""
    assert (ts.status, ts.truncated, ts.terminated, ts.reward) == (status, True, False, 0)
    equal(ts.final_obs, obs_before)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(ts))


def at(tree, *index):
    return jax.tree.map(lambda x: x[index], tree)


@pytest.mark.every_jax
@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize(("spoils", "value"), [("obs", np.nan), ("obs", -np.inf), ("reward", np.inf)])
def test_an_instance_that_diverges_starts_anew(spoils, value, size):
    env = Fragile(spoils=spoils, value=value, size=size)
    ts = play(jaxenv.vectorize(env, 2, per_env={"breaks_at": jnp.array([3.0, 99.0])}), 7)
    equal(ts.status, np.array([[0, 0, Status.DIVERGED] * 2 + [0], [0] * 7]).T)
    assert_cut(at(ts, 2, 0), Status.DIVERGED, [2] * size)
    equal(ts.obs[:, 0, -1], [1, 2, 0, 1, 2, 0, 1])
    assert (ts.episode_return[2, 0], ts.info["count"][2, 0]) == (2, 0)


def test_the_largest_floats_are_no_fault():
    assert not play(jaxenv.vectorize(Fragile(value=float(np.finfo(np.float32).max), size=40), 2), 4).status.any()


def test_an_episode_that_begins_with_nan_ends_at_once():
    envs = jaxenv.vectorize(Fragile(breaks_at=0.0), 1)
    state, obs = envs.reset(key())
    equal(obs, [[0]])
    assert_cut(at(envs.step(state, idle(envs))[1], 0), Status.DIVERGED, [0])


def test_an_env_can_give_a_status_of_its_own():
    class Solves(Counter):
        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(terminated=state[0] == 2, status=Status.NOT_CONVERGED.where(state[0] == 2))

    assert_cut(at(play(jaxenv.vectorize(Solves(), 1), 2), 1, 0), Status.NOT_CONVERGED, [1])
    with pytest.raises(jaxenv.EnvCheckError, match=r"step 2 of random actions cannot be trusted.*did not converge"):
        jaxenv.check_env(Solves(), num_steps=4)


def test_the_state_that_a_wrapper_shows_is_the_one_before():
    ts = play(wrappers.StateObservation(jaxenv.vectorize(Fragile(), 1)), 3)
    equal(ts.final_obs["env_state"][0][:, 0], [1, 2, 2])


def test_the_status_passes_through_wrappers():
    envs = wrappers.TransformReward(wrappers.ActionRepeat(jaxenv.vectorize(Fragile(), 2), 2), lambda x: -x)
    ts = play(wrappers.FrameStack(envs, 2), 2)
    equal(ts.status[:, 0], [0, Status.DIVERGED])
    equal(ts.reward[:, 0], [-2, 0])


@pytest.mark.parametrize("env_id", ["CartPole-v1", "MountainCar-v0", "FrozenLake-v1", "Taxi-v4"])
@pytest.mark.parametrize("action", [-1, 100, 2**32 + 1])
def test_a_known_action_outside_the_space_is_refused(env_id, action):
    env, envs = jaxenv.make(env_id), jaxenv.make_vec(env_id, 2)
    with pytest.raises(ValueError, match=rf"action is {action}, which is not in Discrete"):
        env.step(key(), jax.eval_shape(env.reset, key())[0], action)
    for each in (envs, wrappers.ActionRepeat(envs, 2)):
        with pytest.raises(ValueError, match=rf"action of instance 1 is {action}, which is not in Discrete"):
            each.step(jax.eval_shape(each.reset, key())[0], np.array([0, action]))


def test_the_action_of_an_instance_that_is_left_out_means_nothing():
    envs = jaxenv.vectorize(Counter(), 2)
    _, ts = envs.step(envs.reset(key())[0], np.array([0, -1]), np.array([True, False]))
    assert not ts.status.any()
    assert not ts.done.any()


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Discrete(3, start=-1), -1, 2),
        (spaces.Discrete(2), np.uint32(1), np.uint32(2**32 - 1)),
        (spaces.Discrete(2), np.int64(1), np.int64(2**32 + 1)),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 2]), np.array([2, 2])),
        (spaces.MultiBinary(2), np.array([1, 0]), np.array([257, 0])),
        (spaces.Box(-1, 1, (2,)), np.array([5.0, 0.0]), np.array([0.0, np.nan])),
        (spaces.Box(-1, 1, (20,)), np.zeros(20), np.r_[np.zeros(19), np.inf]),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, ())), {"a": 1, "b": 0.5}, {"a": 2, "b": 0.5}),
    ],
)
def test_under_jit_an_invalid_action_is_flagged(space, good, bad):
    class Takes(Counter):
        action_space = space

    with jax.enable_x64(True):
        envs = jaxenv.vectorize(Takes(), 2)
        actions = jax.tree.map(lambda *x: np.array(x), good, bad)
        ts = jax.device_get(jax.jit(envs.step)(envs.reset(key())[0], actions)[1])
    assert ts.status[0] == Status.OK
    assert_cut(at(ts, 1), Status.INVALID_ACTION, [0])


def test_a_wrapper_with_choices_of_its_own_flags_what_is_none_of_them():
    class Buttons(wrappers.Wrapper):
        action_space = spaces.Discrete(3)

        def on_action(self, key, memory, action):
            return memory, jnp.array([[-1.0], [0.0], [1.0]])[action]

    envs = Buttons(jaxenv.vectorize(Noisy(end_rate=0.0), 2))
    state, obs = envs.reset(key())
    _, ts = jax.jit(envs.step)(state, jnp.array([2, 3]))
    assert (ts.status[0], ts.done[0]) == (Status.OK, False)
    assert_cut(at(ts, 1), Status.INVALID_ACTION, obs[1])
    assert ts.obs[1, 0] != obs[1, 0]


def checked_by(check, method="__check_init__"):
    return type("Checked", (Noisy,), {method: check})(end_rate=1.0)


def plain_python(env):
    if not 0.25 < env.scale <= 1.5:
        raise ValueError(f"scale is {env.scale:.2f}.")


def numpy_and_assert(env):
    assert np.all(np.isfinite(env.scale)), "It must be finite."
    assert np.abs(env.scale - 1) < 0.5, "It must be near 1."


def guarded_against_tracers(env):
    if isinstance(env.scale, float) and (env.scale < 0 or env.scale > 2 * env.end_rate):
        raise ValueError("It must be from 0 to twice end_rate.")


def with_a_gap(env):
    if env.scale > 0 and abs(env.scale - 0.5) < 0.25:
        raise ValueError("It must not be near a half.")


def by_the_helper(env):
    jaxenv.check_fields(env, positive=["scale"])


def draw_scale(key):
    return {"scale": 1 + jax.random.normal(key)}


def is_refused_by_make(env, scale):
    try:
        env.replace(scale=float(scale))
    except (ValueError, AssertionError):
        return True
    return False


@pytest.mark.parametrize(
    ("check", "method"),
    [
        (plain_python, "__post_init__"),
        pytest.param(numpy_and_assert, "__check_init__", marks=pytest.mark.every_jax),
        *((check, "__check_init__") for check in (guarded_against_tracers, with_a_gap, by_the_helper)),
    ],
)
def test_a_drawn_value_is_flagged_exactly_if_make_would_refuse_it(check, method):
    env = checked_by(check, method)
    envs = jaxenv.vectorize(env, 16, randomize=draw_scale)
    ts = jax.jit(lambda: play(envs, 20))()
    refused = np.vectorize(lambda scale: is_refused_by_make(env, scale))(ts.final_obs[..., 1])
    assert 5 < refused.sum() < 300
    equal(ts.status, np.where(refused, Status.INVALID_PARAMETER, 0))


def test_traced_values_of_per_env_and_of_make_are_flagged_too():
    env, scales = checked_by(by_the_helper), jnp.array([1.0, -1.0])
    each = jax.jit(lambda scales: play(jaxenv.vectorize(env, 2, per_env={"scale": scales}), 1).status[0])(scales)
    swept = jax.vmap(lambda scale: play(jaxenv.vectorize(env.replace(scale=scale), 1), 1).status[0, 0])(scales)
    equal([each, swept], [[0, Status.INVALID_PARAMETER]] * 2)


def test_the_checks_of_a_held_env_apply():
    class Holder(Noisy):
        env: jaxenv.Env = jaxenv.field(kw_only=True)

    envs = jaxenv.vectorize(Holder(env=checked_by(plain_python)), 1, randomize=lambda key: {"env.scale": 2.0})
    equal(jax.jit(lambda: play(envs, 1).status)(), Status.INVALID_PARAMETER)


def test_a_check_that_cannot_be_followed_is_refused_unless_it_reads_other_fields():
    env = checked_by(lambda env: math.log(env.scale))
    with pytest.raises(TypeError, match=r"cannot be applied to what randomize draws.*Python number.*check_fields"):
        jaxenv.vectorize(env, 2, randomize=draw_scale)
    assert not play(jaxenv.vectorize(env, 2, randomize=lambda key: {"end_rate": 0.5}), 2).status.any()


@pytest.mark.parametrize("varied", [{"randomize": draw_scale}, {"per_env": {"scale": np.ones(2)}}])
def test_a_field_that_is_computed_from_a_varied_one_is_refused(varied):
    env = checked_by(lambda env: object.__setattr__(env, "end_rate", env.scale / 2), "__post_init__")
    with pytest.raises(TypeError, match=r"computes end_rate from a parameter.*Make it a property"):
        jaxenv.vectorize(env, 2, **varied)


def test_envs_with_checks_pickle_and_share_their_compiled_step():
    def pendulums(g):
        return jaxenv.make_vec("Pendulum-v1", 2, g=g, per_env={"m": jnp.array([1.0, 2.0])})

    state, actions = pendulums(9.0).reset(key())[0], jnp.zeros((2, 1))
    first, copy, other = pendulums(9.0).step(state, actions), pickle.loads(pickle.dumps(pendulums(9.0))), pendulums(8.0)
    with compilations() as events:
        close(copy.step(state, actions)[1].obs, first[1].obs)
        other.step(state, actions)
    assert not events


def test_an_array_for_a_parameter_that_is_one_number_names_the_way_out():
    with pytest.raises(ValueError, match=r"make the env with one of shape \(2,\), such as np.ones"):
        jaxenv.make_vec("InvertedPendulum-v5", 4, randomize=lambda key: {"mass_scale": jnp.ones(2)})
