"""One instance as the vector layer sees it: an env with its own parameters and random stream."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.env import Env
from jaxenv.core.finite import finite_or_zero, is_finite
from jaxenv.core.random import key_at
from jaxenv.core.spaces.actions import is_playable
from jaxenv.core.status import Status, worst
from jaxenv.core.struct import Struct, field, with_fields
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree, as_array, find_drift, is_key, named_leaves, select, zero_unless
from jaxenv.native.parameters import Parameters, checked_parameters, noting_arrays_for_floats
from jaxenv.native.randomizer import Randomizer
from jaxenv.native.refusals import Refusals
from jaxenv.runtime.xla import materialize

# An instance's keys are key_at(stream, episode number, slot). Step t of an episode has the slot _FIRST_STEP + t.
_RANDOMIZE, _RESET, _FIRST_STEP = range(3)


class ContractError(TypeError):
    """An env's reset or step returned something of the wrong form."""


class Episode(NamedTuple):
    """Where an episode stands."""

    parameters: Parameters  # What `randomize` drew for it.
    env_state: PyTree
    obs: PyTree
    began_badly: Any = np.False_  # Its first observation was not finite, and shows zeros in those places.


class Instance(Struct):
    """Starts and advances the episodes of one instance. The vector layer maps it over the batch."""

    env: Env
    randomize: Randomizer | None
    refusals: Refusals = field(default=Refusals(), static=True)  # A randomizer has its own.

    def with_parameters(self, parameters: Parameters) -> "Instance":
        instance: Instance = with_fields(self, {"env": with_fields(self.env, parameters)})
        return instance

    def start(self, stream: jax.Array, number: jax.Array) -> Episode:
        """Episode `number` of this stream, at its start."""
        parameters = {}
        if self.randomize is not None:
            parameters = checked_parameters(self.env, self.randomize(key_at(stream, number, _RANDOMIZE)), "randomize")
        with noting_arrays_for_floats(self.env):
            env_state, obs = checked_reset(with_fields(self.env, parameters), key_at(stream, number, _RESET))
            obs = self.env.observation_space.conform(obs, "reset's obs")
        return Episode(parameters, _to_plain_arrays(env_state), finite_or_zero(obs), ~is_finite(obs))

    def advance(
        self, episode: Episode, stream: jax.Array, number: jax.Array, length: jax.Array, action: PyTree
    ) -> tuple[Episode, TimeStep]:
        """Take the step that follows `length` earlier ones in episode `number`.

        If the step cannot be trusted, the episode after it is not to be used.
        """
        env, env_state = self.unpack(episode)
        with noting_arrays_for_floats(env):
            next_state, ts = checked_step(env, key_at(stream, number, _FIRST_STEP + length), env_state, action)
            next_state = jax.tree.map(as_array, next_state)
            if drift := find_drift("state", env_state, next_state):
                raise ContractError(f"In {type(env).__name__}, {drift}")
            obs = env.observation_space.conform(ts.obs, "step's obs")
        is_refused = (self.randomize or self).refusals.apply_to(env)
        status = worst(
            ts.status, Status.DIVERGED.where(episode.began_badly), Status.INVALID_PARAMETER.where(is_refused)
        )
        ts = sanitized(env, episode.obs, action, ts.replace(obs=obs, status=status))
        return episode._replace(env_state=_to_plain_arrays(next_state), obs=obs), ts

    def unpack(self, episode: Episode) -> tuple[Env, PyTree]:
        """The env with the episode's parameters, and the state as its author wrote it."""
        env_state = jax.tree.map(
            lambda leaf: leaf.as_key() if isinstance(leaf, _KeyData) else leaf,
            episode.env_state,
            is_leaf=lambda node: isinstance(node, _KeyData),
        )
        return with_fields(self.env, episode.parameters), env_state


class _KeyData(NamedTuple):
    """Stands for a typed key in an env's state, which not every checkpointer could store."""

    by_generator: dict[str, jax.Array]

    def as_key(self) -> jax.Array:
        ((generator, data),) = self.by_generator.items()
        return jax.random.wrap_key_data(data, impl=generator)


def _to_plain_arrays(env_state: PyTree) -> PyTree:
    def plain(leaf: Any) -> Any:
        return _KeyData({str(jax.random.key_impl(leaf)): jax.random.key_data(leaf)}) if is_key(leaf) else as_array(leaf)

    return jax.tree.map(plain, env_state)


def checked_reset(env: Env, key: jax.Array) -> tuple[PyTree, PyTree]:
    result = env.reset(key)
    if not isinstance(result, tuple) or len(result) != 2:
        raise ContractError(f"{type(env).__name__}.reset must return the pair (state, obs).")
    _check_arrays(env, {**named_leaves(result[0], "state"), **named_leaves(result[1], "obs")})
    return result


def checked_step(env: Env, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
    result, name = env.step(key, state, action), type(env).__name__
    if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], TimeStep):
        raise ContractError(f"{name}.step must return the pair (state, jaxenv.TimeStep(...)).")
    state, ts = result
    if not isinstance(ts.info, Mapping):
        raise ContractError(f"In {name}, info must be a dict of arrays, but is a {type(ts.info).__name__}.")
    _check_arrays(env, {**named_leaves(state, "state"), **named_leaves(ts, "ts")})
    if jnp.shape(ts.reward) != reward_shape(env):
        raise ContractError(f"In {name}, reward must have shape {reward_shape(env)}, but has {jnp.shape(ts.reward)}.")
    for flag in ("terminated", "truncated"):
        if (kind := jax.typeof(getattr(ts, flag))).shape or kind.dtype != bool:
            raise ContractError(f"In {name}, {flag} must be one bool, but is {kind.dtype} of shape {kind.shape}.")
    if (kind := jax.typeof(ts.status)).shape or not jnp.issubdtype(kind.dtype, jnp.integer):
        raise ContractError(f"In {name}, status must be one jaxenv.Status, but is {kind.dtype} of shape {kind.shape}.")
    return result


def sanitized(env: Env, obs_before: PyTree, action: PyTree, ts: TimeStep) -> TimeStep:
    """The step with its whole status. One that cannot be trusted is truncated, pays nothing and leads nowhere."""
    reward, info = jnp.asarray(ts.reward, float), jax.tree.map(as_array, dict(ts.info))
    status = worst(
        ts.status,
        Status.DIVERGED.where(~is_finite((ts.obs, reward))),
        Status.INVALID_ACTION.where(~is_playable(env.action_space, action)),
    )
    is_ok = (status := materialize(status)) == 0
    reward, terminated, info = zero_unless(is_ok, (reward, ts.terminated, info))
    obs, truncated = select(is_ok, ts.obs, obs_before), ts.truncated | ~is_ok
    return TimeStep(obs=obs, reward=reward, terminated=terminated, truncated=truncated, info=info, status=status)


def _check_arrays(env: Env, leaves: Mapping[str, Any]) -> None:
    for path, leaf in leaves.items():
        if not isinstance(leaf, int | float) and not hasattr(leaf, "dtype"):
            raise ContractError(
                f"In {type(env).__name__}, {path} is a {type(leaf).__name__}, which JAX cannot trace. "
                "Use arrays, in tuples, dicts, NamedTuples or other pytrees."
            )


def reward_shape(env: Env) -> tuple[int, ...]:
    return () if env.num_agents is None else (env.num_agents,)
