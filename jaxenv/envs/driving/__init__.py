"""A car among traffic, on lanes that are polylines. Lengths are in metres, times in seconds and angles in radians."""
