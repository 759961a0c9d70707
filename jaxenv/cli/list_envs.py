"""List the envs, with their spaces and time limits."""

import argparse

from rich.console import Console
from rich.table import Table

from jaxenv.core.registry import env_ids, make
from jaxenv.core.spaces.containers import brief


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> None:
    table = Table("id", "observations", "actions", "time limit", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for env_id in env_ids():
        env = make(env_id)
        table.add_row(env_id, brief(env.observation_space), brief(env.action_space), str(env.max_episode_steps))
    Console().print(table)
