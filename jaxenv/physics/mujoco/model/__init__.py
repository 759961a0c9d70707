"""What a MuJoCo model consists of, and its form in JSON. Every place is in the world's frame, in the reference pose.

Bodies, joints and geoms have MuJoCo's numbers, so body 0 is the world. schema.py maps each field to its stored name.
"""

import base64
import dataclasses
import functools
import itertools
import typing
import zlib
from types import NoneType, UnionType
from typing import Any, NamedTuple

from jaxenv.physics.mujoco.model.actuation import Actuator as Actuator
from jaxenv.physics.mujoco.model.actuation import Keyframe as Keyframe
from jaxenv.physics.mujoco.model.actuation import Site as Site
from jaxenv.physics.mujoco.model.actuation import Tendon as Tendon
from jaxenv.physics.mujoco.model.constraints import EarlyStop as EarlyStop
from jaxenv.physics.mujoco.model.constraints import Equality as Equality
from jaxenv.physics.mujoco.model.constraints import FrictionLoss as FrictionLoss
from jaxenv.physics.mujoco.model.constraints import Limit as Limit
from jaxenv.physics.mujoco.model.constraints import NoSlip as NoSlip
from jaxenv.physics.mujoco.model.constraints import Numbers as Numbers
from jaxenv.physics.mujoco.model.constraints import Pair as Pair
from jaxenv.physics.mujoco.model.constraints import SolverParameters as SolverParameters
from jaxenv.physics.mujoco.model.constraints import Surface as Surface
from jaxenv.physics.mujoco.model.constraints import usual_solver_parameters as usual_solver_parameters
from jaxenv.physics.mujoco.model.geometry import Geom as Geom
from jaxenv.physics.mujoco.model.geometry import HeightField as HeightField
from jaxenv.physics.mujoco.model.geometry import Mesh as Mesh
from jaxenv.physics.mujoco.model.visuals import Visuals as Visuals

WORLD = -1  # In place of a joint, for what no joint moves.


class Joint(NamedTuple):
    name: str
    kind: str  # "free", "ball", "hinge" or "slide".
    body: int
    anchor: Numbers
    axis: Numbers
    reference: Numbers  # Its entries of qpos in the reference pose.
    armature: float
    damping: float
    stiffness: float
    spring_rest: float
    limit: Limit | None
    friction_loss: FrictionLoss | None = None
    force_range: Numbers | None = None  # Of all its actuators together.
    unenforced_range: Numbers | None = None  # If a flag disables its limit.
    actuator_gravcomp: bool = False  # Whether gravity compensation counts among its actuators' forces.

    @property
    def span(self) -> Numbers | None:
        """The range that the model gives it, even if that is not enforced."""
        return self.limit[:2] if self.limit else self.unenforced_range

    @property
    def has_quaternion(self) -> bool:
        """That is its last four entries of qpos. Its last three of qvel are then a spin, in the body's axes."""
        return self.kind in ("free", "ball")


class Body(NamedTuple):
    name: str
    parent: int
    position: Numbers
    orientation: Numbers
    center: Numbers  # Of mass.
    principal_axes: Numbers
    mass: float
    moments: Numbers
    only_slides: bool  # MuJoCo's `body_simple == 2`, for which it works out invweight0 from the mass alone.
    is_mocap: bool = False
    gravcomp: float = 0.0


class ContactQuery(NamedTuple):
    """The contacts that a sensor reports. Each side is a range of geoms, as its start and its stop."""

    first: tuple[int, ...]
    second: tuple[int, ...]
    reduce: str  # "none", "mindist", "maxforce" or "netforce".
    num: int


class Sensor(NamedTuple):
    name: str
    kind: str  # The name of its element in MJCF.
    size: int
    subject: int  # The number of its joint, tendon, actuator or body.
    place: Geom | None = None  # The frame that it is fixed to, with the shape of its site.
    reference: Geom | None = None
    cutoff: float = 0.0
    refusal: str = ""  # What about it is not simulated.
    data: tuple[str, ...] = ()  # The fields that a contact sensor or a rangefinder gives.
    query: ContactQuery | None = None


class Model(NamedTuple):
    """A MuJoCo model, as `load_model` gives it, to pass as `xml_file`.

    Its fields belong to the engine, and a release may rename them. Run folders store it under names of their own.
    """

    timestep: float
    runge_kutta: bool
    gravity: Numbers
    density: float  # Of the fluid around it.
    viscosity: float
    bodies: tuple[Body, ...]
    joints: tuple[Joint, ...]
    geoms: tuple[Geom, ...]
    surfaces: tuple[Surface, ...]
    pairs: tuple[Pair, ...]
    actuators: tuple[Actuator, ...]
    sites: tuple[Site, ...]
    tendons: tuple[Tendon, ...]
    sensors: tuple[Sensor, ...] = ()
    keyframes: tuple[Keyframe, ...] = ()
    clamps_controls: bool = True
    implicit_dampers: bool = True  # Whether an Euler step has them resist the velocity at its end.
    implicit_servos: bool = False
    flat_cones: bool = False  # Whether friction cones are wedges in the x-z plane. See `Pyramid.friction`.
    impratio: float = 1.0
    fricmix: str = "max"  # Or "min" or "geometric".
    early_stop: EarlyStop | None = None
    heightfields: tuple[HeightField, ...] = ()
    meshes: tuple[Mesh, ...] = ()
    without_effect: tuple[str, ...] = ()  # The fields of `Values` that the model's flags turn off.
    elliptic_cones: bool = False
    equalities: tuple[Equality, ...] = ()
    noslip: NoSlip | None = None
    visuals: Visuals | None = None  # None in the model that the engine is given, and in one of an older run.

    def position_ranges(self) -> list[range]:
        """Each joint's entries of qpos."""
        return _ranges([len(joint.reference) for joint in self.joints])

    def speed_ranges(self) -> list[range]:
        """Each joint's entries of qvel, which are its degrees of freedom."""
        return _ranges([len(joint.reference) - joint.has_quaternion for joint in self.joints])

    def num_dofs(self) -> int:
        return self.speed_ranges()[-1].stop

    def num_equality_rows(self) -> int:
        return sum(x.num_rows for x in self.equalities)

    def num_frictions(self) -> int:
        """The columns of `geom_friction` that have an effect."""
        return 3 if any(x.turning_friction for x in self.surfaces) else 1

    def joint_that_carries(self, body: int) -> int:
        own = [i for i, joint in enumerate(self.joints) if joint.body == body]
        return own[-1] if own else self.joint_that_carries(self.bodies[body].parent) if body else WORLD

    def joint_before(self, joint: int) -> int:
        """The next one on the way to the world."""
        body = self.joints[joint].body
        is_first = joint == 0 or self.joints[joint - 1].body != body
        return self.joint_that_carries(self.bodies[body].parent) if is_first else joint - 1

    def subtree(self, top: int) -> range:
        """A body and all that it carries. Bodies are numbered depth first."""
        count = len(self.bodies)
        return range(top, next((i for i in range(top + 1, count) if self.bodies[i].parent < top), count))

    def link_of_geom(self, geom: int) -> int:
        return self.joint_that_carries(self.geoms[geom].body)

    def mocap_bodies(self) -> list[int]:
        return [i for i, body in enumerate(self.bodies) if body.is_mocap]

    def plane_pairs(self) -> list[Pair]:
        return [pair for pair in self.pairs if self.geoms[pair.first].kind == "plane"]

    def fixed_pairs(self) -> list[Pair]:
        """Those with a geom that no joint moves, and that is no plane."""
        return [x for x in self._pairs_that(both_move=False) if self.geoms[x.first].kind != "plane"]

    def body_pairs(self) -> list[Pair]:
        return self._pairs_that(both_move=True)

    def _pairs_that(self, both_move: bool) -> list[Pair]:
        moves = [self.joint_that_carries(body) != WORLD for body in range(len(self.bodies))]
        return [x for x in self.pairs if all(moves[self.geoms[i].body] for i in x[:2]) == both_move]


field_types = functools.cache(typing.get_type_hints)  # A model may have thousands of pairs.


def to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(zlib.compress(value)).decode()
    if dataclasses.is_dataclass(value):
        return {name: to_json(x) for name, x in vars(value).items()}
    if hasattr(value, "_asdict"):
        usual = value._field_defaults
        return {name: to_json(x) for name, x in value._asdict().items() if name not in usual or x != usual[name]}
    return [to_json(part) for part in value] if isinstance(value, tuple) else value


def from_json(stored: Any, kind: Any = Model) -> Any:
    if isinstance(kind, UnionType):
        (kind,) = set(typing.get_args(kind)) - {NoneType}
    if kind is bytes:
        return zlib.decompress(base64.b64decode(stored))
    if isinstance(stored, list) and hasattr(kind, "_fields"):  # A part in short, without the names of its fields.
        stored = dict(zip(kind._fields, stored, strict=False))
    if isinstance(stored, dict):
        kinds = field_types(kind)
        return kind(**{name: from_json(part, kinds[name]) for name, part in stored.items()})
    return tuple(from_json(part, typing.get_args(kind)[0]) for part in stored) if isinstance(stored, list) else stored


def _ranges(sizes: list[int]) -> list[range]:
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


class Cause(NamedTuple):
    """One reason for refusing a model."""

    feature: str  # It follows "This model has".
    way_out: str  # The edit that removes it, as a sentence.


class UnsupportedModelError(ValueError):
    """Its arguments are the causes."""

    @property
    def feature(self) -> str:
        return " and ".join(cause.feature for cause in self.args)

    def __str__(self) -> str:
        ways_out = " ".join(dict.fromkeys(cause.way_out for cause in self.args))
        return (
            f"This model has {self.feature}, which jaxenv does not simulate. {ways_out} "
            "Or run the model as it is in MuJoCo, through jaxenv.from_gym."
        )
