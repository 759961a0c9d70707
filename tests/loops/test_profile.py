"""Each planted bottleneck outweighs the rest of its loop many times over, so a busy machine cannot hide it."""

import time

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.planning import CEM
from jaxenv.profiling.throughput import Stopwatch
from jaxenv.wrappers import StateObservation
from tests.helpers import Noisy


def toil(x):
    return x + 1e-9 * jax.lax.fori_loop(0, 20_000, lambda _, y: jnp.sin(y) + 1, x)


class SlowStep(Noisy):
    def step(self, key, state, action):
        return super().step(key, toil(state), action)


class SlowReset(Noisy):
    def reset(self, key):
        position = toil(super().reset(key)[0])
        return position, self.observe(position)


def profiled(envs, policy=None, **options):
    return jaxenv.profile(envs, policy, **{"num_steps": 8, "num_iterations": 10**6, "quiet": True, **options})


@pytest.mark.parametrize(
    ("part", "env", "options"),
    [
        ("env", SlowStep(), {}),
        ("policy", Noisy(), {"policy": lambda key, obs: toil(obs[:, :1])}),
        ("update", Noisy(), {"update": lambda traj: time.sleep(0.05)}),
        ("compile", Noisy(), {"num_iterations": 1}),
    ],
)
@pytest.mark.slow
def test_it_finds_the_bottleneck(part, env, options):
    result = profiled(jaxenv.vectorize(env, 4), **options)
    assert result.bottleneck == part
    assert part in result.advice


@pytest.mark.slow
def test_it_finds_a_slow_reset():
    seconds = profiled(jaxenv.vectorize(SlowReset(), 4)).seconds
    assert seconds["reset"] > 20 * seconds["policy"]
    assert seconds["reset"] > 0.2 * seconds["env"]  # The env's share is a difference of two noisy times.


@pytest.mark.slow
def test_it_names_a_planner_and_prints_a_table(capsys):
    envs = StateObservation(jaxenv.vectorize(Noisy(), 2))
    profiled(envs, CEM(SlowStep(), horizon=1, num_candidates=2, num_rounds=1), quiet=False)
    *rows, advice = capsys.readouterr().out.splitlines()[2:]
    assert [row.split()[0] for row in rows] == ["compile", "env", "reset", "planner", "total"]
    assert "fewer candidates" in advice


class Sleepy(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, step=0.0, reset=0.0):
        self.naps = step, reset

    def reset(self, *, seed=None, options=None):
        time.sleep(self.naps[1])
        return 0, {}

    def step(self, action):
        time.sleep(self.naps[0])
        return 0, 0.0, True, False, {}


class Instant(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {}


@pytest.mark.parametrize(
    ("part", "factories"),
    [
        ("env", [lambda: Sleepy(step=0.02)]),
        ("reset", [lambda: Sleepy(reset=0.02)]),
        ("wait", [lambda: Sleepy(step=0.06), Sleepy, Sleepy]),
        ("transfer", [Instant]),
    ],
)
@pytest.mark.slow
def test_it_finds_a_bridges_bottleneck(part, factories):
    with jaxenv.from_gym(factories, num_workers=len(factories)) as envs:
        assert profiled(envs, num_steps=4).bottleneck == part


def test_the_stopwatch_sums_numbers_and_stores_pictures_as_they_are():
    def step(key, count):
        return count + 1, (count, jnp.full((2, 3), count, jnp.uint8))

    _, (total, picture) = Stopwatch(step, jnp.int32(0), 1).program(jnp.int32(0), 0, 5)
    assert total == 0 + 1 + 2 + 3 + 4
    np.testing.assert_array_equal(picture, np.full((2, 3), 4, np.uint8), strict=True)
