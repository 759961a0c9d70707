"""Training on an env's pictures in place of its observations."""

import dataclasses
from typing import Any

from jaxenv.catalog.resolve import Task
from jaxenv.core.arguments import checked_count, checked_image_size
from jaxenv.core.env import can_render
from jaxenv.core.spaces.pictures import SHORTEST_SIDE, pictures_in
from jaxenv.core.struct import Struct, field
from jaxenv.core.unwrapped import Camera
from jaxenv.core.vector import VectorEnv
from jaxenv.training.networks import masks, privileged
from jaxenv.training.networks.choice import BUILT_IN
from jaxenv.wrappers.action_repeat import ActionRepeat
from jaxenv.wrappers.entries import ACTION_MASK
from jaxenv.wrappers.frame_stack import FrameStack
from jaxenv.wrappers.pixel_observation import PixelObservation, checked_camera

_RECIPE = {
    "network": "stack_cnn",
    "scales": False,  # Thousands of instances' frames would not fit on a card.
    "num_envs": 32,
    "num_steps": 64,
    "total_steps": 1_000_000,
    "num_epochs": 3,
    "num_minibatches": 16,
    "learning_rate": 1e-3,
    "desired_kl": 0.02,
    "gamma": 0.975,
    "entropy_coef": 0.003,
    "initial_std": 0.7,
    "hidden_sizes": (128, 64),
    "activation": "elu",
    "normalize_values": True,
}
_OF_THE_TASK = ("parameters", "max_episode_steps")  # These entries of a recipe say what is learned, and not how.


class PixelConfig(Struct):
    """What a policy that `train` teaches from pixels sees. The defaults are DrQ-v2's (Yarats et al., 2021).

    Args:
        size: The height and width of a frame.
        frame_stack: How many of the newest frames the policy gets.
        action_repeat: How many of the env's steps an action lasts. The default is 2 in the Control Suite, and else 1.
        camera: The name or the number of a MuJoCo task's camera. The default is the task's own.
        grayscale: Whether to drop the colour.
        privileged_critic: Whether training may use the env's own observation. The policy never needs it to act.
            The default is yes with a built-in network. Your own gets only the frames.
    """

    size: tuple[int, int] = field(default=(84, 84), static=True, kw_only=True)
    frame_stack: int = field(default=3, static=True, kw_only=True)
    action_repeat: int | None = field(default=None, static=True, kw_only=True)
    camera: Camera = field(default=None, static=True, kw_only=True)
    grayscale: bool = field(default=False, static=True, kw_only=True)
    privileged_critic: bool | None = field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        object.__setattr__(self, "size", checked_image_size("size", self.size))
        object.__setattr__(self, "frame_stack", checked_count("frame_stack", self.frame_stack))
        object.__setattr__(self, "camera", checked_camera(self.camera))
        if self.action_repeat is not None:
            object.__setattr__(self, "action_repeat", checked_count("action_repeat", self.action_repeat))
        if min(self.size) < max(SHORTEST_SIDE, self.frame_stack + 1):  # The frames would be taken for rows.
            raise ValueError(
                f"A frame's sides must be at least {SHORTEST_SIDE} pixels, and longer than frame_stack="
                f"{self.frame_stack}, but size is {self.size}."
            )


def chosen_pixels(pixels: Any, env_id: str, earlier: PixelConfig | None, network: Any = None) -> PixelConfig | None:
    """From `train`'s argument, with its defaults settled. `earlier` is that of the run to resume."""
    if not isinstance(pixels, bool | PixelConfig | None):
        raise TypeError(f"pixels must be True or a PixelConfig, such as PixelConfig(size=(64, 64)), but is {pixels!r}.")
    if pixels is None or pixels is False:
        return earlier if pixels is None else None
    chosen: PixelConfig = (earlier or PixelConfig()) if pixels is True else pixels
    is_built_in = network is None or (isinstance(network, str) and network in BUILT_IN)
    if chosen.privileged_critic and not is_built_in:
        raise ValueError(
            "privileged_critic needs a built-in network, since only those keep the state from the actor. Leave it out, "
            "or wrap the envs in PixelObservation with a state_key, and pass those to train."
        )
    return chosen.replace(
        action_repeat=chosen.action_repeat or (2 if env_id.startswith("dm_control/") else 1),
        privileged_critic=is_built_in if chosen.privileged_critic is None else chosen.privileged_critic,
    )


def with_pixel_recipe(task: Task) -> Task:
    """The same task with the settings for learning from pixels."""
    kept = {name: task.recipe[name] for name in _OF_THE_TASK if name in task.recipe}
    return dataclasses.replace(task, recipe={**_RECIPE, **kept})


def check_has_pixels(task: Task) -> None:
    if (env := task.env) is None:
        fault = "runs through the bridge. Wrap your own envs in PixelObservation, and pass those to train"
    elif pictures_in(env.observation_space):
        fault = "observes a picture already. Leave pixels out"
    elif not can_render(env):
        fault = "has no render. Write one"
    elif env.num_agents is not None:
        fault = "has several agents, which would all see the same picture and act alike"
    elif masks.mask_space(env.observation_space) is not None:
        fault = f"has an {ACTION_MASK}, which its picture does not hold"
    else:
        return
    raise ValueError(f"The option pixels cannot serve {task.env_id}, which {fault}.")


def seen_as(pixels: PixelConfig | None, envs: VectorEnv) -> VectorEnv:
    """The envs as the policy meets them. Only the last of an action's steps is drawn."""
    if pixels is None:
        return envs
    if pixels.action_repeat not in (None, 1):
        envs = ActionRepeat(envs, pixels.action_repeat)
    state_key = privileged.KEY if pixels.privileged_critic else None
    options: dict[str, Any] = {"grayscale": pixels.grayscale, "camera": pixels.camera, "state_key": state_key}
    return FrameStack(PixelObservation(envs, pixels.size, kind=["rgb"], **options), pixels.frame_stack)
