"""Write the pages that come from the code: one for each family of envs, and one for the command line."""

import argparse
import dataclasses
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from observations import observation_rows

import jaxenv
from jaxenv.cli.main import build_parser
from jaxenv.core.registry import REGISTRY
from jaxenv.core.spaces.containers import brief
from jaxenv.mujoco import MujocoEnv

DOCS = Path(__file__).parent
NOTICE = "<!-- docs/write_pages.py writes this page from the code. Edit that, and run it again. -->"
ON_A_MODEL = (
    "Each also takes [the parameters of every task on a model](../envs.md#varying-the-physics). Joints and bodies have "
    "their model's names. In the tables, `rootx` and `rootz` slide a torso forward and up, and `rooty` pitches it."
)
READINGS = (
    "A body's `cvel` is its spin and then its velocity, and its `cfrc_ext` the torque and then the force of its "
    "contacts. Its `cinert` is six entries of its inertia, three of its mass times its offset, and its mass. All are "
    "in the world's axes, about the robot's centre of mass."
)
FAMILIES = {  # For each page: the packages of its envs, its title and its first paragraph.
    "classic-control": ("classic_control", "Classic control", "These are Gymnasium's. Gradients pass through them."),
    "toy-text": ("toy_text", "Toy text", "These are Gymnasium's. An observation is a whole number, or three."),
    "box2d": (
        "box2d",
        "The lander and the walker",
        "These are Gymnasium's Box2D tasks, and they need no Box2D. Their observations are scaled: where the unit is "
        "5 m/s, an entry of 1 means 5 m/s.",
    ),
    "mujoco": (
        "mujoco.gymnasium",
        "Gymnasium's MuJoCo tasks",
        f"All eleven are here, as `-v5` and as `-v4`, and they need no MuJoCo. A section describes `-v5`, and then how "
        f"`-v4` differs. Each version has Gymnasium's own entries in `info`. {ON_A_MODEL} {READINGS}",
    ),
    "control-suite": (
        "mujoco.control_suite",
        "The DeepMind Control Suite",
        "These are dm_control's tasks under Shimmy's ids, and they need neither package. An observation is a dict. "
        f"Except in LQR, a reward lies between 0 and 1, and only the time limit ends an episode. {ON_A_MODEL}",
    ),
    "others": (
        "driving multi_agent",
        "Driving and several agents",
        "These are not Gymnasium's. [Driving](../driving.md) and [Several agents](../multi-agent.md) say more.",
    ),
}
_COMMON_FIELDS = {field.name for field in dataclasses.fields(MujocoEnv)}
_COMMANDS_INTRODUCTION = (
    "Installing jaxenv gives the command `jaxenv`, which also runs as `python -m jaxenv`. An error is reported in one "
    "line, and `--traceback` after any command shows the rest. A count may be written as `500000` or `5e5`. "
    "[Training](training.md) and [Experiments](experiments.md) show the commands at work."
)


def tasks() -> dict[type, list[str]]:
    """The ids of each class of env."""
    found: dict[type, list[str]] = {}
    for env_id, entry in sorted(REGISTRY.items()):
        # Atari has a page of its own, a -v4 task is in the section of its -v5, and Walk-v0 is Go1.
        if re.match(r"jaxenv\.envs\.(?!atari|.*\.v4:)", entry.name) and env_id != "Walk-v0":
            found.setdefault(type(jaxenv.make(env_id)), []).append(env_id)
    return found


def picture_of(env_id: str) -> Path:
    return DOCS / "families" / "pictures" / f"{env_id.replace('/', '-')}.png"


def pages() -> dict[str, str]:
    paragraphs = {f"families/{name}.md": family_page(*family) for name, family in FAMILIES.items()}
    paragraphs["commands.md"] = commands_page()
    return {name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in paragraphs.items()}


def family_page(packages: str, title: str, introduction: str) -> Iterator[str]:
    yield from (f"# {title}", f"{introduction} [Envs](../envs.md) says what holds for every family.")
    for kind, env_ids in tasks().items():
        if kind.__module__.rpartition(".")[0].removeprefix("jaxenv.envs.") in packages.split():
            yield from task_section(kind, env_ids)


def task_section(kind: type, env_ids: list[str]) -> Iterator[str]:
    summary, facts, *_ = inspect.getdoc(kind).split("\n\n")
    envs = {env_id: jaxenv.make(env_id) for env_id in env_ids}
    if tables := _observation_tables(envs):
        facts = facts[facts.index("Action:") :]  # The tables take the place of the line on the observation.
    yield f"## {_title(kind)}"
    yield f"![A frame of {env_ids[0]}](pictures/{picture_of(env_ids[0]).name})"
    yield summary
    yield re.sub(r"^(\w+):", r"- **\1:**", facts.replace("\n    ", " "), flags=re.MULTILINE)
    shared, differing = _parameters(list(envs.values()))
    columns = ["Id", "Observation", "Action", "Time limit", *(f"`{name}`" for name in differing)]
    v4 = {x: jaxenv.make(x) for x in (each.replace("-v5", "-v4") for each in env_ids if each.endswith("-v5"))}
    yield table(columns, (_row(env_id, env, differing) for env_id, env in (envs | v4).items()))
    if shared:
        listed = ", ".join(f"`{name}={_value(getattr(envs[env_ids[0]], name))}`" for name in shared)
        yield f"Its {'other ' * bool(differing)}parameters, with their defaults: {listed}."
    yield from (_differences(env_id, env, shared) for env_id, env in v4.items())
    for text, ids in tables.items():
        whose = f" of `{'` and `'.join(ids)}`" if len(tables) > 1 or v4 else ""
        yield from (f"The observation{whose}, with the default parameters:", text)


def _differences(env_id: str, env: jaxenv.Env, of_v5: list[str]) -> str:
    own, _ = _parameters([env])
    lacking = ", ".join(f"`{name}`" for name in of_v5 if name not in own)
    keywords = "" if not lacking else f" It does not take {lacking}." if own else " It takes none of these parameters."
    return f"**`{env_id}`:** {' '.join(inspect.getdoc(type(env)).split())}{keywords}"


def _observation_tables(envs: dict[str, jaxenv.Env]) -> dict[str, list[str]]:
    """Each different table, with the ids that share it."""
    tables: dict[str, list[str]] = {}
    for env_id, env in envs.items():
        if rows := observation_rows(env):
            has_units = any(unit for *_, unit in rows)
            columns = ["Index", "Meaning", "Unit"][: 2 + has_units]
            tables.setdefault(table(columns, (row[: len(columns)] for row in rows)), []).append(env_id)
    return tables


def _title(kind: type) -> str:
    domain = kind.__module__.rpartition(".")[2].title().replace("_", "")
    return f"{domain}: {kind.__name__.lower()}" if domain in ("Finger", "Fish") else kind.__name__


def _parameters(envs: list[jaxenv.Env]) -> tuple[list[str], list[str]]:
    """Those that have one value in all these envs, and those that tell them apart."""
    common = _COMMON_FIELDS if isinstance(envs[0], MujocoEnv) else {"max_episode_steps", "render_size"}
    names = [field.name for field in dataclasses.fields(envs[0]) if field.name not in common]
    names = [name for name in names if name not in ("default_camera_config", "physics_steps", "uph_cost_weight")]
    differing = [name for name in names if len({repr(getattr(env, name)) for env in envs}) > 1]
    return [name for name in names if name not in differing], differing


def _row(env_id: str, env: jaxenv.Env, parameters: list[str]) -> list[str]:
    values = (f"`{_value(getattr(env, name))}`" for name in parameters)
    return [f"`{env_id}`", _space(env.observation_space), _space(env.action_space), f"{env.max_episode_steps}", *values]


def _space(space: jaxenv.spaces.Space) -> str:
    if isinstance(space, jaxenv.spaces.Dict):
        return ", ".join(f"`{name}` {part.shape}" for name, part in space.items())
    return ", ".join(map(_space, space)) if isinstance(space, jaxenv.spaces.Tuple) else brief(space)


def _value(value: Any) -> str:
    return repr(float(f"{value:.4g}") if isinstance(value, float) else value)


def commands_page() -> Iterator[str]:
    yield from ("# The command line", _COMMANDS_INTRODUCTION)
    (commands,) = (action.choices for action in build_parser()._actions if action.dest == "command")
    for name, parser in commands.items():
        yield from (f"## jaxenv {name}", parser.description)
        if actions := [action for action in parser._actions if action.dest not in ("help", "traceback")]:
            yield table(["Argument", "Meaning"], map(_argument, actions))


def _argument(action: argparse.Action) -> list[str]:
    value = action.metavar or (",".join(action.choices).join("{}") if action.choices else action.dest.upper())
    words = [", ".join(action.option_strings), value if action.nargs != 0 else ""]
    meaning = re.sub(r"--[\w-]+( \w+=[\d.]+)?", r"`\g<0>`", action.help % vars(action))
    return [f"`{' '.join(words).strip()}`", meaning]


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)
