"""Options and output that several commands share."""

import argparse
import ast
import decimal
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from jaxenv.core.suggest import suggestion
from jaxenv.loops.evaluate import Evaluation

_WORDS = {"true": True, "false": False, "none": None, "null": None}


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the nearest option for an unknown one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # A new option would break a script's abbreviation.

    def error(self, message: str) -> NoReturn:
        sentence = message if message.endswith((".", "?")) else f"{message}."
        self.exit(2, f"jaxenv: error: {sentence} See `{self.prog} --help`.\n")

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        arguments, unknown = super().parse_known_args(*args, **kwargs)
        if unknown and unknown[0].startswith("-"):
            name = unknown[0].partition("=")[0]
            self.error(f"there is no option {name}. {suggestion(name, self._option_string_actions)}")
        return arguments, unknown


def add_env_parameters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        dest="parameters",
        metavar="NAME=VALUE",
        type=_assignment,
        action="append",
        default=[],
        help="set a parameter of the env, as in --set g=9.81; may be repeated",
    )


def count(text: str) -> int:
    """A whole number, which may be written as 500000, 500_000 or 5e5."""
    try:
        number = decimal.Decimal(text)
        if number == int(number):
            return int(number)
    except (ArithmeticError, ValueError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, such as 500000 or 5e5")


def print_scores(seeds: Sequence[int], result: Evaluation, label: str) -> None:
    """The last line is the mean return with its standard error: over episodes for one seed, else over seeds."""
    returns = np.asarray(result.returns, float)
    episodes = f"{returns.shape[1]} episodes"
    if len(seeds) == 1:
        print(f"{label}: {_mean_and_error(returns[0])} ({episodes})")
        return
    for seed, row in zip(seeds, returns, strict=True):
        print(f"Seed {seed}: {_mean_and_error(row)}")
    print(f"{label}: {_mean_and_error(returns.mean(axis=1))} ({len(seeds)} seeds, {episodes} each)")


def _mean_and_error(values: np.ndarray) -> str:
    error = f" +/- {values.std(ddof=1) / np.sqrt(len(values)):.2f}" if len(values) > 1 else ""
    return f"{values.mean():.2f}{error}"


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as g=9.81")
    if value.lower() in _WORDS:
        return name, _WORDS[value.lower()]
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value
