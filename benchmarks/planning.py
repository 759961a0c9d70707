"""The time of a plan on Driving-v0, the map query on maps of two sizes, and the scores of MPPI and iLQR."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from common import print_heading, print_row, race

import jaxenv
from jaxenv.driving import NearestSegments, Road, make_road
from jaxenv.envs.driving.maps import loop_lanes
from jaxenv.planning import CEM, ILQR, MPPI
from jaxenv.wrappers import StateObservation

KEY_SEED, NUM_POINTS = 0, 4096


def calls_a_second(function: Callable[[], Any]) -> Callable[[float], float]:
    def rate(seconds: float) -> float:
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds or not count:
            jax.block_until_ready(function())
            count += 1
        return count / elapsed

    jax.block_until_ready(function())
    return rate


@jax.tree_util.register_static
class HostIndex:
    """The same query with the same grid, in NumPy, behind one callback for all candidates of a step."""

    def __init__(self, index: Any) -> None:
        self.index, self.radius = jax.device_get(index), index.radius

    def nearest(self, x: jax.Array, y: jax.Array) -> NearestSegments:
        types = jax.eval_shape(self.index.nearest, x, y)
        return jax.pure_callback(self.on_host, types, x, y, vmap_method="broadcast_all")

    def on_host(self, x: Any, y: Any) -> NearestSegments:
        index, x, y = self.index, np.asarray(x), np.asarray(y)
        cells = ((value - corner) / index._cell_size for value, corner in zip((x, y), index._corner, strict=True))
        cell = np.ravel_multi_index([each.astype(int) for each in cells], index._list_of_cell.shape, mode="clip")
        listed, x, y = index._lists[index._list_of_cell.flat[cell]], x[..., None], y[..., None]
        squares = np.where(listed >= 0, index._segments.take(listed).project(x, y)[0], np.inf)
        ids, least = np.take_along_axis(listed, squares.argmin(-1)[..., None], -1), squares.min(-1, keepdims=True)
        segments, mask = index._segments.take(ids), least <= self.radius**2
        parts = np.sqrt(least), index._polyline[ids], index._number_in_polyline[ids], segments.project(x, y)[1]
        return NearestSegments(mask, *(np.where(mask, part, 0) for part in (*parts, *segments)))


def plan_times(road: Road) -> None:
    key, contestants = jax.random.key(KEY_SEED), {}
    for place, each in (("device", road), ("host", road.replace(_closest=HostIndex(road._closest)))):
        env = jaxenv.make("Driving-v0", road=each)
        planner = CEM(env, horizon=20, num_candidates=256, num_rounds=3, cost_limit=0.0)
        contestants[place] = calls_a_second(functools.partial(planner.plan, key, jax.jit(env.reset)(key)[0]))
    print_heading(["Map query on the", "ms a plan"])
    for place, rate in race(contestants).items():
        print_row(place, f"{1e3 / rate:.1f}")


def query_times(lanes_of_maps: list[list[np.ndarray]]) -> None:
    """The points lie all over each map."""
    rng, contestants = np.random.default_rng(0), {}
    for lanes in lanes_of_maps:
        points, road = np.concatenate(lanes), make_road(lanes)
        x, y = jnp.asarray(rng.choice(points, NUM_POINTS) + rng.normal(0, 3, (NUM_POINTS, 2))).T
        for index in (road._closest, road.segments):
            query = functools.partial(jax.jit(type(index).nearest), index, x, y)
            contestants[len(points) - len(lanes), index.count] = calls_a_second(query)
    print_heading(["Segments in the map", "Segments found", "ns a query"])
    for (size, count), rate in race(contestants).items():
        print_row(f"{size:,}", count, f"{1e9 / rate / NUM_POINTS:.0f}")


def half_cheetah(num_episodes: int = 4) -> None:
    env = jaxenv.make("HalfCheetah-v5")
    planner = MPPI(env, horizon=20, num_candidates=128, noise=0.6, temperature=0.5, devices=jax.devices()[:2])
    envs, began = StateObservation(jaxenv.vectorize(env, num_episodes)), time.perf_counter()
    result = jaxenv.evaluate(envs, planner, jax.random.key(KEY_SEED), 4, carry=planner.initial_carry(num_episodes))
    print(f"\nMPPI on HalfCheetah: {np.round(result.returns)}, in {time.perf_counter() - began:.0f} s")


def long_plans(num_starts: int = 4) -> None:
    """One plan for each start, with the task's own reward."""
    keys = jax.random.split(jax.random.key(KEY_SEED), num_starts)
    print_heading(["Task and horizon", "Planner", "Mean value", "CPU seconds a plan"])
    for env_id, horizon in ("Pendulum-v1", 60), ("dm_control/cartpole-two_poles-v0", 300), ("Hopper-v5", 150):
        env = jaxenv.make(env_id)
        states = [jax.jit(env.reset)(key)[0] for key in keys]
        for planner in ILQR(env, horizon=horizon), CEM(env, horizon=horizon, num_rounds=30):
            jax.block_until_ready(planner.plan(keys[0], states[0]))
            began = time.process_time()
            value = np.mean([planner.plan(*start).value for start in zip(keys, states, strict=True)])
            seconds = (time.process_time() - began) / num_starts
            print_row(f"{env_id}, {horizon}", type(planner).__name__, f"{value:.0f}", f"{seconds:.2f}")


if __name__ == "__main__":
    jaxenv.configure()
    highway, ten_times = (loop_lanes(3, 130.0 * scale, 3 * scale, 16.0) for scale in (1, 10))
    plan_times(make_road(highway))
    query_times([highway, ten_times])
    half_cheetah()
    long_plans()
