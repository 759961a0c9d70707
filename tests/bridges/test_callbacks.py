"""Each step in the program is one step on the host, or a clear refusal."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.bridges import callback
from tests.bridges.gym_envs import Counter, Failing
from tests.helpers import equal, idle, idle_policy, key, play, scan

pytestmark = [pytest.mark.every_jax, pytest.mark.usefixtures("each_callback")]


def test_each_path_is_really_taken(bridge, each_callback):
    envs = bridge(Counter, 1)
    assert callback._direct_primitive() is not None
    assert ("io_callback" in str(jax.make_jaxpr(envs.reset)(key()))) == (each_callback == "public")


def test_steps_are_neither_dropped_nor_repeated(bridge):
    envs = bridge(Counter, 2)

    def loss(weight):
        return weight * play(envs, 3).reward.sum()

    jax.jit(lambda state: scan(envs, state, 3) and None)(envs.reset(key())[0])
    assert envs.get_attr("steps_ever") == [3, 3]
    assert jax.jit(jax.grad(loss))(1.0) == 6
    assert envs.get_attr("steps_ever") == [6, 6]
    step_if = jax.jit(lambda go, state: jax.lax.cond(go, lambda: envs.step(state, idle(envs))[0], lambda: state))
    step_if(True, step_if(False, envs.reset(key())[0]))
    assert envs.get_attr("steps_ever") == [7, 7]


def test_actions_sharded_over_devices_step_once(bridge):
    envs = bridge(Counter, 4, info_keys=["action"])
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), "x"), jax.P("x"))
    _, ts = jax.jit(envs.step)(envs.reset(key())[0], jax.device_put(jnp.array([0, 1, 1, 0]), sharding))
    equal(ts.info["action"], [0, 1, 1, 0])
    assert envs.get_attr("steps_ever") == [1] * 4


def test_one_trace_serves_every_step(bridge):
    envs = bridge(Counter, 2, goal=3)
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(lambda state: envs.step(state, idle(envs))[0], 1))
    state, _ = envs.reset(key())
    for _ in range(5):
        state = step(state)


@pytest.mark.parametrize("jit", [False, True])
def test_a_state_that_is_not_the_newest_is_refused_before_any_env_moves(bridge, jit):
    envs, other = bridge(Counter, 2), bridge(Counter, 2)
    step = jax.jit(envs.step) if jit else envs.step

    def refused(state, message):
        with pytest.raises(jax.errors.JaxRuntimeError if jit else jaxenv.BridgeError, match=message):
            jax.block_until_ready(step(state, idle(envs)))

    old, _ = envs.reset(key())
    new, _ = jax.block_until_ready(step(old, idle(envs)))
    refused(old, "stale.*Go on from the newest state")
    refused(other.reset(key())[0], "foreign.*Reset")
    new, _ = jax.block_until_ready(step(new, idle(envs)))
    envs.reset(key())
    refused(new, "stale")
    assert envs.get_attr("steps_ever") == [2, 2]
    envs.close()
    refused(new, "closed.*Make new ones")


def test_transformations_that_would_be_wrong_are_refused(bridge):
    envs = bridge("Pendulum-v1", 4)
    state, _ = envs.reset(key())
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")

    def reward(actions):
        return envs.step(state, actions)[1].reward.sum()

    cases = {
        "vmap.*Raise num_envs": lambda: jax.vmap(envs.reset)(jax.random.split(key())),
        "vmap": lambda: jax.jit(jax.vmap(jax.jit(reward)))(jnp.zeros((2, 4, 1))),
        "differentiated": lambda: jax.grad(reward)(idle(envs)),
        "shard_map": lambda: jax.shard_map(reward, mesh=mesh, in_specs=jax.P(), out_specs=jax.P())(idle(envs)),
    }
    for message, case in cases.items():
        with pytest.raises(jaxenv.BridgeError, match=message):
            case()
    with pytest.raises(NotImplementedError, match="vmap-of-cond"):
        jax.vmap(lambda go: jax.lax.cond(go, lambda: reward(idle(envs)), lambda: 0.0))(jnp.zeros(2, bool))
    with pytest.raises(TypeError, match="no pure Env"):
        envs.instance(state, 0)
    assert envs.step(state, idle(envs))[1].episode_length[0] == 1


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.sampled
def test_an_envs_exception_arrives_whole_and_spoils_nothing(bridge, num_workers):
    envs = bridge([Failing] * 3 + [lambda: Failing("raise")], num_workers=num_workers)
    with pytest.raises(KeyError, match=r"(?s)Instance 3 raised KeyError in step: 'the gearbox.*in _raise"):
        jaxenv.rollout(envs, envs.reset(key())[0], idle_policy(envs), key(), 9)
    with pytest.raises(jax.errors.JaxRuntimeError, match="Instance 3 raised KeyError"):
        jax.block_until_ready(play(envs, 9))
    envs.set_attr("how", None)
    equal(play(envs, 9).obs[-1], 9)
    equal(play(bridge(Counter, 1), 9).obs[-1], 9)
