"""An Env, or wrapped envs of one instance, as Brax's: pure functions of one instance, which resets itself."""

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax.envs import base

from jaxenv.core.arguments import checked_count
from jaxenv.core.env import Env
from jaxenv.core.spaces.arrays import has_finite_bounds
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.groups import STATE, in_groups, vector_actions
from jaxenv.exports.mapped import at_time, check_mappable, reset_one, step_one
from jaxenv.native.vectorize import vectorize
from jaxenv.wrappers import ActionRepeat, RescaleAction
from jaxenv.wrappers.layers import with_time_limit


class BraxEnv(base.Env):
    """`pipeline_state` is the state of the VectorEnv."""

    def __init__(self, env: Env | VectorEnv) -> None:
        envs = vectorize(env, 1) if isinstance(env, Env) else env
        check_mappable(envs, "to_brax")
        actions = vector_actions(envs, "Brax")
        if has_finite_bounds(actions) and ((actions.low != -1) | (actions.high != 1)).any():
            envs = RescaleAction(envs)  # Brax's policies end in a tanh.
        self._envs = in_groups(envs, channels_first=False)
        if not hasattr(jax, "device_put_replicated"):  # Brax 0.14's trainers call it, and jax 0.10 has removed it.
            vars(jax)["device_put_replicated"] = _replicated

    @property
    def observation_size(self) -> int | dict[str, tuple[int, ...]]:
        space: Any = self._envs.observation_space
        return space[STATE].shape[0] if list(space) == [STATE] else {name: part.shape for name, part in space.items()}

    @property
    def action_size(self) -> int:
        return vector_actions(self._envs, "Brax").shape[0]

    @property
    def backend(self) -> str:
        return "jaxenv"

    @property
    def episode_length(self) -> int | None:
        """The task's time limit."""
        return self._envs.max_episode_steps

    def reset(self, rng: jax.Array) -> base.State:
        state, obs = reset_one(self._envs, rng)
        blank = jax.tree.map(jnp.zeros_like, self._form_of_a_step)
        return _state(state, blank.replace(obs=obs, final_obs=obs))

    def step(self, state: base.State, action: jax.Array) -> base.State:
        if state.info.keys() & {"episode_done", "first_obs"}:
            raise TypeError(
                "Brax's own training wrappers would start every episode from the same state, and take a time-out "
                "for a failure. Pass wrap_env_fn=env.wrap to the trainer, or call env.wrap(env) in their place."
            )
        return self._step(state, action)

    def render(self, trajectory: Sequence[PyTree]) -> list[np.ndarray]:
        """A frame for each `pipeline_state`."""
        return [np.array(self._draw(state)) for state in trajectory]

    @staticmethod
    def wrap(
        env: base.Env, episode_length: int | None = None, action_repeat: int = 1, randomization_fn: Any = None
    ) -> base.Env:
        """A trainer's `wrap_env_fn`. As in Brax, `episode_length` counts each repeat of an action."""
        if not isinstance(env, BraxEnv):
            raise TypeError(
                f"wrap is for what to_brax returns, but got a {type(env).__name__}. Put jaxenv's wrappers around "
                "jaxenv.make_vec(id, 1), and export the result."
            )
        if randomization_fn is not None:
            raise ValueError(
                "randomization_fn changes a Brax System, which these envs do not have. "
                "Export jaxenv.make_vec(id, 1, randomize=...) in its place."
            )
        envs = env._envs
        if episode_length is not None:
            envs = with_time_limit(envs, checked_count("episode_length", episode_length))
        changed = copy.copy(env)
        changed._envs = envs if action_repeat == 1 else ActionRepeat(envs, action_repeat)
        return _Batch(changed)

    def _step(self, state: base.State, action: jax.Array) -> base.State:
        """Brax's wrappers keep entries of their own in the two dicts."""
        inner = at_time(state.pipeline_state, state.info["steps"], unless=state.done)
        new = _state(*step_one(self._envs, inner, action))
        return new.replace(metrics={**state.metrics, **new.metrics}, info={**state.info, **new.info})

    @functools.cached_property
    def _form_of_a_step(self) -> VectorTimeStep:
        def step(key: jax.Array) -> VectorTimeStep:
            return step_one(self._envs, reset_one(self._envs, key)[0], jnp.zeros(self.action_size))[1]

        form: VectorTimeStep = jax.eval_shape(step, jax.random.key(0))
        return form

    @functools.cached_property
    def _draw(self) -> Any:
        return jax.jit(self._envs.render)


class _Batch(base.Wrapper):
    """An instance for each key, with the totals of its episode that Brax's trainers log."""

    def reset(self, rng: jax.Array) -> base.State:
        state = jax.vmap(self.env.reset)(rng)
        return _with_totals(state, dict.fromkeys(_summands(state), 0))

    def step(self, state: base.State, action: jax.Array) -> base.State:
        so_far = {name: jnp.where(state.done, 0, total) for name, total in state.info["episode_metrics"].items()}
        return _with_totals(jax.vmap(self.env._step)(state, action), so_far)


def _state(pipeline_state: PyTree, ts: VectorTimeStep) -> base.State:
    obs, final_obs = (each[STATE] if list(each) == [STATE] else each for each in (ts.obs, ts.final_obs))
    metrics = {name: x.astype(float) for name, x in ts.info.items() if getattr(x, "shape", None) == ()}
    metrics["untrusted_steps"] = (ts.status != 0).astype(float)
    timed_out = (ts.truncated & ~ts.terminated).astype(float)
    info = {"truncation": timed_out, "time_out": timed_out, "final_obs": final_obs, "status": ts.status}
    info["steps"] = ts.episode_length.astype(float)
    return base.State(pipeline_state, obs, ts.reward, ts.done.astype(float), metrics, info)


def _summands(state: base.State) -> dict[str, jax.Array]:
    return {**{name: x for name, x in state.metrics.items() if name != "reward"}, "sum_reward": state.reward}


def _with_totals(state: base.State, so_far: Mapping[str, Any]) -> base.State:
    totals = {name: so_far[name] + x for name, x in _summands(state).items()} | {"length": state.info["steps"]}
    return state.replace(info={**state.info, "episode_metrics": totals, "episode_done": state.done})


def _replicated(tree: PyTree, devices: Sequence[Any]) -> PyTree:
    """Each array with a new first axis, which has a copy on each device."""
    split = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("copies",)), jax.P("copies"))
    return jax.device_put(jax.tree.map(lambda x: jnp.stack([x] * len(devices)), tree), split)
