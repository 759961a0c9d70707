"""The env's own state as an observation, for planners."""

import jax

from jaxenv.core.spaces import Dict
from jaxenv.core.spaces.containers import widest_space
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import check_single_agent
from jaxenv.native.state_leaves import STATE, visible_leaves
from jaxenv.wrappers.base import Wrapper, WrapperState


class StateObservation(Wrapper):
    """Observe `{"obs": obs, "env_state": arrays}`: the arrays of a native env's state, without its PRNG keys."""

    def _check_fields(self) -> None:
        super()._check_fields()
        check_single_agent(self.envs, "StateObservation")
        self.observation_space  # noqa: B018 (a bridged env fails now, not at the first reset)
        object.__setattr__(self, "envs", self.envs._keeping_final_states())

    @property
    def observation_space(self) -> Dict:
        _, state = jax.eval_shape(lambda: self.envs.instance(self.envs.reset(jax.random.key(0))[0], 0))
        return Dict({"obs": self.envs.observation_space, STATE: widest_space(visible_leaves(state))})

    def _observe(self, state: WrapperState) -> PyTree:
        return self._joined(state, self.envs.observe(state.inner), final=False)

    def _after_step(self, state: WrapperState, ts: VectorTimeStep) -> tuple[PyTree, VectorTimeStep]:
        obs, ended = self._joined(state, ts.obs, final=False), self._joined(state, ts.final_obs, final=True)
        return state.own, ts.replace(obs=obs, final_obs=select(ts.done, ended, {**obs, "obs": ts.final_obs}))

    def _joined(self, state: WrapperState, obs: PyTree, final: bool) -> PyTree:
        return {"obs": obs, STATE: visible_leaves(self.envs._env_states(state.inner, final))}
