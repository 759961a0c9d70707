"""Envs inside a shard_map or under a mesh that the user made."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import planning, wrappers
from tests.helpers import close, idle, key, random_policy, scan
from tests.wrappers.test_contract import in_every_wrapper, pendulums

pytestmark = pytest.mark.every_jax


def two_devices(axis_type=jax.sharding.AxisType.Auto):
    return jax.make_mesh((2,), ("d",), (axis_type,))


def on_each(function):
    """It gets one seed on each device."""
    specs = {"in_specs": jax.P("d"), "out_specs": jax.P("d")}
    return jax.jit(jax.shard_map(lambda seeds: function(seeds[0])[None], mesh=two_devices(), **specs))


def own_scan(envs, seed):
    return scan(envs, envs.reset(key(seed))[0], 7)[1].reward


def own_starts(envs, seed):
    return jaxenv.rollout(envs, envs.reset(key(seed))[0], random_policy(envs), key(), 7)[1].reward


def own_policy(envs, seed):
    """Nothing that rollout is given shows that its actions will differ between devices."""
    return jaxenv.rollout(envs, envs.reset(key())[0], lambda key, obs: idle(envs) + seed, key(), 7)[1].reward


def test_each_device_collects_what_it_would_alone():
    def collect(seed):
        return own_starts(pendulums(), seed)

    close(on_each(collect)(jnp.arange(2))[1], collect(1))


@pytest.mark.parametrize("collect", [own_scan, own_starts, own_policy])
@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.StateObservation(wrappers.NonFiniteGuard(pendulums())),
        pytest.param(lambda: in_every_wrapper(pendulums()), marks=pytest.mark.slow),
    ],
    ids=["guarded", "wrapped"],
)
def test_what_varies_between_devices_may_come_from_anywhere(make, collect):
    assert jax.eval_shape(on_each(lambda seed: collect(make(), seed)), jnp.arange(2)).shape == (2, 7, 4)


@pytest.mark.parametrize("planner", [planning.CEM, planning.MPPI, planning.ILQR])
def test_a_planner_runs_on_each_device(planner):
    env = jaxenv.make("Pendulum-v1")
    plan = on_each(lambda seed: planner(env, horizon=3).plan(key(seed), env.reset(key())[0]).actions)
    assert jax.eval_shape(plan, jnp.arange(2)).shape == (2, 3, 1)


def test_actions_split_over_an_explicit_axis_are_explained():
    envs = pendulums()
    with jax.set_mesh(two_devices(jax.sharding.AxisType.Explicit)):
        state, actions = envs.reset(key())[0], jax.device_put(np.zeros((4, 1), np.float32), jax.P("d"))
        with pytest.raises(ValueError, match=r"AxisType\.Auto.*reshard"):
            envs.step(state, actions)
        assert envs.step(state, jax.sharding.reshard(actions, jax.P()))[1].reward.shape == (4,)
