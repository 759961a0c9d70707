"""The built-in models as data. `python -m jaxenv.envs.mujoco.models.extract` writes them anew."""

import functools
import json
import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

from jaxenv.envs.mujoco.planar.plane import out_of_plane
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

    A model that the engine cannot simulate is refused, with every cause and the edit that removes it.
    """
    return read_model(source, planar=False)


def read_model(source: Any, planar: bool) -> Model:
    try:
        import mujoco
    except ImportError:
        raise ImportError("Reading a model of your own needs MuJoCo. Install it with `pip install mujoco`.") from None
    from jaxenv.physics.mujoco.loader import read

    if isinstance(source, str | os.PathLike):
        source = _compiled(Path(source).expanduser())
    if not isinstance(source, mujoco.MjModel):
        raise TypeError(f"Expected a mujoco.MjModel or the path of an XML file, but got {source!r}.")
    return read(source, out_of_plane if planar else None)


def _compiled(path: Path) -> Any:
    import mujoco

    if not path.is_file():
        raise FileNotFoundError(f"There is no model at {path}. Give the path of a MuJoCo XML file.")
    try:
        mj_model = mujoco.MjModel.from_xml_path(str(path))
        mj_model.names.decode()  # MuJoCo takes any bytes for a name.
    except ValueError as error:
        raise ValueError(
            f"MuJoCo cannot read {path}: {' '.join(str(error).split())}. If it looks right, check that it and the "
            "files that it includes are saved as UTF-8, and not as UTF-16 or in another encoding."
        ) from None
    return mj_model


class BuiltIn(str):
    """The name of a stored model. No file of that name can take its place."""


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


def settled(xml_file: Any, planar: bool) -> str | Model:
    """The same model, in a form that no later change to a file or to the current folder can reach."""
    if isinstance(xml_file, Model | ModelFile | BuiltIn):
        return xml_file
    if not isinstance(xml_file, str | os.PathLike):
        raise TypeError(f"xml_file must be a path, or what load_model gives, but got {xml_file!r}.")
    name = path = os.fspath(xml_file)
    is_stored = name in [f"{each}.xml" for each in STORED]
    if is_stored or (name == Path(name).name and in_gymnasium(name).is_file()):
        if isinstance(xml_file, os.PathLike):  # That is always a file, and pathlib drops a leading "./".
            name = path = f"./{name}"
        elif Path(name).is_file():
            raise ValueError(
                f"xml_file={name!r} is the name of a built-in model, and also of a file in the current folder. "
                f"For your file, write './{name}'. For the built-in model, rename your file."
            )
        elif is_stored:
            return BuiltIn(name)
        else:
            path = str(in_gymnasium(name))
    named = ModelFile(name)
    named.model = read_model(path, planar)
    return named


def model_for(xml_file: str | Model) -> Model:
    """For what `settled` gives."""
    if isinstance(xml_file, Model):
        return xml_file
    return xml_file.model if isinstance(xml_file, ModelFile) else _stored(xml_file.removesuffix(".xml"))


def check_needs(unmet: Iterable[str]) -> None:
    """Refuse a model that lacks these things, which a built-in task needs."""
    if needs := ", and ".join(unmet):
        raise ValueError(
            f"This task needs the model in xml_file to have {needs}. Edit the model, or write a task for it on "
            "jaxenv.mujoco.MujocoEnv."
        )


def in_gymnasium(name: str) -> Path:
    return Path(str(resources.files("gymnasium")), "envs", "mujoco", "assets", name)


@functools.cache
def _stored(name: str) -> Model:
    model: Model = from_json(json.loads((resources.files(__name__) / f"{name}.json").read_text(encoding="utf-8")))
    return model
