"""The numbers of a model that may differ between instances. One that nothing varies stays known while tracing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import is_differentiated
from jaxenv.physics.math.scalars import Scalar, times
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.model import WORLD, Model, Pair

FRICTION_MIXES: dict[str, Any] = {"max": jnp.maximum, "min": jnp.minimum, "geometric": lambda a, b: jnp.sqrt(a * b)}


class Scales(NamedTuple):
    """Factors on the model's values, or on those that replace them."""

    gravity: Any
    mass: Any  # For each body but the world. Its inertia scales too.
    friction: Any  # For each body, the world included.
    damping: Any  # For each joint.
    gear: Any  # For each actuator.

    @classmethod
    def ones(cls, model: Model) -> "Scales":
        counts = len(model.bodies) - 1, len(model.bodies), len(model.joints), len(model.actuators)
        return cls(1.0, *([1.0] * count for count in counts))


class Values(NamedTuple):
    """Arrays of `mjModel` in place of the model's own, without the columns that have no effect. None keeps those."""

    gravity: Any = None
    body_mass: Any = None
    body_ipos: Any = None
    geom_friction: Any = None  # Its columns, as rows.
    dof_armature: Any = None
    dof_frictionloss: Any = None
    dof_damping: Any = None
    actuator_gainprm: Any = None  # The first column, or three if the model has an affine gain.
    actuator_biasprm: Any = None  # The first three.
    qpos0: Any = None
    body_inertia: Any = None
    jnt_stiffness: Any = None
    wrap_prm: Any = None  # Only the coefficients of fixed tendons have an effect.


def own_values(model: Model) -> Values:
    """Return the model's own, but for `body_ipos`, since it has the centres of mass in the world's frame."""
    return Values(
        gravity=model.gravity,
        body_mass=[body.mass for body in model.bodies],
        geom_friction=[
            [(x.friction, *x.turning_friction)[i] for x in model.geoms] for i in range(model.num_frictions())
        ],
        dof_armature=_for_each_dof(model, [joint.armature for joint in model.joints]),
        dof_frictionloss=_for_each_dof(
            model, [x.friction_loss.force if x.friction_loss else 0.0 for x in model.joints]
        ),
        dof_damping=_for_each_dof(model, [joint.damping for joint in model.joints]),
        actuator_gainprm=[(x.gain, *x.gain_slopes, 0.0, 0.0)[: gain_columns(model)] for x in model.actuators],
        actuator_biasprm=[actuator.bias for actuator in model.actuators],
        qpos0=[x for joint in model.joints for x in joint.reference],
        body_inertia=[body.moments for body in model.bodies],
        jnt_stiffness=[joint.stiffness for joint in model.joints],
        wrap_prm=[x for tendon in model.tendons for x in tendon.wrap_prm()],
    )


def gain_columns(model: Model) -> int:
    return 3 if any(actuator.gain_slopes for actuator in model.actuators) else 1


class Parameters:
    """What the engine uses. `values` has the model's own where none are given."""

    def __init__(self, model: Model, scales: Scales, given: Values, pair_friction: Any = None) -> None:
        self._model, self.scales = model, scales
        self._of_pairs = dict(zip((x for x in model.pairs if x.is_explicit), pair_friction or (), strict=False))
        if is_differentiated():
            given = given._replace(
                dof_armature=_alike_in_spins(model, given.dof_armature),
                dof_damping=_alike_in_spins(model, given.dof_damping),
            )
        self.values = Values(*(own if x is None else x for own, x in zip(own_values(model), given, strict=True)))

    def gravity(self) -> Vec3:
        return Vec3(*self.values.gravity) * self.scales.gravity

    def mass_scale(self, body: int) -> Scalar:
        return self.scales.mass[body - 1] if body else 1.0

    def mass(self, body: int) -> Scalar:
        return times(self.values.body_mass[body], self.mass_scale(body))

    def dampings(self) -> list[Scalar]:
        return list(map(times, self.values.dof_damping, _for_each_dof(self._model, self.scales.damping)))

    def coefficients(self, tendon: int) -> Sequence[Scalar]:
        """Return a fixed tendon's."""
        start = sum(len(earlier.wrap_prm()) for earlier in self._model.tendons[:tendon])
        return list(self.values.wrap_prm[start:][: len(self._model.tendons[tendon].joints)])

    def frictions(self, pair: Pair, count: int) -> list[Scalar]:
        """Return the first few of a contact's frictions against sliding, torsion and rolling."""
        return [self._friction(pair, column) for column in range(count)]

    def _friction(self, pair: Pair, column: int) -> Scalar:
        """As `mj_contactParam` mixes it. It has no meaning if the contact's condim lacks it."""
        model, geoms, surface = self._model, (pair.first, pair.second), self._model.surfaces[pair.surface]
        of_pair = self._of_pairs.get(pair, (surface.friction or 0.0, *surface.turning_friction, 0.0, 0.0))[column]
        own = [self.values.geom_friction[column][i] for i in geoms]
        if pair.is_explicit:  # The geoms' own do not count, but the factors of those that move do.
            own = [of_pair if model.link_of_geom(i) != WORLD else 0.0 for i in geoms]
        elif own[0] is None:  # An older run's model has only the pair's, which counts as that of the bodies.
            own = [of_pair if model.geoms[i].body else 0.0 for i in geoms]
        scaled = [times(self.scales.friction[model.geoms[i].body], x) for i, x in zip(geoms, own, strict=True)]
        if pair.leader is not None:
            return scaled[geoms.index(pair.leader)]
        return FRICTION_MIXES["max" if pair.is_explicit else model.fricmix](*scaled)


def _alike_in_spins(model: Model, by_dof: Sequence[Scalar] | None) -> list[Scalar] | None:
    """The three values of a spin must be equal. With their mean in their place, a step along a gradient keeps that."""
    if by_dof is None:
        return None
    values = list(by_dof)
    for joint, dofs in zip(model.joints, model.speed_ranges(), strict=True):
        if joint.has_quaternion:
            spin = slice(dofs.stop - 3, dofs.stop)
            values[spin] = [sum(values[spin]) / 3] * 3
    return values


def _for_each_dof(model: Model, by_joint: Sequence[Scalar]) -> list[Scalar]:
    return [value for value, dofs in zip(by_joint, model.speed_ranges(), strict=True) for _ in dofs]
