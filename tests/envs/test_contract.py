"""What must hold for every registered env. One program for each is traced and compiled for most of the checks."""

import functools
import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from tests.envs.real_mujoco import made_by_gymnasium
from tests.helpers import (
    BUILT_IN_IDS,
    CHOSEN_LARGE_DM_IDS,
    DM_IDS,
    GYMNASIUM_IDS,
    LARGE_DM_IDS,
    PHYSICS_IDS,
    ROBOT_IDS,
    V4_IDS,
    key,
    marked,
    types_of,
)

SLOW_IDS = {*DM_IDS, *ROBOT_IDS, *V4_IDS} - {"dm_control/hopper-hop-v0"}
# The Control Suite's large models take long to compile. Some stand for the rest, and one has the costly checks too.
IDS = [each for each in BUILT_IN_IDS if each not in LARGE_DM_IDS or each in CHOSEN_LARGE_DM_IDS]
IDS = [each for each in IDS if each not in V4_IDS or each in ("Ant-v4", "Reacher-v4")]  # They share -v5's physics.
CHEAP_IDS = [each for each in IDS if each not in LARGE_DM_IDS or "manipulator" in each]
NUM_STEPS, NUM_FRAMES, FRAME_SIZE = 1000, 16, (60, 90)


@pytest.fixture(params=marked(IDS, every_jax=["CartPole-v1"], slow=SLOW_IDS))
def env_id(request):
    return request.param


def space_to_stay_in(env_id, envs):
    space = envs.observation_space
    if not env_id.startswith(("LunarLander", "Bipedal")):
        return space
    # As in Gymnasium, the lander can climb, fall and spin beyond its bounds, and the walker can turn over.
    unbounded = np.isin(np.arange(*space.shape), [1, 3, 4, 5] if "Lander" in env_id else [0])
    return jaxenv.spaces.Box(np.where(unbounded, -np.inf, space.low), np.where(unbounded, np.inf, space.high))


@functools.cache
def program_of(env_id, num_envs=64):
    """Long rollouts, half at random and half with one extreme action. Gives whether all were sound, and pictures."""
    envs = jaxenv.make_vec(env_id, num_envs, render_size=FRAME_SIZE)
    inside = jax.vmap(jax.vmap(space_to_stay_in(env_id, envs).contains))

    def program(key):
        reset_key, held_key, play_key = jax.random.split(key, 3)
        held = envs.action_space.sample(held_key, num_envs // 2)
        if jnp.issubdtype(held.dtype, jnp.floating):
            held = jnp.sign(held) * np.nan_to_num(envs.action_space.high[None], posinf=1)

        def policy(key, obs):
            return jnp.concatenate([envs.action_space.sample(key, num_envs // 2), held])

        def piece(state, key):
            state, traj = jaxenv.rollout(envs, state, policy, key, 10)
            return state, inside(traj.obs).all() & inside(traj.next_obs).all() & jnp.isfinite(traj.reward).all()

        state, sound = jax.lax.scan(piece, envs.reset(reset_key)[0], jax.random.split(play_key, NUM_STEPS // 10))
        return sound.all(), jax.vmap(envs.render, (None, 0))(state, jnp.arange(NUM_FRAMES))

    return jax.jit(program)


@functools.cache
def results_of(env_id):
    num_envs = NUM_FRAMES if env_id in LARGE_DM_IDS else 1024
    return jax.device_get((program_of(env_id, num_envs) if env_id in SLOW_IDS else program_of(env_id))(key()))


def test_long_rollouts_stay_in_the_space(env_id):
    assert results_of(env_id)[0]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [each for each in BUILT_IN_IDS if each not in SLOW_IDS])
def test_a_million_steps_stay_in_the_space(env_id):
    """The ids whose other tests are slow take that many there."""
    assert program_of(env_id, 1024)(key())[0]


def test_renders_under_jit_and_vmap(env_id):
    frames = results_of(env_id)[1]
    assert (frames.shape, frames.dtype) == ((NUM_FRAMES, *FRAME_SIZE, 3), np.uint8)
    assert len(np.unique(frames, axis=0)) > 1  # The picture follows the state.


@pytest.mark.parametrize(
    "env_id", marked(CHEAP_IDS, slow={*PHYSICS_IDS, *DM_IDS, *ROBOT_IDS, *V4_IDS} - {"Reacher-v5"})
)
def test_a_rollout_lowers_for_accelerators_without_callbacks(env_id):
    text = jax.export.export(program_of(env_id), platforms=["cuda", "tpu"])(key()).mlir_module()
    assert "stablehlo.while" in text
    # Nor a matmul, whose precision depends on the back end, nor tuning that is meant for a CPU.
    assert not re.search(
        r"@\w*(callback|kernel|gpu)|stablehlo.(send|recv|infeed|outfeed|dot|optimization_barrier)", text
    )


@pytest.mark.slow
@pytest.mark.parametrize("env_id", CHEAP_IDS)
def test_passes_the_checker(env_id):
    jaxenv.check_env(jaxenv.make(env_id))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", CHEAP_IDS)
def test_a_rollout_uses_no_key_twice_and_a_frame_is_the_same_under_vmap(env_id):
    with jax.debug_key_reuse(True):
        jax.jit(lambda key: program_of(env_id)(key)).trace(key())
    envs = jaxenv.make_vec(env_id, 4, render_size=FRAME_SIZE)
    state, _ = envs.reset(key())
    frames = jax.jit(jax.vmap(envs.render, (None, 0)))(state, jnp.arange(4))
    assert np.abs(jax.jit(envs.render)(state, 3) - frames[3].astype(int)).max() <= 1


@pytest.mark.parametrize("env_id", GYMNASIUM_IDS)
def test_has_gymnasiums_spaces_limit_and_keywords(env_id):
    ours, theirs = jaxenv.make(env_id), made_by_gymnasium(env_id)
    assert ours.observation_space == jaxenv.spaces.from_gymnasium(theirs.observation_space)
    assert ours.action_space == jaxenv.spaces.from_gymnasium(theirs.action_space)
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    signature = inspect.signature(type(theirs.unwrapped))
    keywords = {name: each.default for name, each in signature.parameters.items()} | theirs.spec.kwargs
    for name in ("render_mode", "kwargs", "default_camera_config"):  # These concern only Gymnasium's pictures.
        keywords.pop(name, None)
    assert {name: getattr(ours, name) for name in keywords} == keywords


@pytest.mark.parametrize("x64", marked([False, True], slow=[True]), indirect=True)
def test_types_hold_from_reset_to_step_and_a_wrong_action_is_refused(env_id, x64):
    if x64 and env_id not in CHEAP_IDS:
        pytest.skip("Its physics would be traced again, and the manipulator shares its code.")
    env = jaxenv.make(env_id)
    envs = jaxenv.vectorize(env, 2)
    for each, step, batch in [(env, functools.partial(env.step, key()), ()), (envs, envs.step, (2,))]:
        state, obs = jax.eval_shape(each.reset, key())
        action, wrong = (jax.eval_shape(lambda x=x: env.action_space.sample(key(), x)) for x in (batch, (3,)))
        next_state, ts = jax.eval_shape(step, state, action)
        assert types_of((next_state, ts.obs)) == types_of((state, obs))
        assert ts.reward.dtype == (jnp.float64 if x64 else jnp.float32)
        with pytest.raises(ValueError, match=r"actions? must have shape"):
            jax.eval_shape(step, state, wrong)
    assert types_of(obs) == types_of(jax.eval_shape(lambda: envs.observation_space.sample(key(), 2)))
