"""Measure an env's steps a second under random actions."""

import argparse

import jax

from jaxenv.cli.options import add_env_parameters, count
from jaxenv.core.devices import largest_divisor
from jaxenv.core.registry import make
from jaxenv.core.vectorize import vectorize
from jaxenv.loops.throughput import measure_throughput

_DEFAULT_NUM_ENVS = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", help="an env id, or module:Class")
    parser.add_argument("--num-envs", type=count, help=f"instances (default: about {_DEFAULT_NUM_ENVS})")
    parser.add_argument(
        "--devices", type=count, help="how many devices to use (default: as many as the instances divide over)"
    )
    add_env_parameters(parser)


def run(arguments: argparse.Namespace) -> None:
    env = make(arguments.env, **dict(arguments.parameters))
    available, num_envs, num_devices = jax.local_devices(), arguments.num_envs, arguments.devices
    if num_devices is not None and not 1 <= num_devices <= len(available):
        raise ValueError(f"--devices must be from 1 to {len(available)} on this machine, but is {num_devices}.")
    if num_envs is None:
        num_envs = _DEFAULT_NUM_ENVS + -_DEFAULT_NUM_ENVS % (num_devices or len(available))
    devices = available[: num_devices or largest_divisor(num_envs, len(available))]
    rate, compile_seconds = measure_throughput(vectorize(env, num_envs, devices=devices))
    print(f"{arguments.env}: {num_envs:,} instances on {len(devices)} x {devices[0].device_kind}")
    print(f"Compiled in {compile_seconds:.1f} s")
    print(f"{rate:,.0f} steps/s")
