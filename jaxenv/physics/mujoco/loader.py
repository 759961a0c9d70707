"""Reading a model out of MuJoCo's, for both engines."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from jaxenv.physics.mujoco.known import unknown_features
from jaxenv.physics.mujoco.model import (
    Body,
    Geom,
    Joint,
    Limit,
    Model,
    Motor,
    Numbers,
    Pair,
    Site,
    Softness,
    Surface,
    Tendon,
    UnsupportedModelError,
)

_SIZES = {"free": (7, 6), "ball": (4, 3), "hinge": (1, 1), "slide": (1, 1)}  # In qpos and in qvel.
_COLLIDERS = ("plane", "sphere", "capsule", "cylinder")
_VISIBLE_GROUPS = 3
_FEWEST_ITERATIONS = 10


def read(mj_model: Any) -> Model:
    if features := [*unknown_features(mj_model), *_unsupported_values(mj_model)]:
        raise UnsupportedModelError(" and ".join(dict.fromkeys(features)))
    if (iterations := mj_model.opt.iterations) < _FEWEST_ITERATIONS:
        warnings.warn(
            f"This model stops MuJoCo's solver after {iterations} iterations. jaxenv solves contacts exactly, so its "
            "steps are those of MuJoCo with more.",
            stacklevel=3,
        )
    return _Reader(mj_model).model()


def _unsupported_values(m: Any) -> Iterator[str]:
    if m.opt.enableflags & ~int(mujoco.mjtEnableBit.mjENBL_ENERGY):
        yield "the option enableflags"
    if m.opt.integrator not in (mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtIntegrator.mjINT_RK4):
        yield "integrators other than Euler and RK4"
    if (m.jnt_solref <= 0).any() or (m.geom_solref <= 0).any():
        yield "a direct (negative) solref"
    if not m.nv:
        yield "no joints"


def _numbers(array: np.ndarray) -> Numbers:
    return tuple(array.tolist())


class _Reader:
    def __init__(self, mj_model: Any) -> None:
        self.m, self.pose = mj_model, mujoco.MjData(mj_model)
        mujoco.mj_kinematics(self.m, self.pose)

    def model(self) -> Model:
        m = self.m
        colliding = {pair: self._surface(*pair) for pair in self._colliding_geoms()}
        surfaces = {surface: i for i, surface in enumerate(dict.fromkeys(colliding.values()))}
        return Model(
            timestep=float(m.opt.timestep),
            runge_kutta=bool(m.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4),
            gravity=_numbers(m.opt.gravity),
            density=float(m.opt.density),
            viscosity=float(m.opt.viscosity),
            bodies=tuple(map(self._body, range(m.nbody))),
            joints=tuple(map(self._joint, range(m.njnt))),
            geoms=tuple(map(self._geom, range(m.ngeom))),
            surfaces=tuple(surfaces),
            pairs=tuple(Pair(*pair, surfaces[surface]) for pair, surface in colliding.items()),
            motors=tuple(map(self._motor, range(m.nu))),
            sites=tuple(map(self._site, range(m.nsite))),
            tendons=tuple(map(self._tendon, range(m.ntendon))),
        )

    def _orientation(self, body: int, within: np.ndarray) -> Numbers:
        mujoco.mju_mulQuat(result := np.empty(4), self.pose.xquat[body], within)
        return _numbers(result)

    def _body(self, i: int) -> Body:
        return Body(
            name=self.m.body(i).name,
            parent=int(self.m.body_parentid[i]),
            position=_numbers(self.pose.xpos[i]),
            orientation=_numbers(self.pose.xquat[i]),
            center=_numbers(self.pose.xipos[i]),
            principal_axes=self._orientation(i, self.m.body_iquat[i]),
            mass=float(self.m.body_mass[i]),
            moments=_numbers(self.m.body_inertia[i]),
            only_slides=bool(self.m.body_simple[i] == 2),
        )

    def _joint_kind(self, i: int) -> str:
        return str(mujoco.mjtJoint(self.m.jnt_type[i]).name.removeprefix("mjJNT_").lower())

    def _joint(self, i: int) -> Joint:
        m, kind = self.m, self._joint_kind(i)
        positions, speeds = (
            slice(n, n + size) for n, size in zip((m.jnt_qposadr[i], m.jnt_dofadr[i]), _SIZES[kind], strict=True)
        )
        if np.ptp(m.dof_armature[speeds]) or np.ptp(m.dof_damping[speeds]):
            raise UnsupportedModelError("a joint whose armature or damping differs between its axes")
        if kind == "free" and m.jnt_stiffness[i]:
            raise UnsupportedModelError("a spring on a free joint")
        return Joint(
            name=m.joint(i).name,
            kind=kind,
            body=int(m.jnt_bodyid[i]),
            anchor=_numbers(self.pose.xanchor[i]),
            axis=_numbers(self.pose.xaxis[i]),
            reference=_numbers(m.qpos0[positions]),
            armature=float(m.dof_armature[speeds.start]),
            damping=float(m.dof_damping[speeds.start]),
            stiffness=float(m.jnt_stiffness[i]),
            spring_rest=float(m.qpos_spring[positions.start]),
            limit=self._limit(i) if m.jnt_limited[i] and kind != "free" else None,
        )

    def _limit(self, i: int) -> Limit:
        m, (lower, upper) = self.m, self.m.jnt_range[i].tolist()
        if upper - lower < 2 * m.jnt_margin[i] and self._joint_kind(i) != "ball":
            raise UnsupportedModelError("a joint whose two limits act at once")
        return Limit(lower, upper, self._softness(m.jnt_solref[i], m.jnt_solimp[i], m.jnt_margin[i]))

    def _motor(self, i: int) -> Motor:
        m, joint = self.m, int(self.m.actuator_trnid[i, 0])
        gears = m.actuator_gear[i, : _SIZES[self._joint_kind(joint)][1]] * m.actuator_gainprm[i, 0]
        bounds = m.actuator_ctrlrange[i].tolist() if m.actuator_ctrllimited[i] else (-math.inf, math.inf)
        return Motor(joint, _numbers(gears), *bounds)

    def _site(self, i: int) -> Site:
        return Site(self.m.site(i).name, int(self.m.site_bodyid[i]), _numbers(self.pose.site_xpos[i]))

    def _tendon(self, i: int) -> Tendon:
        parts = slice(self.m.tendon_adr[i], self.m.tendon_adr[i] + self.m.tendon_num[i])
        return Tendon(tuple(self.m.wrap_objid[parts].tolist()), _numbers(self.m.wrap_prm[parts]))

    def _geom_kind(self, i: int) -> str:
        return str(mujoco.mjtGeom(self.m.geom_type[i]).name.removeprefix("mjGEOM_").lower())

    def _geom(self, i: int) -> Geom:
        m, body = self.m, int(self.m.geom_bodyid[i])
        has_own_color = m.geom_matid[i] < 0 or m.geom_rgba[i].tolist() != [0.5, 0.5, 0.5, 1]
        color = m.geom_rgba[i] if has_own_color else m.mat_rgba[m.geom_matid[i]]
        return Geom(
            name=m.geom(i).name,
            kind=self._geom_kind(i),
            body=body,
            position=_numbers(self.pose.geom_xpos[i]),
            orientation=self._orientation(body, m.geom_quat[i]),
            size=_numbers(m.geom_size[i]),
            color=_numbers(np.round(color * np.array([1, 1, 1, m.geom_group[i] < _VISIBLE_GROUPS]), 3)),
        )

    def _softness(self, solref: np.ndarray, solimp: np.ndarray, margin: float) -> Softness:
        least, most, midpoint = np.clip(solimp[[0, 1, 3]], 1e-4, 0.9999).tolist()
        time, ratio = float(max(solref[0], 2 * self.m.opt.timestep)), float(solref[1])
        spring, curve = (1 / (most * time * ratio) ** 2, 2 / (most * time)), (midpoint, max(1.0, float(solimp[4])))
        return Softness(*spring, least, most, float(solimp[2]), *curve, float(margin))

    # Contacts.

    def _colliding_geoms(self) -> Iterator[tuple[int, int]]:
        """The pairs that pass MuJoCo's filters."""
        m = self.m
        bodies, welds = m.geom_bodyid, m.body_weldid[m.geom_bodyid]
        accepts = (m.geom_contype[:, None] & m.geom_conaffinity) != 0
        is_child = (m.body_weldid[m.body_parentid[welds]][:, None] == welds) & (welds != 0)
        excluded = np.isin((bodies[:, None] << 16) + bodies, m.exclude_signature)
        apart = is_child | excluded | (welds[:, None] == welds)
        for pair in np.argwhere(np.triu((accepts | accepts.T) & ~apart & ~apart.T)).tolist():
            first, second = sorted(pair, key=lambda geom: m.geom_type[geom])
            yield first, second

    def _surface(self, *geoms: int) -> Surface:
        m, pair = self.m, list(geoms)
        self._check_shapes(*geoms)
        if (dimensions := m.geom_condim[pair].max()) > 3:
            raise UnsupportedModelError("torsional or rolling friction (condim above 3)")
        solref, solimp = (values[pair].mean(axis=0) for values in (m.geom_solref, m.geom_solimp))
        friction = float(m.geom_friction[pair, 0].max()) if dimensions == 3 else None
        return Surface(self._softness(solref, solimp, m.geom_margin[pair].sum()), friction)

    def _check_shapes(self, first: int, second: int) -> None:
        for geom in (first, second):
            if (kind := self._geom_kind(geom)) not in _COLLIDERS:
                article = "an" if kind == "ellipsoid" else "a"
                raise UnsupportedModelError(
                    f"{article} {kind} that can collide (geom {self.m.geom(geom).name or geom})"
                )
        if self._geom_kind(first) == "cylinder":
            raise UnsupportedModelError("two cylinders that can collide with each other")
        if self._geom_kind(first) == "plane" and np.abs(self.pose.geom_xmat[first][2::3] - (0, 0, 1)).max() > 1e-9:
            raise UnsupportedModelError("contact with a plane that is not a level floor")
