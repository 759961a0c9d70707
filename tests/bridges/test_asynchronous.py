import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import wrappers
from tests.bridges.gym_envs import Counter, Failing
from tests.helpers import equal, idle, key


@pytest.mark.sampled
def test_recv_gives_those_that_are_ready_first(bridge, each_callback):
    envs = bridge([functools.partial(Counter, delay=delay) for delay in (1.0, 0, 0)], num_workers=2)

    @jax.jit
    def start(state):
        return envs.recv(envs.send(state, idle(envs)), 2)

    state, ids, ts = start(envs.reset(key())[0])
    equal(ids, [1, 2])
    equal(ts.obs[:, 0], [1, 1])
    equal(envs.observe(state)[:, 0], [0, 1, 1])
    state, ids, _ = envs.recv(state, 1)
    equal(ids, [0])
    equal(envs.step(state, idle(envs))[1].episode_length, [2, 2, 2])


@pytest.mark.parametrize("num_workers", [0, 3])
@pytest.mark.sampled
def test_rollout_async_gives_each_instance_its_own_transitions(bridge, each_callback, num_workers):
    goals = np.array([2, 3, 4, 5, 6])
    factories = [functools.partial(Counter, goal, delay=0.001 * (goal == 2)) for goal in goals]
    envs = bridge(factories, num_workers=num_workers, info_keys=["action"])

    def policy(key, carry, obs):
        return carry + 1, jax.random.randint(key, (len(obs),), 0, 2), carry

    collect = jax.jit(lambda state: jaxenv.rollout_async(envs, state, policy, key(), 40, 2, carry=jnp.zeros(5)))
    state, traj, ids = jax.device_get(collect(envs.reset(key())[0]))
    equal(traj.action, traj.info["action"])
    equal(traj.extras, traj.obs[..., 0])
    equal(traj.next_obs, traj.obs + 1)
    equal(traj.terminated, traj.next_obs[..., 0] == goals[ids])
    equal(traj.episode_return, traj.next_obs[..., 0])
    for i, steps in enumerate(envs.get_attr("steps_ever")):
        equal(traj.obs[ids == i, 0], np.arange(steps) % goals[i])
    equal(traj.final_carry, envs.observe(state)[:, 0])


def test_misuse_is_refused_and_loses_nothing(bridge):
    envs = bridge(Counter, 3)
    state = envs.send(envs.reset(key())[0], jnp.zeros(1, int), [1])
    cases = {
        "wait for ever": lambda: envs.recv(state, 2),
        "already": lambda: envs.send(state, idle(envs)),
        "twice": lambda: envs.send(state, jnp.zeros(2, int), [0, 0]),
        "no instance 3": lambda: envs.send(state, jnp.zeros(1, int), [3]),
        "between send and recv": lambda: envs.step(state, idle(envs)),
    }
    for message, case in cases.items():
        with pytest.raises(jaxenv.BridgeError, match=message):
            case()
    equal(envs.recv(state, 1)[1], [1])
    for other in (wrappers.FrameStack(envs, 2), jaxenv.make_vec("CartPole-v1", 3)):
        with pytest.raises(TypeError, match="straight from from_gym"):
            other.send(other.reset(key())[0], idle(envs))


def test_reset_discards_steps_in_flight(bridge):
    envs = bridge(Counter, 200, num_workers=2)
    envs.send(envs.reset(key())[0], idle(envs))
    state, obs = envs.reset(key())
    equal(obs, 0)
    equal(envs.step(state, idle(envs))[1].obs, 1)


def test_a_restart_between_send_and_recv(bridge, tmp_path):
    envs = bridge([Failing, Failing, lambda: Failing("exit", tmp_path / "done")], num_workers=2, max_restarts=1)
    _, traj, ids = jaxenv.rollout_async(envs, envs.reset(key())[0], lambda key, obs: jnp.zeros(3, int), key(), 9, 3)
    restarted = traj.info["restarted"]
    assert sorted(ids[restarted]) == [1, 2]
    equal(traj.truncated, restarted)
    equal(traj.next_obs[..., 0], traj.obs[..., 0] + ~restarted)
