"""Each episode's parameters as an observation for a critic."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.finite import finite_or_zero
from jaxenv.core.spaces import Box, Dict, Space
from jaxenv.core.spaces.agents import one_agents_space, repeated_space
from jaxenv.core.spaces.flatten import flat_space, flatten
from jaxenv.core.spaces.pictures import pictures_in
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.native.envs import NativeVectorEnv
from jaxenv.native.parameters import checked_names, value_at
from jaxenv.wrappers import layers
from jaxenv.wrappers.base import Wrapper, WrapperState
from jaxenv.wrappers.entries import PRIVILEGED_STATE

_STATE = "state"


class ParameterObservation(Wrapper):
    """Show a critic what `randomize` and `per_env` give each episode, in the observation's entry `privileged_state`.

    That entry is one float32 vector: the inner `privileged_state`, or else the whole inner observation, flattened, and
    then the parameters. A dict keeps its other entries, and any other observation goes under "state".

    >>> draw = lambda key: {"m": jax.random.uniform(key, minval=0.5, maxval=2.0)}
    >>> envs = jaxenv.wrappers.ParameterObservation(jaxenv.make_vec("Pendulum-v1", 8, randomize=draw))
    >>> jax.tree.map(jnp.shape, envs.reset(key)[1])
    {'privileged_state': (8, 4), 'state': (8, 3)}

    Args:
        envs: The native envs to wrap.
        names: The parameters to show, in this order. The default is all that vary, sorted. One that does not vary,
            as in the envs of an evaluation, shows the env's own value.
    """

    names: Sequence[str] | None = field(default=None, static=True)

    uses_keys = False

    def __check_init__(self) -> None:
        if not isinstance(self.unwrapped, NativeVectorEnv):
            raise TypeError(
                "ParameterObservation needs native envs, since a bridged env draws its own parameters. Have the env "
                "report them in its info, and pass info_to_obs to from_gym."
            )
        if isinstance(self.names, str):
            raise TypeError(f"names must be a list, such as [{self.names!r}].")
        if not (names := self._native.varied_names() if self.names is None else self.names):
            raise ValueError(
                "ParameterObservation has no parameter to show. Pass randomize or per_env to make_vec, or give names."
            )
        object.__setattr__(self, "names", checked_names(self._native.template.env, names))
        if pictures_in(self._critics_space):
            raise ValueError(
                "A critic's observation cannot hold a picture. Give PixelObservation state_key='privileged_state', "
                "for the critic to read the env's own observation."
            )

    @property
    def observation_space(self) -> Dict:
        inner, known = self.envs.observation_space, flat_space(self._critics_space)
        values = [value_at(self._native.template.env, name) for name in self.names or ()]
        unbounded = np.full(sum(map(np.size, jax.tree.leaves(values))), np.inf)
        joined: Space = Box(np.append(known.low, -unbounded), np.append(known.high, unbounded))
        joined = joined if self.num_agents is None else repeated_space(joined, self.num_agents)
        others = {name: inner[name] for name in inner.order} if isinstance(inner, Dict) else {_STATE: inner}
        return Dict.ordered({**others, PRIVILEGED_STATE: joined})

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        return state, self._joined(state, obs)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        after, ts = super().step(state, actions, mask)
        # Only a reset changes the parameters, so those of the step are the ones before it.
        return after, ts.replace(obs=self._joined(after, ts.obs), final_obs=self._joined(state, ts.final_obs))

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset_where(state, mask, key)
        return state, self._joined(state, obs)

    def observe(self, state: WrapperState) -> PyTree:
        return self._joined(state, super().observe(state))

    @property
    def _native(self) -> NativeVectorEnv:
        assert isinstance(self.unwrapped, NativeVectorEnv)
        return self.unwrapped

    @property
    def _has_critics_entry(self) -> bool:
        return isinstance(space := self.envs.observation_space, Dict) and PRIVILEGED_STATE in space.spaces

    @property
    def _critics_space(self) -> Space:
        """What the critic of one agent would read without this wrapper."""
        space = self.envs.observation_space
        space = space[PRIVILEGED_STATE] if isinstance(space, Dict) and self._has_critics_entry else space
        return space if self.num_agents is None else one_agents_space(space, self.num_agents)

    def _joined(self, state: WrapperState, obs: PyTree) -> PyTree:
        known = flatten(self._critics_space, obs[PRIVILEGED_STATE] if self._has_critics_entry else obs)
        arrays = jax.tree.leaves(layers.parameters(self, state, self.names or ()))
        values = jnp.concatenate([x.reshape(self.num_envs, -1) for x in arrays], axis=1, dtype=jnp.float32)
        if self.num_agents is not None:
            values = jnp.repeat(values[:, None], self.num_agents, axis=1)
        others = obs if isinstance(self.envs.observation_space, Dict) else {_STATE: obs}
        return {**others, PRIVILEGED_STATE: jnp.concatenate([known, finite_or_zero(values)], axis=-1)}
