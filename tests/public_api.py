"""Describes jaxenv's arguments, env keywords and flags, in the form of public_api.txt."""

import argparse
import dataclasses
import enum
import importlib
import inspect
import re
import runpy

import jaxenv
from jaxenv.cli.main import build_parser
from jaxenv.core import registry
from tests.helpers import ROOT

MADE_BY_JAXENV = runpy.run_path(ROOT / "docs/conf.py")["MADE_BY_JAXENV"]


class _Shown(str):
    __repr__ = str.__str__


def signature(function, defaults=None):
    """Without annotations, `self`, and private arguments."""
    shown = []
    for name, each in inspect.signature(function).parameters.items():
        default = (defaults or {}).get(name, each.default)
        if default is not each.empty and callable(default):
            default = _Shown(default.__name__)
        if name != "self" and not name.startswith("_"):
            shown.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(shown))


def members(cls):
    """The methods with their signatures, the properties and the documented attributes. Fields are in the signature."""
    fields = getattr(cls, "__dataclass_fields__", getattr(cls, "_fields", ()))
    own = [vars(base) for base in cls.__mro__ if base.__module__.startswith("jaxenv")]
    names = {name for each in own for name in each if name == "__call__" or not name.startswith("_")} - set(fields)
    if not fields:
        names |= set(re.findall(r"^    (\w+): ", inspect.getdoc(cls).partition("Attributes:")[2], re.M))
    values = {name: getattr(cls, name, None) for name in sorted(names)}
    return {name: signature(value) if callable(value) else "" for name, value in values.items()}


def of_modules(module_names):
    modules = map(importlib.import_module, module_names)
    public = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    for name, value in sorted(public.items()):
        if inspect.isclass(value):
            yield from of_class(name, value, [base for base in public.values() if base in value.__mro__[1:]])
        elif callable(value):
            yield name + signature(value)
        elif name.endswith(".palette"):
            yield from (f"{name}.{color}" for color in vars(value) if color.isupper())


def of_class(name, cls, public_bases):
    """What a public base already has is not repeated."""
    has_constructor = dataclasses.is_dataclass(cls) or issubclass(cls, tuple) or inspect.isfunction(cls.__init__)
    has_constructor &= not issubclass(cls, enum.Enum)  # Its signature is Python's, and changes with that.
    yield name + (signature(cls) if has_constructor and cls.__name__ not in MADE_BY_JAXENV else "")
    inherited = {pair for base in public_bases for pair in members(base).items()}
    yield from (f"{name}.{member}{shown}" for member, shown in members(cls).items() if (member, shown) not in inherited)


def of_envs(env_ids):
    for env_id in env_ids:
        yield env_id + signature(type(jaxenv.make(env_id)), registry.REGISTRY[env_id].defaults)


def of_command(parser=None):
    """A line for each flag. Positional arguments share the command's line, since their order matters."""
    parser = parser or build_parser()
    actions = [action for action in parser._actions if not isinstance(action, argparse._HelpAction)]
    yield " ".join([parser.prog, *(_argument(action) for action in actions if not action.option_strings)])
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                yield from of_command(subparser)
        elif action.option_strings:
            yield f"{parser.prog} {_argument(action)}"


def _argument(action):
    name = "/".join(action.option_strings) or f"<{action.dest}>"
    notes = {
        "nargs": action.nargs or None,
        "choices": list(action.choices) if action.choices and action.dest != "command" else None,
        "default": None if action.default is argparse.SUPPRESS or action.nargs == 0 else action.default,
        "required": (action.required and bool(action.option_strings)) or None,
    }
    takes_value = " VALUE" if action.option_strings and action.nargs != 0 else ""
    listed = ", ".join(f"{note}={value!r}" for note, value in notes.items() if value is not None)
    return name + takes_value + (f" ({listed})" if listed else "")
