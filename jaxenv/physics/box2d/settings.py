"""The tolerances of Box2D's `b2Settings.h`, in metres, radians and seconds."""

import math

LINEAR_SLOP = 0.005  # The overlap that is left alone, so that contacts persist.
ANGULAR_SLOP = math.radians(2)
SKIN = 4 * LINEAR_SLOP  # Two shapes touch when their outlines are this close.

BAUMGARTE = 0.2  # The fraction of an overlap that one position iteration removes.
IMPACT_BAUMGARTE = 0.75
MAX_LINEAR_CORRECTION = 0.2
MAX_ANGULAR_CORRECTION = math.radians(8)
MAX_TRANSLATION = 2.0  # In one step.
MAX_ROTATION = math.pi / 2

IMPACT_DISTANCE = LINEAR_SLOP  # Continuous collision stops a body this far from an edge,
IMPACT_TOLERANCE = LINEAR_SLOP / 4  # give or take this.

LINEAR_SLEEP_SPEED = 0.01
ANGULAR_SLEEP_SPEED = math.radians(2)
TIME_TO_SLEEP = 0.5
