"""The driving task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, ops
from jaxenv.core.arguments import checked_count
from jaxenv.core.struct import field
from jaxenv.core.trees import find_drift
from jaxenv.envs.driving import picture, traffic
from jaxenv.envs.driving.maps import NUM_SEGMENTS, built_in_road, check_road
from jaxenv.envs.driving.road import ROAD_EDGE, Road, Whereabouts, is_dead_end, locate
from jaxenv.envs.driving.traffic import Traffic
from jaxenv.envs.driving.vehicles import Vehicles, drive, in_frame_of, touches
from jaxenv.spaces import Box, Dict, MultiBinary

CONTROLS = Box(-1, 1, (2,))  # From braking to accelerating, and from right to left.


class DrivingState(NamedTuple):
    car: Vehicles
    whereabouts: Whereabouts  # The car's.
    traffic: Traffic


class Driving(Env):
    """Make progress along the lanes. Touching a vehicle and leaving the road are a cost, apart from the reward.

    Observation: The car's speed and place in its lane, the nearest lane segments, and the nearest vehicles.
    Action: The pedals and the steering.
    Reward: The speed along the lane as a share of `max_speed`, less small penalties. The cost is `info["cost"]`.
    End: The car is three lane widths from the road, or has a cost with `terminate_on_cost`. A dead end truncates.

    Attributes:
        road: "highway", "curves", "ring", or what `jaxenv.driving.make_road` gives.
        num_vehicles: The traffic. A road that is too short has fewer.
        num_observed: How many of the nearest vehicles the car observes.
        traffic_speed: Each vehicle cruises within a fifth of this.
        max_speed: The car's.
        dt: The seconds in a step.
        predictor: Moves the traffic in place of the built-in model: `predictor(key, car, others, present) -> others`.
        terminate_on_cost: Whether the first cost ends the episode.
    """

    road: Any = "highway"
    num_vehicles: int = 12
    num_observed: int = 6
    traffic_speed: float = 10.0
    max_speed: float = 16.0
    dt: float = 0.1
    predictor: Callable[..., Vehicles] | None = None
    terminate_on_cost: bool = False
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    max_episode_steps = 200

    def __check_init__(self) -> None:
        check_road(self.road)
        check_fields(self, positive=["traffic_speed", "max_speed", "dt"], not_negative=["num_vehicles"])
        if self.predictor is not None and not callable(self.predictor):
            raise TypeError(f"predictor must be a function of key, car, others and present, not {self.predictor!r}.")

    @property
    def render_fps(self) -> int:  # type: ignore[override]
        return max(1, round(1 / float(self.dt)))

    @property
    def observation_space(self) -> Dict:
        # Building a road would start JAX, which making an env must not.
        segments = self.road.segments.count if isinstance(self.road, Road) else NUM_SEGMENTS
        vehicles = checked_count("num_observed", self.num_observed)
        return Dict(
            car=Box(-np.inf, np.inf, (4,)),
            segments=Box(-np.inf, np.inf, (segments, 4)),
            segment_mask=MultiBinary(segments),
            vehicles=Box(-np.inf, np.inf, (vehicles, 5)),
            vehicle_mask=MultiBinary(vehicles),
        )

    @property
    def action_space(self) -> Box:
        return CONTROLS

    def reset(self, key: jax.Array) -> tuple[DrivingState, dict[str, jax.Array]]:
        car, others = traffic.start(key, self._road, self.num_vehicles, self.traffic_speed)
        car = car._replace(speed=jnp.minimum(car.speed, self.max_speed))
        state = DrivingState(car, locate(self._road, car.x, car.y), others)
        state = jax.tree.map(lambda x: x.astype(float if jnp.issubdtype(x.dtype, jnp.floating) else x.dtype), state)
        return state, self._observe(state)

    def step(self, key: jax.Array, state: DrivingState, action: jax.Array) -> tuple[DrivingState, TimeStep]:
        pedal, steering = jnp.clip(CONTROLS.conform(action, "action").astype(float), -1, 1)
        car = ops.materialize(drive(state.car, pedal, steering, self.max_speed, self.dt))
        here, others = ops.materialize(locate(self._road, car.x, car.y)), self._move_traffic(key, state)
        state, arrived = DrivingState(car, here, others), is_dead_end(self._road, here.place)

        off_center = here.distance / self._road.lane_width
        collision, off_road = (touches(car, others.vehicles) & others.present).any(), off_center > ROAD_EDGE
        off_road &= ~arrived
        progress = car.speed * _alignment(state)[0] / self.max_speed
        reward = progress - jnp.minimum(off_center, 0.5) ** 2 - 0.02 * (pedal**2 + steering**2)
        info = {
            "cost": collision.astype(float) + off_road,
            "collision": collision,
            "off_road": off_road,
            "speed": car.speed,
            "traffic_speed": others.vehicles.speed.sum(where=others.present) / jnp.maximum(others.present.sum(), 1),
        }
        failed = (here.place.lane < 0) | (self.terminate_on_cost & (collision | off_road))
        return state, TimeStep(obs=self._observe(state), reward=reward, terminated=failed, truncated=arrived, info=info)

    def render(self, state: DrivingState) -> jax.Array:
        return picture.draw(self._road, state.car, state.traffic, self.render_size)

    @property
    def _road(self) -> Road:
        return built_in_road(self.road) if isinstance(self.road, str) else self.road

    def _move_traffic(self, key: jax.Array, state: DrivingState) -> Traffic:
        before = state.traffic
        if self.predictor is None:
            return traffic.follow_lanes(self._road, before, state.car, state.whereabouts.place, self.dt)
        vehicles = self.predictor(key, state.car, before.vehicles, before.present)
        if drift := find_drift("others", before.vehicles, vehicles):
            raise TypeError(f"The predictor must return Vehicles like the others that it gets, but {drift}")
        return before._replace(vehicles=vehicles)

    def _observe(self, state: DrivingState) -> dict[str, jax.Array]:
        car, found = state.car, self._road.segments.nearest(state.car.x, state.car.y)
        ends = *in_frame_of(car, found.start_x, found.start_y), *in_frame_of(car, found.end_x, found.end_y)
        vehicles, seen = self._nearest_vehicles(car, state.traffic)
        return {
            "car": ops.stack_float32([car.speed, state.whereabouts.distance, *_alignment(state)]),
            "segments": _rows(ends, found.mask),
            "segment_mask": found.mask.astype(jnp.int8),
            "vehicles": _rows(vehicles, seen),
            "vehicle_mask": seen.astype(jnp.int8),
        }

    def _nearest_vehicles(self, car: Vehicles, others: Traffic) -> tuple[tuple[jax.Array, ...], jax.Array]:
        room = (0, max(0, self.num_observed - self.num_vehicles))
        vehicles, present = jax.tree.map(lambda each: jnp.pad(each, room), (others.vehicles, others.present))
        ahead, left = in_frame_of(car, vehicles.x, vehicles.y)
        closeness, nearest = jax.lax.top_k(jnp.where(present, -(ahead**2 + left**2), -jnp.inf), self.num_observed)
        sin, cos = ops.sin_cos(vehicles.heading[nearest] - car.heading, is_small=True)
        features = ahead[nearest], left[nearest], cos, sin, vehicles.speed[nearest]
        return features, -closeness <= self._road.segments.radius**2


def _alignment(state: DrivingState) -> tuple[jax.Array, jax.Array]:
    """The cosine and sine of the nearest lane's direction in the car's frame."""
    (sin, cos), here = ops.sin_cos(state.car.heading, is_small=True), state.whereabouts
    return cos * here.direction_x + sin * here.direction_y, cos * here.direction_y - sin * here.direction_x


def _rows(columns: tuple[jax.Array, ...], mask: jax.Array) -> jax.Array:
    return jnp.stack([jnp.where(mask, column, 0) for column in columns], axis=-1, dtype=jnp.float32)
