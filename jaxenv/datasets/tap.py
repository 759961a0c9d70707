"""Where in a stack of wrappers a dataset is taken: inside those that only scale numbers for a learner."""

from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from jaxenv.core.spaces.containers import zeros
from jaxenv.core.struct import with_fields
from jaxenv.core.timestep import GAME_REWARD, VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv, zero_rewards
from jaxenv.wrappers import ActionRepeat, ClipAction, NormalizeObservation, NormalizeReward, RescaleAction
from jaxenv.wrappers.base import Wrapper, WrapperState
from jaxenv.wrappers.layers import layers, wrappers_of

_FOR_A_LEARNER = (ClipAction, NormalizeObservation, NormalizeReward, RescaleAction)


class Passed(NamedTuple):
    action: PyTree
    reward: jax.Array
    next_obs: PyTree


class Tap(Wrapper):
    """Changes nothing, and keeps what passed through it in the last step."""

    uses_keys = False

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        return state._replace(own=Passed(zeros(self.action_space, (self.num_envs,)), zero_rewards(self), obs)), obs

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        actions = self.action_space.conform(actions, "actions", (self.num_envs,))
        state, ts = super().step(state, actions, mask)
        reward = ts.info.get(GAME_REWARD, ts.reward).astype(state.own.reward.dtype)
        return state._replace(own=Passed(actions, reward, ts.final_obs)), ts


def task_envs(envs: VectorEnv) -> VectorEnv:
    """The part of the stack whose steps a dataset holds."""
    return task_envs(envs.envs) if isinstance(envs, Wrapper) and _scales(envs) else envs


def tapped(envs: VectorEnv) -> Wrapper:
    if not _scales(envs):
        return Tap(envs)
    assert isinstance(envs, Wrapper)
    if isinstance(envs, ActionRepeat):
        raise ValueError(
            "A dataset holds the steps inside ClipAction, RescaleAction and the normalisers, where each of these "
            "envs' steps is several. Put ActionRepeat inside those wrappers."
        )
    changed: Wrapper = with_fields(envs, {"envs": tapped(envs.envs)})
    return changed


def at_the_tap(envs: VectorEnv, state: PyTree) -> tuple[Tap, Any]:
    return next((wrapper, own) for wrapper, own in layers(envs, state) if isinstance(wrapper, Tap))


def _scales(envs: VectorEnv) -> bool:
    return any(isinstance(each, _FOR_A_LEARNER) for each in wrappers_of(envs))
