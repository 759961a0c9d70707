"""The kinematic tree, which is known while tracing. A *link* is a joint with all that is fixed to it."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from jaxenv.physics.math.space import Axes, Quaternion, Vec3
from jaxenv.physics.mujoco.inputs import Mocap
from jaxenv.physics.mujoco.model import WORLD, Joint, Model, Numbers
from jaxenv.physics.mujoco.parameters import Parameters, Scales, Values


class Link(NamedTuple):
    joint: Joint
    parent: int
    positions: range  # In qpos.
    dofs: range
    moves_base: bool  # Whether it is a free joint, or one of the slides that a tree's first body begins with.
    offset: Vec3  # Of its origin, in its parent's frame. For a first link, where the base is in the reference pose.
    axes: Axes  # In its parent's frame, in the reference pose. A hinge turns about the third.


class Tree:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.link_of = [model.joint_that_carries(body) for body in range(len(model.bodies))]
        self._frames = {WORLD: (np.eye(3), np.zeros(3))}  # In the reference pose: axes as columns, and the origin.
        self.links: list[Link] = []
        for i, ranges in enumerate(zip(model.position_ranges(), model.speed_ranges(), strict=True)):
            self.links.append(self._link(i, *ranges))
        self.parameters = Parameters(model, Scales.ones(model), Values())
        self.mocap: Mocap | None = None
        self.soft_derivatives = False

    def varied(
        self,
        scales: Scales,
        values: Values,
        mocap: Mocap | None,
        pair_friction: Any = None,
        soft_derivatives: bool = False,
    ) -> "Tree":
        """Return the tree of one instance, with its own parameters and the poses of its mocap bodies."""
        tree = copy.copy(self)
        tree.parameters, tree.mocap = Parameters(self.model, scales, values, pair_friction), mocap
        tree.soft_derivatives = soft_derivatives
        return tree

    def center_of(self, body: int) -> Vec3:
        """Return a body's centre of mass, in its link's frame."""
        own, link, body_ipos = self.model.bodies[body], self.link_of[body], self.parameters.values.body_ipos
        if body_ipos is None:
            return self.place_in(link, own.center)
        return self.axes_in(link, own.orientation).apply(Vec3(*body_ipos[body]), self.place_in(link, own.position))

    def root_of(self, body: int) -> int:
        """Return the child of the world that carries a body, like `body_rootid`."""
        parent = self.model.bodies[body].parent
        return self.root_of(parent) if parent else body

    def mocap_pose(self, body: int) -> tuple[Quaternion, Vec3] | None:
        """Return the turn and then the shift that have moved a mocap body, or one on it, from the reference pose."""
        own = self.model.bodies[root := self.root_of(body)]
        if self.mocap is None or not own.is_mocap:
            return None
        position, quaternion = (rows[self.model.mocap_bodies().index(root)] for rows in self.mocap)
        turn = Quaternion.of(quaternion).after(Quaternion.of(own.orientation).inverse())
        return turn, Vec3(*position) - turn.axes().apply(Vec3(*own.position))

    def is_loose(self, link: int) -> bool:
        """Return whether it is a free body that carries no joint."""
        return self.links[link].joint.kind == "free" and self._last_below(link) == link

    def place_in(self, link: int, place: Numbers | np.ndarray) -> Vec3:
        """Convert a position from the world's frame in the reference pose to the link's frame."""
        axes, origin = self._frames[link]
        return Vec3.tidy((place - origin) @ axes)

    def direction_in(self, link: int, direction: Numbers | np.ndarray) -> Vec3:
        return Vec3.tidy(direction @ self._frames[link][0])

    def axes_in(self, link: int, orientation: Numbers) -> Axes:
        return Axes(*(self.direction_in(link, axis) for axis in _matrix(orientation).T))

    def carries(self, link: int, other: Any) -> Any:
        """Return whether `other` is that link, or further out on its branch."""
        return (link <= other) & (other <= self._last_below(link))

    def links_between(self, start: int, end: int) -> dict[int, float]:
        """Return the links that carry only one of two. The sign is 1 for those of `end`, and -1 for the others."""
        signs = (float(self.carries(i, end) - self.carries(i, start)) for i in range(len(self.links)))
        return {i: sign for i, sign in enumerate(signs) if sign}

    def _last_below(self, link: int) -> int:
        """Return the last link that this one carries. Links are numbered depth first."""
        count = len(self.links)
        return next((i for i in range(link + 1, count) if self.links[i].parent < link), count) - 1

    def _link(self, i: int, positions: range, dofs: range) -> Link:
        joint, parent = self.model.joints[i], self.model.joint_before(i)
        follows_base = parent == WORLD or (
            self.links[parent].moves_base and self.links[parent].joint.body == joint.body
        )
        axes, origin = self._frames[parent]
        if joint.kind != "slide":
            origin = np.array(joint.anchor)
            axes = _with_third(joint.axis, axes) if joint.kind == "hinge" else self._orientation(joint.body)
        elif parent == WORLD:
            turning = (x.anchor for x in self.model.joints if x.body == joint.body and x.kind != "slide")
            origin = np.array(next(turning, self.model.bodies[joint.body].position))
        self._frames[i] = axes, origin
        relative = Axes(*(self.direction_in(parent, axis) for axis in axes.T))
        moves_base = follows_base and joint.kind in ("free", "slide")
        return Link(joint, parent, positions, dofs, moves_base, self.place_in(parent, origin), relative)

    def _orientation(self, body: int) -> np.ndarray:
        return _matrix(self.model.bodies[body].orientation)


tree_of = functools.lru_cache(32)(Tree)


def _matrix(orientation: Numbers) -> np.ndarray:
    return np.array([list(axis) for axis in Quaternion.of(orientation).axes()]).T


def _with_third(axis: Numbers, like: np.ndarray) -> np.ndarray:
    """Return a frame with this z axis that shares all it can with `like`, so that converting is cheap."""
    z = np.array(axis)
    x = like[:, np.argmin(np.abs(z @ like))]
    x = x - z * (x @ z)
    x /= np.linalg.norm(x)
    return np.stack([x, np.cross(z, x), z], axis=1)
