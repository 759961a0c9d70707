"""Train PPO on an env, and write a run folder."""

import argparse
import contextlib
import dataclasses
import os
import re
import shlex
from pathlib import Path
from typing import Any

from jaxenv.catalog.resolve import resolve
from jaxenv.cli.options import add_env_parameters, add_network, count, given_network
from jaxenv.cli.scores import print_scores, usual_episodes
from jaxenv.core.arguments import checked_count
from jaxenv.runtime.processes import is_leader
from jaxenv.training import PixelConfig, PPOConfig, train
from jaxenv.training.pixels import with_pixel_recipe
from jaxenv.training.runs.pictures import GIF_FRAMES
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec
from jaxenv.training.runs.stored_ids import check_stored_ids
from jaxenv.training.tuned import recipe_for

PROCESS_OPTIONS = ("coordinator", "num_processes", "process_index")  # For `configure`.
_FORMS: dict[type, dict[str, Any]] = {
    int: {"type": count, "metavar": "N"},
    float: {"type": float, "metavar": "X"},
    str: {"metavar": "NAME"},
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
    folder.add_argument("--resume", metavar="RUN_DIR", help="go on with this run; a larger --total-steps extends it")
    parser.add_argument(
        "--checkpoint-seconds", type=float, default=30.0, metavar="X", help="time between checkpoints (default: 30)"
    )
    parser.add_argument("--tensorboard", action="store_true", help="also write the metrics for TensorBoard")
    add_network(parser, "mlp, cnn, nature_cnn, stack_cnn or gru (default: to suit the observations), or your own")
    parser.add_argument(
        "--tuned-for", choices=["cpu", "accelerator"], help="whose default settings to take (default: this machine's)"
    )
    _add_pixels(parser.add_argument_group("Training from pixels"))
    _add_experiment(parser.add_argument_group("Experiments"))
    several = parser.add_argument_group("Several processes, each started with the same other options")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    several.add_argument("--num-processes", type=count, metavar="N", help="how many processes there are")
    several.add_argument("--process-index", type=count, metavar="I", help="this one's number, from 0")
    settings = parser.add_argument_group("PPO's settings (default: tuned for the env)")
    for spec in dataclasses.fields(PPOConfig):
        flag = "--" + spec.name.replace("_", "-")
        settings.add_argument(flag, help=spec.metadata["help"], **_FORMS[type(spec.default)])


def _add_pixels(group: Any) -> None:
    group.add_argument("--pixels", action="store_true", help="learn from the env's pictures, with settings for those")
    group.add_argument("--frame-size", type=_size, metavar="N", help="a side, or HEIGHTxWIDTH (default: 84)")
    group.add_argument("--frame-stack", type=count, metavar="N", help="frames that the policy sees (default: 3)")
    group.add_argument(
        "--action-repeat", type=count, metavar="N", help="steps an action lasts (default: 2 in the Control Suite, or 1)"
    )
    group.add_argument("--camera", type=_camera, metavar="NAME", help="a name or a number (default: the task's own)")
    group.add_argument("--grayscale", action="store_true", default=None, help="drop the colour")
    group.add_argument(
        "--privileged-critic",
        action=argparse.BooleanOptionalAction,
        help="use the env's own observation in training, but not for acting (default: with a built-in network)",
    )


def _add_experiment(group: Any) -> None:
    group.add_argument(
        "--sweep",
        metavar="NAME=X,Y",
        type=_swept,
        action="append",
        default=[],
        help="train with each of these values of a setting, all at once; may be repeated",
    )
    group.add_argument("--eval-every", type=count, metavar="N", help="env steps between evaluations of the policy")
    group.add_argument("--eval-episodes", type=count, metavar="N", help="episodes in each of those (default: 32)")
    group.add_argument(
        "--info-keys", nargs="+", metavar="KEY", help="entries of info whose last value in an episode joins the metrics"
    )
    group.add_argument(
        "--sum-info", nargs="+", metavar="KEY", help="entries of info whose sum over an episode joins the metrics"
    )
    group.add_argument(
        "--episodes",
        type=count,
        metavar="N",
        help="episodes in the final score; 0 skips it (default: 100, or 10 from Atari's pixels)",
    )
    group.add_argument(
        "--gif-frames", type=count, default=GIF_FRAMES, metavar="N", help="steps in the GIF; 0 skips it (default: 300)"
    )


def run(arguments: argparse.Namespace) -> None:
    earlier = None if arguments.resume is None else RunFolder(arguments.resume).read_spec()
    pixels = _pixels(arguments, earlier)
    env_id, config, num_envs = _new_run(arguments) if earlier is None else _resumed_run(arguments, earlier)
    sweep, episodes = _sweep(arguments), arguments.episodes
    if episodes is not None:
        checked_count("--episodes", episodes, minimum=0)
    is_claimed = is_leader() and arguments.resume is None and arguments.run_dir is None
    run_dir = _claim_folder(env_id) if is_claimed else arguments.resume or arguments.run_dir or "runs"
    try:
        trained = train(
            env_id,
            config,
            seed=arguments.seed,
            num_seeds=arguments.num_seeds,
            num_envs=num_envs,
            parameters=dict(arguments.parameters) or None,
            run_dir=run_dir,
            resume=arguments.resume is not None,
            checkpoint_seconds=arguments.checkpoint_seconds,
            tensorboard=arguments.tensorboard,
            network=given_network(arguments),
            sweep=sweep or None,
            info_keys=arguments.info_keys,
            sum_info=arguments.sum_info,
            eval_every=arguments.eval_every,
            eval_episodes=arguments.eval_episodes,
            gif_frames=arguments.gif_frames,
            pixels=pixels,
        )
    except KeyboardInterrupt as interrupt:
        if not RunFolder(run_dir).config.exists():
            raise
        raise type(interrupt)(f"Go on with: jaxenv train {shlex.join(_to_resume(arguments, str(run_dir)))}") from None
    finally:
        if is_claimed:
            with contextlib.suppress(OSError):
                os.removedirs(run_dir)  # Only if it is still empty.
    if is_leader():
        print(f"Saved to {run_dir}")
        if episodes != 0:
            print_scores(trained, trained.evaluate(episodes or usual_episodes(trained)), "Evaluated return")


def _to_resume(arguments: argparse.Namespace, run_dir: str) -> list[str]:
    """The arguments for resuming, with what a folder does not store and the code that it is not trusted to name."""
    env = [arguments.env] * (":" in (arguments.env or ""))
    network = ["--network", arguments.network] * (":" in (arguments.network or ""))
    return [*env, "--resume", run_dir, *network, *["--tensorboard"] * arguments.tensorboard]


def _new_run(arguments: argparse.Namespace) -> tuple[str, PPOConfig | None, int | None]:
    """The id, the settings and the number of instances. None leaves the choice to `train`."""
    if arguments.env is None:
        raise ValueError("Name an env, as in `jaxenv train CartPole-v1`. `jaxenv list` shows them all.")
    task = resolve(arguments.env, dict(arguments.parameters))
    task = with_pixel_recipe(task) if arguments.pixels else task
    if task.bridged and arguments.tuned_for == "accelerator":
        raise ValueError("A bridged env runs on the CPU's cores, so it has no settings for an accelerator.")
    if arguments.tuned_for is None and not _given_settings(arguments):
        return task.env_id, None, arguments.num_envs
    recipe = recipe_for(task, None if arguments.tuned_for is None else arguments.tuned_for == "accelerator")
    config = recipe.config.replace(**_given_settings(arguments))
    is_chosen = arguments.num_envs is None and arguments.tuned_for is not None
    return task.env_id, config, recipe.num_envs_for(config) if is_chosen else arguments.num_envs


def _resumed_run(arguments: argparse.Namespace, earlier: RunSpec) -> tuple[str, PPOConfig, int | None]:
    if earlier.env_id is None or earlier.varied:
        raise ValueError(
            "This run needs Python that its folder does not hold: its envs, randomize or a curriculum. "
            "Resume it with train(..., resume=True)."
        )
    if arguments.tuned_for is not None:
        raise ValueError("A resumed run keeps its own settings. Leave out --tuned-for.")
    if arguments.env is None:
        check_stored_ids(earlier, named=None)
    return arguments.env or earlier.env_id, earlier.config.replace(**_given_settings(arguments)), arguments.num_envs


def _given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in PPOConfig.__dataclass_fields__}
    return {name: value for name, value in given.items() if value is not None}


def _pixels(arguments: argparse.Namespace, earlier: RunSpec | None) -> PixelConfig | None:
    options = {name: "frame_size" if name == "size" else name for name in PixelConfig.__dataclass_fields__}
    given = {name: value for name, option in options.items() if (value := getattr(arguments, option)) is not None}
    usual = (earlier and earlier.pixels) or (PixelConfig() if arguments.pixels else None)
    if given and usual is None:
        raise ValueError(f"--{options[next(iter(given))].replace('_', '-')} goes with --pixels.")
    return usual and usual.replace(**given)


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)(?:x(\d+))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 64 or 48x64")
    return int(sides[1]), int(sides[2] or sides[1])


def _camera(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def _swept(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        return name.strip().replace("-", "_"), [float(value) for value in values.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and numbers, such as gamma=0.99,0.995") from None


def _sweep(arguments: argparse.Namespace) -> dict[str, list[float]]:
    names = [name for name, _ in arguments.sweep]
    for name in names:
        if names.count(name) > 1 or (name in PPOConfig.__dataclass_fields__ and getattr(arguments, name) is not None):
            raise ValueError(f"{name} is given twice. List all its values in one --sweep.")
    return dict(arguments.sweep)


def _claim_folder(env_id: str) -> Path:
    """Make the folder at once, so that commands started together get one each."""
    name, number = re.sub(r"[^\w.-]", "-", env_id), 1
    while True:
        Path("runs").mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            (path := Path("runs", f"{name}-{number}")).mkdir()
            return path
        number += 1
