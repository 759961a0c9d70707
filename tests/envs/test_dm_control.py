"""The Control Suite's tasks against dm_control itself. By default, one task stands for its domain."""

import gymnasium
import jax
import numpy as np
import pytest
from scipy import stats

import jaxenv
from jaxenv.catalog.resolve import needs_bridge, resolve
from jaxenv.catalog.stored import current_parameters
from jaxenv.core.registry import ONLY_BRIDGED
from jaxenv.training import PPOConfig, train
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from tests.envs.real_dm_control import flat, real_env, real_starts, real_steps, step_errors
from tests.helpers import DM_IDS, ONE_OF_EACH_DOMAIN, close, key, slow_but

CARTPOLE = "dm_control/cartpole-swingup-v0"
NUM_STEPS, NUM_STARTS = 600, 300


@pytest.fixture(params=slow_but(DM_IDS, ONE_OF_EACH_DOMAIN))
def env_id(request):
    return request.param


def test_every_benchmark_task_of_the_domains_is_there():
    from dm_control import suite

    theirs = {f"dm_control/{domain}-{task}-v0" for domain, task in suite.BENCHMARKING if domain != "manipulator"}
    assert set(DM_IDS) == theirs
    assert set(ONLY_BRIDGED) == {f"dm_control/{domain}-{task}-v0" for domain, task in suite.ALL_TASKS} - theirs


def test_a_step_is_dm_controls(env_id):
    real = real_steps(env_id, NUM_STEPS)
    assert np.ptp(real["reward"]) > 0
    with jax.enable_x64():
        for errors in step_errors(env_id, real):
            assert np.quantile(errors, 0.99) < 1e-8


@pytest.mark.slow
def test_a_step_in_float32_is_near(env_id):
    for errors in step_errors(env_id, real_steps(env_id, NUM_STEPS)):
        assert np.quantile(errors, 0.95) < 5e-3


def test_episodes_start_as_dm_controls_do(env_id):
    assert_same_starts(jaxenv.make(env_id), env_id)


def assert_same_starts(env, env_id):
    (qpos, qvel, target), real_obs = real_starts(env_id, NUM_STARTS)
    state, obs = jax.jit(jax.vmap(env.reset))(jax.random.split(key(), 4 * NUM_STARTS))
    ours, theirs = (
        flat((state.physics.qpos, state.physics.qvel, state.target, obs)),
        flat((qpos, qvel, target, real_obs)),
    )
    for mine, real in zip(ours.T, theirs.T, strict=True):
        if np.ptp(real) < 1e-6:
            close(np.median(mine), real[0])
        else:
            assert stats.ks_2samp(mine.round(5), real.astype(np.float32).round(5), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("env_id", slow_but(DM_IDS, ["dm_control/finger-turn_hard-v0"]))
def test_the_first_observation_is_dm_controls(env_id):
    states, real_obs = real_starts(env_id, NUM_STARTS)
    with jax.enable_x64():
        close(flat(jax.jit(jax.vmap(jaxenv.make(env_id).reset_to))(*states)[1]), flat(real_obs), 1e-8)


@pytest.mark.parametrize("task", ["ball_in_cup-catch", "finger-spin", "humanoid-walk"])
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
    for name in ("observation_spec", "action_spec", "reward_spec", "discount_spec"):
        assert repr(getattr(ours, name)()) == repr(getattr(real, name)())
    assert (env.dt, env.max_episode_steps) == pytest.approx((real.control_timestep(), real._step_limit))


def test_an_episode_through_dm_env_has_the_real_ones_form():
    def forms(env):
        steps = [env.reset(), *(env.step(np.zeros(1)) for _ in range(1001))]
        parts = ([(name, x.shape, x.dtype) for name, x in each.observation.items()] for each in steps)
        return [(each.step_type, each.discount, type(each.observation)) for each in steps], list(parts)

    assert forms(jaxenv.to_dm_env(jaxenv.make(CARTPOLE))) == forms(real_env(CARTPOLE))


def test_calls_with_shimmys_keywords_use_the_bridge():
    assert not needs_bridge(CARTPOLE)
    assert needs_bridge(f"shimmy:{CARTPOLE}")
    assert needs_bridge("dm_control/cartpole-two_poles-v0")
    envs = resolve(CARTPOLE, {"task_kwargs": {"time_limit": 0.01}, "num_workers": 0}).build(2)
    with envs:
        assert envs.observation_space == jaxenv.make(CARTPOLE).observation_space
        assert envs.step(envs.reset(key())[0], np.zeros((2, 1)))[1].truncated.all()


def test_a_run_is_scored_in_dm_control_and_gymnasium_has_the_id():
    run = train(CARTPOLE, PPOConfig(total_steps=64, num_steps=8, num_minibatches=1), num_envs=8, progress=False)
    there = evaluate_in_gymnasium(run, 2, 0, None)
    assert there.lengths.tolist() == [[1000, 1000]]
    assert there.returns.mean() == pytest.approx(run.evaluate(8).returns.mean(), abs=30)
    assert gymnasium.make("jaxenv/dm_control-cartpole-swingup-v0").reset()[0].keys() == {"position", "velocity"}


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("finger-spin", {"friction_scale": 2.0}, "Leave friction_scale at 1"),
        ("walker-walk", {"move_speed": -1.0}, "move_speed"),
        ("reacher-easy", {"target_radius": 0.0}, "target_radius"),
        ("walker-walk", {"frame_skip": 2}, "ActionRepeat"),
        ("finger-spin", {"frame_skip": 2}, "ActionRepeat"),  # That is its own, so no action would be repeated.
        ("walker-walk", {"physics_steps": 0}, "physics_steps"),
    ],
)
def test_bad_parameters_are_refused(task, parameters, message):
    with pytest.raises(ValueError, match=message):
        jaxenv.make(f"dm_control/{task}-v0", **parameters)


def test_physics_steps_set_the_length_of_a_step():
    env = jaxenv.make("dm_control/walker-walk-v0", physics_steps=2, max_episode_steps=9).replace(move_speed=2.0)
    assert (env.dt, env.max_episode_steps) == (0.005, 9)
    with pytest.raises(ValueError, match="ActionRepeat"):
        env.replace(frame_skip=2)


def test_the_parameters_of_an_older_run_make_the_task_that_it_learned():
    walker = "dm_control/walker-walk-v0"
    coarse = jaxenv.make(walker)._model._replace(timestep=0.005)
    assert current_parameters(walker, {"frame_skip": 2}, {}, None) == {"physics_steps": 2}
    assert current_parameters(walker, {}, {"env.frame_skip": "10"}, coarse) == {"physics_steps": 10}
    assert current_parameters(walker, {}, {"env.frame_skip": "5", "env.physics_steps": "None"}, coarse) == {}
    assert current_parameters("HumanoidStandup-v5", {"uph_cost_weight": 2.0}, {}, None) == {}


@pytest.mark.parametrize("task", ["fish-swim", "swimmer-swimmer6"])
def test_a_larger_target_in_the_model_pays_more(task):
    env = jaxenv.make(f"dm_control/{task}-v0")
    geoms = [geom._replace(size=(9.0, 0.0, 0.0)) if geom.name == "target" else geom for geom in env._model.geoms]
    state, _ = env.reset_to(env.init_qpos, env.init_qvel, [1.0, 1.0, 0.1])
    controls = np.zeros(env.action_space.shape, np.float32)
    larger = env.replace(xml_file=env._model._replace(geoms=tuple(geoms)))
    assert env._judged(state, controls)[1] < 0.5 < 0.99 < larger._judged(state, controls)[1]


def test_reset_to_takes_a_target_only_where_it_moves():
    with pytest.raises(ValueError, match="needs the x, y and z"):
        jaxenv.make("dm_control/reacher-easy-v0").reset_to(np.zeros(2), np.zeros(2))
    with pytest.raises(ValueError, match="Leave target out"):
        jaxenv.make(CARTPOLE).reset_to(np.zeros(2), np.zeros(2), np.zeros(3))
