"""A VectorEnv as Tianshou's, which steps and resets the instances that it names."""

from typing import Any

import jax
import numpy as np
from tianshou.env import BaseVectorEnv

from jaxenv.core.spaces import Tuple
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.driver import Driver
from jaxenv.exports.shared import refuse_options, row


class TianshouEnvs(Guarded, BaseVectorEnv):
    def __init__(self, envs: VectorEnv) -> None:  # The base's constructor would build a worker for each instance.
        self._driver = Driver(envs, shows_endings=True)
        if isinstance(envs.observation_space, Tuple):
            raise TypeError("Tianshou takes no Tuple observations. Wrap the envs in FlattenObservation.")
        self.env_num = self.wait_num = envs.num_envs
        self.is_async = self.is_closed = False
        self.timeout, self.ready_id = None, list(range(envs.num_envs))
        self.waiting_id: list[int] = []
        self._seeds: list[int | None] = [None] * envs.num_envs  # Each is used at its instance's next reset.
        self._guard(self._driver.env)

    def seed(self, seed: Any = None) -> list[Any]:
        self._seeds = self._listed(seed)
        self._driver.action_space.seed(self._seeds[0])
        return [None if each is None else [each] for each in self._seeds]

    def reset(self, env_id: Any = None, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        ids, mask = self._chosen(env_id)
        given = kwargs.pop("seed", None)
        refuse_options({name: value for name, value in kwargs.items() if value})
        obs = self._driver.reset(self._seeds if given is None else self._listed(given), mask)
        self._seeds = [None if used else seed for seed, used in zip(self._seeds, mask, strict=True)]
        info = jax.tree.map(np.asarray, self._driver.reset_info())
        return _rows(self._driver.copied(obs), ids), np.array([{**row(info, i), "env_id": i} for i in ids])

    def step(self, action: Any, id: Any = None) -> Any:
        ids, mask = self._chosen(id)
        if (self._driver.waiting & mask).any():
            raise RuntimeError(f"Instance {(self._driver.waiting & mask).argmax()} needs a reset before its next step.")
        if action is None or len(action) != len(ids):
            raise ValueError(f"step needs an action for each of the {len(ids)} instances that it names.")
        step = self._driver.to_numpy(self._driver.step(self._for_all(action, ids), mask))
        infos = np.array([{**info, "env_id": i} for i, info in zip(ids, step.infos(ids), strict=True)])
        return _rows(step.final_obs, ids), step.reward[ids], step.terminated[ids], step.truncated[ids], infos

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        ids, _ = self._chosen(id)
        if key in ("observation_space", "action_space"):
            return [getattr(self._driver, key)] * len(ids)
        return self._driver.get_attr(key, ids)

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        ids, _ = self._chosen(id)
        self._driver.gym_envs("set_env_attr").set_attr(key, [value] * len(ids), ids)

    def render(self, **kwargs: Any) -> list[Any]:
        if kwargs:
            raise TypeError(f"render takes no options, but got {kwargs}.")
        return self._driver.frames()

    def close(self) -> None:
        self._driver.envs.close()
        self.is_closed = True

    def _listed(self, seed: Any) -> list[int | None]:
        if seed is None or np.ndim(seed) == 0:
            return [None if seed is None else seed + i for i in range(self.env_num)]
        return list(seed)

    def _chosen(self, ids: Any) -> tuple[list[int], np.ndarray]:
        listed, mask = [int(i) for i in self._wrap_id(ids)], np.zeros(self.env_num, bool)
        mask[listed] = True
        if mask.sum() < len(listed):
            raise ValueError(f"An instance appears twice in {listed}. Name each once.")
        return listed, mask

    def _for_all(self, actions: Any, ids: list[int]) -> Any:
        """The instances that are not named get a copy of the first action, which they ignore."""
        places = np.zeros(self.env_num, int)
        places[ids] = range(len(ids))
        if isinstance(actions[0], dict | tuple):
            return jax.tree.map(lambda *parts: np.array(parts)[places], *actions)
        return np.asarray(actions)[places]


def _rows(batch: Any, ids: list[int]) -> np.ndarray:
    """Tianshou wants an array of dicts, not a dict of arrays."""
    return np.array([row(batch, i) for i in ids]) if isinstance(batch, dict) else np.asarray(batch[ids])
