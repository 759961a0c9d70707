"""The built-in models as data. `python -m jaxenv.envs.mujoco.models.extract` writes them anew."""

import functools
import json
import os
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from jaxenv.core.suggest import suggestion
from jaxenv.physics.mujoco.model import Model, Visuals, from_json

FOLDER = Path(__file__).parent
VISUALS = FOLDER / "visuals"  # They are apart, since they are read only when something is drawn.


def load_model(source: Any) -> Model:
    """Read a model from a `mujoco.MjModel` or the path of an XML file. It needs MuJoCo.

    A model that the engine cannot simulate is refused, with every cause and the edit that removes it.
    """
    mj_model = as_mj_model(source)
    from jaxenv.physics.mujoco.loader import read
    from jaxenv.physics.mujoco.loader.visuals import read_visuals

    return read(mj_model)._replace(visuals=read_visuals(mj_model))


def as_mj_model(source: Any) -> Any:
    try:
        import mujoco
    except ImportError:
        raise ImportError("Reading a model of your own needs MuJoCo. Install it with `pip install mujoco`.") from None
    if isinstance(source, str | os.PathLike):
        source = _compiled(Path(source).expanduser())
    if not isinstance(source, mujoco.MjModel):
        raise TypeError(f"Expected a mujoco.MjModel or the path of an XML file, but got {source!r}.")
    return source


def built_in_model(name: str) -> str:
    """The model of a built-in task, such as "hopper.xml" or "dm_control/walker.xml", as a value for `xml_file`.

    It needs no MuJoCo, and no file of that name can take its place. A class that has it as its default takes the bare
    names of the other built-in models too, as Gymnasium's tasks do.
    """
    if name not in built_in_names():
        raise ValueError(f"There is no built-in model {name!r}. {suggestion(str(name), built_in_names())}")
    return BuiltIn(name)


@functools.cache
def built_in_names() -> tuple[str, ...]:
    paths = (path for path in FOLDER.rglob("*.json") if VISUALS not in path.parents)
    return tuple(sorted(path.relative_to(FOLDER).with_suffix(".xml").as_posix() for path in paths))


def _compiled(path: Path) -> Any:
    import mujoco

    if not path.is_file():
        is_known = (name := path.as_posix()) in built_in_names()
        other = f" For the built-in model, give jaxenv.mujoco.built_in_model({name!r})." if is_known else ""
        raise FileNotFoundError(f"There is no model at {path}. Give the path of a MuJoCo XML file.{other}")
    try:
        mj_model = mujoco.MjModel.from_xml_path(str(path))
        mj_model.names.decode()  # MuJoCo takes any bytes for a name.
    except ValueError as error:
        advice = (
            "A file that it names, such as a texture or a mesh, is missing. Put that there, or mend its path, which "
            "starts at the model's folder and its texturedir or meshdir."
            if "opening file" in str(error)
            else "If it looks right, check that it and the files that it includes are saved as UTF-8, and not as "
            "UTF-16 or in another encoding."
        )
        raise ValueError(f"MuJoCo cannot read {path}: {' '.join(str(error).split())}. {advice}") from None
    return mj_model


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


class BuiltIn(ModelFile):
    """The name of a stored model, which is read when it is first used. No file of that name can take its place."""

    @property
    def model(self) -> Model:  # type: ignore[override]
        model: Model = _stored(str(self), FOLDER, Model)
        return model


def settled(xml_file: Any, takes_bare_names: bool, load: Callable[[Any], Model]) -> str | Model:
    """The same model, in a form that no later change to a file or to the current folder can reach."""
    if isinstance(xml_file, Model | ModelFile):
        return xml_file
    if not isinstance(xml_file, str | os.PathLike):
        raise TypeError(f"xml_file must be a path, or what load_model gives, but got {xml_file!r}.")
    name = os.fspath(xml_file)
    if not (takes_bare_names and _is_bare_name(name)):
        return _model_file(name, load(name))
    if isinstance(xml_file, os.PathLike):  # That is always a file, and pathlib drops a leading "./".
        return _model_file(f"./{name}", load(name))
    if Path(name).is_file():
        raise ValueError(
            f"xml_file={name!r} is the name of a built-in model, and also of a file in the current folder. "
            f"For your file, write './{name}'. For the built-in model, rename your file."
        )
    return BuiltIn(name) if name in built_in_names() else _model_file(name, load(in_gymnasium(name)))


def _is_bare_name(name: str) -> bool:
    return name in built_in_names() or (name == Path(name).name and in_gymnasium(name).is_file())


def _model_file(name: str, model: Model) -> ModelFile:
    file = ModelFile(name)
    file.model = model
    return file


def model_for(xml_file: Any) -> Model:
    """The model in what `settled` gives, for the engine. So it has no visuals."""
    model = xml_file.model if isinstance(xml_file, ModelFile) else xml_file
    if not isinstance(model, Model):
        raise TypeError(f"Expected what load_model or built_in_model gives, but got {xml_file!r}.")
    return model if model.visuals is None else model._replace(visuals=None)


def with_visuals(xml_file: Any) -> Model:
    """The same with its visuals, which only an older run's model lacks."""
    if isinstance(xml_file, BuiltIn):
        return xml_file.model._replace(visuals=_stored(str(xml_file), VISUALS, Visuals))
    model: Model = xml_file.model if isinstance(xml_file, ModelFile) else xml_file
    return model


def in_gymnasium(name: str) -> Path:
    return Path(str(resources.files("gymnasium")), "envs", "mujoco", "assets", name)


@functools.cache
def _stored(name: str, folder: Path, kind: type) -> Any:
    return from_json(json.loads((folder / name).with_suffix(".json").read_text(encoding="utf-8")), kind)
