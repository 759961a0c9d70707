"""The lander and its moon, in metres. Gymnasium gives them in pixels, 30 to the metre."""

import math

from jaxenv.physics.box2d.bodies import Body, Motion, polygon
from jaxenv.physics.box2d.island import Mechanism
from jaxenv.physics.box2d.joints import Joint
from jaxenv.physics.math.vectors import ZERO, Vec

PIXEL = 1 / 30
FPS = 50
WIDTH, HEIGHT = 600 * PIXEL, 400 * PIXEL
NUM_TERRAIN_POINTS = 11
PAD_HEIGHT = HEIGHT / 4
PAD_POINTS = range(3, 8)  # Levelled before the terrain is smoothed, which leaves the middle three flat.
LEG_AWAY, LEG_DOWN = 20 * PIXEL, 18 * PIXEL
_TERRAIN_FRICTION = 0.1
_LEG_TILT = 0.05

_HULL_OUTLINE = [(17, -10), (17, 0), (14, 17), (-14, 17), (-17, 0), (-17, -10)]
_LEG_OUTLINE = [(-2, -8), (2, -8), (2, 8), (-2, 8)]
# Box2D takes the geometric mean of two shapes' frictions.
HULL = polygon([Vec(*xy) * PIXEL for xy in _HULL_OUTLINE], density=5.0, friction=math.sqrt(0.1 * _TERRAIN_FRICTION))
LEG = polygon([Vec(*xy) * PIXEL for xy in _LEG_OUTLINE], density=1.0, friction=math.sqrt(0.2 * _TERRAIN_FRICTION))


def _hip(body: int, side: int) -> Joint:
    # Box2D's Python binding measures the limits from the angle that the leg is made with.
    lower, upper = sorted(side * (_LEG_TILT - limit) for limit in (0.4, 0.9))
    anchors = (-HULL.center, Vec(side * LEG_AWAY, LEG_DOWN))
    return Joint((0, body), anchors, lower, upper, motor_speed=0.3 * side, max_motor_torque=40.0)


LANDER = Mechanism(
    shapes=(HULL, LEG, LEG),
    joints=(_hip(2, side=1), _hip(1, side=-1)),
    terrain_spacing=WIDTH / (NUM_TERRAIN_POINTS - 1),
    dt=1 / FPS,
    velocity_iterations=180,
    position_iterations=60,
)

_TOP, _AT_REST = Vec(WIDTH / 2, HEIGHT), Motion(ZERO, 0.0)
# The legs are made away from their hinges. The step inside `reset` pulls them into place.
FIRST_BODIES = (
    Body(Motion(_TOP + HULL.center, 0.0), _AT_REST),
    *(Body(Motion(_TOP - Vec(side * LEG_AWAY, 0.0), side * _LEG_TILT), _AT_REST) for side in (-1, 1)),
)
