"""Envs that hold others, curricula, and the helpers for writing an env."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxenv
from jaxenv import ops, wrappers
from tests.helpers import Counter, Noisy, close, compilations, equal, idle, key, play


class Holder(jaxenv.Env):
    env: jaxenv.Env
    bonus: float = 0.0

    @property
    def observation_space(self):
        return self.env.observation_space

    @property
    def action_space(self):
        return self.env.action_space

    def reset(self, key):
        return self.env.reset(key)

    def step(self, key, state, action):
        state, ts = self.env.step(key, state, action)
        return state, ts.replace(reward=ts.reward + self.bonus)


class Pair(Holder):
    other: jaxenv.Env = Noisy()


def test_a_holder_keeps_the_time_limit_unless_it_has_its_own():
    class Brief(Holder):
        max_episode_steps = 2

    assert Holder(Holder(Counter())).max_episode_steps == 3
    assert Holder(Counter()).replace(env=Counter(max_episode_steps=7)).max_episode_steps == 7
    assert Holder(Counter(), max_episode_steps=None).max_episode_steps is None
    assert Brief(Counter()).max_episode_steps == 2
    assert Pair(Counter(), other=Counter(max_episode_steps=5)).max_episode_steps == 5
    equal(play(jaxenv.vectorize(Holder(Counter()), 1), 4).truncated[:, 0], [False, False, True, False])


@pytest.mark.parametrize("name", ["scale", "env.scale", "env.env.scale"])
@pytest.mark.sampled
def test_per_env_and_randomize_reach_inner_fields(name):
    env = Holder(Holder(Noisy()))
    envs = jaxenv.vectorize(env, 2, per_env={name: jnp.array([2.0, 3.0])})
    state, obs = envs.reset(key())
    equal(obs[:, 1], [2, 3])
    assert envs.instance(state, 1)[0].env.env.scale == 3
    equal(play(jaxenv.vectorize(env, 2, randomize=lambda key: {name: 4.0}), 3).obs[..., 1], np.full((3, 2), 4))


@pytest.mark.parametrize(
    ("env", "per_env", "message"),
    [
        (Pair(Noisy()), {"scale": np.ones(2)}, "could mean 'env.scale' or 'other.scale'"),
        (Holder(Noisy()), {"env.scal": np.ones(2)}, "Did you mean 'env.scale'"),
        (Holder(Noisy()), {"scale": np.ones(2), "env.scale": np.ones(2)}, "names env.scale twice"),
        (Holder(jaxenv.make("CartPole-v1")), {"x_threshold": np.ones(2)}, "cannot vary CartPole.x_threshold"),
        (Holder(jaxenv.make("CartPole-v1")), {"length": np.array([1.0, -1])}, "instance 1.*length must be positive"),
    ],
)
def test_a_bad_inner_field_is_refused(env, per_env, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxenv.vectorize(env, 2, per_env=per_env)


def draw_scale(level, key):
    return {"scale": level + jax.random.uniform(key, maxval=0.5)}


def at_level(level):
    return jaxenv.vectorize(Noisy(end_rate=1.0), 4, randomize=Partial(draw_scale, level))


def test_a_level_that_changes_in_a_scan_holds_from_the_next_reset():
    def step(state, level):
        state, ts = at_level(level).step(state, jnp.zeros((4, 1)))
        return state, jnp.floor(jnp.stack([ts.final_obs[:, 1], ts.obs[:, 1]]))

    _, levels = jax.lax.scan(step, at_level(1.0).reset(key())[0], jnp.array([5.0, 5.0, 7.0]))
    equal(levels, np.repeat([[[1], [5]], [[5], [5]], [[5], [7]]], 4, axis=2))


@pytest.mark.parametrize("number", [float, int, np.float32, jnp.asarray])
@pytest.mark.sampled
def test_a_new_level_in_a_python_loop_compiles_nothing(number):
    state, _ = at_level(number(1)).reset(key())
    actions = idle(at_level(1.0))
    jax.clear_caches()
    for level in (2, 3, 4):
        with compilations() as compiled:
            state, ts = at_level(number(level)).step(state, actions)
        assert bool(compiled) == (level == 2)
        equal(np.floor(ts.obs[:, 1]), np.full(4, level))


def test_a_number_that_randomize_needs_for_a_shape_stays_static():
    def draw(count, key):
        return {"scale": jnp.ones(count).sum()}

    equal(jaxenv.vectorize(Noisy(), 1, randomize=Partial(draw, 3)).reset(key())[1][:, 1], [3])


def test_check_fields():
    class Slippery(Noisy):
        def __check_init__(self):
            jaxenv.check_fields(self, positive=["scale"], probability=["end_rate"])

    for options, message in [({"scale": 0.0}, "scale must be positive"), ({"end_rate": 2.0}, "between 0 and 1")]:
        with pytest.raises(ValueError, match=message):
            Slippery(**options)
    with pytest.raises(ValueError, match="scale must be a number"):
        jaxenv.check_fields(Noisy(np.nan))
    with pytest.raises(TypeError, match="Did you mean 'scale'"):
        jaxenv.check_fields(Noisy(), positive=["scal"])
    assert jax.jit(lambda scale: Slippery(scale).scale)(-1.0) == -1


def test_ops():
    floats = ops.uniform(key(), (10_000,), -1, 3)
    assert -1 <= floats.min() < -0.99 < 2.99 < floats.max() < 3
    close(np.bincount(ops.integers(key(), (30_000,), 3)) / 10_000, np.ones(3), 0.02)
    close(ops.wrap_angle(jnp.array([0.5, 7.0])), [0.5, 7 - 2 * np.pi])


def test_repr_is_one_useful_line():
    envs = wrappers.FrameStack(wrappers.ClipAction(jaxenv.make_vec("Pendulum-v1", 8)), 2)
    assert "\n" not in repr(envs)
    assert all(part in repr(envs) for part in ("FrameStack", "ClipAction", "Pendulum", "8", "200"))
    assert (envs.metadata.name, envs.metadata.render_fps) == ("Pendulum", 30)
    assert envs.unwrapped is envs.envs.envs
