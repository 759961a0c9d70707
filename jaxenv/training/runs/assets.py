"""What a run holds of a file that its env reads. The env's `Family` decides what that is."""

import functools
import json
import math
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxenv.core import registry
from jaxenv.core.env import Env
from jaxenv.core.stored import Family, UnknownFormat, checked_version, families, family_of
from jaxenv.core.vector import VectorEnv
from jaxenv.training.runs.arrays import Arrays

ARRAYS_FILE = "asset.npz"


class Asset(NamedTuple):
    family_name: str
    content: Any

    @property
    def family(self) -> Family[Any]:
        return families()[self.family_name]


def asset_of(envs: Env | VectorEnv, with_pictures: bool = False) -> Asset | None:
    """The asset of the first env in `envs` that belongs to a family, if it has one.

    What only its pictures need, such as meshes, is left out unless the policy sees those.
    """
    for node in jax.tree.leaves(envs, lambda node: family_of(node) is not None):
        if name := family_of(node):
            family = families()[name]
            if (content := family.asset_of(node)) is None:
                return None
            return Asset(name, content if with_pictures else family.without_pictures(content))
    return None


def maker(asset: Asset | None, given: Collection[str] = ()) -> Callable[..., Env]:
    """A function like `make` that builds on the asset, unless the caller has `given` the parameter for the file."""
    if asset is None or asset.family.keyword in given:
        return registry.make
    make = functools.partial(asset.family.make, asset.content)
    if not (looks := asset.family.picture_keywords & set(given)):
        return make
    return lambda env_id, /, **parameters: make(env_id, **parameters).replace(**{x: parameters[x] for x in looks})


def check_same_pictures(envs: VectorEnv, env_fields: Mapping[str, str]) -> None:
    """Refuse a run that observed pictures which these envs no longer draw. `grayscale` is `PixelObservation`'s."""
    if not any(path.endswith(".grayscale") for path in env_fields):
        return
    for node in jax.tree.leaves(envs, lambda node: family_of(node) is not None):
        if (name := family_of(node)) and not families()[name].draws_as_stored(node, env_fields):
            raise ValueError(
                f"This run was trained on the pictures of an earlier jaxenv, and {type(node).__name__} now draws "
                "others, in which its policy would be lost. Train it again, or use the release that began it."
            )


def without_asset(parameters: Mapping[str, Any], asset: Asset | None) -> dict[str, Any]:
    """The parameters but for an asset that was passed in place of a file, since a run stores that apart."""
    return {name: x for name, x in parameters.items() if asset is None or not isinstance(x, type(asset.content))}


def is_same(a: Asset | None, b: Asset | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.family_name == b.family_name and a.family.is_same(a.content, b.content)


def file_checksums(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Checksums of the files that a bridged env reads, since Gym could not be given an asset."""
    checksums = {}
    for keyword in (family.keyword for family in families().values()):
        if keyword in parameters and (path := Path(str(parameters[keyword])).expanduser()).is_file():
            content = path.read_bytes().replace(b"\r\n", b"\n")
            checksums[f"the checksum of {keyword}"] = f"{zlib.crc32(content):08x}"
    return checksums


def checksum(asset: Asset) -> str:
    stored, arrays = to_json(asset)
    return f"{zlib.crc32(b''.join([json.dumps(stored).encode(), *(x.tobytes() for x in arrays.values())])):08x}"


def to_json(asset: Asset | None) -> tuple[dict[str, Any] | None, Arrays]:
    """The asset's entry in config.json, and the arrays that it names."""
    arrays: Arrays = {}

    def plain(path: Any, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := jax.tree_util.keystr(path, simple=True, separator=".")] = value
            return {"array": name}
        if isinstance(value, float) and not math.isfinite(value):  # Strict JSON has no such number.
            return {"float": json.dumps(value)}
        return value

    if asset is None:
        return None, arrays
    content = jax.tree.map_with_path(plain, asset.family.to_stored(asset.content))
    return {"family": asset.family_name, "format_version": asset.family.format_version, "content": content}, arrays


def from_json(stored: dict[str, Any] | None, arrays: Arrays) -> Asset | None:
    def restored(value: dict[str, Any]) -> Any:
        if value.keys() == {"array"}:
            if value["array"] not in arrays:
                raise ValueError(f"it names the array {value['array']!r}, which {ARRAYS_FILE} should hold")
            return arrays[value["array"]]
        return float(value["float"]) if value.keys() == {"float"} else value

    if stored is None:
        return None
    if (family := families().get(name := stored["family"])) is None:
        raise UnknownFormat(f"an env of the family {name!r}, which this jaxenv does not know")
    version = checked_version(stored, f"a {family.noun} of format version", family.format_version)
    return Asset(name, family.from_stored(json.loads(json.dumps(stored["content"]), object_hook=restored), version))
