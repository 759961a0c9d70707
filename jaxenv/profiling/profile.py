"""Where a loop's time goes. A compiled loop has no parts to time, so each is replayed as a program of its own."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.bridges.bridged import bridge_under, timing_the_host
from jaxenv.core.arguments import checked_count
from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.loops.policy import Actor, Policy, start_actor
from jaxenv.loops.rollout import Trajectory, rollout
from jaxenv.planning.base import Planner

_FEWEST_REPEATS, _MOST_REPEATS, _SECONDS_A_PART = 3, 50, 0.3
_ADVICE = {
    "compile": "keep one jitted function and its shapes; with jaxenv.configure(), the next run finds it in the cache",
    "env": "split the instances over more devices with devices=, or make the env's step cheaper",
    "host env": "raise num_workers up to the number of cores, or use a native env",
    "reset": "make the env's reset cheaper, for instance by building what episodes share only once",
    "policy": "use a smaller network, or act less often with ActionRepeat",
    "planner": "use fewer candidates or rounds, a shorter horizon or a cheaper model, or give the planner devices=",
    "update": "take fewer or larger gradient steps, or use a smaller network; a faster env would change little",
    "transfer": "step more instances at a time, or make the observations smaller",
    "wait": "give each worker more instances, or use rollout_async, which does not wait for the slowest",
}


@dataclasses.dataclass(frozen=True)
class Profile:
    """What `profile` found. Printing it gives a table and the advice.

    Attributes:
        seconds: The time of each part over the whole run.
        bottleneck: The name of the largest.
        advice: One sentence on what would help.
        env_steps: The steps in the whole run.
    """

    seconds: Mapping[str, float]
    bottleneck: str
    advice: str
    env_steps: int

    def __str__(self) -> str:
        total = sum(self.seconds.values())
        rows = [
            f"{name:<9}{seconds:>10.3f}{seconds / total:>7.0%}{1e6 * seconds / self.env_steps:>14.3f}"
            for name, seconds in {**self.seconds, "total": total}.items()
        ]
        heading = f"{'part':<9}{'seconds':>10}{'share':>7}{'us a step':>14}"
        return "\n".join([f"Estimated for {self.env_steps:,} env steps:", heading, *rows, self.advice])


def profile(
    envs: VectorEnv,
    policy: Policy | None = None,
    *,
    update: Callable[[Trajectory], Any] | None = None,
    num_steps: int = 64,
    num_iterations: int = 1000,
    carry: PyTree = None,
    quiet: bool = False,
) -> Profile:
    """Reset the envs, time each part of a loop of rollouts and updates, and print where the time goes.

    Args:
        envs: The envs, native or bridged.
        policy: As for `rollout`. The default acts at random.
        update: The learner, as a function of one rollout. It is called several times, and its results are awaited.
        num_steps: The steps in one rollout.
        num_iterations: The rollouts in the run that you have in mind, which compiling is weighed against.
        carry: As for `rollout`.
        quiet: Print nothing.
    """
    check_vector_env(envs)
    num_steps, num_iterations = checked_count("num_steps", num_steps), checked_count("num_iterations", num_iterations)
    if update is not None and not callable(update):
        raise TypeError(f"update must be a function of a trajectory, but got {update!r}.")
    if policy is None:
        policy = lambda key, obs: envs.action_space.sample(key, envs.num_envs)  # noqa: E731
    replay = raising_host_errors(envs, _Replay)(envs, start_actor(policy, carry, None, envs.num_envs)[0], num_steps)
    each = raising_host_errors(envs, replay.env_seconds)()
    each["planner" if isinstance(policy, Planner) else "policy"] = replay.policy_seconds()
    compiling = replay.compile_seconds
    if update is not None:
        first_call = _seconds(lambda: update(replay.traj))
        each["update"] = _median_seconds(lambda: update(replay.traj))
        compiling += max(first_call - each["update"], 0)

    seconds = {"compile": compiling, **{name: num_iterations * value for name, value in each.items()}}
    result = _with_advice(seconds, num_iterations * num_steps * envs.num_envs)
    if not quiet:
        print(result)
    return result


class _Replay:
    def __init__(self, envs: VectorEnv, actor: Actor, num_steps: int) -> None:
        def collect(state: PyTree, key: jax.Array) -> tuple[PyTree, Trajectory]:
            return rollout(envs, state, actor.policy, key, num_steps, carry=actor.initial_carry)

        self._envs, self._actor, key = envs, actor, jax.random.key(0)
        state, _ = envs.reset(key)
        began = time.perf_counter()
        program = jax.jit(collect).lower(state, key).compile()
        self.compile_seconds = time.perf_counter() - began
        for seed in range(2):  # In the first, no episode has got far.
            self._start = state
            state, self.traj = program(jax.device_put(state, program.input_shardings[0][0]), jax.random.key(seed))
        self._state = jax.block_until_ready(state)

    def policy_seconds(self) -> float:
        keys = stream(jax.random.key(0), Purpose.POLICY)

        def act(carry: PyTree, row: tuple[jax.Array, PyTree]) -> tuple[PyTree, PyTree]:
            carry, *outputs = self._actor.act(key_at(keys, row[0]), carry, row[1])
            return carry, outputs

        loop = jax.jit(lambda rows: jax.lax.scan(act, self._actor.initial_carry, rows))
        rows = jnp.arange(len(self.traj.done)), self.traj.obs
        return _median_seconds(lambda: loop(rows))

    def env_seconds(self) -> dict[str, float]:
        step = jax.jit(lambda state, actions: jax.lax.scan(self._step, state, actions))
        if bridge := bridge_under(self._envs):
            with timing_the_host(bridge) as steps:
                return self._host_seconds(step, steps)
        reset = jax.jit(
            lambda state, done: jax.lax.scan(lambda *args: (self._envs.reset_where(*args)[0], None), state, done)
        )
        stepping = _median_seconds(lambda: step(self._start, self.traj.action))
        with_resets, without = (
            _median_seconds(functools.partial(reset, self._start, done))
            for done in (self.traj.done, self.traj.done & False)
        )
        resetting = min(stepping, max(with_resets - without, 0))
        return {"env": stepping - resetting, "reset": resetting}

    def _step(self, state: PyTree, actions: PyTree) -> tuple[PyTree, PyTree]:
        state, ts = self._envs.step(state, actions)
        return state, (ts.obs, ts.final_obs, ts.reward, ts.done, ts.info)

    def _host_seconds(self, step: Callable[..., Any], steps: list[tuple[float, float, float]]) -> dict[str, float]:
        def advance() -> PyTree:
            self._state, outputs = step(self._state, self.traj.action)
            return outputs

        _seconds(advance)  # It compiles.
        steps.clear()
        whole = statistics.mean(runs := _repeated_seconds(advance))
        usual, slowest, resetting = (np.sum(steps, axis=0) / len(runs)).tolist()
        return {"env": usual - resetting, "reset": resetting, "wait": slowest - usual, "transfer": whole - slowest}


def _with_advice(seconds: dict[str, float], env_steps: int) -> Profile:
    name = max(seconds, key=seconds.__getitem__)
    remedy = _ADVICE["host env" if name == "env" and "transfer" in seconds else name]
    advice = f"The largest part is {name}, at {seconds[name] / sum(seconds.values()):.0%}: {remedy}."
    return Profile(seconds, name, advice, env_steps)


def _seconds(function: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def _repeated_seconds(function: Callable[[], Any]) -> list[float]:
    runs: list[float] = []
    while len(runs) < _FEWEST_REPEATS or (len(runs) < _MOST_REPEATS and sum(runs[1:]) < _SECONDS_A_PART):
        runs.append(_seconds(function))
    return runs


def _median_seconds(function: Callable[[], Any]) -> float:
    """The median time of a call, without a first one that compiles."""
    return statistics.median(_repeated_seconds(function))
