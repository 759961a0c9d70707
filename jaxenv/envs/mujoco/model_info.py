"""The facts of a model that a task may rely on, under MuJoCo's names. The engine's own `Model` is free to change."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenv.core.suggest import suggestion
from jaxenv.envs.mujoco.models import model_for, with_visuals
from jaxenv.envs.mujoco.pictures.arrays import VISUAL_ARRAYS, visual_array
from jaxenv.envs.mujoco.pictures.looks import plain_visuals
from jaxenv.envs.mujoco.variation import ARRAYS, own_array
from jaxenv.physics.mujoco.model import Joint, Model, Numbers, Sensor
from jaxenv.physics.mujoco.model.visuals import Visuals
from jaxenv.physics.mujoco.smooth.activations import with_activations


class BodyInfo(NamedTuple):
    name: str
    parentid: int
    mass: float


class JointInfo(NamedTuple):
    name: str
    type: str
    qposadr: int
    dofadr: int
    range: Numbers | None
    damping: float
    frictionloss: float
    anchor: Numbers
    bodyid: int


class GeomInfo(NamedTuple):
    name: str
    type: str
    bodyid: int
    size: Numbers
    can_collide: bool


class SiteInfo(NamedTuple):
    name: str
    bodyid: int
    size: Numbers | None


class SensorInfo(NamedTuple):
    name: str
    type: str
    objname: str
    is_plain: bool
    in_body_frame: bool


class ModelInfo:
    """The facts of a model, as plain numbers, before any `*_scale` is applied. An env has its own as `model_info`.

    Each kind of part is a list of named tuples in MuJoCo's order, and `body("torso")` and its like look one up.

    Args:
        model: What `load_model` or `built_in_model` gives.
    """

    def __init__(self, model: Any) -> None:
        self._model = model_for(model)
        self._visuals: Callable[[], Visuals] = lambda: with_visuals(model).visuals or plain_visuals(self._model)

    @property
    def timestep(self) -> float:
        """The seconds in one physics step."""
        return self._model.timestep

    @property
    def nq(self) -> int:
        """The length of `qpos`."""
        return self._model.position_ranges()[-1].stop

    @property
    def nv(self) -> int:
        """The length of `qvel`."""
        return self._model.num_dofs()

    @property
    def nu(self) -> int:
        """The number of actuators."""
        return len(self._model.actuators)

    @property
    def na(self) -> int:
        """The length of `act`, which is the number of actuators that have a state."""
        return len(with_activations(self._model))

    @property
    def actuator_ctrlrange(self) -> np.ndarray:
        """The lowest and the highest control of each actuator. They are infinite if it is not limited."""
        return np.array([(x.lowest, x.highest) for x in self._model.actuators]).reshape(-1, 2)

    @property
    def tendon_limited(self) -> np.ndarray:
        """Whether each tendon has a limit."""
        return np.array([x.limit is not None for x in self._model.tendons], bool)

    @property
    def bodies(self) -> list[BodyInfo]:
        """Each body's `name`, `parentid` and `mass`. Body 0 is the world."""
        return [BodyInfo(x.name, x.parent, x.mass) for x in self._model.bodies]

    @property
    def joints(self) -> list[JointInfo]:
        """Each joint's `name`, `type`, `qposadr`, `dofadr`, `range`, `damping`, `frictionloss`, `anchor` and `bodyid`.

        The type is as in MJCF, the range is None if the joint is not limited, and the anchor is `xanchor` at `qpos0`.
        """
        return list(map(_joint_info, self._model.joints, self._model.position_ranges(), self._model.speed_ranges()))

    @property
    def geoms(self) -> list[GeomInfo]:
        """Each geom's `name`, `type`, `bodyid`, `size` and `can_collide`."""
        colliding = {geom for pair in self._model.pairs for geom in (pair.first, pair.second)}
        return [GeomInfo(x.name, x.kind, x.body, x.size, i in colliding) for i, x in enumerate(self._model.geoms)]

    @property
    def sites(self) -> list[SiteInfo]:
        """Each site's `name`, `bodyid` and `size`. An older run's model has only the size of "target"."""
        return [SiteInfo(x.name, x.body, x.size) for x in self._model.sites]

    @property
    def sensors(self) -> list[SensorInfo]:
        """Each named sensor's `name`, `type`, `objname`, `is_plain` and `in_body_frame`.

        `objname` is that of its joint, body, geom or site. A plain sensor is simulated, and has no cutoff or reference
        frame. `in_body_frame` says whether its frame is its body's own.
        """
        return [_sensor_info(self._model, x) for x in self._model.sensors]

    @property
    def cameras(self) -> list[str]:
        """Each camera's name."""
        return [x.name for x in self._visuals().cameras]

    @property
    def lights(self) -> list[str]:
        """Each light's name. The headlight is not among them."""
        return [x.name for x in self._visuals().lights]

    def array(self, name: str) -> np.ndarray:
        """A copy of an array that an env's field of the same name can replace, such as "body_mass".

        The columns that have no effect hold MuJoCo's defaults, whatever the model's file says. They are those after
        the first in `geom_friction`, and after the third in `actuator_biasprm`. In `actuator_gainprm` they are those
        after the first, or after the third for an affine gain.
        """
        if name in VISUAL_ARRAYS:
            return visual_array(self._visuals(), name)
        if name not in ARRAYS:
            hint = suggestion(str(name), [*ARRAYS, *VISUAL_ARRAYS])
            raise ValueError(f"{name!r} is not an array that can be replaced. {hint}")
        if np.isnan(array := own_array(self._model, name)).any():
            raise ValueError(f"This model is from an older run, which did not store {name}. Load it from its XML file.")
        return array

    def body(self, name: str) -> BodyInfo:
        """The body of this name."""
        return self.bodies[id_of("body", name, self.bodies)]

    def joint(self, name: str) -> JointInfo:
        """The joint of this name."""
        return self.joints[id_of("joint", name, self.joints)]

    def geom(self, name: str) -> GeomInfo:
        """The geom of this name."""
        return self.geoms[id_of("geom", name, self.geoms)]

    def site(self, name: str) -> SiteInfo:
        """The site of this name."""
        return self.sites[id_of("site", name, self.sites)]


def info_with_visuals(model: Model, visuals: Callable[[], Visuals]) -> ModelInfo:
    """The visuals are read only if they are asked for."""
    info = ModelInfo(model)
    info._visuals = visuals
    return info


def id_of(kind: str, part: str | int, parts: Sequence[Any]) -> int:
    """The id of a part that is given by its name or by that id."""
    if not isinstance(part, str):
        if operator.index(part) not in range(len(parts)):
            raise ValueError(f"The model has no {kind} {part}. Give a name, or an id from 0 to below {len(parts)}.")
        return operator.index(part)
    if not part or part not in (names := [each.name for each in parts]):
        raise ValueError(f"The model has no {kind} {part!r}. {suggestion(part, [x.name for x in parts if x.name])}")
    return names.index(part)


def _joint_info(joint: Joint, positions: range, dofs: range) -> JointInfo:
    loss = joint.friction_loss.force if joint.friction_loss else 0.0
    starts = positions.start, dofs.start
    return JointInfo(joint.name, joint.kind, *starts, joint.span, joint.damping, loss, joint.anchor, joint.body)


def _sensor_info(model: Model, sensor: Sensor) -> SensorInfo:
    is_plain = not (sensor.cutoff or sensor.reference or sensor.refusal)
    if (frame := sensor.place) is None:
        joint = model.joints[sensor.subject].name if sensor.kind.startswith(("joint", "ball")) else ""
        return SensorInfo(sensor.name, sensor.kind, joint, is_plain, in_body_frame=False)
    body = model.bodies[frame.body]
    is_bodys = np.allclose(frame.position + frame.orientation, body.position + body.orientation, rtol=0, atol=1e-9)
    return SensorInfo(sensor.name, sensor.kind, frame.name, is_plain, is_bodys)
