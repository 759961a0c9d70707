"""The Gym envs of the bridge's benchmarks, and the ideal that it is held against. Workers import this: no JAX."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np


class Straggler(gymnasium.Env):
    """A step sleeps for a log-normal time: 1 ms on average, with sigma 1.5, and at most 50 ms."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (4,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return np.zeros(4, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        time.sleep(min(1e-3 * self.np_random.lognormal(-(1.5**2) / 2, 1.5), 0.05))
        return np.zeros(4, np.float32), 0.0, False, False, {}


def cartpole() -> gymnasium.Env:
    return gymnasium.make("CartPole-v1", disable_env_checker=True)


def half_cheetah() -> gymnasium.Env:
    return gymnasium.make("HalfCheetah-v5", disable_env_checker=True)


def pong() -> gymnasium.Env:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1, disable_env_checker=True))
    return gymnasium.wrappers.FrameStackObservation(env, 4)


def loop_rate(step: Callable[[Any], Any], actions: list[Any], num_envs: int, seconds: float) -> float:
    """Env steps a second in a Python loop, with the actions drawn beforehand."""
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        step(actions[count % len(actions)])
        count += 1
    return count * num_envs / elapsed


class Ideal:
    """Two processes that step half of the bare envs each. They copy nothing, and never wait for one another."""

    def __init__(self, factory: Callable[[], gymnasium.Env], num_envs: int) -> None:
        command = [sys.executable, "-u", __file__, factory.__name__, str(num_envs // 2)]
        self._pair = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in "ab"]
        self.rate(0.1)

    def rate(self, seconds: float) -> float:
        for process in self._pair:
            print(seconds, file=process.stdin, flush=True)
        return sum(float(process.stdout.readline()) for process in self._pair)

    def close(self) -> None:
        for process in self._pair:
            process.communicate()


def _step_freely(factory: Callable[[], gymnasium.Env], num_envs: int) -> None:
    envs = [factory() for _ in range(num_envs)]
    actions = [[env.action_space.sample() for env in envs] for _ in range(64)]
    for env in envs:
        env.reset()

    def step(batch: list[Any]) -> None:
        for env, action in zip(envs, batch, strict=True):
            if any(env.step(action)[2:4]):
                env.reset()

    for seconds in sys.stdin:
        print(loop_rate(step, actions, num_envs, float(seconds)))


if __name__ == "__main__":
    _step_freely(globals()[sys.argv[1]], int(sys.argv[2]))
