"""Parity with Gymnasium on real Box2D."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxenv
from jaxenv.envs.box2d.walker_model import SPACING
from jaxenv.physics.box2d.course import NO_BOX, Course
from tests.envs.real_walker import boxes_of, course_of, errors_on, our_episodes, real_episodes, real_steps
from tests.helpers import assert_errors_within, close, key, play

PLAIN, HARD = IDS = ["BipedalWalker-v3", "BipedalWalkerHardcore-v3"]


@pytest.mark.parametrize("policy", ["heuristic", "random"])
@pytest.mark.parametrize("env_id", IDS)
def test_one_step_from_box2ds_state(env_id, policy):
    errors = errors_on(env_id, real_steps(env_id, policy, 4000, longest_episode=400))
    assert_errors_within(errors.obs, 2e-4, 2e-3, outliers=3)
    assert np.quantile(errors.obs, 0.9) < 5e-5
    assert_errors_within(errors.lidar, 5e-5, 1e-3)
    assert_errors_within(errors.reward[~errors.wrong_end], 1e-3, 1e-2, outliers=1)
    assert errors.wrong_flag.mean() < 2e-3
    assert errors.wrong_end.mean() < 1e-3
    if (env_id, policy) == (HARD, "heuristic"):
        assert errors.on_a_box.sum() > 200
        assert np.quantile(errors.obs[errors.on_a_box], 0.9) < 1e-4


@pytest.mark.parametrize("env_id", IDS)
def test_reset_from_the_same_course_and_push(env_id):
    theirs, rows = gymnasium.make(env_id).unwrapped, []
    for seed in range(20):
        obs, _ = theirs.reset(seed=seed)
        theirs.np_random.bit_generator.advance(-1)  # The push is reset's last draw.
        rows.append((*course_of(theirs), theirs.np_random.uniform(-5, 5), obs))
    heights, boxes, pushes, expected = (np.array(column, np.float32) for column in zip(*rows, strict=True))
    close(jax.jit(jax.vmap(jaxenv.make(env_id)._start))(Course(heights, boxes), pushes)[1], expected)


def traits(heights, boxes):
    """Of one course. The three kinds of box differ in their shapes."""
    left, right, bottom, top = np.array([box for box in boxes if box[0] < 198.5 * SPACING] or [NO_BOX]).T / SPACING
    shapes = list(zip(np.rint(right - left), np.rint(top - bottom), strict=True))
    counts = [shapes.count(shape) for shape in [(1, 1), (2, 2), (4, 1), (1, 4)]]
    heights = np.asarray(heights, float)  # So that both round alike.
    rises = np.diff(heights)
    flat, steep = np.sum(np.abs(rises) < 1e-6), np.sum(np.abs(rises) > 3 * SPACING)
    lengths = [left.mean(), *heights[[30, 100, 199]], np.median(np.abs(rises))]
    return [*counts, *np.round(lengths, 3), flat, steep]


@pytest.mark.parametrize("env_id", IDS)
def test_courses_have_gymnasiums_distribution(env_id):
    theirs, expected = gymnasium.make(env_id).unwrapped, []
    for seed in range(300):
        theirs.reset(seed=seed)
        expected.append(traits(theirs.terrain_y, boxes_of(theirs)))
    courses = jax.device_get(jaxenv.make_vec(env_id, 1024).reset(key())[0].episode.env_state.course)
    actual = np.array(list(map(traits, *courses)))
    assert stats.ks_2samp(actual, np.array(expected), method="asymp").pvalue.min() > 1e-3


@pytest.mark.parametrize("policy", ["random", "heuristic"])
@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.slow
def test_episodes(env_id, policy):
    """benchmarks/fidelity.py does this with more episodes."""
    theirs, ours = real_episodes(env_id, policy, 100), our_episodes(env_id, policy, 256)
    for name in theirs:
        spread = np.concatenate([ours[name], theirs[name]]).std()
        assert abs(ours[name].mean() - theirs[name].mean()) <= 3 * spread * np.hypot(100**-0.5, 256**-0.5), name


def test_every_episode_has_its_own_terrain_and_a_torque_can_differ():
    envs = jaxenv.make_vec(PLAIN, 2, max_episode_steps=2, per_env={"motor_torque": jnp.array([0.0, 80.0])})
    ts = play(envs, 40, actions=jnp.ones((2, 4)))
    assert (ts.final_obs[:, 1, 5] > ts.final_obs[:, 0, 5]).all()

    def next_course(state, _):
        state, _ = envs.reset_where(state, np.ones(2, bool))
        return state, state.episode.env_state.course.heights

    assert len(np.unique(jax.lax.scan(next_course, envs.reset(key())[0], length=25)[1].reshape(50, -1), axis=0)) == 50


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [
        ("BipedalWalker-v3", "motor_torque", -80.0),
        ("LunarLander-v3", "wind_power", np.nan),
        ("Ant-v5", "ctrl_cost_weight", np.nan),
    ],
)
def test_numbers_that_mean_nothing_are_refused(env_id, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        jaxenv.make(env_id, **{name: value})
