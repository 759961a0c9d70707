"""The built-in models as data. `python -m jaxenv.envs.mujoco.models.extract` writes them anew."""

import functools
import json
import os
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

from jaxenv.physics.mujoco.model import Model, from_json

_PLANAR = [
    "half_cheetah",
    "hopper",
    "inverted_double_pendulum",
    "inverted_pendulum",
    "reacher",
    "swimmer",
    "walker2d_v5",
]
_SPATIAL = ["ant", "humanoid", "humanoidstandup", "pusher_v5"]
_OF_DM_CONTROL = "acrobot ball_in_cup cartpole cheetah finger fish hopper humanoid pendulum point_mass reacher walker"
STORED = (*_PLANAR, *_SPATIAL, *(f"dm_control/{name}" for name in [*_OF_DM_CONTROL.split(), "swimmer6", "swimmer15"]))


def load_model(source: Any) -> Model:
    """Read a model from a `mujoco.MjModel` or the path of an XML file. It needs MuJoCo.

    A model with a feature that the engine does not simulate is refused, with the feature's name.
    """
    try:
        import mujoco
    except ImportError:
        raise ImportError("Reading a model of your own needs MuJoCo. Install it with `pip install mujoco`.") from None
    from jaxenv.physics.mujoco.loader import read

    if isinstance(source, str | os.PathLike):
        if not (path := Path(source).expanduser()).is_file():
            raise FileNotFoundError(f"There is no model at {path}. Give the path of a MuJoCo XML file.")
        source = mujoco.MjModel.from_xml_path(str(path))
    if not isinstance(source, mujoco.MjModel):
        raise TypeError(f"Expected a mujoco.MjModel or the path of an XML file, but got {source!r}.")
    return read(source)


class ModelFile(str):
    """A file's name, with the model that the file held when it was read. Two are equal only if their models are."""

    model: Model

    def __eq__(self, other: object) -> bool:
        return (
            str(self) == str(other) and self.model == other.model
            if isinstance(other, ModelFile)
            else str(self) == other
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def settled(xml_file: Any, in_gymnasiums_task: bool) -> str | Model:
    """The same model, in a form that no later change to a file can reach."""
    if isinstance(xml_file, Model | ModelFile):
        return xml_file
    if not isinstance(xml_file, str | os.PathLike):
        raise TypeError(f"xml_file must be a path, or what load_model gives, but got {xml_file!r}.")
    # Users name their own robots so too. The planar models' names are promised to mean those in every class.
    is_users = not in_gymnasiums_task and xml_file in [f"{name}.xml" for name in _SPATIAL] and Path(xml_file).is_file()
    if xml_file in [f"{name}.xml" for name in STORED] and not is_users:
        return str(xml_file)
    named = ModelFile(os.fspath(xml_file))
    named.model = load_model(_find(named))
    return named


def model_for(xml_file: str | Model) -> Model:
    """For what `settled` gives."""
    if isinstance(xml_file, Model):
        return xml_file
    return xml_file.model if isinstance(xml_file, ModelFile) else _stored(xml_file.removesuffix(".xml"))


def in_gymnasium(name: str) -> Path:
    return Path(str(resources.files("gymnasium")), "envs", "mujoco", "assets", name)


def _find(name: str) -> Path:
    """The bare name of one of Gymnasium's files means that file, unless the current folder has one like it."""
    here, theirs = Path(name).expanduser(), in_gymnasium(name)
    if name != here.name or not theirs.is_file():
        return here
    if not here.is_file():
        return theirs
    warnings.warn(f"{name} is read from the current folder. For Gymnasium's file, pass {str(theirs)!r}.", stacklevel=2)
    return here


@functools.cache
def _stored(name: str) -> Model:
    model: Model = from_json(json.loads((resources.files(__name__) / f"{name}.json").read_text(encoding="utf-8")))
    return model
