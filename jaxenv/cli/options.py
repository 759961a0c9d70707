"""Options that several commands share."""

import argparse
import ast
import decimal
import importlib
from typing import Any, NoReturn

from jaxenv.core.suggest import suggestion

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


def add_network(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("--network", metavar="NAME", help=f"{description}, as module:name")


def add_choice_of_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--best", action="store_true", help="take the policy as it was at its best evaluation")
    parser.add_argument(
        "--index", type=count, metavar="I", help="which of several seeds' policies, from 0 (default: 0)"
    )
    add_network(parser, "the run's network, if it is your own")


def given_network(arguments: argparse.Namespace) -> Any:
    """What --network names. A class is called without arguments."""
    module_name, colon, name = (arguments.network or "").rpartition(":")
    if not colon:
        return arguments.network
    if not module_name or module_name.endswith(".py") or "/" in module_name:
        raise ValueError("--network must be 'module:name', as in 'my_net:Network' for the file my_net.py.")
    known = vars(importlib.import_module(module_name))
    if name not in known:
        raise ValueError(f"The module {module_name!r} has no {name!r}. {suggestion(name, known, list_all=False)}")
    return known[name]() if isinstance(known[name], type) else known[name]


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
