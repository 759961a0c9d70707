"""Where the links are, and how they move."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxenv.physics.mujoco.planar.algebra import Spatial
from jaxenv.physics.mujoco.planar.model import PlanarModel
from jaxenv.physics.scalars import Scalar, times
from jaxenv.physics.vectors import ZERO, Rotation, Vec


class Frame(NamedTuple):
    angle: Scalar = 0.0
    rotation: Rotation = Rotation(sin=0.0, cos=1.0)
    origin: Vec = ZERO
    arm: Vec = ZERO  # From the parent's origin.
    axis: Spatial = Spatial()  # The twist that a unit of joint speed adds.
    twist: Spatial = Spatial()
    bias: Vec = ZERO  # The origin's acceleration when no joint accelerates.

    def to_world(self, point: Vec) -> Vec:
        return self.origin + self.rotation.apply(point)


def link_frames(model: PlanarModel, qpos: Sequence[Scalar], qvel: Sequence[Scalar] | None = None) -> list[Frame]:
    """A frame for each link, and then the world's, so that the index WORLD finds it."""
    frames = [Frame()] * (len(model.links) + 1)
    for i, link in enumerate(model.links):
        parent, travel, speed = frames[link.parent], qpos[i] - link.reference, 0.0 if qvel is None else qvel[i]
        axis, spin = Spatial(link.turn, parent.rotation.apply(link.slide)), parent.twist.angular
        arm, angle, rotation = parent.rotation.apply(link.offset), parent.angle, parent.rotation
        if link.turn:
            angle += link.turn * travel
            rotation = Rotation.by(angle)
        else:
            arm += axis.linear * travel
        centripetal, coriolis = arm * -(spin * spin), axis.linear.left() * times(2 * spin, speed)
        twist, bias = parent.twist.twist_at(arm) + axis * speed, parent.bias + centripetal + coriolis
        frames[i] = Frame(angle, rotation, parent.origin + arm, arm, axis, twist, bias)
    return frames


def between(model: PlanarModel, frames: Sequence[Frame], first: int, second: int) -> Vec:
    """From one link's origin to another's, along the tree, so that it keeps its precision far from the world's."""
    if first == second:
        return ZERO
    if first > second:
        return -between(model, frames, second, first)
    return between(model, frames, first, model.links[second].parent) + frames[second].arm
