"""The settings that each built-in env is registered with, and what they become on an accelerator."""

from typing import NamedTuple

import jax

from jaxenv.catalog.resolve import Task, resolve
from jaxenv.training.config import PPOConfig, num_iterations

_DEFAULT_NUM_ENVS = 64
_ENVS_ON_AN_ACCELERATOR = 2048
_MOST_ITERATIONS_ON_AN_ACCELERATOR = 500  # Its larger batches give better gradients, so fewer do.


class Recipe(NamedTuple):
    """A task's tuned settings, on a CPU or on an accelerator."""

    cpu_num_envs: int
    cpu_config: PPOConfig
    accelerator: bool

    @property
    def config(self) -> PPOConfig:
        """An accelerator steps thousands of instances in the time of a few, so its iterations are that much larger."""
        if not self.accelerator:
            return self.cpu_config
        steps_an_iteration = _ENVS_ON_AN_ACCELERATOR * self.cpu_config.num_steps
        return self.cpu_config.replace(total_steps=self._iterations * steps_an_iteration)

    def num_envs_for(self, config: PPOConfig) -> int:
        """An accelerator gets the most instances that leave a run longer than the CPU's enough iterations to learn."""
        count, has_room = self.cpu_num_envs, self.accelerator and config.total_steps > self.cpu_config.total_steps
        most = min(_ENVS_ON_AN_ACCELERATOR, config.total_steps // (config.num_steps * self._iterations))
        while has_room and 2 * count <= most:
            count *= 2
        return count

    @property
    def _iterations(self) -> int:
        return min(num_iterations(self.cpu_config, self.cpu_num_envs), _MOST_ITERATIONS_ON_AN_ACCELERATOR)


def recipe_for(task: Task, accelerator: bool | None = None) -> Recipe:
    """`accelerator` defaults to whether this machine has one. A bridged task is always tuned for a CPU."""
    accelerator = has_accelerator() if accelerator is None else accelerator
    settings = {name: value for name, value in task.recipe.items() if name not in ("num_envs", "max_episode_steps")}
    num_envs = task.recipe.get("num_envs", _DEFAULT_NUM_ENVS)
    return Recipe(num_envs, PPOConfig(**settings), accelerator and not task.bridged)


def with_tuned_limit(task: Task) -> Task:
    """A task in which a poor policy would never finish is trained with a time limit, unless the caller gives one."""
    if "max_episode_steps" not in task.recipe:
        return task
    return task.with_parameters({"max_episode_steps": task.recipe["max_episode_steps"], **task.parameters})


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def tuned_config(env_id: str, *, accelerator: bool = False) -> PPOConfig:
    """The settings that `train(env_id)` uses: tuned ones for a built-in env, and the defaults for any other.

    With `accelerator`, they are those for a GPU or TPU, where a native env is trained with 2,048 instances.

    >>> jaxenv.training.tuned_config("HalfCheetah-v5").replace(total_steps=100_000).gamma
    0.98
    """
    return recipe_for(resolve(env_id, {}), accelerator).config
