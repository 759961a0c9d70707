"""Where a ray meets a height field. Each cell is two flat triangles that share its rising diagonal."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import read
from jaxenv.physics.math.rays import Ray, through_box
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace.arithmetic import between, larger, product, smaller, whole
from jaxenv.render.raytrace.plan import Grid
from jaxenv.render.raytrace.textures import PAGE


class _March(NamedTuple):
    depth: Scalar
    gap: Scalar  # The ray's height above the surface there.
    earlier: tuple[Scalar, Scalar]  # The same two, a step before.
    crossings: Vec3  # The depths of the next line between columns, of the next between rows, and of the next diagonal.


def meet(heights: Any, grid: Grid, ray: Ray, near: Scalar, far: Scalar) -> tuple[Scalar, Vec3]:
    """The depth, or infinity, and a normal. The gap is linear from one edge to the next, so the ray goes by edges."""
    middle, half = Vec3(z=(grid.size.z - grid.base) / 2), Vec3(grid.size.x, grid.size.y, (grid.size.z + grid.base) / 2)
    enters, leaves, side = through_box(Ray(ray.start - middle, ray.direction), half)
    first, last = larger(enters, near), smaller(leaves, far)
    scale = Vec3((grid.columns - 1) / (2 * grid.size.x), (grid.rows - 1) / (2 * grid.size.y), 1 / grid.size.z)
    in_cells = Ray(product(ray.start + Vec3(grid.size.x, grid.size.y), scale), product(ray.direction, scale))
    gap = in_cells.at(first).z - _surface(heights, grid, in_cells.at(first))[0]
    end = _march(heights, grid, in_cells, first, gap, last)
    before, gap_before = end.earlier
    depth = before + (end.depth - before) * gap_before / (gap_before - end.gap)
    normal = product(_surface(heights, grid, in_cells.at((before + end.depth) / 2))[1], scale)
    depth, normal = choose(gap <= 0, (enters, side), (depth, normal))
    return jnp.where((first < last) & (end.gap <= 0), depth, jnp.inf), normal


def _march(heights: Any, grid: Grid, ray: Ray, first: Scalar, gap: Scalar, last: Scalar) -> _March:
    """Until the ray is below the surface, or at the last depth."""
    places, speeds = (Vec3(v.x, v.y, v.x - v.y) for v in (ray.at(first), ray.direction))
    steps = Vec3(*(1 / larger(abs(speed), 1e-20) for speed in speeds))
    ahead = (jnp.where(v < 0, x - jnp.floor(x), jnp.floor(x) + 1 - x) for x, v in zip(places, speeds, strict=True))

    def goes_on(march: _March) -> Scalar:
        return (march.gap > 0) & (march.depth < last)

    def advance(turn: tuple[Scalar, _March]) -> tuple[Scalar, _March]:
        count, march = turn
        depth = smaller(smaller(march.crossings.x, march.crossings.y), smaller(march.crossings.z, last))
        crossings = Vec3(*(jnp.where(x <= depth, x + step, x) for x, step in zip(march.crossings, steps, strict=True)))
        further = _March(depth, ray.at(depth).z - _surface(heights, grid, ray.at(depth))[0], march[:2], crossings)
        return count + 1, choose(goes_on(march), further, march)

    start = _March(first, gap, (first, gap), Vec3(first, first, first) + product(Vec3(*ahead), steps))
    most = 2 * (grid.rows + grid.columns)
    end: _March = jax.lax.while_loop(lambda x: any_lane(goes_on(x[1]) & (x[0] < most)), advance, (0.0, start))[1]
    return end


def _surface(heights: Any, grid: Grid, point: Vec3) -> tuple[Scalar, Vec3]:
    """The height and a normal below a point, all in cells."""
    column, row = between(jnp.floor(point.x), 0.0, grid.columns - 2), between(jnp.floor(point.y), 0.0, grid.rows - 2)
    x, y, stride = point.x - column, point.y - row, whole(grid.columns)
    index = whole(grid.page) * PAGE + whole(row) * stride + whole(column)
    first, middle, last = (read(heights, index + offset) for offset in (0, jnp.where(x >= y, 1, stride), stride + 1))
    along_x, along_y = choose(x >= y, (middle - first, last - middle), (last - middle, middle - first))
    return first + x * along_x + y * along_y, Vec3(-along_x, -along_y, 1.0)
