import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces
from jaxenv.wrappers import ActionRepeat, CheckActions, ClipAction, RescaleAction, StickyAction, TransformReward
from tests.helpers import Counter, close, counters, equal, key, play


class Echo(Counter):
    action_space = spaces.Box([-2, 0.1], [2, 0.7])


class Numbered(Counter):
    action_space = spaces.Discrete(1000)


def carried_out(envs, actions):
    return play(envs, 1, actions=jnp.array(actions)).info["action"][0]


def test_clip():
    close(carried_out(ClipAction(jaxenv.vectorize(Echo(), 2)), [[-9.0, 9.0], [1.0, 0.5]]), [[-2, 0.7], [1, 0.5]])


def test_rescale():
    actions = carried_out(RescaleAction(jaxenv.vectorize(Echo(), 3)), [[-1.0, 1.0], [0.0, 0.0], [2.0, -1.0]])
    close(actions, [[-2, 0.7], [0, 0.4], [4, 0.1]])
    assert Echo().action_space.contains(actions[0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ClipAction(counters([1.0])), "Box of floats"),
        (lambda: RescaleAction(ClipAction(jaxenv.vectorize(Echo(), 1))), "must be finite"),
        (lambda: ActionRepeat(counters([1.0]), 0), "at least 1"),
        (lambda: play(ActionRepeat(counters([1.0]), 2, sum_info=["costs"]), 1), "Did you mean 'cost'"),
        (lambda: StickyAction(counters([1.0]), 25), "from 0 to 1"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_repeat_sums_rewards_and_costs_and_stops_at_the_end():
    ts = jax.tree.map(lambda x: x[0], play(ActionRepeat(counters([2.0, 4.0, 9.0]), 4), 1))
    equal(ts.reward, [2, 4, 4])
    equal(ts.info["cost"], [1, 1, 1])
    equal(ts.info["count"], [2, 4, 4])
    equal(ts.final_obs[:, 0], [2, 4, 4])
    equal(ts.obs[:, 0], [0, 0, 4])
    equal(ts.terminated, [True, True, False])
    equal(ts.episode_length, [2, 4, 4])
    assert ts.active.all()


def test_a_transformed_reward_leaves_the_return_raw():
    ts = play(TransformReward(counters([9.0]), lambda reward: -2 * reward), 2)
    equal(ts.reward[:, 0], [-2, -2])
    equal(ts.episode_return[:, 0], [1, 2])


def sticky_actions(envs, num_steps):
    """What is carried out when step t asks for action t + 1."""

    def step(state, t):
        state, ts = envs.step(state, jnp.full(envs.num_envs, t + 1))
        return state, ts.info["action"]

    return np.asarray(jax.lax.scan(step, envs.reset(key())[0], jnp.arange(num_steps))[1])


def test_actions_stick_at_the_given_rate_but_not_across_episodes():
    actions = sticky_actions(StickyAction(jaxenv.vectorize(Numbered(), 4000), 0.25), 6)
    stuck = actions != np.arange(1, 7)[:, None]
    close(stuck.mean(axis=1), [0, 0.25, 0.25] * 2, 0.02)
    equal(actions[1:][stuck[1:]], actions[:-1][stuck[1:]])
    close((stuck[1] & stuck[2]).mean(), 0.25**2, 0.015)
    equal(sticky_actions(StickyAction(jaxenv.vectorize(Numbered(), 5), 0.25), 6), actions[:, :5])


def test_two_sticky_wrappers_draw_apart():
    envs = StickyAction(StickyAction(jaxenv.vectorize(Numbered(), 4000), 0.5), 0.5)
    close((sticky_actions(envs, 2)[1] == 1).mean(), 0.75, 0.02)


def test_a_manual_reset_forgets_the_last_action():
    envs = StickyAction(jaxenv.vectorize(Numbered(), 2), 1.0)
    state, _ = envs.step(envs.reset(key())[0], jnp.array([1, 1]))
    state, _ = envs.reset_where(state, np.array([True, False]))
    equal(envs.step(state, jnp.array([2, 2]))[1].info["action"], [2, 1])


def test_actions_outside_the_space_are_reported():
    envs = CheckActions(counters([9.0] * 3))
    step = jax.jit(lambda actions: play(envs, 1, actions=actions))
    with pytest.warns(RuntimeWarning, match=r"Instance 1 got the action 5, which is outside Discrete\(2\)"):
        ts, _ = jax.block_until_ready(step(jnp.array([1, 5, -1]))), jax.effects_barrier()
    equal(ts.info["invalid_action"][0], [False, True, True])
    equal(ts.status[0] == jaxenv.Status.INVALID_ACTION, [False, True, True])
    assert not play(envs, 3).info["invalid_action"].any()  # And no warning, which would be an error here.


def test_an_action_that_would_wrap_round_into_the_space_is_reported():
    class Narrow(Counter):
        action_space = spaces.Box(0, 100, (), np.uint8)

    envs = CheckActions(jaxenv.vectorize(Narrow(), 3), warn=False)
    ts = jax.jit(lambda actions: play(envs, 1, actions=actions))(jnp.array([300, -200, 5]))
    equal(ts.info["invalid_action"][0], [True, True, False])
