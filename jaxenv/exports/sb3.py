"""A VectorEnv as Stable-Baselines3's VecEnv."""

import functools
import time
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from jaxenv.bridges.bridged import all_have
from jaxenv.core.timestep import is_game_over
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.driver import Driver
from jaxenv.exports.masks import Masks
from jaxenv.exports.shared import refuse_options, row

_OWN_ATTRIBUTES = ("render_mode", "observation_space", "action_space")


class SB3Envs(VecEnv):
    metadata: dict[str, Any]

    def __init__(self, envs: VectorEnv, render_mode: str | None) -> None:
        self._driver, self._began = Driver(envs, render_mode), time.time()
        self._actions: Any = None
        self._masks = Masks(self._driver)
        super().__init__(envs.num_envs, self._driver.observation_space, self._driver.action_space)
        self.metadata = {**self.metadata, "render_fps": envs.metadata.render_fps}

    def reset(self) -> Any:
        for options in self._options:
            refuse_options(options)
        obs = self._driver.reset(self._seeds)
        self._reset_seeds()
        self._note_starts(range(self.num_envs))
        self._masks.note(obs, {}, np.ones(self.num_envs, bool))
        return self._driver.copied(obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)

    def step_wait(self) -> Any:
        ts = self._driver.step(self._actions)
        step = self._driver.to_numpy(ts)
        done, self._driver.waiting = self._driver.waiting, np.zeros(self.num_envs, bool)
        self._masks.note(ts.obs, step.info, done)
        infos = step.infos(range(self.num_envs))
        for info, timed_out in zip(infos, (step.truncated & ~step.terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = timed_out
        if done.any():
            self._note_starts(np.flatnonzero(done))
            returns, lengths, seconds = np.asarray(ts.episode_return), np.asarray(ts.episode_length), time.time()
            for i in np.flatnonzero(done):
                infos[i]["terminal_observation"] = row(step.final_obs, i)
            for i in np.flatnonzero(is_game_over(step)):
                infos[i]["episode"] = {"r": float(returns[i]), "l": int(lengths[i]), "t": seconds - self._began}
        return self._driver.copied(ts.obs), step.reward.astype(np.float32), done, infos

    def close(self) -> None:
        self._driver.envs.close()

    def get_images(self) -> Any:
        return self._driver.frames()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        ids = list(self._get_indices(indices))
        if attr_name in _OWN_ATTRIBUTES:
            return [getattr(self._driver, attr_name)] * len(ids)
        if attr_name == "metadata" and self._driver.bridge is None:
            return [self.metadata] * len(ids)
        return self._driver.get_attr(attr_name, ids)

    def has_attr(self, attr_name: str) -> bool:
        """SB3's own would fetch the value, and with a method the whole env, from each worker."""
        if self._gives_masks(attr_name):
            return True
        if self._driver.bridge is None or attr_name in _OWN_ATTRIBUTES:
            return bool(super().has_attr(attr_name))
        return all_have(self._driver.bridge, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        ids = list(self._get_indices(indices))
        self._driver.gym_envs("set_attr").set_attr(attr_name, [value] * len(ids), ids)

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        ids = list(self._get_indices(indices))
        if self._gives_masks(method_name):
            return list(map(self._masks.of, ids))
        return self._driver.call("env_method", method_name, ids, *method_args, **method_kwargs)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """No Gym wrapper is visible from here. `info["episode"]` is there as if there were a Monitor."""
        return [False for _ in self._get_indices(indices)]

    def _gives_masks(self, name: str) -> bool:
        """MaskablePPO calls a method of this name. That of a Gym env goes first."""
        return name == "action_masks" and self._masks.exist and not self._gym_envs_have_masks

    @functools.cached_property
    def _gym_envs_have_masks(self) -> bool:
        return self._driver.bridge is not None and all_have(self._driver.bridge, "action_masks")

    def _note_starts(self, ids: Iterable[int]) -> None:
        if info := jax.tree.map(np.asarray, self._driver.reset_info()):
            for i in ids:
                self.reset_infos[i] = row(info, i)
