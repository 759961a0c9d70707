"""Checks that need only a trace: Python branching, types and the use of keys."""

import contextlib
import dataclasses
import os
import traceback
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import core
from jaxenv.checking.fault import EnvCheckError, check_observation_type
from jaxenv.core.env import Env, can_render
from jaxenv.core.spaces.agents import check_agent_axis
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree, find_drift
from jaxenv.native.instance import checked_reset, checked_step

_NEEDS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@contextlib.contextmanager
def explained(method: str) -> Iterator[None]:
    """Turn the errors that an impure or untraceable method causes into advice."""
    try:
        yield
    except _NEEDS_A_VALUE as error:
        raise EnvCheckError(
            f"{method} uses a traced value in Python branching, a Python number or NumPy, {_place(error)}. "
            f"{_source_of_value(error)}Use jnp.where, lax.cond and jax.numpy, or declare the field that it reads with "
            "jaxenv.field(static=True)."
        ) from error
    except jax.errors.KeyReuseError as error:
        raise EnvCheckError(
            f"{method} has key reuse: it uses a key again {_place(error.__cause__ or error)}, so the draws are not "
            "independent. Give each draw its own key from jax.random.split, and keep no used key in the state."
        ) from error
    except (dataclasses.FrozenInstanceError, jax.errors.UnexpectedTracerError) as error:
        raise EnvCheckError(
            f"{method} keeps hidden state, {_place(error)}. Put everything that changes into the state it returns."
        ) from error


def check_types(env: Env) -> None:
    """Check that reset and step can be traced, with the parameters too, and return the same types."""
    key = jax.random.key(0)
    with explained("reset"):
        state, obs = jax.eval_shape(checked_reset, env, key)
    with explained("step"):
        next_state, ts = jax.eval_shape(_random_step, env, key, state)
    for name, before, after in (("state", state, next_state), ("obs", obs, ts.obs)):
        if drift := find_drift(name, before, after, weak_types=True):
            raise EnvCheckError(drift)
    check_observation_type("reset", obs, env.observation_space)


def check_agent_axes(env: Env) -> None:
    if env.num_agents is not None:
        try:
            for part in jax.tree.leaves([as_tree(env.observation_space), as_tree(env.action_space)]):
                check_agent_axis(part, env.num_agents)
        except ValueError as error:
            raise EnvCheckError(str(error)) from None


def check_keys(env: Env) -> None:
    """Check that no key is used twice, within a call or from one call to the next."""

    def two_steps(key: jax.Array) -> None:
        reset_key, first_key, second_key = jax.random.split(key, 3)
        state, _ = env.reset(reset_key)
        state, _ = _random_step(env, first_key, state)
        _random_step(env, second_key, state)

    with jax.debug_key_reuse(True):
        with explained("reset"):
            jax.jit(lambda key: env.reset(key)).trace(jax.random.key(0))
        with explained("step"):
            jax.jit(two_steps).trace(jax.random.key(0))


def check_render(env: Env) -> None:
    if not can_render(env):
        return
    with explained("render"):
        frame = jax.eval_shape(lambda env, key: env.render(env.reset(key)[0]), env, jax.random.key(0))
    shape, dtype = getattr(frame, "shape", ()), getattr(frame, "dtype", None)
    if dtype != jnp.uint8 or shape[2:] != (3,):
        raise EnvCheckError(
            f"render must return uint8 of shape [height, width, 3], but gives {dtype} of shape {shape}."
        )


def _random_step(env: Env, key: jax.Array, state: PyTree) -> tuple[PyTree, TimeStep]:
    action_key, step_key = jax.random.split(key)
    return checked_step(env, step_key, state, env.action_space.sample(action_key))


def _place(error: BaseException) -> str:
    """The innermost line of the traceback that is the author's."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (*jax.__path__, *np.__path__, os.path.dirname(core.__file__), "<string>")
    frame = ([frame for frame in frames if not frame.filename.startswith(libraries)] or frames)[-1]
    return f"at {frame.filename}:{frame.lineno}" + (f" (`{frame.line}`)" if frame.line else "")


def _source_of_value(error: BaseException) -> str:
    """JAX's note of the arguments that the value came from, such as `env.gravity` or `state.position`."""
    _, found, rest = str(error).partition("depends on the value")
    return f"It depends on the value{rest.splitlines()[0]} " if found else ""
