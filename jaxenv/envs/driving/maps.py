"""The built-in roads, which are loops."""

import functools

import numpy as np

from jaxenv.core.suggest import suggestion
from jaxenv.envs.driving.road import Road, make_road

NUM_SEGMENTS = 16  # That the car observes.
_LANE_WIDTH, _SEGMENT_LENGTH = 3.5, 6.0
# The number of lanes, the mean radius, and the number and depth of the bends.
_LOOPS = {"highway": (3, 130.0, 3, 16.0), "curves": (2, 90.0, 5, 13.0), "ring": (1, 60.0, 0, 0.0)}


def check_road(road: object) -> None:
    if not isinstance(road, str | Road):
        raise TypeError("road must be a name, such as 'highway'. For lanes, pass jaxenv.driving.make_road(lanes).")
    if isinstance(road, str) and road not in _LOOPS:
        raise ValueError(f"There is no road {road!r}. {suggestion(road, _LOOPS)} make_road builds one of your own.")


@functools.cache
def built_in_road(name: str) -> Road:
    return make_road(loop_lanes(*_LOOPS[name]), lane_width=_LANE_WIDTH, num_segments=NUM_SEGMENTS)


def loop_lanes(num_lanes: int, radius: float, num_bends: int, depth: float) -> list[np.ndarray]:
    """Parallel lanes round a wavy circle, anticlockwise. A point is a complex number until the end."""
    angle = np.linspace(0, 2 * np.pi, round(2 * np.pi * radius / _SEGMENT_LENGTH), endpoint=False)
    middle = (radius + depth * np.sin(num_bends * angle)) * np.exp(1j * angle)
    left = 1j * np.sign(np.roll(middle, -1) - np.roll(middle, 1))
    lanes = (middle + left * _LANE_WIDTH * (i - (num_lanes - 1) / 2) for i in range(num_lanes))
    return [np.column_stack([lane.real, lane.imag])[[*range(len(lane)), 0]] for lane in lanes]
