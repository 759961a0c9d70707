"""Measure an env's steps a second under random actions, and what jaxenv.kernel gains."""

import argparse
import math
import statistics
import sys

import jax

from jaxenv.catalog.resolve import Task, bridge_notice, resolve
from jaxenv.cli.options import add_env_parameters, count
from jaxenv.core.env import Env
from jaxenv.core.vector import VectorEnv
from jaxenv.diagnosis.own_kernels import verdict_on, with_and_without
from jaxenv.native.vectorize import vectorize
from jaxenv.profiling.throughput import measure_throughput, random_play
from jaxenv.runtime.compat import most_devices
from jaxenv.runtime.devices import Devices, largest_divisor

_DEFAULT_NUM_ENVS = 4096
_DEFAULT_NUM_BRIDGED = 64
_MOST_OBS_BYTES = 8 << 20  # In a step on one CPU device. With more, the time goes into fetching memory.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", help="an env id, or module:Class")
    parser.add_argument(
        "--num-envs",
        type=count,
        help=f"instances (default: about {_DEFAULT_NUM_ENVS}, fewer with pixels, {_DEFAULT_NUM_BRIDGED} of a Gym env)",
    )
    parser.add_argument(
        "--devices", type=count, help="how many devices to use (default: as many as the instances divide over)"
    )
    add_env_parameters(parser)


def run(arguments: argparse.Namespace) -> None:
    task = resolve(arguments.env, dict(arguments.parameters))
    with _build(task, arguments) as envs:
        rate, compile_seconds = measure_throughput(envs)
    place = "the host" if envs.mesh is None else f"{envs.mesh.size} x {envs.mesh.devices.flat[0].device_kind}"
    print(f"{arguments.env}: {envs.num_envs:,} instances on {place}")
    print(f"Compiled in {compile_seconds:.1f} s")
    if task.env is not None:
        print(_gain(task.env, *_size_and_devices(task.env, arguments.num_envs, arguments.devices)))
    print(f"{rate:,.0f} steps/s")


def _gain(env: Env, num_envs: int, devices: Devices) -> str:
    if not (verdict := verdict_on(env)).can_be_measured:
        return verdict.text
    fast, plain = with_and_without(env, lambda env: random_play(vectorize(env, num_envs, devices=devices)))
    gain = statistics.median(fast.rate(0.1) / plain.rate(0.1) for _ in range(9))
    if verdict.is_used:
        return f"jaxenv.kernel gives it {gain:.2f} times the speed that it has without."
    return f"@jaxenv.kernel on its step would give it {gain:.2f} times this speed."


def _build(task: Task, arguments: argparse.Namespace) -> VectorEnv:
    num_envs, num_devices = arguments.num_envs, arguments.devices
    if task.env is not None:
        return task.build(*_size_and_devices(task.env, num_envs, num_devices))
    if num_devices is not None:
        raise ValueError(f"{arguments.env} runs on the host, not on devices. Use --set num_workers=N for --devices.")
    envs = task.build(_DEFAULT_NUM_BRIDGED if num_envs is None else num_envs)
    print(bridge_notice(task.env_id, envs), file=sys.stderr)
    return envs


def _default_size(env: Env, num_devices: int) -> int:
    on_each = math.ceil(_DEFAULT_NUM_ENVS / num_devices)
    if jax.default_backend() == "cpu":
        obs = jax.eval_shape(env.observation_space.sample, jax.random.key(0))
        obs_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(obs))
        on_each = min(on_each, max(_MOST_OBS_BYTES // max(obs_bytes, 1), 1))
    return on_each * num_devices


def _size_and_devices(env: Env, num_envs: int | None, num_devices: int | None) -> tuple[int, Devices]:
    available = jax.local_devices()
    if num_devices is not None and not 1 <= num_devices <= len(available):
        raise ValueError(f"--devices must be from 1 to {len(available)} on this machine, but is {num_devices}.")
    if num_devices is None:
        available = available[: most_devices(env, len(available))]
    if num_envs is None:
        num_envs = _default_size(env, num_devices or len(available))
    return num_envs, available[: num_devices or largest_divisor(num_envs, len(available))]
