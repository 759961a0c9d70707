"""The env's own state as an observation, for planners."""

import jax
from jax.typing import ArrayLike

from jaxenv.core.finite import finite_or_zero
from jaxenv.core.spaces import Dict
from jaxenv.core.spaces.containers import widest_space
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import check_single_agent
from jaxenv.native.state_leaves import STATE, visible_leaves
from jaxenv.wrappers import layers
from jaxenv.wrappers.base import Wrapper, WrapperState
from jaxenv.wrappers.non_finite_guard import NonFiniteGuard


class StateObservation(Wrapper):
    """Observe `{"obs": obs, "env_state": arrays}`: the arrays of a native env's state, without its PRNG keys."""

    uses_keys = False

    def __check_init__(self) -> None:
        check_single_agent(self.envs, "StateObservation")
        self.observation_space  # noqa: B018 (a bridged env fails now, not at the first reset)
        object.__setattr__(self, "envs", layers.keeping_final_states(self.envs))

    @property
    def observation_space(self) -> Dict:
        _, state = jax.eval_shape(lambda: self.envs.instance(self.envs.reset(jax.random.key(0))[0], 0))
        return Dict({"obs": self.envs.observation_space, STATE: widest_space(visible_leaves(state))})

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        return state, self._joined(state, obs, final=False)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        state, ts = super().step(state, actions, mask)
        obs, ended = self._joined(state, ts.obs, final=False), self._joined(state, ts.final_obs, final=True)
        return state, ts.replace(obs=obs, final_obs=select(ts.done, ended, {**obs, "obs": ts.final_obs}))

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset_where(state, mask, key)
        return state, self._joined(state, obs, final=False)

    def observe(self, state: WrapperState) -> PyTree:
        return self._joined(state, super().observe(state), final=False)

    def _joined(self, state: WrapperState, obs: PyTree, final: bool) -> PyTree:
        arrays = visible_leaves(layers.env_states(self, state, final))
        is_guarded = any(isinstance(wrapper, NonFiniteGuard) for wrapper, _ in layers.layers(self, state))
        return {"obs": obs, STATE: finite_or_zero(arrays) if is_guarded else arrays}
