"""Check that an env keeps the contract, and say whether its step can be a kernel."""

import argparse

from jaxenv.checking.check_env import check_env
from jaxenv.cli.options import add_env_parameters
from jaxenv.core.registry import make
from jaxenv.diagnosis.own_kernels import verdict_on


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", help="module:Class, or an env id")
    add_env_parameters(parser)


def run(arguments: argparse.Namespace) -> None:
    check_env(env := make(arguments.env, **dict(arguments.parameters)))
    print(verdict_on(env).text)
    print(f"{arguments.env} passes every check.")
