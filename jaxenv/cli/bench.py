"""Measure an env's steps a second under random actions."""

import argparse
import sys

import jax

from jaxenv.catalog.resolve import fallback_notice, resolve
from jaxenv.cli.options import add_env_parameters, count
from jaxenv.core.vector import VectorEnv
from jaxenv.profiling.throughput import measure_throughput
from jaxenv.runtime.devices import Devices, largest_divisor

_DEFAULT_NUM_ENVS = 4096
_DEFAULT_NUM_BRIDGED = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", help="an env id, or module:Class")
    parser.add_argument(
        "--num-envs",
        type=count,
        help=f"instances (default: about {_DEFAULT_NUM_ENVS}, or {_DEFAULT_NUM_BRIDGED} of a Gym env)",
    )
    parser.add_argument(
        "--devices", type=count, help="how many devices to use (default: as many as the instances divide over)"
    )
    add_env_parameters(parser)


def run(arguments: argparse.Namespace) -> None:
    with _build(arguments) as envs:
        rate, compile_seconds = measure_throughput(envs)
    place = "the host" if envs.mesh is None else f"{envs.mesh.size} x {envs.mesh.devices.flat[0].device_kind}"
    print(f"{arguments.env}: {envs.num_envs:,} instances on {place}")
    print(f"Compiled in {compile_seconds:.1f} s")
    print(f"{rate:,.0f} steps/s")


def _build(arguments: argparse.Namespace) -> VectorEnv:
    task, num_envs, num_devices = (
        resolve(arguments.env, dict(arguments.parameters)),
        arguments.num_envs,
        arguments.devices,
    )
    if task.env is not None:
        return task.build(*_size_and_devices(num_envs, num_devices))
    if num_devices is not None:
        raise ValueError(f"{arguments.env} runs on the host, not on devices. Use --set num_workers=N for --devices.")
    envs = task.build(_DEFAULT_NUM_BRIDGED if num_envs is None else num_envs)
    print(fallback_notice(task.env_id, task.parameters, envs), file=sys.stderr)
    return envs


def _size_and_devices(num_envs: int | None, num_devices: int | None) -> tuple[int, Devices]:
    available = jax.local_devices()
    if num_devices is not None and not 1 <= num_devices <= len(available):
        raise ValueError(f"--devices must be from 1 to {len(available)} on this machine, but is {num_devices}.")
    if num_envs is None:
        num_envs = _DEFAULT_NUM_ENVS + -_DEFAULT_NUM_ENVS % (num_devices or len(available))
    return num_envs, available[: num_devices or largest_divisor(num_envs, len(available))]
