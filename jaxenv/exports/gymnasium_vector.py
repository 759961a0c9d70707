"""A VectorEnv as Gymnasium's, in any of its three reset modes."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector import VectorEnv as TheirVectorEnv
from gymnasium.vector.utils import batch_space

from jaxenv.core.timestep import is_game_over
from jaxenv.core.trees import select
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.driver import Driver, Outcome, Seeds
from jaxenv.exports.joints import is_about_joints
from jaxenv.exports.shared import checked_render_mode, refuse_options, row
from jaxenv.exports.viewer import RENDER_MODES, WATCHED_MODES, Viewer, listed_modes

_select = jax.jit(select)
_SAME_FOR_ALL = {  # What every Gymnasium env has, and its name here.
    **{name: name for name in ("metadata", "render_mode", "spec")},
    **{name: f"single_{name}" for name in ("observation_space", "action_space")},
}


class GymnasiumVector(Guarded, TheirVectorEnv):
    def __init__(self, envs: VectorEnv, autoreset_mode: Any, render_mode: str | None, jax_arrays: bool) -> None:
        self.render_mode = render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode or AutoresetMode.NEXT_STEP)
        shows_endings = self.autoreset_mode is not AutoresetMode.SAME_STEP
        self._driver = Driver(envs, render_mode and "rgb_array", jax_arrays, shows_endings)
        self._jax_arrays = jax_arrays
        self.num_envs, self._viewer = envs.num_envs, Viewer(envs.num_envs)
        self.single_observation_space = self._driver.observation_space
        self.single_action_space = self._driver.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": listed_modes(render_mode)}
        self.metadata["render_fps"] = envs.metadata.render_fps
        self._ended = np.zeros(self.num_envs, bool)  # The instances that show an episode's last observation.
        self._last_obs: Any = None
        self._guard(self._driver.env)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "render_mode":
            checked_render_mode(value, RENDER_MODES)
        elif name == "np_random":
            raise AttributeError("Each instance has a random stream of its own. Seed them with reset(seed=...).")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_obs": jax.device_get(self._last_obs)}  # A copy might land on another device.

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        mask = self._checked_mask(options.pop("reset_mask")) if "reset_mask" in options else None
        refuse_options(options)
        obs = self._driver.reset(seed, mask)
        super().reset(seed=seed if isinstance(seed, int) else None)
        began = np.ones(self.num_envs, bool) if mask is None else mask
        self._ended = self._ended & ~began
        if self.render_mode in WATCHED_MODES:
            self._viewer.watch(self, self._driver.frames(self._ended), began, stepped=np.zeros_like(began))
        obs = _select(self._ended, self._last_obs, obs) if self._ended.any() else obs
        return self._output(obs), self._with_reset_info({}, began) if began.any() else {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise RuntimeError(
                f"Instance {self._ended.argmax()} has ended, and auto-reset is disabled. "
                "Call reset(options={'reset_mask': terminated | truncated}) before the next step."
            )
        driver, active = self._driver, ~self._ended
        ts = driver.step(actions, active if self.autoreset_mode is AutoresetMode.NEXT_STEP else None)
        done = driver.waiting & active
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            obs, info, began = ts.obs, self._same_step_info(ts, done), done
            driver.waiting = np.zeros(self.num_envs, bool)
        else:  # Where an instance sat the step out, `final_obs` is the first of its new episode.
            obs, info, began = ts.final_obs, self._masked(ts.info, active), self._ended
            driver.waiting = done.copy()
            vars(self).update(_ended=done, _last_obs=obs)  # Sooner than through __setattr__.
        if np.count_nonzero(began):
            info = self._with_reset_info(info, began)
        if np.count_nonzero(done):
            info = self._totals(ts, done) | info
        if self.render_mode in WATCHED_MODES:
            self._viewer.watch(self, self._driver.frames(self._ended), began, stepped=active)
        if self._jax_arrays:
            return obs, ts.reward, ts.terminated, ts.truncated, info
        return driver.copied(obs), np.array(ts.reward, float), np.array(ts.terminated), np.array(ts.truncated), info

    def render(self) -> Any:
        match self.render_mode:
            case None:
                raise RuntimeError("To draw these envs, export or make them with render_mode='rgb_array'.")
            case "human":
                self._viewer.show(self._driver.frames(self._ended), self.metadata["render_fps"])
                return (None,) * self.num_envs
            case "rgb_array_list":
                return self._viewer.take()
        return tuple(self._driver.frames(self._ended))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        if self._driver.bridge is None and name in _SAME_FOR_ALL:
            return (getattr(self, _SAME_FOR_ALL[name]),) * self.num_envs
        values = self._driver.get_attr(name, range(self.num_envs))
        is_called = is_about_joints(self._driver.env, name) and name != "data"  # As in Gymnasium.
        return tuple(value() if is_called else value for value in values)

    def set_attr(self, name: str, values: Any) -> None:
        self._driver.gym_envs("set_attr").set_attr(name, values)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As in Gymnasium, an attribute that is not a method is read."""
        if self._driver.bridge or args or kwargs:
            return tuple(self._driver.call("call with arguments", name, range(self.num_envs), *args, **kwargs))
        return tuple(self.render()) if name == "render" else self.get_attr(name)

    def close_extras(self, **kwargs: Any) -> None:
        self._viewer.close()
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
            masked[name], masked[f"_{name}"] = values, present.copy()
        return masked

    def _totals(self, ts: Outcome, done: np.ndarray) -> dict[str, Any]:
        """The episodes' totals.

        They are not under "episode": Gymnasium's RecordEpisodeStatistics refuses an info that has that already.
        """
        over = done & np.asarray(is_game_over(ts))
        totals = self._masked({"episode_return": ts.episode_return, "episode_length": ts.episode_length}, over)
        return totals | self._masked({"status": ts.status}, np.asarray(ts.status) != 0)

    def _with_reset_info(self, info: dict[str, Any], began: np.ndarray) -> dict[str, Any]:
        """An instance that has begun an episode reports on that, in place of a step."""
        xp = jnp if self._jax_arrays else np
        for name, values in self._driver.reset_info().items():
            rows = began.reshape(-1, *[1] * (values.ndim - 1))
            info[name] = xp.where(rows, values, info.get(name, 0))
            info[f"_{name}"] = began | info.get(f"_{name}", False)
        return info

    def _same_step_info(self, ts: Outcome, done: np.ndarray) -> dict[str, Any]:
        info = self._masked(ts.info, ~done)
        if not np.count_nonzero(done):
            return info
        final_obs = ts.final_obs
        if not self._jax_arrays:
            batch, final_obs = self._driver.copied(ts.final_obs), np.full(self.num_envs, None, object)
            for i in np.flatnonzero(done):
                final_obs[i] = row(batch, i)
        episode = {"r": ts.episode_return, "l": ts.episode_length}  # Where CleanRL's scripts look for them.
        totals = self._masked({"episode": episode}, done & np.asarray(is_game_over(ts)))
        final = {"final_obs": final_obs, "final_info": totals | self._masked(ts.info, done)}
        return info | final | {f"_{name}": done.copy() for name in final}

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.array(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} bools, but is {mask.dtype} of shape {mask.shape}.")
        if not self._driver.has_begun and not mask.all():
            raise RuntimeError("The first reset must include every instance. Leave reset_mask out of it.")
        return np.asarray(mask)
