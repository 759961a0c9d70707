import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.training import PPOConfig, load, train
from jaxenv.wrappers import AgentsAsInstances
from tests.helpers import equal, idle_policy, key, play, types_of
from tests.wrappers.test_contract import WRAPPERS


class Trio(jaxenv.Env):
    """Each agent observes the step and its own number, and is paid its action."""

    goal: float = 9.0
    num_agents, max_episode_steps = 3, 3
    observation_space, action_space = spaces.Box(0, 9, (3, 2)), spaces.MultiDiscrete([9] * 3)

    def reset(self, key):
        return jnp.zeros(()), self.observe(jnp.zeros(()))

    def step(self, key, state, action):
        count = state + 1
        ts = jaxenv.TimeStep(
            obs=self.observe(count), reward=action, terminated=count >= self.goal, info={"all": action}
        )
        return count, ts

    def observe(self, count):
        return jnp.stack([jnp.full(3, count), jnp.arange(3)], axis=1, dtype=jnp.float32)


def trios():
    return jaxenv.vectorize(Trio(), 2, per_env={"goal": jnp.array([2, 9])})


def test_each_agent_becomes_an_instance():
    envs = AgentsAsInstances(trios())
    assert (envs.num_envs, envs.num_agents) == (6, None)
    assert (envs.observation_space, envs.action_space) == (spaces.Box(0, 9, (2,)), spaces.Discrete(9))
    ts = play(envs, 3, actions=jnp.arange(6))
    equal(ts.episode_return[1], 2 * np.arange(6))
    equal(ts.terminated[1], [1, 1, 1, 0, 0, 0])
    equal(ts.truncated[2], [0, 0, 0, 1, 1, 1])
    equal(ts.final_obs[1, :3], [[2, 0], [2, 1], [2, 2]])
    equal(ts.obs[1, :, 0], [0, 0, 0, 2, 2, 2])
    equal(ts.info["all"][0, 4], [3, 4, 5])


def test_a_mask_that_names_one_agent_moves_its_world():
    envs, mask = AgentsAsInstances(trios()), np.arange(6) == 4
    state, ts = envs.step(envs.reset(key())[0], jnp.arange(6), mask)
    equal(ts.obs[:, 0], [0, 0, 0, 1, 1, 1])
    equal(ts.reward, 4 * mask)
    equal(ts.active, mask)
    assert envs.instance(state, 3)[1] == 1
    equal(envs.reset_where(state, mask)[1][:, 0], 0)
    equal(jaxenv.evaluate(envs, idle_policy(envs), key(), 8).lengths, [2, 2, 2, 3, 3, 3, 2, 2])


@pytest.mark.parametrize("name", [name for name in WRAPPERS if name != "StateObservation"])
@pytest.mark.sampled
def test_every_wrapper_keeps_the_agent_axis(name):
    envs = WRAPPERS[name](jaxenv.make_vec("SimpleSpread-v4", 2, continuous_actions=True))
    for each, leading in ((envs, (2, 3)), (AgentsAsInstances(envs), (6,))):
        state, _ = jax.eval_shape(each.reset, key())
        actions, obs = jax.eval_shape(
            lambda e=each: [s.sample(key(), e.num_envs) for s in (e.action_space, e.observation_space)]
        )
        _, ts = jax.eval_shape(each.step, state, actions, np.ones(each.num_envs, bool))
        assert types_of(ts.obs) == types_of(ts.final_obs) == types_of(obs)
        assert ts.reward.shape == ts.episode_return.shape == leading


def test_frames_stack_and_flatten_for_each_agent():
    ts = play(wrappers.FlattenObservation(wrappers.FrameStack(trios(), 2)), 2)
    equal(ts.final_obs[1, 0], [[1, 0, 2, 0], [1, 1, 2, 1], [1, 2, 2, 2]])


def test_actions_stick_for_each_agent_alone():
    envs = wrappers.StickyAction(jaxenv.vectorize(Trio(), 400), 0.5)
    state, _ = envs.step(envs.reset(key())[0], jnp.zeros((400, 3), int))
    fresh = envs.step(state, jnp.ones((400, 3), int))[1].reward
    assert abs((fresh[:, 0] == fresh[:, 1]).mean() - 0.5) < 0.1


def test_single_agent_users_name_the_wrapper():
    for use, envs in [(jaxenv.to_gymnasium, trios()), (jaxenv.to_dm_env, Trio()), (train, trios())]:
        with pytest.raises(TypeError, match="AgentsAsInstances"):
            use(envs)
    exported = jaxenv.to_gymnasium(AgentsAsInstances(trios()))
    exported.reset(seed=0)
    equal([exported.step(np.arange(6))[1] for _ in range(3)][-1], [0, 0, 0, 3, 4, 5])


def test_spaces_without_the_axis_or_that_differ_are_refused():
    class Flat(Trio):
        action_space = spaces.Discrete(9)

    class Unequal(Trio):
        action_space = spaces.MultiDiscrete([9, 9, 2])

    with pytest.raises(jaxenv.EnvCheckError, match=r"MultiDiscrete\(\[n\] \* 3\)"):
        jaxenv.check_env(Flat())
    with pytest.raises(ValueError, match="different bounds"):
        AgentsAsInstances(jaxenv.vectorize(Unequal(), 1))


@pytest.mark.slow
def test_an_id_trains_a_shared_policy_and_resumes(tmp_path):
    env_id, config = f"{__name__}:Trio", PPOConfig(total_steps=6000, num_steps=16, hidden_sizes=(), learning_rate=0.1)
    train(env_id, config, num_envs=8, run_dir=tmp_path, progress=False)
    train(env_id, run_dir=tmp_path, resume=True, progress=False)
    assert load(tmp_path).evaluate(4).returns.min() >= 3 * 7
    assert load(tmp_path).frozen_envs().num_envs == 3 * 8
