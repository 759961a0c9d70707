import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mpe2 import simple_spread_v4
from scipy import stats

import jaxenv
from jaxenv.envs.multi_agent.paddle import Ball
from jaxenv.envs.multi_agent.simple_spread import SpreadState
from tests.helpers import close, equal, key, optimized, random_policy


def state_of(real):
    world = real.unwrapped.world
    rows = [[each.state.p_pos for each in world.agents], [each.state.p_vel for each in world.agents]]
    return SpreadState(*jnp.array(np.array([*rows, [each.state.p_pos for each in world.landmarks]])))


@pytest.mark.parametrize(
    "keywords", [{}, {"N": 6, "local_ratio": 0.2, "continuous_actions": True}, {"N": 1, "terminate_on_success": True}]
)
@pytest.mark.sampled
def test_simple_spread_is_mpe2s_step_for_step(keywords, x64):
    """In float64 it runs free for whole episodes. In float32 each step starts from mpe2's state."""
    env, real = jaxenv.make("SimpleSpread-v4", **keywords), simple_spread_v4.parallel_env(**keywords)
    step, names, events = optimized(env.step), real.possible_agents, 0
    assert env.max_episode_steps == real.unwrapped.max_cycles
    for seed in range(12):
        real.reset(seed=seed)
        real.action_space(names[0]).seed(seed)
        state = state_of(real)
        while real.agents:
            actions = np.array([real.action_space(names[0]).sample() for _ in names])
            if env.N == 1:  # Head for the landmark.
                miss = np.asarray(state.landmarks - state.position - 0.3 * state.velocity)[0]
                actions[0] = 1 + 2 * (axis := np.abs(miss).argmax()) + (miss[axis] > 0)
            state, ts = step(key(), state if x64 else state_of(real), actions)
            obs, rewards, terminations, _, _ = real.step(dict(zip(names, actions, strict=True)))
            close(ts.obs, [obs[name] for name in names], 1e-6 if x64 else 1e-5)
            close(ts.reward, [rewards[name] for name in names], 1e-6 if x64 else 1e-5)
            assert ts.terminated == terminations[names[0]]
            events += bool(ts.terminated or np.ptp(ts.reward))
    assert events  # Collisions, or success.


def test_simple_spread_starts_as_mpe2_does():
    real = simple_spread_v4.parallel_env()
    theirs = np.array([real.reset(seed=seed)[0]["agent_1"] for seed in range(500)])
    ours = np.asarray(jaxenv.make_vec("SimpleSpread-v4", 2000).reset(key())[1][:, 1])
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3


@pytest.mark.slow
def test_the_paddle_game_is_zero_sum_fair_and_first_to_three():
    envs = jaxenv.make_vec("Paddle-v0", 500)
    returns = jaxenv.evaluate(envs, random_policy(envs), key(), 1000).returns
    equal(returns.sum(axis=1), 0)
    assert set(np.abs(returns[:, 0]).tolist()) == {1, 2, 3}
    assert abs((returns[:, 0] > 0).mean() - 0.5) < 0.05


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.sampled
def test_both_players_see_and_play_the_same_game(pixels):
    env = jaxenv.make("Paddle-v0", pixels=pixels)
    state = env.reset(key())[0]._replace(ball=Ball(*jnp.array([0.8, 0.1, 0.1, 0.0])), paddles=jnp.array([-0.5, 0.0]))
    mirrored = state._replace(ball=Ball(*jnp.array([-0.8, 0.1, -0.1, 0.0])), paddles=state.paddles[::-1])
    step = jax.jit(env.step)
    (state, ts), (_, other) = step(key(), state, jnp.array([2, 1])), step(key(), mirrored, jnp.array([1, 2]))
    equal(ts.obs, other.obs[::-1])
    close(state.ball, [0.84, 0.1, -0.11, 0.11 * 0.05 / 0.21])
    if pixels:
        rows, columns = np.nonzero(ts.obs[0] == 255)
        close([(columns.mean() + 0.5) / 42 - 1, 1 - (rows.mean() + 0.5) / 42], [0.84, 0.1], 0.02)
