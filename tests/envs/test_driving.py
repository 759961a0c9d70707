import itertools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxenv
from jaxenv.driving import Vehicles, index_segments, make_road, pad_polylines
from jaxenv.envs.driving import picture
from jaxenv.envs.driving.road import locate
from jaxenv.envs.driving.vehicles import LENGTH, WIDTH, touches
from jaxenv.planning import CEM
from jaxenv.wrappers import StateObservation
from tests.helpers import close, equal, key

STRAIGHT = [[(0, 0), (150, 0), (600, 0)]]
LINE = [(0, 0), (1, 0)]
UTM, DEGREES = (691_000.3, 5_334_000.3), [(11.57, 48.13), (11.58, 48.14)]


def brute_force(lines, point):
    """The distance to every segment, by its polyline and number."""
    distances = {}
    for i, line in enumerate(lines):
        for j, (a, b) in enumerate(itertools.pairwise(line)):
            nearest = a + np.clip(np.dot(point - a, b - a) / np.dot(b - a, b - a), 0, 1) * (b - a)
            distances[i, j] = np.linalg.norm(point - nearest)
    return distances


@pytest.mark.parametrize(("count", "radius", "stride"), [(1, 6, 3), (5, 12, 2), (40, 30, 25)])
@pytest.mark.sampled
def test_the_query_equals_brute_force(count, radius, stride):
    rng = np.random.default_rng(count)
    lines = [rng.uniform(-20, 20, 2) + rng.normal(0, stride, (n, 2)).cumsum(axis=0) for n in (2, 9, 14, 5)]
    points = rng.uniform(-45, 45, (400, 2))
    index = index_segments(*pad_polylines(lines, 6, 16), count=count, radius=radius)
    found = jax.device_get(index.nearest(*points.T))
    assert 0 < found.mask.mean() < 1
    for i, point in enumerate(points):
        distances, mask = brute_force(lines, point), found.mask[i]
        expected = sorted(each for each in distances.values() if each <= radius)[:count]
        close(found.distance[i][mask], expected, 1e-4)
        close(
            [distances[ids] for ids in zip(found.polyline[i][mask], found.segment[i][mask], strict=True)],
            expected,
            1e-4,
        )
        x = found.start_x[i] + found.fraction[i] * (found.end_x[i] - found.start_x[i])
        y = found.start_y[i] + found.fraction[i] * (found.end_y[i] - found.start_y[i])
        close(np.hypot(x - point[0], y - point[1])[mask], expected, 1e-4)
        assert not any(part[i][~mask].any() for part in found)


def test_it_does_on_long_and_on_many_segments():
    rng = np.random.default_rng(0)
    lines = [*rng.uniform(-2000, 2000, (6, 2, 2)), rng.normal(0, 0.3, (600, 2)).cumsum(axis=0)]
    lines = [line.astype(np.float32) for line in lines]
    on_lines = [line[0] + rng.uniform(size=(8, 1)).round(1) * (line[-1] - line[0]) for line in lines]
    points = np.concatenate(on_lines) + rng.uniform(-12, 12, (56, 2))
    found = jax.device_get(index_segments(lines, count=3, radius=10).nearest(*points.T))
    for point, distances, mask in zip(points, found.distance, found.mask, strict=True):
        close(distances[mask], sorted(each for each in brute_force(lines, point).values() if each <= 10)[:3], 1e-3)


def test_memory_grows_with_a_lanes_length_and_not_with_its_square():
    def peak(length):
        tracemalloc.start()
        make_road([[(0, 0), (length * 0.6, length * 0.8)]])
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < min(4.5 * peak(1000), 30e6)


@given(st.lists(st.integers(0, 5), max_size=4))
def test_padding_keeps_every_point(lengths):
    lines = [np.arange(3.0 * n).reshape(n, 3) + 1 for n in lengths]
    points, mask = pad_polylines(lines, 4, 5)
    equal(mask.sum(axis=1)[: len(lines)], lengths)
    equal(points[mask].ravel(), [x for line in lines for x in line.ravel()])
    assert not points[~mask].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pad_polylines([LINE] * 3, 2, 2), "Raise max_polylines"),
        (lambda: pad_polylines([LINE], 2, 1), "raise max_points"),
        (lambda: pad_polylines([[(0, 0), (1,)]], 2, 2), "Polyline 0 is ragged"),
        (lambda: pad_polylines([LINE, [(0, 0, 0)]], 2, 2), "ragged"),
        (lambda: pad_polylines([LINE, [(0, 0), (np.nan, 0)]], 2, 2), "Polyline 1 is not finite at point 1"),
        (lambda: pad_polylines(LINE, 2, 2), r"shape \[points, features\]"),
        (lambda: index_segments([[(0, 0), (1e99, 0)]], count=1, radius=1), "not finite"),
        (lambda: index_segments(pad_polylines([LINE], 1, 4)[0], count=1, radius=1), "pass the mask"),
        (lambda: index_segments([LINE * 2], [[True, False, True, True]], count=1, radius=1), "has a gap"),
        (lambda: index_segments([LINE], count=1, radius=1).nearest(0, 0, count=2), "Build it with count=2"),
        (lambda: index_segments([LINE], count=1, radius=1).nearest(np.inf, 0), "x must be finite"),
        (lambda: index_segments([LINE], count=1, radius=1).nearest([0, [1, 2]], [0, 0]), "x is ragged"),
        (lambda: index_segments([LINE], count=1, radius=1).nearest([0, 1], [0]), "same shape"),
        (lambda: pad_polylines([np.add(LINE, UTM)], 1, 2), "subtract the map's centre"),
        (lambda: index_segments([np.add(LINE, UTM)], count=1, radius=40), "subtract the map's centre"),
        (lambda: index_segments([np.multiply(STRAIGHT[0], 1000)], count=1, radius=40), "in metres"),
        (lambda: index_segments([DEGREES], count=1, radius=0.0005), "in metres"),
        (lambda: make_road([[(0, 0), (400_000, 300_000)]]), "in metres"),
        (lambda: make_road([[(0, 0), (60_000, 0), (0, 5)]]), "longest lane has 120 km"),
        (lambda: make_road([DEGREES]), "less than a car"),
        (lambda: make_road([]), "at least one polyline"),
        (lambda: jaxenv.make("Driving-v0", road="higway"), "highway"),
        (lambda: jaxenv.make("Driving-v0", road=STRAIGHT), "make_road"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_contact_equals_a_test_of_points():
    poses = np.random.default_rng(0).uniform([-6, -4, -4], [6, 4, 4], (300, 3))
    along, across = np.meshgrid(np.linspace(-0.5, 0.5, 200) * LENGTH, np.linspace(-0.5, 0.5, 80) * WIDTH)
    bodies = [x + 1j * y + np.exp(1j * heading) * (along + 1j * across) for x, y, heading in poses]
    expected = [((abs(body.real) < LENGTH / 2) & (abs(body.imag) < WIDTH / 2)).any() for body in bodies]
    equal(touches(Vehicles(*jnp.zeros(4)), Vehicles(*jnp.asarray(poses.T), 0)), expected)


@jax.jit
def hold(env, action):
    """The states and steps of 150 steps of one action."""

    def step(state, _):
        state, ts = env.step(key(), state, jnp.asarray(action, jnp.float32))
        return state, (state, ts)

    return jax.lax.scan(step, env.reset(key())[0], length=150)[1]


@pytest.fixture(scope="module")
def straight():
    return jaxenv.make("Driving-v0", road=make_road(STRAIGHT), num_vehicles=4)


@pytest.mark.slow
def test_traffic_stops_behind_a_stopped_car(straight):
    states, ts = hold(straight, (-1, 0))
    behind = states.traffic.vehicles.x[-1] < states.car.x[-1]
    assert behind.sum() == 2
    assert (states.traffic.vehicles.speed[-1][behind] < 0.3).all()
    assert (states.traffic.vehicles.speed[-1][~behind] > 7).all()
    assert not ts.info["cost"].any()


@pytest.mark.slow
def test_costs_are_apart_from_the_reward(straight):
    _, ramming = hold(straight, (1, 0))
    equal(ramming.info["cost"], ramming.info["collision"])
    assert ramming.reward[ramming.info["collision"]].mean() > 0.9
    assert not ramming.done.any()
    states, swerving = hold(straight, (0, 0.1))
    equal(swerving.info["off_road"], abs(states.car.y) > 0.6 * 3.5)
    equal(swerving.terminated, abs(states.car.y) > 3 * 3.5)


def test_it_observes_in_its_own_frame(straight):
    states, ts = jax.tree.map(lambda x: np.asarray(x[12]), hold(straight, (0, 0.2)))
    car, others, turn = states.car, states.traffic.vehicles, np.exp(-1j * states.car.heading)
    relative = sorted((others.x - car.x + 1j * (others.y - car.y)) * turn, key=abs)
    seen = [each for each in relative if abs(each) <= 40]
    equal(ts.obs["vehicle_mask"], np.arange(6) < len(seen))
    close(ts.obs["vehicles"][: len(seen), :2] @ [1, 1j], seen, 1e-4)
    assert not ts.obs["vehicles"][len(seen) :].any()
    close(ts.obs["segments"][0].reshape(2, 2) @ [1, 1j], (np.array([0, 150]) - car.x - 1j * car.y) * turn, 1e-4)
    close(ts.obs["car"], [car.speed, abs(car.y), turn.real, turn.imag], 1e-4)


def test_a_road_far_from_the_origin_drives_as_one_at_it(straight):
    road = make_road([np.add(STRAIGHT[0], UTM)])
    close(np.subtract(road.origin, UTM), (299.7, -0.3), 1e-6)
    _, near = hold(straight, (0.1, 0))
    _, far = hold(straight.replace(road=road), (0.1, 0))
    close(far.reward, near.reward, 1e-3)
    close(far.obs["car"], near.obs["car"], 1e-3)
    close(far.obs["segments"], near.obs["segments"], 1e-2)


@pytest.mark.slow
def test_lanes_lead_into_each_other_and_then_end():
    pieces = [[(x, 0), (x + 8, 0)] for x in range(0, 160, 8)]
    env = jaxenv.make("Driving-v0", road=make_road(pieces), num_vehicles=3, max_speed=9.0)
    states, ts = hold(env, (1, 0))
    equal(ts.truncated[states.car.x < 170], states.car.x[states.car.x < 170] >= 160)
    assert ts.truncated.any()
    assert not ts.info["off_road"][: ts.truncated.argmax() + 1].any()
    moves = np.diff(states.traffic.vehicles.x, axis=0)[states.traffic.present[1:]]
    assert ((moves >= 0) & (moves < 1.3)).all()


@pytest.mark.slow
def test_a_predictor_moves_the_traffic_and_the_rest_stays_exact(straight):
    def coasting(key, car, others, present):
        return others._replace(x=others.x + 0.1 * others.speed)

    (true, true_ts), (guessed, ts) = (
        hold(env, (-0.2, 0.02)) for env in (straight, straight.replace(predictor=coasting))
    )
    close(guessed.car, true.car)
    close(ts.obs["segments"], true_ts.obs["segments"], 1e-4)
    equal(guessed.traffic.vehicles.speed[0], guessed.traffic.vehicles.speed[-1])
    assert (true.traffic.vehicles.speed[0] != true.traffic.vehicles.speed[-1]).any()
    with pytest.raises(TypeError, match="predictor must return Vehicles"):
        hold(straight.replace(predictor=lambda key, car, others, present: car), (0, 0))


@pytest.mark.slow
def test_the_constrained_planner_keeps_up_without_a_cost():
    env = jaxenv.make("Driving-v0", road="curves", num_vehicles=6)
    envs, planner = StateObservation(jaxenv.vectorize(env, 2)), CEM(env, num_candidates=64, cost_limit=0.0)
    _, traj = jaxenv.rollout(envs, envs.reset(key())[0], planner, key(), 60, carry=planner.initial_carry(2))
    assert not traj.info["cost"].any()
    assert traj.info["speed"].mean() > 0.8 * traj.info["traffic_speed"].mean()


@pytest.mark.parametrize(("size", "road"), [((30, 42), "curves"), ((84, 84), "highway"), ((200, 310), "ring")])
@pytest.mark.sampled
def test_the_picture_shows_the_lanes_where_a_query_finds_them(size, road, monkeypatch):
    env = jaxenv.make("Driving-v0", road=road, render_size=size, num_vehicles=1)
    states = jax.jit(jax.vmap(env.reset))(jax.random.split(key(), 6))[0]
    states = states._replace(car=states.car._replace(heading=jnp.linspace(-3, 3, 6), x=states.car.x + np.arange(6)))
    drawn = jax.jit(jax.vmap(env.render))(states)

    def query_every_point(width, reach, road, pose, left):
        (x, y, sin, cos), ahead = pose, (jnp.arange(width) + 0.5) * 60 / width - 18
        here = locate(road, x + cos * ahead - sin * left, y + sin * ahead + cos * left)
        return here.distance, jnp.sin(0.7 * here.place.along)

    monkeypatch.setattr(picture, "_look_up_row", query_every_point)
    expected = jax.jit(jax.vmap(lambda state: env.render(state)))(states)
    assert 0.02 < (expected == np.array([0x59, 0x63, 0x6F]).reshape(1, 1, 1, 3)).all(axis=-1).mean() < 0.3
    close(drawn.astype(int), expected.astype(int), 1)
