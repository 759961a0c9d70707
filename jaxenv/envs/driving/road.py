"""Lanes: where a point is among them, and where a place along one is."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from jaxenv import ops
from jaxenv.core.arguments import check_positive
from jaxenv.core.struct import Struct, field
from jaxenv.envs.driving.polylines import in_float32, plane_polylines
from jaxenv.envs.driving.segments import NearestSegments, SegmentIndex, index_segments
from jaxenv.envs.driving.vehicles import LENGTH
from jaxenv.kernels.records import read

ROAD_EDGE = 0.6  # In lane widths from the nearest centre line, for the car's centre.

_JOINING_DISTANCE = 0.5  # From one lane's end to the start of the next.
_SAMPLE_SPACING = 1.0
_REACH_IN_LANE_WIDTHS = 3  # Further than this from every lane, a car is lost.
_NEAR_THE_ORIGIN = 8192.0  # A map whose centre is no further off keeps its coordinates.
_MOST_METRES = 110_000  # So that every point is within `REACH` of the road's origin.


class Place(NamedTuple):
    lane: jax.Array  # -1 for nowhere.
    along: jax.Array  # From the lane's start.


class Whereabouts(NamedTuple):
    place: Place  # The nearest on any lane.
    distance: jax.Array  # From there.
    direction_x: jax.Array  # Of the lane there, as a unit vector.
    direction_y: jax.Array


class _Lanes(NamedTuple):
    length: Any
    successor: Any  # The lane that begins where this one ends, or -1.
    first_point: Any  # In `_along_of_point`.
    first_sample: Any


class Road(Struct):
    """What `make_road` builds. It is a pytree.

    Attributes:
        lane_width: The width of every lane.
        segments: The lanes' segments, as the car observes them.
        origin: The point of the map from which `segments` and all vehicles' positions are measured. It is (0, 0), or
            the centre of a map that lies far from there.
    """

    lane_width: float = field(static=True)
    origin: tuple[float, float] = field(static=True)
    segments: SegmentIndex
    _closest: SegmentIndex = field(repr=False)  # For one segment, whose lists are far shorter.
    _lanes: _Lanes = field(static=False, repr=False)
    _along_of_point: Any = field(static=False, repr=False)
    _samples: Any = field(static=False, repr=False)  # The x, y and heading at even distances along each lane.


def locate(road: Road, x: jax.Array, y: jax.Array) -> Whereabouts:
    found: NearestSegments = jax.tree.map(lambda part: part[..., 0], road._closest.nearest(x, y))
    point = road._lanes.first_point[found.polyline] + found.segment
    start, end = road._along_of_point[point], road._along_of_point[point + 1]
    place = Place(jnp.where(found.mask, found.polyline, -1), start + found.fraction * (end - start))
    run, rise = (found.end_x - found.start_x) / (end - start), (found.end_y - found.start_y) / (end - start)
    distance = jnp.where(found.mask, found.distance, road._closest.radius)
    return Whereabouts(place, distance, run.astype(float), rise.astype(float))


def distance_and_along(road: Road, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """What a picture needs of `locate`, for one point in a kernel."""
    distance, lane, segment, fraction = road._closest._one_by_one(x, y)
    point = read(road._lanes.first_point, lane) + segment
    start, end = read(road._along_of_point, point), read(road._along_of_point, point + 1)
    return distance, start + fraction * (end - start)


def may_be_within(road: Road, x: jax.Array, y: jax.Array, reach: float) -> jax.Array:
    """False only for a point that is further than `reach` from every lane, or that `locate` would find lost."""
    return road._closest._may_be_within(x, y, reach)


def pose_at(road: Road, place: Place) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The x, y and heading on a lane's centre line."""
    steps = jnp.minimum(place.along, road._lanes.length[place.lane]) / _SAMPLE_SPACING
    sample, fraction = road._lanes.first_sample[place.lane] + steps.astype(jnp.int32), steps - jnp.floor(steps)
    sample, fraction = ops.materialize((sample, fraction))
    before, after = ([each.take(at, mode="clip") for each in road._samples] for at in (sample, sample + 1))
    x, y, heading = (start + fraction * (end - start) for start, end in zip(before, after, strict=True))
    return x, y, heading


def moved(road: Road, place: Place, distance: Any) -> Place:
    """The place further on, in the same lane or the next."""
    along, length = place.along + distance, road._lanes.length[place.lane]
    leaves = (along >= length) & (place.lane >= 0)
    lane = jnp.where(leaves, road._lanes.successor[place.lane], place.lane)
    return Place(lane, jnp.where(lane < 0, 0, jnp.where(leaves, along - length, along)))


def distances_from(road: Road, origin: Place) -> Callable[[Place], jax.Array]:
    """A function that says how far a place lies ahead in the same lane or the next, or gives infinity."""
    successor, length = ops.materialize((road._lanes.successor[origin.lane], road._lanes.length[origin.lane]))

    def distance_to(target: Place) -> jax.Array:
        gap = target.along - origin.along
        in_next = jnp.where((target.lane == successor) & (target.lane >= 0), gap + length, jnp.inf)
        return jnp.where((target.lane == origin.lane) & (gap > 0), gap, in_next)

    return distance_to


def is_dead_end(road: Road, place: Place) -> jax.Array:
    at_end = place.along >= road._lanes.length[place.lane] - 1e-2
    return (place.lane >= 0) & at_end & (road._lanes.successor[place.lane] < 0)


def random_place(road: Road, first: jax.Array, second: jax.Array) -> Place:
    """From two uniform numbers. On a lane that leads nowhere, it is near the start."""
    lane = (first * len(road._lanes.length)).astype(jnp.int32)
    return Place(lane, second * road._lanes.length[lane] * jnp.where(road._lanes.successor[lane] < 0, 0.1, 1))


def make_road(
    lanes: Any, mask: Any = None, *, lane_width: float = 3.5, num_segments: int = 16, sight: float = 40.0
) -> Road:
    """A road for `jaxenv.make("Driving-v0", road=...)`. Build it outside jit.

    Args:
        lanes: Each lane's centre line in the direction of travel, as an array of shape [points, 2]; or with `mask`,
            what `pad_polylines` gives. Lengths are in metres, and the map may lie anywhere, as one in UTM does.
            A lane leads into one that starts within 0.5 of its end, which may be itself.
        mask: Which points of padded lanes are real.
        lane_width: The width of every lane.
        num_segments: How many of the nearest segments the car observes.
        sight: How far the car sees, both segments and vehicles.
    """
    check_positive("lane_width", lane_width)
    check_positive("sight", sight)
    lines = [line for line in plane_polylines(lanes, mask) if len(line)]
    _check_size(lines)
    origin = _origin(np.concatenate(lines))
    lines = in_float32([line - origin for line in lines])
    alongs = list(map(_distances_along, lines))
    samples = list(map(_resampled, lines, alongs))
    gaps, nearest = KDTree([line[0] for line in lines]).query([line[-1] for line in lines])
    table = _Lanes(
        length=np.array([along[-1] for along in alongs], np.float32),
        successor=np.where(gaps <= _JOINING_DISTANCE, nearest, -1).astype(np.int32),
        first_point=np.cumsum([0, *map(len, lines[:-1])], dtype=np.int32),
        first_sample=np.cumsum([0, *map(len, samples[:-1])], dtype=np.int32),
    )
    tables = table, np.concatenate(alongs, dtype=np.float32), tuple(np.concatenate(samples, dtype=np.float32).T)
    observed = index_segments(lines, count=num_segments, radius=sight)
    closest = index_segments(lines, count=1, radius=_REACH_IN_LANE_WIDTHS * lane_width)
    with jax.ensure_compile_time_eval():
        on_device = jax.tree.map(jnp.asarray, tables)
    return Road(float(lane_width), origin, observed, closest, *on_device)


def _check_size(lines: list[np.ndarray]) -> None:
    """Most maps that fail here are in other units."""
    span, longest = np.ptp(np.concatenate(lines), axis=0).max(), max(_distances_along(line)[-1] for line in lines)
    if span < LENGTH:
        raise ValueError(
            f"This road spans {span:.3g} m, which is less than a car. Give its lanes in metres, and project a "
            "longitude and a latitude first, for instance to UTM."
        )
    if max(span, longest) > _MOST_METRES:
        raise ValueError(
            f"This road spans {span / 1000:.0f} km, and its longest lane has {longest / 1000:.0f} km. Neither may be "
            f"above {_MOST_METRES / 1000:.0f} km. Give its lanes in metres. If they are, cut the map or the lane up."
        )


def _origin(points: np.ndarray) -> tuple[float, float]:
    x, y = center = np.round((points.min(axis=0) + points.max(axis=0)) / 2)
    return (float(x), float(y)) if np.abs(center).max() > _NEAR_THE_ORIGIN else (0.0, 0.0)


def _distances_along(line: np.ndarray) -> np.ndarray:
    dx, dy = np.diff(line.astype(float), axis=0).T
    lengths = np.hypot(dx, dy)
    return np.append(0, lengths.cumsum())


def _resampled(line: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Rows of x, y and heading, which go on in a straight line a little past the end."""
    wanted = np.arange(0, along[-1] + 2 * _SAMPLE_SPACING, _SAMPLE_SPACING)
    steps = np.diff(line.astype(float), axis=0)
    segment = np.minimum(np.searchsorted(along, wanted, side="right") - 1, len(steps) - 1)
    points = line[segment] + steps[segment] * ((wanted - along[segment]) / np.diff(along)[segment])[:, None]
    headings = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
    return np.column_stack([points, np.interp(wanted, (along[:-1] + along[1:]) / 2, headings)])
