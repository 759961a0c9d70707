"""Traffic that keeps its lanes, and its distance by the intelligent driver model of Treiber et al. (2000)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv import ops
from jaxenv.envs.driving.road import Place, Road, distances_from, locate, moved, pose_at, random_place
from jaxenv.envs.driving.vehicles import LENGTH, WIDTH, Vehicles, in_frame_of

_ACCELERATION, _GENTLE_BRAKING, _HARDEST_BRAKING = 1.5, 2.0, 8.0  # In m/s².
_GAP_AT_REST, _HEADWAY_SECONDS = 2.0, 1.2
_NEARBY = 12.0  # Within this distance a driver heeds a car that is only partly in its lane.
_SPACING = (13.0, 22.0)  # Between one start and the next, in whichever lanes.
_BEHIND_THE_CAR = 2


class Traffic(NamedTuple):
    vehicles: Vehicles
    place: Place  # A vehicle that is nowhere is absent.
    cruising_speed: jax.Array

    @property
    def present(self) -> jax.Array:
        return self.place.lane >= 0


def start(key: jax.Array, road: Road, num_vehicles: int, mean_speed: Any) -> tuple[Vehicles, Traffic]:
    """The car and the traffic in a loose queue. Those for which the road has no room are absent."""
    origin, gaps, sideways, speeds = ops.uniform(key, (4, num_vehicles + 2))
    queue = _queue(road, random_place(road, *origin[:2]), gaps[1:])
    x, y, heading = pose_at(road, queue)
    shift = 3 * road.lane_width * (sideways[1:] - 0.5)
    place = locate(road, x - shift * jnp.sin(heading), y + shift * jnp.cos(heading)).place
    speeds = mean_speed * (0.8 + 0.4 * speeds[1:])
    everyone = Traffic(Vehicles(*pose_at(road, place), speeds), place, speeds)
    own = jnp.minimum(_BEHIND_THE_CAR, (queue.lane >= 0).sum() - 1)
    order = jnp.arange(num_vehicles + 1)
    order = jnp.where(order == 0, own, order - (order <= own))  # The car first, so that it is never crowded out.
    everyone, has_room = jax.tree.map(lambda each: each[order], (everyone, queue.lane >= 0))
    has_room &= ~_crowded(everyone.vehicles)
    everyone = everyone._replace(place=everyone.place._replace(lane=jnp.where(has_room, everyone.place.lane, -1)))
    return jax.tree.map(lambda each: each[0], everyone.vehicles), jax.tree.map(lambda each: each[1:], everyone)


def _queue(road: Road, first: Place, gaps: jax.Array) -> Place:
    def onwards(place: Place, gap: jax.Array) -> tuple[Place, Place]:
        further = moved(road, place, _SPACING[0] + gap * (_SPACING[1] - _SPACING[0]))
        # Lanes may be shorter than the gap.
        beyond = jax.lax.while_loop(
            lambda at: moved(road, at, 0).along < at.along, lambda at: moved(road, at, 0), further
        )
        return beyond, place

    places: Place = jax.lax.scan(onwards, first, gaps)[1]
    return places


def _crowded(vehicles: Vehicles) -> jax.Array:
    """Whether each is too near an earlier one, as on a loop that is shorter than the queue."""
    squares = sum((each[:, None] - each[None]) ** 2 for each in (vehicles.x, vehicles.y))
    return jnp.tril(squares < (2 * LENGTH) ** 2, -1).any(axis=1)


def follow_lanes(road: Road, traffic: Traffic, car: Vehicles, car_place: Place, dt: Any) -> Traffic:
    speed = traffic.vehicles.speed
    ahead, left = in_frame_of(traffic.vehicles, car.x, car.y)
    in_the_way = (ahead > 0) & (ahead < _NEARBY) & (jnp.abs(left) < WIDTH + 0.5)
    distance_to = distances_from(road, traffic.place)
    pressure = _pressure(jnp.where(in_the_way, ahead, distance_to(car_place)), speed, car.speed)
    for lane, along, leader_speed in zip(*traffic.place, speed, strict=True):  # Far quicker than a matrix of all pairs.
        pressure = jnp.maximum(pressure, _pressure(distance_to(Place(lane, along)), speed, leader_speed))
    acceleration = _ACCELERATION * (1 - (speed / traffic.cruising_speed) ** 4 - pressure**2)
    speed = ops.materialize(jnp.maximum(speed + dt * jnp.maximum(acceleration, -_HARDEST_BRAKING), 0))
    place = ops.materialize(moved(road, traffic.place, dt * speed))
    return Traffic(ops.materialize(Vehicles(*pose_at(road, place), speed)), place, traffic.cruising_speed)


def _pressure(distance: jax.Array, speed: jax.Array, leader_speed: jax.Array) -> jax.Array:
    """The gap that a driver wants, over the gap that there is."""
    closing = speed * (speed - leader_speed) / (2 * (_ACCELERATION * _GENTLE_BRAKING) ** 0.5)
    return (_GAP_AT_REST + jnp.maximum(speed * _HEADWAY_SECONDS + closing, 0)) / jnp.maximum(distance - LENGTH, 0.1)
