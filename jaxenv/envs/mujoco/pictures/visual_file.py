"""Another model's geoms on a task's bodies, such as a robot's real meshes."""

import dataclasses
import os
from collections.abc import Sized
from typing import Any

from jaxenv.envs.mujoco.models import as_mj_model
from jaxenv.envs.mujoco.pictures.looks import plain_visuals, without_skybox
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.model.visuals import Shape, Visuals


@dataclasses.dataclass(frozen=True)
class VisualFile:
    """What a file held when it was read."""

    name: str = dataclasses.field(compare=False)
    bodies: tuple[str, ...] = dataclasses.field(repr=False)
    visuals: Visuals = dataclasses.field(repr=False)

    def check_fits(self, model: Model) -> None:
        if not self._geoms_on(model):
            raise ValueError(
                f"visual_file, {self.name}, has no visible geom on a body that this task's model has too. Give a file "
                f"of the same robot, whose bodies have these names: {[x.name for x in model.bodies[1:] if x.name]}."
            )

    def dress(self, model: Model) -> Model:
        """The bodies that get geoms hide their own. The new geoms and materials follow the model's."""
        own, other, geoms = model.visuals or plain_visuals(model), self.visuals, self._geoms_on(model)
        covered = {x.body for x in geoms}
        hidden = (x._replace(is_shown=False) if x.body in covered else x for x in own.geoms)
        added = (x._replace(material=_after(own.materials, x.material), data=_after(own.meshes, x.data)) for x in geoms)
        materials = (x._replace(texture=_after(own.textures, x.texture)) for x in other.materials)
        visuals = dataclasses.replace(
            own,
            geoms=(*hidden, *added),
            materials=(*own.materials, *materials),
            textures=own.textures + without_skybox(other.textures),
            meshes=own.meshes + other.meshes,
        )
        return model._replace(visuals=visuals)

    def _geoms_on(self, model: Model) -> list[Shape]:
        numbers = {body.name: i for i, body in enumerate(model.bodies) if i and body.name}
        seen = (x for x in self.visuals.geoms if self.visuals.is_visible(x) and x.kind != "hfield")
        return [x._replace(body=numbers[self.bodies[x.body]]) for x in seen if self.bodies[x.body] in numbers]


def settled_visual_file(path: Any) -> VisualFile | Visuals | None:
    """A stored run gives the visuals that came of its file."""
    if path is None or isinstance(path, VisualFile | Visuals):
        return path
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"visual_file must be the path of a MuJoCo XML file, but is {path!r}.")
    m = as_mj_model(path)
    from jaxenv.physics.mujoco.loader.visuals import read_visuals

    return VisualFile(os.fspath(path), tuple(m.body(i).name for i in range(m.nbody)), read_visuals(m))


def _after(earlier: Sized, number: int | None) -> int | None:
    return None if number is None else len(earlier) + number
