"""What must hold for every registered env."""

import inspect
import re

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from tests.helpers import BUILT_IN_IDS, GYMNASIUM_IDS, key, random_policy, types_of


@pytest.fixture(params=BUILT_IN_IDS)
def env_id(request):
    return request.param


def test_passes_the_checker(env_id):
    jaxenv.check_env(jaxenv.make(env_id))


@pytest.mark.parametrize("env_id", GYMNASIUM_IDS)
def test_has_gymnasiums_spaces_limit_and_keywords(env_id):
    ours, theirs = jaxenv.make(env_id), gymnasium.make(env_id)
    assert ours.observation_space == jaxenv.spaces.from_gymnasium(theirs.observation_space)
    assert ours.action_space == jaxenv.spaces.from_gymnasium(theirs.action_space)
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    signature = inspect.signature(type(theirs.unwrapped))
    keywords = {name: each.default for name, each in signature.parameters.items()} | theirs.spec.kwargs
    for name in ("render_mode", "kwargs", "default_camera_config"):  # These concern only Gymnasium's pictures.
        keywords.pop(name, None)
    assert {name: getattr(ours, name) for name in keywords} == keywords


def test_types_hold_from_reset_to_step(env_id, x64):
    env = jaxenv.make(env_id)
    envs = jaxenv.vectorize(env, 2)
    for reset, step in [
        (env.reset, lambda state: env.step(key(), state, env.action_space.sample(key()))),
        (envs.reset, lambda state: envs.step(state, envs.action_space.sample(key(), 2))),
    ]:
        state, obs = jax.eval_shape(reset, key())
        next_state, ts = jax.eval_shape(step, state)
        assert types_of((next_state, ts.obs)) == types_of((state, obs))
        assert ts.reward.dtype == (jnp.float64 if x64 else jnp.float32)
    assert types_of(obs) == types_of(envs.observation_space.sample(key(), 2))


def test_a_million_steps_stay_in_the_space(env_id):
    envs = jaxenv.make_vec(env_id, 1024)
    held, space = envs.action_space.sample(key(1), 1024), envs.observation_space
    if "Lander" in env_id:  # As in Gymnasium, it can climb, fall and spin beyond its bounds.
        unbounded = np.isin(np.arange(8), [1, 3, 4, 5])
        space = jaxenv.spaces.Box(np.where(unbounded, -np.inf, space.low), np.where(unbounded, np.inf, space.high))
    if jnp.issubdtype(held.dtype, jnp.floating):
        held = jnp.sign(held) * envs.action_space.high[None]

    def step(state, key):
        actions = jnp.concatenate([envs.action_space.sample(key, 512), held[512:]])
        state, ts = envs.step(state, actions)
        inside = jax.vmap(space.contains)
        return state, inside(ts.obs).all() & inside(ts.final_obs).all() & jnp.isfinite(ts.reward).all()

    assert jax.lax.scan(step, envs.reset(key())[0], jax.random.split(key(2), 1000))[1].all()


def test_a_rollout_lowers_for_accelerators_without_callbacks(env_id):
    envs = jaxenv.make_vec(env_id, 64)

    def collect(key):
        reset_key, policy_key = jax.random.split(key)
        return jax.tree.leaves(jaxenv.rollout(envs, envs.reset(reset_key)[0], random_policy(envs), policy_key, 10))

    program = jax.export.export(jax.jit(collect), platforms=["cuda", "tpu"])(key()).mlir_module()
    assert "stablehlo.while" in program
    # Nor a matmul, whose precision depends on the back end, nor tuning that is meant for a CPU.
    assert not re.search(
        r"@\w*(callback|kernel|gpu)|stablehlo.(send|recv|infeed|outfeed|dot|optimization_barrier)", program
    )
    with jax.debug_key_reuse(True):
        jax.jit(lambda key: collect(key)).trace(key())


def test_a_wrong_action_is_refused(env_id):
    env = jaxenv.make(env_id)
    with pytest.raises(ValueError, match="action must have shape"):
        jax.eval_shape(lambda: env.step(key(), env.reset(key())[0], env.action_space.sample(key(), 3)))


def test_renders_under_jit_and_vmap(env_id):
    envs = jaxenv.make_vec(env_id, 16, render_size=(60, 90))
    state, _ = jaxenv.rollout(envs, envs.reset(key())[0], random_policy(envs), key(), 20)
    frames = np.asarray(jax.jit(jax.vmap(envs.render, (None, 0)))(state, jnp.arange(16)))
    assert (frames.shape, frames.dtype) == ((16, 60, 90, 3), np.uint8)
    assert len(np.unique(frames, axis=0)) > 1  # The picture follows the state.
    assert np.abs(jax.jit(envs.render)(state, 3) - frames[3].astype(int)).max() <= 1
