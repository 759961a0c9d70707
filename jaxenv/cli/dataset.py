"""Write a Minari dataset, from a run's policy, from random actions or from a recording."""

import argparse
import os
from typing import Any

import jax

from jaxenv.catalog.identify import Identity
from jaxenv.catalog.resolve import resolve
from jaxenv.cli.options import add_choice_of_policy, add_env_parameters, count, given_network
from jaxenv.core.arguments import checked_count
from jaxenv.datasets.functions import suitable_num_envs, to_minari
from jaxenv.realtime.playing.dataset import recording_to_minari
from jaxenv.runtime.paths import local_path
from jaxenv.training.runs.run import load
from jaxenv.wrappers.agents_as_instances import as_single_agents

_TO_PLAY = ("episodes", "steps", "seed", "max_steps")
_OF_A_RUN = ("sample", "best", "index", "network")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a run folder, a recording, or an env id to play at random")
    parser.add_argument("dataset_id", help="the dataset's id, such as halfcheetah/expert-v0")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--episodes", type=count, metavar="N", help="write this many episodes")
    size.add_argument("--steps", type=count, metavar="N", help="write whole episodes, until they have this many steps")
    parser.add_argument("--seed", type=count, help="decides the episodes (default: 0)")
    parser.add_argument("--max-steps", type=count, metavar="N", help="cut episodes here (default: the limit, or 10000)")
    parser.add_argument("--sample", action="store_true", help="draw the policy's actions as in training")
    add_choice_of_policy(parser)
    parser.add_argument("--env", help="a recording's id if it has none, or a run's if it names a module of your own")
    add_env_parameters(parser)
    parser.add_argument("--info-keys", nargs="+", default=[], metavar="KEY", help="entries of info to store")
    parser.add_argument("--author", metavar="NAME", help="for the dataset's metadata")
    parser.add_argument("--description", metavar="TEXT", help="for the dataset's metadata")
    parser.add_argument("--overwrite", action="store_true", help="replace the dataset if it exists")


def run(arguments: argparse.Namespace) -> None:
    path = local_path("The source", arguments.source)
    write = _from_run if path.is_dir() else _from_recording if os.path.lexists(path) else _at_random
    metadata = {name: x for name in ("author", "description") if (x := getattr(arguments, name)) is not None}
    dataset = write(arguments, info_keys=arguments.info_keys, metadata=metadata, overwrite=arguments.overwrite)
    size = f"{dataset.total_episodes:,} episode{'s' * (dataset.total_episodes > 1)} and {dataset.total_steps:,} steps"
    print(f"Wrote {dataset.id}, with {size}, to {dataset.storage.data_path.parent}.")
    print(f"Mean return: {dataset.storage.metadata['mean_return']:.2f}")


def _from_run(arguments: argparse.Namespace, **options: Any) -> Any:
    _refuse(arguments, ["parameters"], "a run, which has its own")
    options |= _size(arguments)
    loaded = load(arguments.source, arguments.env, network=given_network(arguments))
    choice = {"index": arguments.index or 0, "sample": arguments.sample, "seed": arguments.seed or 0}
    return (loaded.best if arguments.best else loaded).to_minari(arguments.dataset_id, **choice, **options)


def _from_recording(arguments: argparse.Namespace, **options: Any) -> Any:
    _refuse(arguments, [*_TO_PLAY, *_OF_A_RUN], "a recording")
    if arguments.env is None:
        _refuse(arguments, ["parameters"], "a recording without --env")
        return recording_to_minari(arguments.source, arguments.dataset_id, **options)
    with resolve(arguments.env, dict(arguments.parameters)).build(1, num_workers=0) as envs:
        return recording_to_minari(arguments.source, arguments.dataset_id, envs=envs, **options)


def _at_random(arguments: argparse.Namespace, **options: Any) -> Any:
    try:
        task = resolve(arguments.source, dict(arguments.parameters))
    except ValueError as error:
        error.add_note("Nor is there a run folder or a recording of that name.")
        raise
    _refuse(arguments, [*_OF_A_RUN, "env"], "random actions")
    options |= _size(arguments)
    key = jax.random.key(checked_count("seed", arguments.seed or 0, minimum=0))
    space = None if task.env is None else task.env.observation_space
    num_envs = suitable_num_envs(space, arguments.episodes, arguments.steps)
    with task.build(num_envs, info_keys=arguments.info_keys) as envs:
        hint = Identity(task.env_id, task.parameters)
        return to_minari(as_single_agents(envs), None, key, arguments.dataset_id, env_spec=hint, **options)


def _size(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.episodes is None and arguments.steps is None:
        raise ValueError("Say how large the dataset should be, as with --episodes 100 or --steps 1e6.")
    return {"num_episodes": arguments.episodes, "num_steps": arguments.steps, "max_steps": arguments.max_steps}


def _refuse(arguments: argparse.Namespace, names: list[str], source: str) -> None:
    for name in names:
        if (value := getattr(arguments, name)) is not None and value is not False and value != []:
            flag = "set" if name == "parameters" else name.replace("_", "-")
            raise ValueError(f"--{flag} does not apply to {source}. Leave it out.")
