"""The colliders of a level floor. Each yields the points with which a geom may touch it, wherever the floor is."""

import math
from collections.abc import Iterator

from jaxenv.physics.math.scalars import where
from jaxenv.physics.math.space import Vec3, Y, Z
from jaxenv.physics.mujoco.collision.shapes import FloorPoint, noise_floor
from jaxenv.physics.mujoco.model import Numbers
from jaxenv.physics.mujoco.smooth.kinematics import Placed


def plane_sphere(size: Numbers, at: Placed) -> Iterator[FloorPoint]:
    """Yield the sphere itself, as in `mjc_PlaneSphere`."""
    yield FloorPoint(at.center, size[0], Y)


def plane_capsule(size: Numbers, at: Placed) -> Iterator[FloorPoint]:
    """Yield the ball at each end, as in `mjc_PlaneCapsule`."""
    radius, half_length, _ = size
    for end in (half_length, -half_length):
        yield FloorPoint(at.center + at.axes.z * end, radius, at.axes.z)


def plane_cylinder(size: Numbers, at: Placed) -> Iterator[FloorPoint]:
    """Yield a triangle on the lower rim and the lowest point of the upper, as in `mjc_PlaneCylinder`."""
    radius, half_length, _ = size
    down = at.axes.z * where(at.axes.z.z > 0, -1.0, 1.0)
    outward = down.cross(down.cross(Z)).direction(at.axes.x, shortest=noise_floor()) * radius
    lower, sideways = at.center + down * half_length, outward.cross(down) * (math.sqrt(3) / 2)
    back = lower - outward * 0.5
    for point in (lower + outward, at.center - down * half_length + outward, back + sideways, back - sideways):
        yield FloorPoint(point, 0.0, Y)


def plane_box(size: Numbers, at: Placed) -> Iterator[FloorPoint]:
    """Yield the lower end of each diagonal, as in `mjc_PlaneBox`."""
    x, y, z = map(Vec3.__mul__, at.axes, size)
    for half in (x + y + z, x + y - z, x - y + z, x - y - z):
        yield FloorPoint(at.center + half * where(half.z > 0, -1.0, 1.0), 0.0, Y)
