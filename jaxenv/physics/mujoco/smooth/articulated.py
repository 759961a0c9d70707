"""Featherstone's articulated-body algorithm, as a solver for (mass matrix) x = (joint forces)."""

from collections.abc import Callable, Sequence

from jaxenv.physics.math.scalars import Scalar, dot, minus, times
from jaxenv.physics.mujoco.model import WORLD
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric, give_way, inertia_from
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tree import Tree


class ArticulatedTree:
    """From the leaves to the root, each link hands its parent the inertia that its joint does not give way to.

    Between `inward` and `outward` the inverse of the mass matrix is diagonal, with `mobilities` as its entries.
    """

    def __init__(
        self, tree: Tree, frames: Sequence[Frame], inertia_of: Callable[[int], Symmetric], armatures: Sequence[Scalar]
    ) -> None:
        self._links, self._axes = tree.links, [axis for frame in frames for axis in frame.axes]
        self._arms = [frame.arm for frame in frames]
        self._gains, self.mobilities = [Spatial()] * len(armatures), [0.0] * len(armatures)
        handed = [Symmetric.zero(6)] * len(frames)
        for i, link in reversed(list(enumerate(tree.links))):
            inertia = handed[i] + inertia_of(i)
            for dof in reversed(link.dofs):
                inertia, self._gains[dof], self.mobilities[dof] = give_way(inertia, self._axes[dof], armatures[dof])
            if link.parent != WORLD:
                handed[link.parent] += inertia_from(self._arms[i], inertia)

    def inward(
        self, forces: Sequence[Scalar], wrench_on: Callable[[int], Spatial] = lambda _: Spatial()
    ) -> list[Scalar]:
        """The force on each joint, if those further out give way."""
        felt, handed = list(forces), [Spatial()] * (len(self._links) + 1)
        for i, link in reversed(list(enumerate(self._links))):
            wrench = handed[i] + wrench_on(i)
            for dof in reversed(link.dofs):
                felt[dof] = dot(self._axes[dof], wrench, felt[dof])
                wrench -= self._gains[dof] * felt[dof]
            handed[link.parent] += wrench.applied_at(self._arms[i])
        return felt

    def outward(self, felt: Sequence[Scalar]) -> tuple[list[Scalar], list[Spatial]]:
        """The joints' accelerations, and those that they cause in the links, without the frames' bias."""
        joints, links = [], [Spatial()] * (len(self._links) + 1)
        for i, link in enumerate(self._links):
            links[i] = links[link.parent].twist_at(self._arms[i])
            for dof in link.dofs:
                joints.append(minus(times(felt[dof], self.mobilities[dof]), dot(self._gains[dof], links[i])))
                links[i] += self._axes[dof] * joints[dof]
        return joints, links
