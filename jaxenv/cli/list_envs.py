"""List the envs, with their spaces and time limits."""

import argparse

from rich.console import Console
from rich.table import Table

from jaxenv.core.registry import env_ids, make
from jaxenv.core.spaces import Box, Dict, Space, Tuple


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> None:
    table = Table("id", "observations", "actions", "time limit", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for env_id in env_ids():
        env = make(env_id)
        table.add_row(env_id, _brief(env.observation_space), _brief(env.action_space), str(env.max_episode_steps))
    Console().print(table)


def _brief(space: Space) -> str:
    if isinstance(space, Dict | Tuple):
        return f"{type(space).__name__} of {len(space)}"
    return f"Box{space.shape}" if isinstance(space, Box) else str(space)
