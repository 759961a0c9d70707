"""A VectorEnv as Gymnasium's, in any of its three reset modes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector import VectorEnv as TheirVectorEnv
from gymnasium.vector.utils import batch_space

from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import select
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.driver import Driver, Seeds
from jaxenv.exports.shared import refuse_options, row

_select = jax.jit(select)


class GymnasiumVector(TheirVectorEnv):
    def __init__(self, envs: VectorEnv, autoreset_mode: Any, render_mode: str | None, jax_arrays: bool) -> None:
        self._driver, self._jax_arrays = Driver(envs, render_mode, jax_arrays), jax_arrays
        self.autoreset_mode = AutoresetMode(autoreset_mode or AutoresetMode.NEXT_STEP)
        self.num_envs, self.render_mode = envs.num_envs, render_mode
        self.single_observation_space = self._driver.observation_space
        self.single_action_space = self._driver.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": ["rgb_array"]}
        self.metadata["render_fps"] = envs._base._render_fps()
        self._ended = np.zeros(self.num_envs, bool)  # The instances that show an episode's last observation.
        self._last_obs: Any = None

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        mask = self._checked_mask(options.pop("reset_mask")) if "reset_mask" in options else None
        refuse_options(options)
        obs = self._driver.reset(seed, mask)
        super().reset(seed=seed if isinstance(seed, int) else None)
        self._ended = self._ended & ~mask if mask is not None else np.zeros(self.num_envs, bool)
        return self._output(_select(self._ended, self._last_obs, obs) if self._ended.any() else obs), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise RuntimeError(
                f"Instance {self._ended.argmax()} has ended, and auto-reset is disabled. "
                "Call reset(options={'reset_mask': terminated | truncated}) before the next step."
            )
        active = ~self._ended
        ts = self._driver.step(actions, active if self.autoreset_mode is AutoresetMode.NEXT_STEP else None)
        done = self._driver.waiting & active
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            obs, info = ts.obs, self._same_step_info(ts, done)
            self._driver.waiting = np.zeros_like(done)
        else:  # Where an instance sat the step out, `final_obs` is the first of its new episode.
            obs, info = ts.final_obs, self._masked(ts.info, active)
            self._driver.waiting, self._ended, self._last_obs = done.copy(), done, obs
        if self._jax_arrays:
            return obs, ts.reward, ts.terminated, ts.truncated, info
        return self._output(obs), np.array(ts.reward, float), np.array(ts.terminated), np.array(ts.truncated), info

    def render(self) -> Any:
        if self.render_mode is None:
            raise RuntimeError("To draw these envs, export or make them with render_mode='rgb_array'.")
        return tuple(self._driver.frames(self._ended))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return tuple(self._driver.gym_envs("get_attr").get_attr(name))

    def set_attr(self, name: str, values: Any) -> None:
        self._driver.gym_envs("set_attr").set_attr(name, values)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(self._driver.gym_envs("call").call(name, *args, **kwargs))

    def close_extras(self, **kwargs: Any) -> None:
        self._driver.envs.close()

    def _output(self, obs: Any) -> Any:
        return obs if self._jax_arrays else self._driver.copied(obs)

    def _masked(self, info: Mapping[str, Any], present: np.ndarray) -> dict[str, Any]:
        """Each entry is zero where it is absent, has a mask beside it, and is left out if it is absent everywhere."""
        masked: dict[str, Any] = {}
        count = np.count_nonzero(present)
        for name, values in info.items() if count else ():
            if isinstance(values, Mapping):
                values = self._masked(values, present)
            elif not self._jax_arrays:
                values = np.array(values)
                if count < len(present):
                    values[~present] = 0
            masked |= {name: values, f"_{name}": present.copy()}
        return masked

    def _same_step_info(self, ts: VectorTimeStep, done: np.ndarray) -> dict[str, Any]:
        info = self._masked(ts.info, ~done)
        if not done.any():
            return info
        final_obs = ts.final_obs
        if not self._jax_arrays:
            batch, final_obs = self._driver.copied(ts.final_obs), np.full(self.num_envs, None, object)
            for i in np.flatnonzero(done):
                final_obs[i] = row(batch, i)
        final = {"final_obs": final_obs, "final_info": self._masked(ts.info, done)}
        return info | final | {f"_{name}": done.copy() for name in final}

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.array(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} bools, but is {mask.dtype} of shape {mask.shape}.")
        if not self._driver.has_begun and not mask.all():
            raise RuntimeError("The first reset must include every instance. Leave reset_mask out of it.")
        return np.asarray(mask)
