"""Wrappers. Each takes a VectorEnv and is one, so they stack in any order."""

from jaxenv.wrappers.action_repeat import ActionRepeat
from jaxenv.wrappers.agents_as_instances import AgentsAsInstances
from jaxenv.wrappers.base import Wrapper
from jaxenv.wrappers.check_actions import CheckActions
from jaxenv.wrappers.clip_action import ClipAction
from jaxenv.wrappers.delays import ActionDelay, ObservationDelay
from jaxenv.wrappers.flatten_observation import FlattenObservation
from jaxenv.wrappers.frame_stack import FrameStack
from jaxenv.wrappers.non_finite_guard import NonFiniteGuard
from jaxenv.wrappers.normalize_observation import NormalizeObservation
from jaxenv.wrappers.normalize_reward import NormalizeReward
from jaxenv.wrappers.observation_noise import ObservationNoise
from jaxenv.wrappers.parameter_observation import ParameterObservation
from jaxenv.wrappers.pixel_observation import PixelObservation
from jaxenv.wrappers.read_statistics import running_statistics
from jaxenv.wrappers.rescale_action import RescaleAction
from jaxenv.wrappers.state_observation import StateObservation
from jaxenv.wrappers.sticky_action import StickyAction
from jaxenv.wrappers.transform_observation import TransformObservation
from jaxenv.wrappers.transform_reward import TransformReward

__all__ = [
    "ActionDelay",
    "ActionRepeat",
    "AgentsAsInstances",
    "CheckActions",
    "ClipAction",
    "FlattenObservation",
    "FrameStack",
    "NonFiniteGuard",
    "NormalizeObservation",
    "NormalizeReward",
    "ObservationDelay",
    "ObservationNoise",
    "ParameterObservation",
    "PixelObservation",
    "RescaleAction",
    "StateObservation",
    "StickyAction",
    "TransformObservation",
    "TransformReward",
    "Wrapper",
    "running_statistics",
]
