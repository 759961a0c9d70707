"""All that defines a run, and its form in config.json."""

import dataclasses
import functools
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import jax
import numpy as np

from jaxenv.catalog.resolve import Task
from jaxenv.core.arguments import checked_count
from jaxenv.core.env import Env
from jaxenv.core.registry import earlier_defaults
from jaxenv.core.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.stored import checked_version, families, family_of_id
from jaxenv.core.struct import Struct, field_values
from jaxenv.core.trees import is_key, named_leaves
from jaxenv.runtime.packages import installed_version
from jaxenv.training.config import PPOConfig, num_iterations
from jaxenv.training.networks.distributions import checked_action_space
from jaxenv.training.pixels import PixelConfig
from jaxenv.training.runs import assets, older_formats
from jaxenv.training.runs.arrays import Arrays
from jaxenv.training.runs.experiment import Experiment

FORMAT_VERSION = 3
_MAX_SEED = 2**32 - 1
_MOST_POLICIES = 1_000_000


@dataclasses.dataclass(frozen=True)
class RunSpec:
    env_id: str | None  # None if the caller built the envs.
    parameters: dict[str, Any]
    bridged: bool  # Whether the id is Gym's. It stays so if a later release has a native env of that name.
    env_fields: dict[str, Any]  # What the id and the parameters leave open, to compare on resuming.
    num_envs: int
    num_devices: int
    seed: int
    num_seeds: int
    config: PPOConfig
    observation_space: Space
    action_space: ArraySpace
    asset: assets.Asset | None = None
    network: str = "mlp"  # A built-in one's name, or a description of the user's own.
    experiment: Experiment = dataclasses.field(default_factory=Experiment)
    varied: list[str] = dataclasses.field(default_factory=list)  # The parameters that `train` draws for each episode.
    action_repeat: int = 1  # The env's own steps that the run's lengths count as one.
    standardizes_pictures: bool = False  # If not, the built-in networks divide a picture by its largest bound.
    privileged_critic: bool = False  # Whether the observation's "privileged_state" is for the critic alone.
    pixels: PixelConfig | None = None  # What the policy sees in place of the id's own observation.
    format_version: int = FORMAT_VERSION  # Of the file that this was read from. Format 1 holds no asset.
    folder: str | None = dataclasses.field(default=None, compare=False)  # That this was read from, as the user gave it.

    def __post_init__(self) -> None:
        for name, minimum in (("num_envs", 1), ("num_devices", 1), ("seed", 0), ("num_seeds", 1), ("action_repeat", 1)):
            object.__setattr__(self, name, checked_count(name, getattr(self, name), minimum))
        if (last := self.seed + self.num_seeds - 1) > _MAX_SEED:
            raise ValueError(f"Seeds must be at most {_MAX_SEED}, but got {last}.")
        if (count := self.num_seeds * len(self.experiment.combinations)) > _MOST_POLICIES:
            raise ValueError(f"A run trains at most {_MOST_POLICIES:,} policies, but this has {count:,}. Split it.")

    @functools.cached_property
    def seeds(self) -> tuple[int, ...]:
        """Each policy's seed. A sweep repeats them for each combination."""
        return tuple(range(self.seed, self.seed + self.num_seeds)) * len(self.experiment.combinations)

    @functools.cached_property
    def settings(self) -> tuple[dict[str, float], ...]:
        """Each policy's values of the swept settings."""
        return tuple(dict(each) for each in self.experiment.combinations for _ in range(self.num_seeds))

    @property
    def num_iterations(self) -> int:
        return num_iterations(self.config, self.num_envs)

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.config.num_steps


def to_json(spec: RunSpec) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "written_by": {"jaxenv": installed_version("jaxenv"), "jax": installed_version("jax")},
        "env_id": spec.env_id,
        "parameters": {name: _plain(name, value) for name, value in spec.parameters.items()},
        "bridged": spec.bridged,
        "env_fields": spec.env_fields,
        "num_envs": spec.num_envs,
        "num_devices": spec.num_devices,
        "seed": spec.seed,
        "num_seeds": spec.num_seeds,
        "ppo": {**field_values(spec.config), "hidden_sizes": list(spec.config.hidden_sizes)},
        "network": spec.network,
        "experiment": dataclasses.asdict(spec.experiment),
        "varied": spec.varied,
        "observation_space": space_to_json(spec.observation_space),
        "action_space": space_to_json(spec.action_space),
        "asset": assets.to_json(spec.asset)[0],
        **({"action_repeat": spec.action_repeat} if spec.action_repeat > 1 else {}),
        **({"standardizes_pictures": True} if spec.standardizes_pictures else {}),
        **({"privileged_critic": True} if spec.privileged_critic else {}),
        **({"pixels": {**field_values(spec.pixels), "size": list(spec.pixels.size)}} if spec.pixels else {}),
    }


def from_json(stored: dict[str, Any], asset_arrays: Arrays) -> RunSpec:
    if (version := checked_version(stored, "format version", FORMAT_VERSION)) < 3:
        stored = older_formats.as_format_3(stored)
    if not isinstance(env_id := stored["env_id"], str | None):
        raise TypeError(f"env_id is {env_id!r}")
    asset = assets.from_json(stored["asset"], asset_arrays)
    parameters = {name: _restored(x) for name, x in stored["parameters"].items()}
    if env_id and not stored["bridged"]:
        parameters = {**earlier_defaults(env_id), **parameters}
    if env_id and not stored["bridged"] and (family := family_of_id(env_id)):
        content = asset and asset.content
        parameters = families()[family].current_parameters(env_id, parameters, stored["env_fields"], content)
    env_fields = dict(stored["env_fields"])
    for each in families().values():
        env_fields = each.current_fields(env_fields)
    return RunSpec(
        env_id=env_id,
        parameters=parameters,
        bridged=stored["bridged"],
        env_fields=env_fields,
        num_envs=stored["num_envs"],
        num_devices=stored["num_devices"],
        seed=stored["seed"],
        num_seeds=stored["num_seeds"],
        config=PPOConfig(**stored["ppo"]),
        observation_space=_space_from_json(stored["observation_space"]),
        action_space=checked_action_space(_space_from_json(stored["action_space"])),
        asset=asset,
        network=str(stored.get("network", "mlp")),
        experiment=Experiment(**stored.get("experiment", {})),
        varied=list(stored.get("varied", [])),
        action_repeat=stored.get("action_repeat", 1),
        standardizes_pictures=bool(stored.get("standardizes_pictures", False)),
        privileged_critic=bool(stored.get("privileged_critic", False)),
        pixels=PixelConfig(**stored["pixels"]) if "pixels" in stored else None,
        format_version=version,
    )


def differences(stored: RunSpec, wanted: RunSpec) -> Iterator[str]:
    """The ways in which `wanted` is another run. It may use other devices, and be longer."""
    old, new = flat_settings(stored), flat_settings(wanted)
    apart = ["num_devices", "varied", *["total_steps"] * (new["total_steps"] > old["total_steps"])]
    if stored.asset and stored.format_version > 1:  # Its family compares it, and knows what later releases added.
        apart += [name for name in old if f".{stored.asset.family.keyword}." in name]
    yield from changed_fields({name: value for name, value in old.items() if name not in apart}, new)
    if (stored.pixels is None) != (wanted.pixels is None):
        yield "pixels, not the env's own observation" if stored.pixels else "the env's own observation, not pixels"
    if stored.varied != wanted.varied:
        yield f"{stored.varied} as the parameters that randomize and curriculum vary, not {wanted.varied}"
    asset = stored.asset or wanted.asset
    if asset and stored.format_version > 1 and not assets.is_same(stored.asset, wanted.asset):
        yield f"another {asset.family.noun} in {asset.family.keyword}"


def flat_settings(spec: RunSpec) -> dict[str, Any]:
    """What config.json holds apart from the asset, without its nesting."""
    stored = to_json(dataclasses.replace(spec, asset=None))
    groups = [stored.pop(name) for name in ("ppo", "experiment", "env_fields")]
    groups.append({f"pixels.{name}": value for name, value in stored.pop("pixels", {}).items()})
    return stored | {name: value for group in groups for name, value in group.items()}


def changed_fields(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in old:  # A field on one side only may be one that a later release added or renamed.
        if old[name] != new.get(name, old[name]):
            yield f"{name}={old[name]!r}, not {new[name]!r}"


def describe_task(task: Task) -> dict[str, Any]:
    return assets.file_checksums(task.parameters) if task.env is None else _describe_made(task.env_id, task.env)


def _describe_made(env_id: str, env: Env) -> dict[str, Any]:
    """The numbers of an env that is not Gymnasium's task, since its defaults may be edited or read from a file.

    Strings are left out. They are often paths, which differ between machines.
    """
    is_gymnasiums = env_id in gymnasium.registry and "/" not in env_id  # Other packages register ids with a slash.
    fields = {} if is_gymnasiums else describe(env, "env")
    files = [f".{family.keyword}" for family in families().values()]  # An asset may be there, and is compared apart.
    return {name: text for name, text in fields.items() if text[0] not in "'\"" and not any(x in name for x in files)}


def describe(value: Any, name: str) -> dict[str, Any]:
    """Each number and string inside the envs, and a checksum of each array. Functions are left out."""
    described: dict[str, str] = {}
    for path, leaf in named_leaves(value, name, is_leaf=lambda node: node is None or isinstance(node, Struct)).items():
        if isinstance(leaf, Struct):
            for field_name, field_value in field_values(leaf).items():
                described |= describe(field_value, f"{path}.{field_name}")
        elif isinstance(leaf, str | int | float | None):
            described[path] = repr(leaf)
        elif isinstance(leaf, jax.Array | np.ndarray | np.generic) and not is_key(leaf):
            described[path] = f"array {zlib.crc32(np.asarray(leaf).tobytes()):08x}"
    return {path: text for path, text in described.items() if not path.endswith((".mesh", ".num_envs", ".num_workers"))}


def _plain(name: str, value: Any) -> Any:
    """A parameter in JSON's types, which have no tuple."""
    if isinstance(value, list | tuple):
        items = [_plain(name, item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "dtype") and np.ndim(value) == 0:
        return _plain(name, value.item())
    if not isinstance(value, str | int | float | None):
        raise TypeError(
            f"A run folder cannot store {name}, which is a {type(value).__name__}. Use numbers, strings and lists, "
            "or build the envs yourself and pass them in place of the id."
        )
    return value


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple(map(_restored, value["tuple"]))
    return list(map(_restored, value)) if isinstance(value, list) else value


def space_to_json(space: Space) -> dict[str, Any]:
    match space:
        case Box():
            low, high = _bound_to_json(space.low), _bound_to_json(space.high)
            return {"type": "Box", "low": low, "high": high, "shape": list(space.shape), "dtype": space.dtype.name}
        case Discrete():
            return {"type": "Discrete", "n": space.n, "start": space.start}
        case MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
        case Dict():
            return {"type": "Dict", "spaces": {name: space_to_json(part) for name, part in space.items()}}
        case Tuple():
            return {"type": "Tuple", "spaces": [space_to_json(part) for part in space]}
    raise TypeError(f"A run folder cannot store the space {space!r}.")


def _space_from_json(stored: dict[str, Any]) -> Space:
    match stored["type"]:
        case "Box":
            low, high = np.array(stored["low"], float), np.array(stored["high"], float)
            return Box(low, high, stored["shape"], np.dtype(stored["dtype"]))
        case "Discrete":
            return Discrete(stored["n"], stored["start"])
        case "MultiDiscrete":
            return MultiDiscrete(stored["nvec"], stored["start"])
        case "MultiBinary":
            return MultiBinary(stored["shape"])
        case "Dict":
            return Dict({name: _space_from_json(part) for name, part in stored["spaces"].items()})
        case "Tuple":
            return Tuple(map(_space_from_json, stored["spaces"]))
    raise ValueError(f"No space has the type {stored['type']!r}.")


def _bound_to_json(bound: np.ndarray) -> Any:
    """A bound is one number if all its entries are equal. JSON has no infinity, so that is a string."""
    if not bound.size:
        return 0.0  # An empty list would not fit every empty shape.
    values = bound.astype(float)
    values = values.flat[0] if np.all(values == values.flat[0]) else values
    return np.where(np.isinf(values), np.asarray(values).astype(str), np.asarray(values).astype(object)).tolist()
