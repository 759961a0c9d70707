"""Polylines as users have them: of different lengths, or padded under a mask."""

from typing import Any

import numpy as np

from jaxenv.core.arguments import checked_count
from jaxenv.core.struct import is_traced

REACH = 2.0**16  # Within this distance of the origin, float32 holds a coordinate to 2 mm.
_MOST_ROUNDING = 2.0**-9


def pad_polylines(polylines: Any, max_polylines: int, max_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Polylines of any lengths as one array, padded with zeros. What does not fit is refused, never cut off.

    So is a number that float32 would move by more than 0.002, such as a UTM coordinate.

    Args:
        polylines: A list of arrays of shape [points, features], each with the same number of features.
        max_polylines: The room for polylines.
        max_points: The room for points in each.

    Returns:
        Float32 points of shape [max_polylines, max_points, features], and a mask that is true for the real ones.
        With no polylines, a point has 2 features.
    """
    shape = checked_count("max_polylines", max_polylines), checked_count("max_points", max_points)
    lines = checked_polylines(polylines)
    if len(lines) > max_polylines:
        raise ValueError(f"There are {len(lines)} polylines. Raise max_polylines, which is {max_polylines}.")
    points, mask = np.zeros((*shape, lines[0].shape[1] if lines else 2), np.float32), np.zeros(shape, bool)
    for i, line in enumerate(lines):
        if len(line) > max_points:
            raise ValueError(f"Polyline {i} has {len(line)} points. Split it, or raise max_points ({max_points}).")
        if (coarse := np.abs(line.astype(np.float32) - line) > _MOST_ROUNDING).any():
            raise ValueError(
                f"Polyline {i} holds {line[coarse][0]}, which float32 would round to {np.float32(line[coarse][0])}. "
                "Give lengths in metres, and subtract the map's centre. make_road does that itself for unpadded lanes."
            )
        points[i, : len(line)], mask[i, : len(line)] = line, True
    return points, mask


def checked_polylines(polylines: Any) -> list[np.ndarray]:
    if is_traced(polylines):
        raise TypeError("Polylines are prepared with NumPy, so they cannot be traced. Do it outside jit.")
    lines = [_checked_polyline(line, f"Polyline {i}") for i, line in enumerate(polylines)]
    for i, line in enumerate(lines):
        if line.shape[1] != lines[0].shape[1]:
            raise ValueError(
                f"The polylines are ragged: a point has {lines[0].shape[1]} numbers in polyline 0, but "
                f"{line.shape[1]} in polyline {i}. Give all points the same features."
            )
    return lines


def plane_polylines(polylines: Any, mask: Any = None) -> list[np.ndarray]:
    """Polylines of (x, y) points without their padding. One that is all padding is kept, and empty."""
    if mask is not None:
        polylines = _unpadded(np.asarray(polylines), np.asarray(mask))
    lines = checked_polylines(polylines)
    if not any(map(len, lines)) or lines[0].shape[1] != 2:
        raise ValueError("Expected at least one polyline, as an array of (x, y) points with shape [points, 2].")
    for i, line in enumerate(lines):
        if len(line) == 1:
            raise ValueError(f"Polyline {i} has one point, and so no segment. Give it another, or leave it out.")
    return lines


def in_float32(lines: list[np.ndarray]) -> list[np.ndarray]:
    lines = [line.astype(np.float32) for line in lines]
    for i, line in enumerate(lines):
        if len(repeats := np.flatnonzero((line[1:] == line[:-1]).all(axis=1))):
            raise ValueError(
                f"Polyline {i} has the same point at {repeats[0]} and {repeats[0] + 1}. Remove the repeat or, if it "
                "is padding, pass the mask."
            )
    return lines


def _unpadded(points: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    if mask.dtype != bool or mask.ndim != 2 or mask.shape != points.shape[:-1]:
        raise ValueError(f"mask must be bools of shape {points.shape[:2]}, but is {mask.dtype} of shape {mask.shape}.")
    if len(gaps := np.flatnonzero((mask[:, 1:] & ~mask[:, :-1]).any(axis=1))):
        raise ValueError(f"The mask of polyline {gaps[0]} has a gap. Put its real points first, or split it there.")
    return [line[real] for line, real in zip(points, mask, strict=True)]


def _checked_polyline(line: Any, name: str) -> np.ndarray:
    try:
        points = np.array(line, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is ragged, or not numbers. Give each of its points the same features.") from None
    if points.ndim != 2:
        raise ValueError(f"{name} must have shape [points, features], but has {points.shape}. Pass a list of those.")
    if len(bad := np.flatnonzero(~(np.abs(points) <= np.finfo(np.float32).max).all(axis=1))):
        raise ValueError(f"{name} is not finite at point {bad[0]}: {points[bad[0]]}. Remove that point.")
    return points
