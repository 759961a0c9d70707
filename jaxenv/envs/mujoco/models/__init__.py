"""Gymnasium's models as data. `python -m jaxenv.envs.mujoco.models.extract` writes them anew."""

import functools
import json
import os
from importlib import resources
from pathlib import Path
from typing import Any

from jaxenv.physics.planar.model import Model, from_json

STORED = (
    "half_cheetah",
    "hopper",
    "inverted_double_pendulum",
    "inverted_pendulum",
    "reacher",
    "swimmer",
    "walker2d_v5",
)


def load_model(source: Any) -> Model:
    """Read a planar model from a `mujoco.MjModel` or the path of an XML file. It needs MuJoCo.

    A model with a feature that the engine does not simulate is refused, with the feature's name.
    """
    try:
        import mujoco
    except ImportError:
        raise ImportError("Reading a model of your own needs MuJoCo. Install it with `pip install mujoco`.") from None
    from jaxenv.physics.planar.loader import read

    if isinstance(source, str | os.PathLike):
        if not (path := Path(source).expanduser()).is_file():
            raise FileNotFoundError(f"There is no model at {path}. Give the path of a MuJoCo XML file.")
        source = mujoco.MjModel.from_xml_path(str(path))
    if not isinstance(source, mujoco.MjModel):
        raise TypeError(f"Expected a mujoco.MjModel or the path of an XML file, but got {source!r}.")
    return read(source)


def model_for(xml_file: str | os.PathLike[str] | Model) -> Model:
    """As in Gymnasium, the bare name of one of its files means that file."""
    if isinstance(xml_file, Model):
        return xml_file
    if not isinstance(xml_file, str | os.PathLike):
        raise TypeError(f"xml_file must be a path, or what jaxenv.planar.load_model gives, but got {xml_file!r}.")
    if xml_file in [f"{name}.xml" for name in STORED]:
        return _stored(Path(xml_file).stem)
    path = Path(xml_file).expanduser().absolute()
    return _from_file(path, path.stat().st_mtime_ns if path.exists() else None)


@functools.cache
def _stored(name: str) -> Model:
    model: Model = from_json(json.loads((resources.files(__name__) / f"{name}.json").read_text(encoding="utf-8")))
    return model


@functools.lru_cache(maxsize=32)
def _from_file(path: Path, modified: int | None) -> Model:
    return load_model(path)
