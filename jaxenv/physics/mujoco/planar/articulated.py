"""Featherstone's articulated-body algorithm, as a solver for (mass matrix) x = (joint forces)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxenv.physics.mujoco.model import WORLD
from jaxenv.physics.mujoco.planar.algebra import Inertia, Spatial
from jaxenv.physics.mujoco.planar.kinematics import Frame
from jaxenv.physics.mujoco.planar.model import PlanarModel
from jaxenv.physics.scalars import Scalar, times


class Acceleration(NamedTuple):
    joints: list[Scalar]
    links: list[Spatial]  # What those cause, without the frames' bias. The world's is last.

    def plus(self, other: "Acceleration", factor: Scalar) -> "Acceleration":
        joints = [a + b * factor for a, b in zip(self.joints, other.joints, strict=True)]
        return Acceleration(joints, [a + b * factor for a, b in zip(self.links, other.links, strict=True)])


class ArticulatedTree:
    """From the leaves to the root, each link hands its parent the inertia that its joint does not give way to."""

    def __init__(
        self, model: PlanarModel, frames: Sequence[Frame], inertias: Sequence[Inertia], armatures: Sequence[Scalar]
    ) -> None:
        self._parents, self._frames = [link.parent for link in model.links], frames
        self._reactions: dict[int, Spatial] = {}  # The wrench that a unit of joint acceleration takes.
        self._mobilities: dict[int, Scalar] = {}  # The joint acceleration that a unit of joint force gives.
        inertias = list(inertias)
        for i, parent in reversed(list(enumerate(self._parents))):
            reaction = self._reactions[i] = inertias[i].apply(frames[i].axis)
            mobility = self._mobilities[i] = 1 / (frames[i].axis.dot(reaction) + armatures[i])
            if parent != WORLD:
                inertias[parent] += (inertias[i] + Inertia.outer(reaction, -mobility)).moved_from(frames[i].arm)

    def solve(self, wrenches: Mapping[int, Spatial], joint_forces: Mapping[int, Scalar]) -> Acceleration:
        """For these wrenches on links, and forces on joints. Those that are left out are zero."""
        count, frames = len(self._parents), self._frames
        loads = [wrenches.get(i, Spatial()) for i in range(count + 1)]
        joints: list[Scalar] = [0.0] * count  # At first, each as if its parent stood still.
        for i, parent in reversed(list(enumerate(self._parents))):
            joints[i] = times(self._mobilities[i], joint_forces.get(i, 0.0) + frames[i].axis.dot(loads[i]))
            loads[parent] += (loads[i] + self._reactions[i] * -joints[i]).wrench_from(frames[i].arm)

        links = [Spatial()] * (count + 1)
        for i, parent in enumerate(self._parents):
            carried = links[parent].twist_at(frames[i].arm)
            joints[i] -= times(self._mobilities[i], self._reactions[i].dot(carried))
            links[i] = carried + frames[i].axis * joints[i]
        return Acceleration(joints, links)
