import dataclasses
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces
from tests.helpers import Counter, Noisy, close, key


class Everything(Counter):
    mass: float = 1.0
    weights: jax.Array = np.ones(3)
    size: int = 2
    windy: bool = False
    name: str = "a"
    limit: float = 5.0
    pinned: float = jaxenv.field(default=1.0, static=True)
    coins: int = jaxenv.field(default=3, static=False)

    @property
    def observation_space(self):
        return spaces.Box(0, self.bound(), (1,))

    def bound(self):
        return 2 * self.limit


def leaf_names(env):
    return {path[0].name for path, _ in jax.tree.leaves_with_path(env)}


def test_floats_and_arrays_are_leaves_unless_a_space_reads_them():
    assert leaf_names(Everything()) == {"goal", "mass", "weights", "coins"}


def test_an_int_given_for_a_float_is_still_a_leaf():
    chex.assert_trees_all_equal_structs(Everything(mass=2), Everything())


def test_only_static_fields_compile_again():
    read = jax.jit(chex.assert_max_traces(lambda env: env.mass * env.size, 1))
    assert read(Everything()) == 2
    assert read(Everything(mass=3, weights=np.zeros(3), coins=4)) == 6
    with pytest.raises(AssertionError, match="is traced > 1 times"):
        read(Everything(size=5))


def test_grad_reaches_a_field():
    def speed(g):
        env = jaxenv.make("Pendulum-v1").replace(g=g)
        state = env.reset(key())[0]._replace(theta=jnp.float32(1.0))
        return env.step(key(), state, jnp.zeros(1))[0].theta_dot

    close(jax.grad(speed)(10.0), 1.5 * np.sin(1.0) * 0.05)


def test_an_unannotated_override_sets_the_default():
    class Longer(Everything):
        max_episode_steps = 7
        pinned = 2.0
        goal = 4

    assert (Longer().max_episode_steps, Longer().goal, Longer(goal=5.0).goal) == (7, 4.0, 5.0)
    assert leaf_names(Longer()) == leaf_names(Everything())
    assert Everything().pinned == 1.0


def test_the_time_limit_stays_keyword_only_when_annotated_again():
    class Limited(Counter):
        max_episode_steps: int = 9
        reach: float = 1.0

    assert (Limited(2.0, 3.0).reach, Limited(2.0, 3.0).max_episode_steps) == (3.0, 9)


def test_an_array_that_a_space_reads_is_static_by_value():
    class Bounded(Counter):
        high: np.ndarray = np.ones(2)

        @property
        def observation_space(self):
            return spaces.Box(0, self.high)

    chex.assert_trees_all_equal_structs(Bounded(), Bounded(high=np.ones(2)))
    assert jax.tree.structure(Bounded()) != jax.tree.structure(Bounded(high=np.full(2, 2.0)))


def test_an_env_inside_another_keeps_its_leaves():
    class Outer(Counter):
        inner: jaxenv.Env = jaxenv.make("Pendulum-v1")

        @property
        def observation_space(self):
            return self.inner.observation_space

    assert 10.0 in jax.tree.leaves(Outer())


def test_envs_are_frozen_values():
    env = Everything()
    with pytest.raises(dataclasses.FrozenInstanceError):
        env.mass = 2.0
    assert env.replace(mass=2.0).mass == 2.0
    assert env.mass == 1.0
    assert env == pickle.loads(pickle.dumps(env)) != env.replace(mass=2.0)
    assert hash(env) == hash(Everything())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mas": 1.0}, "Did you mean 'mass'"),
        ({"mass": "heavy"}, "mass must be of type float"),
        ({"windy": "False"}, "windy must be of type bool"),
        ({"size": 2.5}, "size must be of type int"),
        ({"max_episode_steps": 0}, "max_episode_steps must be at least 1"),
    ],
)
def test_bad_parameters_are_refused(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Everything().replace(**changes)


@pytest.mark.parametrize("name", ["limit", "pinned"])
def test_a_traced_value_for_a_static_field_is_refused(name):
    with pytest.raises(TypeError, match=f"Everything.{name} is static"):
        jax.jit(lambda value: Everything(**{name: value}).mass)(1.0)


def test_a_derived_value_cannot_be_stored_beside_the_fields():
    class Stale(Counter):
        def __post_init__(self):
            object.__setattr__(self, "double", 2 * self.goal)

    with pytest.raises(TypeError, match=r"stores 'double'.*property"):
        Stale()


def test_a_missing_method_is_named():
    class Empty(jaxenv.Env):
        pass

    with pytest.raises(TypeError, match=r"abstract.*step"):
        Empty()


def test_a_timestep_turns_scalars_into_arrays_and_is_no_tuple():
    ts = jaxenv.TimeStep(obs=1.0, reward=1, terminated=True, info={"n": 2})
    assert all(isinstance(leaf, jax.Array) and not leaf.weak_type for leaf in jax.tree.leaves(ts))
    chex.assert_type([ts.reward, ts.terminated, ts.truncated], [jnp.float32, bool, bool])
    assert ts.done
    assert not ts.truncated
    with pytest.raises(TypeError, match="not a tuple"):
        _, _ = ts
    with pytest.raises(TypeError):
        jaxenv.TimeStep(1.0, 1.0, True)


def test_a_subclass_sets_the_defaults_of_each_of_its_bases():
    class Both(Counter, Noisy):
        goal = 5.0
        scale = 2.0

    assert (Both().goal, Both().scale) == (5, 2)
