import gymnasium
import jax
import numpy as np
import pytest
from mpe2 import simple_adversary_v3, simple_spread_v4
from pettingzoo import ParallelEnv

import jaxenv
from jaxenv.bridges.state import instance_seeds
from jaxenv.wrappers import AgentsAsInstances
from tests.helpers import close, equal, key, play, random_policy


class Leavers(ParallelEnv):
    """Agent i terminates at step i + 1, unless the limit comes first."""

    metadata, possible_agents = {"name": "leavers"}, (0, 1, 2)

    def __init__(self, limit=9):
        self.limit = limit

    def observation_space(self, agent):
        return gymnasium.spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(9)

    def reset(self, seed=None, options=None):
        self.agents, self.count = [0, 1, 2], 0
        return {agent: np.zeros(1, np.float32) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.count += 1
        obs, infos = {i: np.float32([self.count]) for i in actions}, {i: {"rank": i + 1} for i in actions}
        terminations, truncations = (
            {i: i < self.count for i in actions},
            dict.fromkeys(actions, self.count == self.limit),
        )
        self.agents = [i for i in actions if not terminations[i] and not truncations[i]]
        return obs, actions, terminations, truncations, infos


def test_workers_give_mpe2s_own_episodes():
    with jaxenv.from_pettingzoo(simple_spread_v4, 2, num_workers=2, max_cycles=4) as envs:
        assert envs.num_agents == 3
        _, traj = jaxenv.rollout(envs, envs.reset(key())[0], random_policy(envs), key(), 4)
    real = simple_spread_v4.parallel_env(max_cycles=4)
    real.reset(seed=int(instance_seeds(key(), 2)[1]))
    for t, actions in enumerate(np.array(traj.action[:, 1])):
        obs, rewards, *_ = real.step(dict(zip(real.agents, actions, strict=True)))
        equal(traj.next_obs["obs"][t, 1], list(obs.values()))
        close(traj.reward[t, 1], list(rewards.values()))
    equal(traj.truncated[:, 1], [0, 0, 0, 1])
    assert not traj.terminated.any()
    assert traj.next_obs["alive"].all()


def test_agents_that_leave_are_padded_and_masked():
    with jaxenv.from_pettingzoo(Leavers, 1, num_workers=0, info_keys=["rank"]) as envs:
        ts = jax.tree.map(lambda x: x[:, 0], play(envs, 4, actions=np.array([[1, 2, 3]])))
    equal(ts.final_obs["alive"], [[0, 1, 1], [0, 0, 1], [0, 0, 0], [0, 1, 1]])
    equal(ts.final_obs["obs"][..., 0], [[1, 1, 1], [0, 2, 2], [0, 0, 3], [1, 1, 1]])
    equal(ts.episode_return[2], [1, 4, 9])
    equal(ts.info["rank"][1], [0, 2, 3])
    equal((ts.terminated, ts.truncated), [[0, 0, 1, 0], [0, 0, 0, 0]])


def test_a_time_limit_leaves_the_last_agents_alive_for_a_shared_policy():
    with AgentsAsInstances(jaxenv.from_pettingzoo(Leavers, 1, num_workers=0, limit=2)) as envs:
        ts = play(envs, 2)
    equal(ts.final_obs["alive"][1], [0, 0, 1])
    equal((ts.terminated[1], ts.truncated[1]), [[0, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize(
    ("bridge", "source", "hint"),
    [
        (jaxenv.from_pettingzoo, simple_adversary_v3, "pad_observations"),
        (jaxenv.from_pettingzoo, simple_spread_v4.env, "parallel_env"),
        (jaxenv.from_gym, Leavers, "from_pettingzoo"),
    ],
)
def test_what_cannot_be_bridged_gets_a_hint(bridge, source, hint):
    with pytest.raises(jaxenv.BridgeError, match=hint):
        bridge(source, 1, num_workers=0)
