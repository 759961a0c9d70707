"""Train PPO on an env, and write a run folder."""

import argparse
import contextlib
import dataclasses
import os
import re
import shlex
from pathlib import Path
from typing import Any

from jaxenv.catalog.resolve import needs_bridge
from jaxenv.cli.options import add_env_parameters, count, print_scores
from jaxenv.runtime.processes import is_leader
from jaxenv.training import PPOConfig, train
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.stored_ids import check_stored_id
from jaxenv.training.tuned import recipe_for

PROCESS_OPTIONS = ("coordinator", "num_processes", "process_index")  # For `configure`.
_FORMS: dict[type, dict[str, Any]] = {
    int: {"type": count, "metavar": "N"},
    float: {"type": float, "metavar": "X"},
    bool: {"action": argparse.BooleanOptionalAction},
    tuple: {"type": count, "nargs": "*", "metavar": "N"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", nargs="?", help="an env id, or module:Class")
    add_env_parameters(parser)
    parser.add_argument("--seed", type=count, help="the first seed (default: 0)")
    parser.add_argument("--num-seeds", type=count, metavar="N", help="seeds to train at once (default: 1)")
    parser.add_argument("--num-envs", type=count, metavar="N", help="instances for each seed (default: tuned)")
    folder = parser.add_mutually_exclusive_group()
    folder.add_argument("--run-dir", help="a new or empty folder (default: runs/ENV-1, runs/ENV-2 and so on)")
    folder.add_argument("--resume", metavar="RUN_DIR", help="go on with the run in this folder")
    parser.add_argument(
        "--checkpoint-seconds", type=float, default=30.0, metavar="X", help="time between checkpoints (default: 30)"
    )
    parser.add_argument("--tensorboard", action="store_true", help="also write the metrics for TensorBoard")
    several = parser.add_argument_group("Several processes, each started with the same other options")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    several.add_argument("--num-processes", type=count, metavar="N", help="how many there are")
    several.add_argument("--process-index", type=count, metavar="I", help="this one's number, from 0")
    settings = parser.add_argument_group("PPO's settings (default: tuned for the env)")
    for spec in dataclasses.fields(PPOConfig):
        flag = "--" + spec.name.replace("_", "-")
        settings.add_argument(flag, help=spec.metadata["help"], **_FORMS[type(spec.default)])


def run(arguments: argparse.Namespace) -> None:
    if arguments.resume is not None:
        earlier = RunFolder(arguments.resume).read_spec()
        if earlier.env_id is None:
            raise ValueError("This run was trained on envs built in Python. Resume it with train(..., resume=True).")
        if arguments.env is None:
            check_stored_id(earlier)
        env_id, config = arguments.env or earlier.env_id, earlier.config
    elif arguments.env is not None:
        env_id = arguments.env
        config = recipe_for(env_id, needs_bridge(env_id, dict(arguments.parameters))).config
    else:
        raise ValueError("Name an env, as in `jaxenv train CartPole-v1`. `jaxenv list` shows them all.")

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    is_claimed = is_leader() and arguments.resume is None and arguments.run_dir is None
    run_dir = _claim_folder(env_id) if is_claimed else arguments.resume or arguments.run_dir or "runs"
    try:
        trained = train(
            env_id,
            config.replace(**{name: given[name] for name in given.keys() & config.__dataclass_fields__}),
            seed=arguments.seed,
            num_seeds=arguments.num_seeds,
            num_envs=arguments.num_envs,
            parameters=dict(arguments.parameters) or None,
            run_dir=run_dir,
            resume=arguments.resume is not None,
            checkpoint_seconds=arguments.checkpoint_seconds,
            tensorboard=arguments.tensorboard,
        )
    except KeyboardInterrupt as interrupt:
        if not RunFolder(run_dir).config.exists():
            raise
        raise type(interrupt)(f"Go on with: jaxenv train --resume {shlex.quote(str(run_dir))}") from None
    finally:
        if is_claimed:
            with contextlib.suppress(OSError):
                os.removedirs(run_dir)  # Only if it is still empty.
    if is_leader():
        print(f"Saved to {run_dir}")
        print_scores(trained.seeds, trained.evaluate(), "Evaluated return")


def _claim_folder(env_id: str) -> Path:
    """Make the folder at once, so that commands started together get one each."""
    name, number = re.sub(r"[^\w.-]", "-", env_id), 1
    while True:
        Path("runs").mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            (path := Path("runs", f"{name}-{number}")).mkdir()
            return path
        number += 1
