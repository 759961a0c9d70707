"""The settings that each built-in env is registered with, and what they become on larger hardware."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxenv.catalog.resolve import Task, resolve
from jaxenv.core import registry
from jaxenv.training.config import PPOConfig, num_iterations
from jaxenv.training.hardware import Hardware, has_accelerator
from jaxenv.training.pixels import with_pixel_recipe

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
    settings = {name: value for name, value in task.recipe.items() if name in PPOConfig.__dataclass_fields__}
    num_envs = task.recipe.get("num_envs", _DEFAULT_NUM_ENVS)
    return Recipe(num_envs, PPOConfig(**settings), accelerator and not task.bridged and task.recipe.get("scales", True))


def scaled_to(hardware: Hardware, task: Task, num_seeds: int = 1) -> tuple[PPOConfig, int]:
    """The task's settings and its number of instances. Where there is room, fresh instances replace the later epochs.

    Each transition is then used once. The gradient steps keep their number and their size, and the rollouts their
    length: with fewer gradient steps or shorter rollouts, HalfCheetah ends at a lower return.
    """
    recipe = recipe_for(task, hardware.accelerator)
    config, num_envs = recipe.config, recipe.num_envs_for(recipe.config)
    scale = config.num_epochs
    if scale * num_envs * num_seeds > hardware.room:
        return config, num_envs
    total_steps, num_minibatches = scale * config.total_steps, scale * config.num_minibatches
    return config.replace(total_steps=total_steps, num_epochs=1, num_minibatches=num_minibatches), scale * num_envs


def is_built_in(task: Task) -> bool:
    """Only such a task is known to have small observations, and a step that costs little beside the learning."""
    entry = None if task.bridged else registry.entry_of(task.env_id)
    return entry is not None and entry.name.startswith("jaxenv.envs.") and task.recipe.get("scales", True)


def with_tuned_parameters(task: Task) -> Task:
    """Unless the caller gives others. A task in which a poor policy would never finish gets a time limit."""
    tuned = dict(task.recipe.get("parameters", {}))
    if "max_episode_steps" in task.recipe:
        tuned["max_episode_steps"] = task.recipe["max_episode_steps"]
    return task.with_parameters({**tuned, **task.parameters}) if tuned else task


def usual_info_keys(envs: object) -> Sequence[str]:
    """The entries of `info` that join the metrics, unless the caller chooses. `envs` is `train`'s first argument."""
    entry = registry.entry_of(envs) if isinstance(envs, str) else None
    return entry.recipe_for({}).get("info_keys", ()) if entry else ()


def tuned_config(
    env_id: str, *, accelerator: bool = False, parameters: Mapping[str, Any] | None = None, pixels: bool = False
) -> PPOConfig:
    """The settings that `train(env_id)` uses: tuned ones for a built-in env, and the defaults for any other.

    With `accelerator`, they are those for a GPU or TPU, where a native env is trained with 2,048 instances. They are
    the same on every machine. Given no settings, `train` scales them up for a server or a large card.
    An Atari game has settings of its own for `parameters={"obs_type": "ram"}`.
    With `pixels`, they are those of `train(env_id, pixels=True)`, which are the same for an accelerator.

    >>> jaxenv.training.tuned_config("HalfCheetah-v5").replace(total_steps=100_000).gamma
    0.98
    """
    task = resolve(env_id, parameters or {})
    return recipe_for(with_pixel_recipe(task) if pixels else task, accelerator).config
