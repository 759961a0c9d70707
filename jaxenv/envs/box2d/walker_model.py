"""The walker, in metres. Gymnasium gives it in pixels, 30 to the metre."""

import math

import numpy as np

from jaxenv.physics.box2d.bodies import Body, Motion, Shape, polygon
from jaxenv.physics.box2d.island import Mechanism
from jaxenv.physics.box2d.joints import Joint
from jaxenv.physics.math.vectors import ZERO, Vec

PIXEL = 1 / 30
FPS = 50
VIEW_WIDTH, VIEW_HEIGHT = 600 * PIXEL, 400 * PIXEL
SPACING = 14 * PIXEL  # Of the terrain's points.
GROUND_LEVEL = VIEW_HEIGHT / 4
PAD_POINTS = 20  # The flat ground that it starts in the middle of.

_TERRAIN_FRICTION = 2.5
_HULL_OUTLINE = [(34, -8), (34, 1), (6, 9), (-30, 9), (-30, -8)]
_HIP, _LEG_WIDTH, _LEG_LENGTH = Vec(0.0, -8 * PIXEL), 8 * PIXEL, 34 * PIXEL
_LEG_TILT = 0.05


def _limb(width: float) -> Shape:
    """Its first corner is at the top: padding repeats that one, and a contact there would lose its impulse."""
    outline = [Vec(x * width / 2, y * _LEG_LENGTH / 2) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
    return polygon(outline, density=1.0, friction=math.sqrt(0.2 * _TERRAIN_FRICTION))._replace(first_in_box2d=2.0)


HULL = polygon([Vec(*xy) * PIXEL for xy in _HULL_OUTLINE], density=5.0, friction=math.sqrt(0.1 * _TERRAIN_FRICTION))
_THIGH, _SHIN = _limb(_LEG_WIDTH), _limb(0.8 * _LEG_WIDTH)
_TOP_OF_A_LIMB = Vec(0.0, _LEG_LENGTH / 2)

# Box2D's Python binding measures a joint's angle from the one that it is made with.
ZERO_ANGLES = (-_LEG_TILT, 0.0, _LEG_TILT, 0.0)
JOINTS = (  # In the order of the actions.
    Joint((0, 1), (_HIP - HULL.center, _TOP_OF_A_LIMB), ZERO_ANGLES[0] - 0.8, ZERO_ANGLES[0] + 1.1),
    Joint((1, 2), (-_TOP_OF_A_LIMB, _TOP_OF_A_LIMB), -1.6, -0.1),
    Joint((0, 3), (_HIP - HULL.center, _TOP_OF_A_LIMB), ZERO_ANGLES[2] - 0.8, ZERO_ANGLES[2] + 1.1),
    Joint((3, 4), (-_TOP_OF_A_LIMB, _TOP_OF_A_LIMB), -1.6, -0.1),
)
SOLVING_ORDER = [3, 2, 0, 1]  # Box2D walks along the joints from the body that was made last.
WALKER = Mechanism(
    shapes=(HULL, _THIGH, _SHIN, _THIGH, _SHIN),
    joints=tuple(JOINTS[i] for i in SOLVING_ORDER),
    terrain_spacing=SPACING,
    dt=1 / FPS,
    velocity_iterations=180,
    position_iterations=60,
)

_START, _AT_REST = Vec(PAD_POINTS * SPACING / 2, GROUND_LEVEL + 2 * _LEG_LENGTH), Motion(ZERO, 0.0)
# The legs are made above their hinges. The step inside `reset` pulls them into place.
FIRST_BODIES = (
    Body(Motion(_START + HULL.center, 0.0), _AT_REST),
    *(
        Body(Motion(_START - _HIP - Vec(0.0, lengths * _LEG_LENGTH), tilt), _AT_REST)
        for tilt in (-_LEG_TILT, _LEG_TILT)
        for lengths in (0.5, 1.5)
    ),
)

# From straight down, forwards. They do not turn with the hull.
LIDAR_RAYS = 160 * PIXEL * np.array([(math.sin(0.15 * i), -math.cos(0.15 * i)) for i in range(10)])
