"""Chooses the subcommand, and turns any error into one line."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

import jax

from jaxenv.cli import bench, check, compare, dataset, doctor, evaluate, export, list_envs, play, profile, train
from jaxenv.cli.options import Parser
from jaxenv.runtime.configure import configure
from jaxenv.runtime.packages import installed_version
from jaxenv.runtime.termination import Terminated, sigterm_as_interrupt

COMMANDS = {
    "list": list_envs,
    "train": train,
    "eval": evaluate,
    "compare": compare,
    "export": export,
    "dataset": dataset,
    "play": play,
    "bench": bench,
    "profile": profile,
    "check": check,
    "doctor": doctor,
}
_ERRORS_WITH_ADVICE = (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if argv is None:  # The process is ours. Collections, and so its exit, need not go through all that is imported.
        gc.freeze()
        if isinstance(sys.stdout, io.TextIOWrapper):  # Printing a folder's name must not fail after training.
            sys.stdout.reconfigure(errors="backslashreplace")
    if _names_a_module(arguments):  # Otherwise a library's optional import could find a file of a run folder.
        sys.path.append(os.getcwd())
    try:
        configure(**{name: value for name, value in vars(arguments).items() if name in train.PROCESS_OPTIONS})
        with sigterm_as_interrupt():
            COMMANDS[arguments.command].run(arguments)
    except KeyboardInterrupt as interrupt:
        print(f"jaxenv: stopped. {interrupt}".strip(), file=sys.stderr)
        return _failed(128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT))
    except Exception as error:
        if arguments.traceback:
            raise
        print(f"jaxenv: error: {_one_line(error)}", file=sys.stderr)
        return _failed(1)
    return 0


def _names_a_module(arguments: argparse.Namespace) -> bool:
    """As module:Class does, whose file may be in the current folder."""
    return any(":" in str(vars(arguments).get(name)) for name in ("env", "network", "parameters"))


def _failed(code: int) -> int:
    if jax.distributed.is_initialized():  # A normal exit would wait for the other processes, which wait for this one.
        sys.stdout.flush()
        os._exit(code)
    return code


def build_parser() -> Parser:
    parser = Parser(prog="jaxenv", description="Gymnasium's reinforcement-learning tasks as pure JAX functions.")
    parser.add_argument(
        "--version", action="version", version=f"jaxenv {installed_version('jaxenv') or 'from a checkout'}"
    )
    subparsers = parser.add_subparsers(dest="command", required=True, parser_class=Parser)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.add_argument("--traceback", action="store_true", help="show the full traceback of an error")
    return parser


def _one_line(error: Exception) -> str:
    first_line = next(iter(str(error).strip().splitlines()), "")
    if isinstance(error, _ERRORS_WITH_ADVICE) and first_line == str(error):
        notes = [note for note in getattr(error, "__notes__", ()) if "\n" not in note]  # JAX's own have several lines.
        return " ".join([first_line, *notes])
    return f"{type(error).__name__}: {first_line} (--traceback shows where)"
