"""The Control Suite's tasks against dm_control itself. By default, one task stands for its domain."""

import re

import gymnasium
import jax
import numpy as np
import pytest
from scipy import stats

import jaxenv
from jaxenv.training import PPOConfig, train
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from tests.envs.real_dm_control import flat, real_env, real_starts, real_steps, step_errors
from tests.helpers import (
    CHOSEN_LARGE_DM_IDS,
    DM_IDS,
    LARGE_DM_IDS,
    ONE_OF_EACH_SMALL_DOMAIN,
    ROOT,
    assert_errors_within,
    close,
    key,
    marked,
    slow_but,
)

FIDELITY = (ROOT / "docs/fidelity.md").read_text().partition("## The DeepMind Control Suite")[2]
CARTPOLE, STACKER = "dm_control/cartpole-swingup-v0", "stacker-stack_4"
NUM_STARTS = 300
SMALL_IDS = [each for each in DM_IDS if each not in LARGE_DM_IDS]
# The other large models have curved shapes that MuJoCo collides only to a tolerance, or share these ones' parts.
EXACT_IDS = SMALL_IDS + [each for each in CHOSEN_LARGE_DM_IDS if re.search("peg|stack|quadruped-fetch", each)]
STARTING_IDS = [*CHOSEN_LARGE_DM_IDS, "dm_control/manipulator-bring_ball-v0"]
IN_FLOAT32 = {  # The 99th percentile and the maximum of each domain's error, as the manual gives them.
    domain: (float(usual), float(largest))
    for domain, usual, largest in re.findall(r"^\| ([\w-]+) \|.* / (\S+) / (\S+) \|$", FIDELITY, re.MULTILINE)
}


@pytest.fixture(params=slow_but(DM_IDS, ONE_OF_EACH_SMALL_DOMAIN))
def env_id(request):
    return request.param


def test_every_task_of_the_suite_is_there():
    from dm_control import suite

    assert set(DM_IDS) == {f"dm_control/{domain}-{task}-v0" for domain, task in suite.ALL_TASKS}


def some_real_steps(env_id):
    real = real_steps(env_id, 400 if env_id in LARGE_DM_IDS else 600)
    assert np.ptp(real["reward"]) > 0
    return real


@pytest.mark.parametrize("env_id", slow_but(EXACT_IDS, ONE_OF_EACH_SMALL_DOMAIN))
def test_a_step_is_dm_controls(env_id):
    with jax.enable_x64():
        assert np.max(step_errors(env_id, some_real_steps(env_id))) < (1e-9 if env_id in LARGE_DM_IDS else 1e-10)


def test_a_step_in_float32_is_near(env_id):
    domain, task, _ = env_id.removeprefix("dm_control/").split("-")
    usual, largest = IN_FLOAT32.get(f"{domain}-{task}") or IN_FLOAT32[domain]
    of_obs, of_reward = step_errors(env_id, some_real_steps(env_id))
    assert_errors_within(of_obs, 3 * usual, 5 * largest)
    assert of_reward.max() < 2e-5


@pytest.mark.parametrize("env_id", slow_but(SMALL_IDS + STARTING_IDS, ONE_OF_EACH_SMALL_DOMAIN))
def test_episodes_start_as_dm_controls_do(env_id):
    assert_same_starts(jaxenv.make(env_id), real_starts(env_id, NUM_STARTS))


def assert_same_starts(env, starts):
    (qpos, qvel, target, act, arrays), real_obs = starts

    def start(key):
        state, obs = env.reset(key)
        return state.physics.qpos, state.physics.qvel, state.target, state.physics.act, some_of(state.arrays), obs

    def some_of(arrays):
        return jax.tree.map(lambda x: x[..., :: 1 + x.shape[-1] // 50], arrays)

    ours = flat(jax.jit(jax.vmap(start))(jax.random.split(key(), 4 * NUM_STARTS)))
    theirs = flat((qpos, qvel, target, act, some_of(arrays), real_obs))
    for mine, real in zip(ours.T, theirs.T, strict=True):
        if np.ptp(real) < 1e-6:
            close(np.median(mine), real[0])
        else:
            assert stats.ks_2samp(mine.round(5), real.astype(np.float32).round(5), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("env_id", slow_but(EXACT_IDS, ["dm_control/finger-turn_hard-v0"]))
def test_the_first_observation_is_dm_controls(env_id):
    states, real_obs = real_starts(env_id, NUM_STARTS)
    with jax.enable_x64():
        close(flat(jax.jit(jax.vmap(jaxenv.make(env_id).reset_to))(*states)[1]), flat(real_obs), 1e-8)


@pytest.mark.slow
def test_the_dogs_first_observation_is_of_idle_motors():
    states, real_obs = real_starts(env_id := "dm_control/dog-fetch-v0", NUM_STARTS)
    close(flat(jax.jit(jax.vmap(jaxenv.make(env_id).reset_to))(*states)[1]), flat(real_obs), 0.02)


@pytest.mark.parametrize("task", marked(["ball_in_cup-catch", "finger-spin", "humanoid-walk", STACKER], slow=[STACKER]))
def test_nothing_touches_at_the_start(task):
    """The joints' separate distributions hardly show this."""
    env, physics = jaxenv.make(f"dm_control/{task}-v0"), real_env(f"dm_control/{task}-v0").physics
    for qpos in np.array(jax.jit(jax.vmap(env.reset))(jax.random.split(key(), NUM_STARTS))[0].physics.qpos):
        with physics.reset_context():
            physics.data.qpos = qpos
        assert physics.data.ncon == 0


def test_specs_and_timing_are_dm_controls(env_id):
    real, env = real_env(env_id), jaxenv.make(env_id)
    ours = jaxenv.to_dm_env(env)
    for name in ("observation_spec", "reward_spec", "discount_spec"):
        assert repr(getattr(ours, name)()) == repr(getattr(real, name)())
    mine, theirs = ours.action_spec(), real.action_spec()
    assert (mine.shape, mine.dtype, mine.name) == (theirs.shape, theirs.dtype, theirs.name)
    bounds = np.clip([mine.minimum, mine.maximum], -1e10, 1e10)  # That is dm_control's number for no bound.
    close(bounds, [theirs.minimum, theirs.maximum], 1e-7)  # Ours have been in float32.
    assert (env.dt, env.max_episode_steps or np.inf) == pytest.approx((real.control_timestep(), real._step_limit))


def test_an_episode_through_dm_env_has_the_real_ones_form():
    def forms(env):
        steps = [env.reset(), *(env.step(np.zeros(1)) for _ in range(1001))]
        parts = ([(name, x.shape, x.dtype) for name, x in each.observation.items()] for each in steps)
        return [(each.step_type, each.discount, type(each.observation)) for each in steps], list(parts)

    assert forms(jaxenv.to_dm_env(jaxenv.make(CARTPOLE))) == forms(real_env(CARTPOLE))


def test_a_run_is_scored_in_dm_control_and_gymnasium_has_the_id():
    run = train(CARTPOLE, PPOConfig(total_steps=64, num_steps=8, num_minibatches=1), num_envs=8, progress=False)
    there = evaluate_in_gymnasium(run, 3)
    assert there.lengths.tolist() == [[1000] * 3]
    assert np.median(there.returns) == pytest.approx(np.median(run.evaluate(8).returns), rel=0.02)
    assert gymnasium.make("jaxenv/dm_control-cartpole-swingup-v0").reset()[0].keys() == {"position", "velocity"}
