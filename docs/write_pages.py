"""Write the pages that come from the code: those of the families of envs, of their bodies, and of the command line."""

import argparse
import dataclasses
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from observations import ATARI, observation_rows

import jaxenv
from jaxenv.cli.main import build_parser
from jaxenv.core.registry import REGISTRY
from jaxenv.core.spaces.containers import brief
from jaxenv.envs.atari import NAMES, ids_of_game
from jaxenv.envs.atari.games import GAMES
from jaxenv.mujoco import ModelInfo, MujocoEnv

DOCS = Path(__file__).parent
NOTICE = "<!-- docs/write_pages.py writes this page from the code. Edit that, and run it again. -->"
ON_A_MODEL = (
    "Each task also takes [the parameters of every task on a model](../envs.md#varying-the-physics). Joints and bodies "
    "have their model's names, which [the tables of bodies](bodies.md) list."
)
PLANAR = "The joints `rootx` and `rootz` slide a torso forward and up, and `rooty` pitches it."
READINGS = (
    "A body's `cvel` is its spin and then its velocity. Its `cfrc_ext` is the torque and then the force of its "
    "contacts. Its `cinert` is six entries of its inertia, three of its mass times its offset, and its mass. All are "
    "in the world's axes, about the robot's centre of mass."
)
FAMILIES = {  # For each page: the packages of its envs, its title and its first paragraphs.
    "classic-control": (
        "classic_control",
        "Classic control",
        "These are Gymnasium's classic control tasks. Gradients pass through them.",
    ),
    "toy-text": (
        "toy_text",
        "Toy text",
        "These are Gymnasium's toy text tasks. An observation is one whole number, or three in Blackjack.",
    ),
    "box2d": (
        "box2d",
        "The lander and the walker",
        "These are Gymnasium's Box2D tasks, and they need no Box2D. Their observations are scaled: where the unit is "
        "5 m/s, an entry of 1 means 5 m/s.",
    ),
    "mujoco": (
        "mujoco.gymnasium",
        "Gymnasium's MuJoCo tasks",
        "All eleven are here, as `-v5` and as `-v4`, and they need no MuJoCo. A section describes `-v5`, and then how "
        "`-v4` differs. Each version has Gymnasium's own entries in `info`.",
        f"{ON_A_MODEL} {PLANAR}",
        READINGS,
    ),
    "control-suite": (
        "mujoco.control_suite",
        "The DeepMind Control Suite",
        "These are dm_control's tasks under Shimmy's ids, and they need neither package. An observation is a dict. "
        "Except in LQR, a reward lies between 0 and 1, and only the time limit ends an episode.",
        f"{ON_A_MODEL} {PLANAR}",
    ),
    "robots": (
        "mujoco.walking mujoco.manipulation",
        "Go1, G1 and the Panda",
        "These tasks are jaxenv's own, and they need no MuJoCo. [Walking robots](../walking.md) and "
        "[A robot arm](../arms.md) explain their actions, rewards and parameters.",
        ON_A_MODEL,
    ),
    "others": (
        "driving multi_agent",
        "Driving and several agents",
        "[Driving](../driving.md) and [Several agents](../multi-agent.md) explain these tasks, which Gymnasium lacks.",
    ),
}
_ATARI_INTRODUCTION = (
    "This page lists the observations of [the Atari games](../atari.md), and each game's actions and variants."
)
_ATARI_OBSERVATIONS = (
    "Keywords of `make` choose the kind of observation, which is the same in every game. Each is a uint8 array, and "
    "rows and columns count from the top left. [Preprocessing](../atari.md#preprocessing) has more keywords."
)
_ATARI_GAMES = (
    "Each game but Surround also has an id such as `PongNoFrameskip-v4`. An action is a place in the game's list, from "
    "0. The first `mode` and the first `difficulty` are the defaults."
)
_BODIES_INTRODUCTION = (
    "This page lists the bodies and joints of each built-in MuJoCo model, in MuJoCo's order. `env.model_info` gives "
    "[the same facts](../robots.md#facts-of-the-model) for any model.",
    "A body's number is its row in `xpos`, `cfrc_ext` and `body_mass`. Body 0 is the world, which the arrays for "
    "[`mass_scale` and `friction_scale`](../envs.md#varying-the-physics) leave out. A joint is a hinge unless its type "
    "is given, and the last two columns are the entries that a body's joints have in `qpos` and `qvel`.",
)
_COMMON_FIELDS = {field.name for field in dataclasses.fields(MujocoEnv)}
_COMMANDS_INTRODUCTION = (
    "The command `jaxenv` trains, scores, plays and measures envs. It also runs as `python -m jaxenv`. This page lists "
    "every option, as `jaxenv COMMAND --help` does. [Training](training.md) and [Experiments](experiments.md) show the "
    "commands at work.\n\n"
    "```sh\njaxenv --version\njaxenv train CartPole-v1 --run-dir runs/first\n"
    "jaxenv eval runs/first --gymnasium\n```\n\n"
    "A count may be written as `500000` or `5e5`. An argument with `...` takes several values. `module:Class` names "
    "[an env of your own](writing-an-env.md#ids). An error is reported in one line, and `--traceback` after any "
    "command shows the rest."
)


def tasks() -> dict[type, list[str]]:
    """The ids of each class of env."""
    found: dict[type, list[str]] = {}
    for env_id, entry in sorted(REGISTRY.items()):
        # Atari has a page of its own, a -v4 task is in the section of its -v5, and Walk-v0 is in Go1's.
        if re.match(r"jaxenv\.envs\.(?!atari|.*\.v4:)", entry.name) and env_id != "Walk-v0":
            found.setdefault(type(jaxenv.make(env_id)), []).append(env_id)
    return found


def picture_of(env_id: str) -> Path:
    return DOCS / "families" / "pictures" / f"{env_id.replace('/', '-')}.png"


def pages() -> dict[str, str]:
    paragraphs = {f"families/{name}.md": family_page(*family) for name, family in FAMILIES.items()}
    paragraphs["families/atari-games.md"] = atari_page()
    paragraphs["families/bodies.md"] = bodies_page()
    paragraphs["commands.md"] = commands_page()
    return {name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in paragraphs.items()}


def family_page(packages: str, title: str, introduction: str, *notes: str) -> Iterator[str]:
    yield from (f"# {title}", f"{introduction} [Envs](../envs.md) says what holds for every family.", *notes)
    for kind, env_ids in tasks().items():
        if kind.__module__.rpartition(".")[0].removeprefix("jaxenv.envs.") in packages.split():
            yield from task_section(kind, env_ids)


def task_section(kind: type, env_ids: list[str]) -> Iterator[str]:
    envs = {env_id: jaxenv.make(env_id) for env_id in env_ids}
    variants = {variant: jaxenv.make(variant) for variant in map(_variant, env_ids) if variant}
    first, (shared, differing) = envs[env_ids[0]], _parameters(list(envs.values()))
    yield f"## {_title(kind)}"
    yield f"![A frame of {env_ids[0]}](pictures/{picture_of(env_ids[0]).name})"
    yield from (_summary(kind), _facts(kind))
    columns = ["Id", "Observation", "Action", "Time limit", *(f"`{name}`" for name in differing)]
    yield table(columns, (_row(env_id, env, differing) for env_id, env in (envs | variants).items()))
    if shared:
        yield f"Its {'other ' * bool(differing)}parameters, with their defaults: {_defaults(first, shared)}."
    yield from (_differences(env_id, env, first) for env_id, env in variants.items())
    if isinstance(first, MujocoEnv):
        files = dict.fromkeys(env.xml_file for env in (envs | variants).values())
        yield f"Its bodies and joints are listed under {_listed(list(map(_link_to_bodies, files)))}."
    yield from _observations({f"`{env_id}`": env for env_id, env in (envs | variants).items()})
    if kind.__name__ == "Paddle":
        yield from ("With `pixels=True`:", _observation_table(first.replace(pixels=True)))


def _variant(env_id: str) -> str | None:
    """The id that is described by how it differs from this one."""
    return env_id.replace("-v5", "-v4") if env_id.endswith("-v5") else {"Go1Walk-v0": "Walk-v0"}.get(env_id)


def _summary(kind: type) -> str:
    return " ".join(inspect.getdoc(kind).split("\n\n")[0].split())


def _facts(kind: type) -> str:
    """The docstring's lines from the action on, or else its parent's. A table takes the place of the observation's."""
    docstring = next(text for text in map(inspect.getdoc, kind.__mro__) if "Action:" in text)
    facts = docstring[docstring.index("Action:") :].split("\n\n")[0]
    return re.sub(r"^(\w+):", r"- **\1:**", facts.replace("\n    ", " "), flags=re.MULTILINE)


def _differences(env_id: str, env: jaxenv.Env, original: jaxenv.Env) -> str:
    (own, _), (theirs, _) = _parameters([env]), _parameters([original])
    sentences = [f"**`{env_id}`:**", _summary(type(env))]
    if lacking := [f"`{name}`" for name in theirs if name not in own]:
        sentences.append(f"It does not take {_listed(lacking, 'or')}." if own else "It takes none of these parameters.")
    if changed := [name for name in own if name in theirs and getattr(env, name) != getattr(original, name)]:
        sentences.append(f"These defaults differ: {_defaults(env, changed)}.")
    return " ".join(sentences)


def _observations(envs: dict[str, jaxenv.Env]) -> Iterator[str]:
    """Each different table, after the ids that share it."""
    tables: dict[str, list[str]] = {}
    for env_id, env in envs.items():
        tables.setdefault(_observation_table(env), []).append(env_id)
    for text, ids in tables.items():
        whose = f" of {_listed(ids)}" if len(tables) > 1 else " of each id" * (len(ids) > 1)
        yield from (f"The observation{whose}, with the default parameters:", text)


def _observation_table(env: jaxenv.Env) -> str:
    rows = observation_rows(env)
    columns = ["Index", "Meaning", "Unit"][: 2 + any(unit for *_, unit in rows)]
    return table(columns, (row[: len(columns)] for row in rows))


def _defaults(env: jaxenv.Env, names: list[str]) -> str:
    return ", ".join(f"`{name}={_value(getattr(env, name))}`" for name in names)


def _listed(words: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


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


def atari_page() -> Iterator[str]:
    yield from ("# Atari's observations and games", _ATARI_INTRODUCTION, "## Observations", _ATARI_OBSERVATIONS)
    yield table(["Keywords", "Shape", "Index", "Meaning"], (_atari_observation(*kind) for kind in ATARI))
    yield from ("## Games", _ATARI_GAMES)
    yield table(["Id", "Actions", "`mode`", "`difficulty`"], map(_game, NAMES))
    every_action = jaxenv.make("ALE/Pong-v5", full_action_space=True).get_action_meanings()
    yield f"All 18 actions are {_listed(every_action)}."


def _atari_observation(keywords: dict[str, Any], axes: str, meaning: str) -> list[str]:
    shape = jaxenv.make("ALE/Pong-v5", **keywords).observation_space.shape
    given = ", ".join(f"{name}={value!r}" for name, value in (keywords or {"obs_type": "rgb"}).items())
    return [f"`{given}`" + ", the default" * (not keywords), f"{shape}", f"`obs[{axes}]`", meaning]


def _game(name: str) -> list[str]:
    env_id, game = ids_of_game(name)[0], GAMES[name]
    actions = jaxenv.make(env_id).get_action_meanings()
    variants = map(_with_ranges, (game.starts, game.difficulties))
    return [f"`{env_id}`", "All 18" if len(actions) == 18 else ", ".join(actions), *variants]


def _with_ranges(numbers: Iterable[int]) -> str:
    runs = ([x for _, x in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def bodies_page() -> Iterator[str]:
    yield from ("# The bodies of each model", *_BODIES_INTRODUCTION)
    models: dict[str, dict[str, MujocoEnv]] = {}
    for kind, env_ids in tasks().items():
        if issubclass(kind, MujocoEnv):
            for env_id in filter(None, [*env_ids, *map(_variant, env_ids)]):
                env = jaxenv.make(env_id)
                models.setdefault(env.xml_file, {})[f"`{env_id}`"] = env
    for file, envs in sorted(models.items(), key=lambda item: ("/" in item[0], item[0])):
        info = next(iter(envs.values())).model_info
        yield from (f"## {file}", f"This is the model of {_listed(list(envs))}.")
        columns = ["Body", "Name", "Parent", "Mass, in kg", "Joints", "`qpos`", "`qvel`"]
        yield table(columns, (_body(info, i) for i in range(1, len(info.bodies))))


def _link_to_bodies(file: str) -> str:
    return f"[`{file}`](bodies.md#{re.sub(r'[./]', '', file).lower()})"


def _body(info: ModelInfo, number: int) -> list[str]:
    body, joints = info.bodies[number], [joint for joint in info.joints if joint.bodyid == number]
    names = (f"{_code(joint.name)} {f'({joint.type})' * (joint.type != 'hinge')}".strip() for joint in joints)
    facts = [f"{number}", _code(body.name), f"{body.parentid}", f"{body.mass:.3g}", ", ".join(names)]
    if not joints:
        return [*facts, "", ""]
    first, last = joints[0], joints[-1]
    nq, nv = {"free": (7, 6), "ball": (4, 3)}.get(last.type, (1, 1))
    return [*facts, _entries(first.qposadr, last.qposadr + nq), _entries(first.dofadr, last.dofadr + nv)]


def _code(name: str) -> str:
    return f"`{name}`" if name else "Unnamed"


def _entries(start: int, stop: int) -> str:
    return f"`{start}`" if stop == start + 1 else f"`{start}:{stop}`"


def commands_page() -> Iterator[str]:
    yield from ("# The command line", _COMMANDS_INTRODUCTION)
    (commands,) = (action.choices for action in build_parser()._actions if action.dest == "command")
    for name, parser in commands.items():
        yield from (f"## jaxenv {name}", parser.description)
        positionals, options, *groups = parser._action_groups
        general = positionals._group_actions + options._group_actions
        if actions := [action for action in general if action.dest not in ("help", "traceback")]:
            yield table(["Argument", "Meaning"], map(_argument, actions))
        for group in groups:
            yield from (f"### {group.title}", table(["Argument", "Meaning"], map(_argument, group._group_actions)))


def _argument(action: argparse.Action) -> list[str]:
    value = action.metavar or (",".join(action.choices).join("{}") if action.choices else action.dest.upper())
    words = [", ".join(action.option_strings), value if action.nargs != 0 else "", "..." * (action.nargs in ("+", "*"))]
    meaning = re.sub(r"--[\w-]+( \w+=[\d.]+)?", r"`\g<0>`", action.help % vars(action))
    return [f"`{' '.join(words).strip()}`", meaning]


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)
