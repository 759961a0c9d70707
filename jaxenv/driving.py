"""The parts of Driving-v0 that you can bring or use alone: roads, polylines and vehicles."""

from jaxenv.envs.driving.polylines import pad_polylines
from jaxenv.envs.driving.road import Road, make_road
from jaxenv.envs.driving.segments import NearestSegments, SegmentIndex, index_segments
from jaxenv.envs.driving.vehicles import Vehicles

__all__ = ["NearestSegments", "Road", "SegmentIndex", "Vehicles", "index_segments", "make_road", "pad_polylines"]
