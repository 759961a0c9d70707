"""From the fields with which a task varies its model to the engine's `Variation`, with their checks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.fields import require
from jaxenv.core.struct import Struct, is_traced
from jaxenv.physics.math.space import Quaternion, Vec3
from jaxenv.physics.mujoco.model import Body, Model
from jaxenv.physics.mujoco.parameters import Scales, Values, gain_columns, own_values
from jaxenv.physics.mujoco.sensors.kinds import INERTIAL

Rule = tuple[str, Callable[[np.ndarray], Any]]  # What a field must be, and the test of that.

ARRAYS = (*Values._fields, "hfield_data")  # Those of MuJoCo's model that a task's field can replace.
_FINITE: Rule = "finite", np.isfinite
_POSITIVE: Rule = "positive and finite", lambda x: (x > 0) & (x < np.inf)
_NOT_NEGATIVE: Rule = "finite and not negative", lambda x: (x >= 0) & (x < np.inf)
_SCALE_RULES = Scales(gravity=_FINITE, mass=_POSITIVE, friction=_NOT_NEGATIVE, damping=_NOT_NEGATIVE, gear=_FINITE)
_NOT_NEGATIVE_VALUES = (
    *("body_mass", "body_inertia", "geom_friction", "jnt_stiffness"),
    *("dof_armature", "dof_frictionloss", "dof_damping"),
)
_NUM_PARAMETERS = 10  # Of an actuator's gain or bias.
_OTHER_FRICTIONS = 0.005, 0.0001  # MuJoCo's defaults, for torsion and rolling.
_ROUNDING = 1e-6  # Of a value that has been in float32.


def own_array(model: Model, name: str) -> np.ndarray:
    """The model's value of one of the `ARRAYS`, in MuJoCo's shape.

    A model does not keep the columns that have no effect, so those have MuJoCo's defaults. What an older run's model
    lacks is NaN.
    """
    if name == "body_ipos":
        return np.array(list(map(_body_ipos, model.bodies)))
    if name == "hfield_data":
        return np.frombuffer(b"".join(field.data for field in model.heightfields), np.float32).copy()
    own = np.array(getattr(own_values(model), name), float)
    if name == "geom_friction":
        return np.hstack([own.T, np.tile(_OTHER_FRICTIONS[len(own) - 1 :], (len(model.geoms), 1))])
    if (columns := _columns(model).get(name)) is None:
        return own
    array = np.zeros((len(own), _NUM_PARAMETERS))
    array[:, columns] = own.reshape(array[:, columns].shape)
    return array


def _columns(model: Model) -> dict[str, slice]:
    """Those that have an effect."""
    return {"actuator_gainprm": slice(gain_columns(model)), "actuator_biasprm": slice(3)}


def as_arrays(env: Struct, names: Iterable[str]) -> dict[str, Any]:
    """Those of these fields that are set, with lists and whole numbers turned into arrays of floats."""
    return {name: _as_array(name, getattr(env, name)) for name in names if getattr(env, name) is not None}


def _as_array(name: str, value: Any) -> Any:
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jnp.floating):
        return value
    try:
        return (jnp if is_traced(value) else np).array(value, float)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array of numbers, but is {value!r:.200}.") from None


def scales_from(model: Model, factors: Mapping[str, Any]) -> Scales:
    shapes = _scale_shapes(model)._asdict().items()
    scales = Scales(*(jnp.broadcast_to(factors[f"{name}_scale"], shape) for name, shape in shapes))
    friction = factors["friction_scale"]
    of_world = 1.0 if np.ndim(friction) else friction  # One number scales the floor too.
    return scales._replace(friction=jnp.append(of_world, scales.friction))


def values_from(env: Struct, model: Model) -> Values:
    arrays = {name: jnp.asarray(getattr(env, name), float) for name in Values._fields if getattr(env, name) is not None}
    if "geom_friction" in arrays:
        arrays["geom_friction"] = arrays["geom_friction"].T[: model.num_frictions()]
    columns = _columns(model)
    return Values(**{name: x[:, columns[name]] if name in columns else x for name, x in arrays.items()})


def check_variation(env: Struct, model: Model) -> None:
    for name, shape, rule in zip(Scales._fields, _scale_shapes(model), _SCALE_RULES, strict=True):
        if (given := np.shape(getattr(env, f"{name}_scale"))) not in ((), shape):
            raise ValueError(f"{name}_scale must be one number or have shape {shape}, but has {given}.")
        require(env, [f"{name}_scale"], *rule)
    for name in (name for name in ARRAYS if getattr(env, name) is not None):
        if name in model.without_effect:
            raise ValueError(f"{name} would have no effect, since the model's <flag> turns it off. Leave it out.")
        if (given := np.shape(getattr(env, name))) != (shape := own_array(model, name).shape):
            raise ValueError(
                f"{name} must have shape {shape}, as in MuJoCo, but has shape {given}. "
                f"env.model_info.array({name!r}) gives the model's own."
            )
        for rule in _rules(model, name):
            require(env, [name], *rule)


def _rules(model: Model, name: str) -> Iterator[Rule]:
    """Beside what MuJoCo needs, they refuse what the loader would, and what would have no effect."""
    own = own_array(model, name)

    def zero(mask: Any, place: str) -> Rule:
        return f"zero {place}", lambda x: (x == 0) | ~_for_entries(mask, own)

    def unchanged(mask: Any, place: str) -> Rule:
        slack = _ROUNDING * (1 + abs(own))
        return f"the model's own {place}", lambda x: (abs(x - own) <= slack) | ~_for_entries(mask, own)

    yield _NOT_NEGATIVE if name in _NOT_NEGATIVE_VALUES else _FINITE
    match name:
        case "body_mass":
            yield zero(np.arange(len(own)) == 0, "for the world, which is body 0")
            yield "positive for each body that has mass in the model", lambda x: (x > 0) | (own == 0)
        case "body_ipos":
            yield zero(np.arange(len(own)) == 0, "for the world, which is body 0")
            yield unchanged(
                _sensed_at_center(model), "for a body with a frame sensor at its centre of mass (use a site)"
            )
        case "dof_frictionloss":
            yield zero(_in_quaternion_joints(model, model.speed_ranges()), "in ball and free joints")
        case "dof_armature" | "dof_damping":
            last = _last_of_each_spin(model)
            yield "the same for the three axes about which a ball or free joint turns", lambda x: x == x[last]
        case "actuator_biasprm":
            yield zero(~own.any(axis=1), "for an actuator that has no bias in the model")
            rule = "zero or negative in column 2, which holds -kv (MuJoCo takes a positive number for a dampratio)"
            yield rule, lambda x: (x[:, 2] <= 0) | (own[:, 2] > 0)
        case "body_inertia":
            yield "positive where it is in the model", lambda x: (x > 0) | (own == 0)
        case "jnt_stiffness":
            yield zero([joint.kind == "free" for joint in model.joints], "for a free joint")
        case "qpos0":
            is_start = _in_quaternion_joints(model, model.position_ranges())
            yield unchanged(is_start, "in ball and free joints (a reset chooses where they start)")
        case "wrap_prm":
            yield unchanged([bool(x.sites) for x in model.tendons for _ in x.wrap_prm()], "for a spatial tendon")


def _for_entries(mask: Any, array: np.ndarray) -> np.ndarray:
    """A mask of the array's entries or of its rows, in a shape that broadcasts to it."""
    return np.expand_dims(np.array(mask, bool), tuple(range(np.ndim(mask), array.ndim)))


def _in_quaternion_joints(model: Model, ranges: list[range]) -> np.ndarray:
    return np.repeat([joint.has_quaternion for joint in model.joints], list(map(len, ranges)))


def _last_of_each_spin(model: Model) -> np.ndarray:
    """For each of a spin's three dofs the last of them, and for any other dof itself."""
    last = np.arange(model.num_dofs())
    for joint, dofs in zip(model.joints, model.speed_ranges(), strict=True):
        if joint.has_quaternion:
            last[dofs[-3:]] = dofs[-1]
    return last


def _sensed_at_center(model: Model) -> list[bool]:
    """Flag the bodies whose inertial frame a sensor may mean. An older run's model has a fixed place without a size."""
    sensors = [sensor for sensor in model.sensors if sensor.kind.startswith("frame")]
    frames = [
        x
        for sensor in sensors
        for x in (sensor.place, sensor.reference)
        if x and x.kind != INERTIAL and not any(x.size)
    ]
    return [any((x.body, x.position) == (i, body.center) for x in frames) for i, body in enumerate(model.bodies)]


def _scale_shapes(model: Model) -> Scales:
    bodies, joints, actuators = ((len(x),) for x in (model.bodies[1:], model.joints, model.actuators))
    return Scales(gravity=(), mass=bodies, friction=bodies, damping=joints, gear=actuators)


def _body_ipos(body: Body) -> list[float]:
    return list(Quaternion.of(body.orientation).axes().undo(Vec3(*body.center) - Vec3(*body.position)))
