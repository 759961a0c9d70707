import numpy as np
import pytest
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.algorithm_base import RandomActionPolicy
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import jaxenv
from tests.exports.test_gymnasium import HOST_REFERENCES, make_source
from tests.helpers import equal, run_export_snippet

torch.set_num_threads(1)


@pytest.mark.parametrize("kind", ["native", "wrapped", "bridged"])
@pytest.mark.parametrize("amount", [{"n_step": 21}, {"n_episode": 7}])
def test_the_collector_gets_what_it_does_from_its_own_envs(kind, amount):
    def collect(envs):
        collector = Collector(RandomActionPolicy(envs.action_space[0]), envs, VectorReplayBuffer(300, 3))
        return collector.collect(**amount, random=True, reset_before_collect=True), collector.buffer.sample(0)[0]

    (our_stats, ours), (their_stats, theirs) = (
        collect(jaxenv.to_tianshou(make_source(kind))),
        collect(DummyVectorEnv(HOST_REFERENCES)),
    )
    equal(our_stats.returns, their_stats.returns)
    for name in ("obs", "obs_next", "rew", "terminated", "truncated"):
        equal(ours[name], theirs[name])
    equal(ours.info.action, ours.act)


def test_a_step_advances_only_the_instances_that_it_names():
    envs = jaxenv.to_tianshou(make_source("native"))
    envs.reset()
    envs.step(np.zeros(1, int), [2])
    obs, *_, infos = envs.step(np.array([1, 0]), [2, 0])
    equal(obs[:, 0], [2, 1])
    assert [(info["env_id"], info["action"]) for info in infos] == [(2, 1), (0, 0)]
    envs.step(np.zeros(1, int), [2])
    with pytest.raises(RuntimeError, match="Instance 2 needs a reset"):
        envs.step(np.zeros(3, int))


def test_ppo_learns():
    torch.manual_seed(0)
    np.random.seed(0)
    envs = jaxenv.to_tianshou(jaxenv.make_vec("CartPole-v1", 32))
    envs.seed(0)
    actor_net, critic_net = (Net(state_shape=(4,), hidden_sizes=[64, 64]) for _ in range(2))
    actor = DiscreteActor(preprocess_net=actor_net, action_shape=2, softmax_output=False)
    policy = DiscreteActorPolicy(actor=actor, action_space=envs.action_space[0], deterministic_eval=True)
    ppo = PPO(policy=policy, critic=DiscreteCritic(preprocess_net=critic_net), optim=AdamOptimizerFactory(lr=2e-3))
    collector = Collector(ppo, envs, VectorReplayBuffer(2048, 32))
    sizes = {"epoch_num_steps": 15_000, "collection_step_num_env_steps": 1024, "batch_size": 256}
    ppo.run_training(
        OnPolicyTrainerParams(training_collector=collector, max_epochs=1, update_step_num_repetitions=8, **sizes)
    )
    assert collector.collect(n_episode=32, reset_before_collect=True).returns.mean() > 100


def test_the_manuals_snippet():
    assert run_export_snippet("tianshou")["collector"].collect_episode == 32


def test_the_joints_of_an_instance_that_has_ended_are_its_last():
    envs = jaxenv.to_tianshou(jaxenv.make_vec("InvertedPendulum-v5", 2))
    envs.reset()
    envs.get_env_attr("set_state", 1)[0]([0.0, 0.5], [0.0, 0.0])
    obs, _, terminated, *_ = envs.step(np.zeros((2, 1), np.float32))
    equal(terminated, [False, True])
    equal([data.qpos for data in envs.get_env_attr("data")], obs[:, :2])
