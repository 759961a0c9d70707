"""Drawing the walker. The view follows it."""

import jax
import jax.numpy as jnp

from jaxenv import kernel, ops
from jaxenv.envs.box2d.walker_model import GROUND_LEVEL, LIDAR_RAYS, SPACING, VIEW_HEIGHT, VIEW_WIDTH, WALKER
from jaxenv.physics.box2d.course import Course
from jaxenv.physics.box2d.course_world import CourseWorld
from jaxenv.physics.math.vectors import Vec
from jaxenv.render import Canvas, palette

_FAR_LEG, _NEAR_LEG, _HULL, _SOIL = "#a85a14", palette.ORANGE, palette.BLUE, "#5fae84"
_TURF = 0.18  # The depth of the stripes, which show the walker's speed.


def draw(world: CourseWorld, origin: Vec, lidar: jax.Array, size: tuple[int, int]) -> jax.Array:
    scroll = origin.x - VIEW_WIDTH / 5
    canvas = Canvas(size, x=(0, VIEW_WIDTH), y=(0, VIEW_HEIGHT), background=palette.LIGHT_BLUE)
    _draw_course(canvas, world.course, scroll)
    canvas.flag((3 * SPACING - scroll, GROUND_LEVEL), 1.7, palette.RED)
    (hull, *limbs), ends = _outlines(world, origin, lidar, scroll)
    for end in ends:
        canvas.line((VIEW_WIDTH / 5, origin.y), end, 0.035, palette.RED, 0.55)
    for corners, color in zip(limbs, (_FAR_LEG, _FAR_LEG, _NEAR_LEG, _NEAR_LEG), strict=True):
        canvas.polygon(list(corners), color)
    canvas.polygon(list(hull), _HULL)
    return canvas.image()


@kernel
def _outlines(
    world: CourseWorld, origin: Vec, lidar: jax.Array, scroll: jax.Array
) -> tuple[list[jax.Array], jax.Array]:
    """Each body's corners, and where each ray ends."""
    outlines = []
    for i, shape in enumerate(WALKER.shapes):
        points = map(world.bodies[i].unpack().pose.to_world, shape.vertices)
        outlines.append(jnp.array([(point.x - scroll, point.y) for point in points]))
    return outlines, jnp.stack([origin.x - scroll, origin.y])[None] + lidar[:, None] * LIDAR_RAYS


def _draw_course(canvas: Canvas, course: Course, scroll: jax.Array) -> None:
    x = canvas.x + scroll
    along = jnp.clip(x / SPACING, 0, len(course.heights) - 1)
    edge = jnp.minimum(along.astype(int), len(course.heights) - 2)
    ground = course.heights[edge] + (along - edge) * (course.heights[edge + 1] - course.heights[edge])
    ground, stripe = ops.materialize((ground, (jnp.abs(x / SPACING % 2 - 1) - 0.5) * SPACING))
    canvas.fill(canvas.y - ground, _SOIL)
    canvas.fill(jnp.maximum(jnp.abs(canvas.y - ground + _TURF / 2) - _TURF / 2, stripe), palette.GREEN)
    if len(course.boxes):
        beside = jnp.maximum(
            course.boxes[None, None, :, 0] - x[..., None], x[..., None] - course.boxes[None, None, :, 1]
        )
        nearest = course.boxes[beside.argmin(axis=-1)]
        beside, bottom, top = ops.materialize((beside.min(axis=-1), nearest[..., 2], nearest[..., 3]))
        canvas.fill(jnp.maximum(beside, jnp.maximum(bottom - canvas.y, canvas.y - top)), palette.GREY)
