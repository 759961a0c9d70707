"""The settings that each built-in env is registered with, and what they become on an accelerator."""

from typing import NamedTuple

from jaxenv.catalog.resolve import needs_bridge
from jaxenv.core.registry import entry_of
from jaxenv.training.config import PPOConfig, num_iterations

_DEFAULT_NUM_ENVS = 64
_ENVS_ON_AN_ACCELERATOR = 2048
_MOST_ITERATIONS_ON_AN_ACCELERATOR = 500  # Its larger batches give better gradients, so fewer do.


class Recipe(NamedTuple):
    """As tuned on a CPU."""

    num_envs: int
    max_episode_steps: int | None  # For a task with no limit, in which a poor policy would never finish.
    config: PPOConfig

    def config_for(self, accelerator: bool) -> PPOConfig:
        """An accelerator steps thousands of instances in the time of a few, so its iterations are that much larger."""
        if not accelerator:
            return self.config
        return self.config.replace(total_steps=self._iterations * _ENVS_ON_AN_ACCELERATOR * self.config.num_steps)

    def num_envs_for(self, config: PPOConfig, accelerator: bool) -> int:
        """On an accelerator, the most that leave a run longer than the CPU's enough iterations to learn."""
        count, has_room = self.num_envs, accelerator and config.total_steps > self.config.total_steps
        most = min(_ENVS_ON_AN_ACCELERATOR, config.total_steps // (config.num_steps * self._iterations))
        while has_room and 2 * count <= most:
            count *= 2
        return count

    @property
    def _iterations(self) -> int:
        return min(num_iterations(self.config, self.num_envs), _MOST_ITERATIONS_ON_AN_ACCELERATOR)


def recipe_for(env_id: str, bridged: bool) -> Recipe:
    entry = None if bridged else entry_of(env_id)
    settings = dict(entry.recipe) if entry else {}
    num_envs, limit = settings.pop("num_envs", _DEFAULT_NUM_ENVS), settings.pop("max_episode_steps", None)
    return Recipe(num_envs, limit, PPOConfig(**settings))


def tuned_config(env_id: str, *, accelerator: bool = False) -> PPOConfig:
    """The settings that `train(env_id)` uses: tuned ones for a built-in env, and the defaults for any other.

    With `accelerator`, they are those for a GPU or TPU, where a native env is trained with 2,048 instances.

    >>> jaxenv.training.tuned_config("HalfCheetah-v5").replace(total_steps=100_000).gamma
    0.98
    """
    bridged = needs_bridge(env_id)
    return recipe_for(env_id, bridged).config_for(accelerator and not bridged)
