"""Measure an env's steps a second under random actions."""

import argparse
import sys

import jax

from jaxenv.bridges.bridged import fallback_notice
from jaxenv.bridges.from_gym import from_gym
from jaxenv.bridges.sources import needs_bridge
from jaxenv.cli.options import add_env_parameters, count
from jaxenv.core.registry import make
from jaxenv.core.vector import VectorEnv
from jaxenv.native.vectorize import vectorize
from jaxenv.profiling.throughput import measure_throughput
from jaxenv.runtime.devices import largest_divisor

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
    with _bridged(arguments) if needs_bridge(arguments.env) else _native(arguments) as envs:
        rate, compile_seconds = measure_throughput(envs)
    place = "the host" if envs.mesh is None else f"{envs.mesh.size} x {envs.mesh.devices.flat[0].device_kind}"
    print(f"{arguments.env}: {envs.num_envs:,} instances on {place}")
    print(f"Compiled in {compile_seconds:.1f} s")
    print(f"{rate:,.0f} steps/s")


def _bridged(arguments: argparse.Namespace) -> VectorEnv:
    if arguments.devices is not None:
        raise ValueError(f"{arguments.env} runs on the host, not on devices. Use --set num_workers=N for --devices.")
    num_envs = _DEFAULT_NUM_BRIDGED if arguments.num_envs is None else arguments.num_envs
    envs = from_gym(arguments.env, num_envs, **dict(arguments.parameters))
    print(fallback_notice(arguments.env, envs), file=sys.stderr)
    return envs


def _native(arguments: argparse.Namespace) -> VectorEnv:
    env = make(arguments.env, **dict(arguments.parameters))
    available, num_envs, num_devices = jax.local_devices(), arguments.num_envs, arguments.devices
    if num_devices is not None and not 1 <= num_devices <= len(available):
        raise ValueError(f"--devices must be from 1 to {len(available)} on this machine, but is {num_devices}.")
    if num_envs is None:
        num_envs = _DEFAULT_NUM_ENVS + -_DEFAULT_NUM_ENVS % (num_devices or len(available))
    devices = available[: num_devices or largest_divisor(num_envs, len(available))]
    return vectorize(env, num_envs, devices=devices)
