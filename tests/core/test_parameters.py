"""A value that a field cannot take is refused, whichever way it comes."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from tests.helpers import Counter, equal, idle, key


class Declared(Counter):
    span: tuple[float, float] = (0.0, 1.0)
    written_as_text: "tuple[float, float]" = (0.0, 1.0)
    sizes: tuple[int, ...] = (1,)
    rewards: Sequence[float] = (1.0,)
    cap: float | None = None
    loose: tuple[int, int] = (0.5, 1, 2)


@pytest.mark.parametrize(
    "values",
    [
        {"span": (1.0, 2.0, 3.0)},
        {"span": "12"},
        {"span": 1.0},
        {"span": (None, 1.0)},
        {"span": np.ones(3)},
        {"written_as_text": (1.0,)},
        {"sizes": (1, 2.5)},
        {"rewards": ["a"]},
        {"cap": "high"},
        {"goal": np.array(["1"])},
        {"goal": np.array(1j)},
    ],
    ids=str,
)
def test_a_value_of_another_kind_than_declared_is_refused(values):
    with pytest.raises(TypeError, match=rf"Declared\.{min(values)} must be of type"):
        Declared(**values)


@pytest.mark.parametrize("values", [{"span": [0, np.inf]}, {"span": np.ones(2)}, {"sizes": ()}, {"loose": 3}], ids=str)
def test_a_value_that_can_stand_for_the_declared_kind_is_kept(values):
    equal(getattr(Declared(**values), min(values)), *values.values())


@pytest.mark.parametrize(
    ("env_id", "name", "good", "bad"),
    [
        ("InvertedPendulum-v5", "mass_scale", 1.0, 0.0),
        ("FrozenLake-v1", "success_rate", 0.5, 2.0),
        ("LunarLander-v3", "gravity", -10.0, -100.0),
        ("Pendulum-v1", "m", 1.0, 0.0),
        ("CartPole-v1", "masspole", 0.0, -1.0),
        ("Acrobot-v1", "link_moi", 1.0, -1.0),
        ("MountainCar-v0", "force", 1.0, np.nan),
        ("Driving-v0", "dt", 0.1, 0.0),
    ],
)
def test_per_env_refuses_what_make_refuses(env_id, name, good, bad):
    with pytest.raises(ValueError, match=f"{name} must be"):
        jaxenv.make(env_id, **{name: bad})
    values = np.where(np.arange(1000) == 777, bad, good)
    with pytest.raises(ValueError, match=f"per_env gives instance 777 .*{name} must be"):
        jaxenv.make_vec(env_id, 1000, per_env={name: values})


def test_known_values_are_checked_under_jit_and_traced_ones_pass():
    def masses(m):
        envs = jaxenv.make_vec("Pendulum-v1", 2, per_env={"m": m})
        return envs.instance(envs.reset(key())[0], 1)[0].m

    assert jax.jit(masses)(np.array([1.0, 2.0])) == 2
    with pytest.raises(ValueError, match="m must be positive"):
        jax.jit(lambda: masses(np.array([1.0, -2.0])))()


def test_a_reset_refuses_what_randomize_drew_wrongly():
    envs = jaxenv.make_vec("Pendulum-v1", 16, randomize=lambda key: {"m": jax.random.uniform(key, minval=-1)})
    with pytest.raises(ValueError, match=r"randomize gives instance .*m must be positive"):
        envs.reset(key())


def test_a_tuple_field_takes_a_row_for_each_instance_or_an_array_for_each_part():
    rows = np.array([[0.0, 1], [2, 3]])
    for given in (rows, tuple(rows.T)):
        envs = jaxenv.vectorize(Declared(), 2, per_env={"span": given})
        assert envs.instance(envs.reset(key())[0], 1)[0].span == (2, 3)


@pytest.mark.parametrize(
    ("per_env", "message"),
    [
        ({"span": np.ones((2, 3))}, r"one array of shape \(2, 2\)"),
        ({"span": [[0, 1], [2, 3]]}, r"one array of shape \(2, 2\)"),
        ({"goal": ["left", "right"]}, "must be an array of numbers"),
        ({"goal": {"a": 1}}, "must be an array of numbers"),
        ({"goal": np.ones(2, complex)}, "must hold real numbers"),
    ],
)
def test_per_env_values_of_another_form_are_refused(per_env, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxenv.vectorize(Declared(), 2, per_env=per_env)


def test_several_numbers_for_a_float_are_explained():
    with pytest.raises(TypeError, match=r"pass them as np\.array"):
        jaxenv.make("InvertedPendulum-v5", mass_scale=[1.0, 2.0])
    envs = jaxenv.make_vec("Pendulum-v1", 4, g=jnp.ones(4))
    with pytest.raises((TypeError, ValueError), match=r"pass it as per_env=\{'g': values\}"):
        envs.step(envs.reset(key())[0], idle(envs))


def test_a_time_limit_may_be_longer_than_any_episode():
    envs = jaxenv.vectorize(Counter(), 2, max_episode_steps=10**10)
    assert not envs.step(envs.reset(key())[0], idle(envs))[1].done.any()
