"""A VectorEnv as gym3's."""

from typing import Any

import gym3
import numpy as np
from gymnasium import spaces

from jaxenv.core.vector import VectorEnv
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.driver import Driver
from jaxenv.exports.shared import row


class Gym3Envs(Guarded, gym3.Env):
    """gym3 has one flag. After an episode's end, `info` has `terminated`, `truncated` and `final_obs`."""

    def __init__(self, envs: VectorEnv, seed: int | None, render_mode: str | None) -> None:
        self._driver = driver = Driver(envs, render_mode)
        super().__init__(_type_of(driver.observation_space), _type_of(driver.action_space), envs.num_envs)
        self._obs = driver.reset(seed)
        self._step: Any = None
        self._guard(driver.env)

    def observe(self) -> tuple[np.ndarray, Any, np.ndarray]:
        obs, step = self._driver.copied(self._obs), self._step
        if step is None:
            return np.zeros(self.num, np.float32), obs, np.ones(self.num, bool)
        return step.reward.astype(np.float32), obs, step.terminated | step.truncated

    def act(self, ac: Any) -> None:
        ts = self._driver.step(ac)
        self._obs, self._step = ts.obs, self._driver.to_numpy(ts)

    def get_info(self) -> list[dict[str, Any]]:
        step = self._step
        infos = [{} for _ in range(self.num)] if step is None else step.infos(range(self.num))
        for i in () if step is None else np.flatnonzero(step.terminated | step.truncated):
            ending = {"terminated": step.terminated, "truncated": step.truncated, "final_obs": step.final_obs}
            infos[i] |= row(ending, i)
        if self._driver.render_mode:
            for info, frame in zip(infos, self._driver.frames(), strict=True):
                info["rgb"] = frame
        return infos

    def close(self) -> None:
        self._driver.envs.close()


def _type_of(space: Any) -> Any:
    types = gym3.types
    match space:
        case spaces.Dict():
            return types.DictType(**{name: _type_of(part) for name, part in space.items()})
        case spaces.Box() if space.dtype.kind == "f":
            return types.TensorType(types.Real(space.dtype.name), space.shape)
        case spaces.Box() if space.dtype.kind in "iu" and space.low.min() >= 0:
            return types.TensorType(types.Discrete(int(space.high.max()) + 1, space.dtype.name), space.shape)
        case spaces.Discrete() if space.start == 0:
            return types.discrete_scalar(int(space.n))
        case spaces.MultiBinary():
            return types.TensorType(types.Discrete(2, space.dtype.name), space.shape)
        case spaces.MultiDiscrete() if not space.start.any() and not np.ptp(space.nvec):
            return types.TensorType(types.Discrete(int(space.nvec.max()), space.dtype.name), space.shape)
    raise TypeError(f"gym3 has no type for {space}. For observations, wrap the envs in FlattenObservation.")
