"""List the envs, with their spaces and time limits, or the ids of another JAX suite."""

import argparse

from rich.console import Console
from rich.table import Table

from jaxenv.core.registry import SUITES, env_ids, make
from jaxenv.core.spaces.containers import brief
from jaxenv.importers.ids import ids_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", nargs="?", help=f"one of: {', '.join(SUITES)}")


def run(arguments: argparse.Namespace) -> None:
    if arguments.suite is not None:  # Making each would take minutes, and some download files.
        print(*ids_of(arguments.suite), sep="\n")
        return
    table = Table("id", "observations", "actions", "time limit", box=None, pad_edge=False)
    for env_id in env_ids():
        env = make(env_id)
        table.add_row(env_id, brief(env.observation_space), brief(env.action_space), str(env.max_episode_steps))
    Console(width=200).print(table)  # A narrower one would cut the ids short.
