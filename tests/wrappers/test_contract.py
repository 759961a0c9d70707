"""What must hold for every wrapper."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import wrappers
from tests.helpers import close, key, random_policy, slow_but, types_of

WRAPPERS = {
    "ActionDelay": lambda envs: wrappers.ActionDelay(envs, (0, 2)),
    "ActionRepeat": lambda envs: wrappers.ActionRepeat(envs, 2),
    "CheckActions": wrappers.CheckActions,
    "ClipAction": wrappers.ClipAction,
    "FlattenObservation": wrappers.FlattenObservation,
    "FrameStack": lambda envs: wrappers.FrameStack(envs, 2),
    "NonFiniteGuard": wrappers.NonFiniteGuard,
    "NormalizeObservation": wrappers.NormalizeObservation,
    "NormalizeReward": wrappers.NormalizeReward,
    "ObservationDelay": lambda envs: wrappers.ObservationDelay(envs, (0, 2)),
    "ObservationNoise": lambda envs: wrappers.ObservationNoise(envs, 0.1),
    "ParameterObservation": lambda envs: wrappers.ParameterObservation(envs, ["m", "g"]),
    "PixelObservation": lambda envs: wrappers.PixelObservation(envs, (12, 16)),
    "RescaleAction": lambda envs: wrappers.RescaleAction(envs, 0, 1),
    "StateObservation": wrappers.StateObservation,
    "StickyAction": wrappers.StickyAction,
    "TransformObservation": lambda envs: wrappers.TransformObservation(envs, lambda obs: {"twice": 2 * obs}),
    "TransformReward": lambda envs: wrappers.TransformReward(envs, lambda reward: reward + 1),
}
MASK = np.array([True, False, True, False])


def pendulums(num_envs=4, **options):
    return jaxenv.make_vec("Pendulum-v1", num_envs, max_episode_steps=5, **options)


def in_every_wrapper(envs):
    order = ["CheckActions", "RescaleAction", "ClipAction", "StickyAction", "NonFiniteGuard", "NormalizeReward"]
    order += ["ActionRepeat", "TransformReward", "PixelObservation", "FrameStack", "NormalizeObservation"]
    for name in [*order, "TransformObservation", "FlattenObservation"]:
        envs = WRAPPERS[name](envs)
    return envs


each_wrapper = pytest.mark.parametrize("wrap", [*WRAPPERS.values(), in_every_wrapper], ids=[*WRAPPERS, "all"])


def test_none_is_missing():
    others = ["AgentsAsInstances", "Wrapper", "running_statistics"]  # tests/multi_agent has the first.
    assert sorted([*WRAPPERS, *others]) == wrappers.__all__


@each_wrapper
@pytest.mark.sampled
def test_types_hold_and_match_the_space(wrap, x64):
    envs = wrap(pendulums())
    state, obs = jax.eval_shape(envs.reset, key())
    stepped, ts = jax.eval_shape(envs.step, state, envs.action_space.sample(key(), 4))
    restarted, new_obs = jax.eval_shape(envs.reset_where, state, MASK, key())
    assert types_of(state) == types_of(stepped) == types_of(restarted)
    expected = types_of(jax.eval_shape(lambda: envs.observation_space.sample(key(), 4)))
    assert types_of(obs) == types_of(ts.obs) == types_of(ts.final_obs) == types_of(new_obs) == expected
    assert ts.reward.dtype == ts.episode_return.dtype == jnp.zeros(()).dtype


@pytest.mark.parametrize("name", slow_but([*WRAPPERS, "all"], ["all"]))
def test_passes_the_checker(name):
    jaxenv.check_wrapper(WRAPPERS.get(name, in_every_wrapper), jaxenv.make("Pendulum-v1"))


@each_wrapper
def test_refuses_bad_input_and_forwards_no_unknown_attributes(wrap):
    envs = wrap(pendulums())
    state, _ = jax.eval_shape(envs.reset, key())
    assert not hasattr(envs, "per_env")
    with pytest.raises(ValueError, match=r"shape \(4, 1\)"):
        envs.step(state, jnp.zeros(4))
    with pytest.raises(TypeError, match="its own reset"):
        envs.step(pendulums().reset(key())[0], jnp.zeros((4, 1)))
    with pytest.raises(TypeError, match="must be a VectorEnv"):
        wrap(jaxenv.make("Pendulum-v1"))


@pytest.mark.slow
def test_all_together_on_several_devices_and_under_vmap():
    def collect(seed, devices=None):
        envs = in_every_wrapper(pendulums(devices=devices))
        return jaxenv.rollout(envs, envs.reset(key(seed))[0], random_policy(envs), key(), 6)[1].reward

    expected = jax.jit(collect)(1)
    close(jax.jit(lambda: collect(1, jax.devices()[:2]))(), expected, 1e-4)
    close(jax.jit(jax.vmap(collect))(jnp.arange(2))[1], expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *(
            (name, {"epsilon": epsilon}, "epsilon must be")
            for name in ("NormalizeObservation", "NormalizeReward")
            for epsilon in (-1.0, np.nan, np.inf, np.ones(7))
        ),
        ("NormalizeObservation", {"clip": np.ones(3)}, "clip must be a positive number"),
        ("NormalizeReward", {"gamma": np.ones((4, 1))}, r"gamma must be one number or have shape \(4,\)"),
        ("StickyAction", {"repeat_action_probability": np.ones(3)}, r"one number or have shape \(4,\)"),
        ("FrameStack", {"stack_size": np.array([2, 3])}, "stack_size must be an int"),
        ("ActionRepeat", {"repeats": np.array(2.5)}, "repeats must be an int"),
        ("ActionRepeat", {"repeats": 2, "sum_info": True}, "sum_info must be of type"),
        ("RescaleAction", {"min_action": np.nan}, r"low=\[nan\]"),
    ],
)
def test_a_bad_parameter_is_refused_where_the_wrapper_is_made(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(wrappers, name)(pendulums(), **options)
