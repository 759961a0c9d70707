"""Reading a planar model out of MuJoCo's. Every place is measured in the reference pose."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NoReturn

import mujoco
import numpy as np

from jaxenv.physics.mujoco import model as planar
from jaxenv.physics.mujoco.model import WORLD
from jaxenv.physics.mujoco.unsupported import unsupported_features
from jaxenv.physics.vectors import ZERO, Vec

_X, _Y, _Z = np.eye(3)
_PLANE, _SPHERE, _CAPSULE = (int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("PLANE", "SPHERE", "CAPSULE"))
_TOLERANCE = 1e-9


def read(mj_model: Any) -> planar.Model:
    if features := list(unsupported_features(mj_model)):
        _refuse(" and ".join(features))
    return _Reader(mj_model).model()


def _refuse(what: str) -> NoReturn:
    raise ValueError(
        f"This model has {what}, which jaxenv's planar engine does not simulate. Take that out, or run the model in "
        "MuJoCo through jaxenv.from_gym."
    )


class _Reader:
    def __init__(self, mj_model: Any) -> None:
        self.m, self.pose = mj_model, mujoco.MjData(mj_model)
        mujoco.mj_kinematics(self.m, self.pose)
        self.is_hinge = self.m.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
        self.up = next((up for up in (_Z, _Y) if self._joints_stay_in_plane(np.cross(_X, up))), None)
        if self.up is None:
            _refuse("joints that leave the x-z plane or the x-y plane")
        self.normal = np.cross(_X, self.up)

    def model(self) -> planar.Model:
        m, floor_contacts, pair_contacts, floors = self.m, [], [], set()
        for pair in self._colliding_geoms():
            if m.geom_type[pair[0]] == _PLANE:
                floors.add(self._floor_height(pair[0]))
                floor_contacts += self._floor_contacts(*pair)
            else:
                pair_contacts.append(self._pair_contact(*pair))
        if len(floors) > 1:
            _refuse("several floors")
        markers = [self._marker(m.body(i).name, i, self.pose.xpos[i]) for i in range(1, m.nbody)]
        markers += [self._marker(m.site(i).name, m.site_bodyid[i], self.pose.site_xpos[i]) for i in range(m.nsite)]
        return planar.Model(
            timestep=float(m.opt.timestep),
            runge_kutta=bool(m.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4),
            gravity=self._flat(m.opt.gravity),
            floor_height=next(iter(floors), None),
            links=tuple(map(self._link, range(m.njnt))),
            bodies=tuple(map(self._body, range(1, m.nbody))),
            floor_contacts=tuple(floor_contacts),
            pair_contacts=tuple(pair_contacts),
            motors=tuple(map(self._motor, range(m.nu))),
            markers=tuple(markers),
            capsules=tuple(self._capsule(i) for i in range(m.ngeom) if m.geom_type[i] in (_SPHERE, _CAPSULE)),
        )

    def _joints_stay_in_plane(self, normal: np.ndarray) -> bool:
        """A hinge's axis must be the normal, and a slide's at right angles to it."""
        tilts = np.linalg.norm(np.cross(self.pose.xaxis, normal), axis=1)
        return bool(np.all(np.where(self.is_hinge, tilts, np.abs(self.pose.xaxis @ normal)) < _TOLERANCE))

    def _flat(self, vector: np.ndarray) -> Vec:
        """Rounding noise becomes an exact zero, which costs nothing to multiply by."""
        return Vec(*(float(x) if abs(x) > 1e-15 else 0.0 for x in (vector @ _X, vector @ self.up)))

    def _link_of(self, body: int) -> int:
        weld = self.m.body_weldid[body]
        return int(self.m.body_jntadr[weld] + self.m.body_jntnum[weld] - 1) if weld else WORLD

    def _origin(self, link: int) -> np.ndarray:
        """A slide has no place of its own, and takes that of its body's last joint."""
        if link == WORLD:
            return np.zeros(3)
        return np.array(self.pose.xanchor[link if self.is_hinge[link] else self._link_of(self.m.jnt_bodyid[link])])

    def _local(self, link: int, place: np.ndarray) -> Vec:
        return self._flat(place - self._origin(link))

    def _marker(self, name: str, body: int, place: np.ndarray) -> planar.Marker:
        return planar.Marker(name, self._link_of(body), self._local(self._link_of(body), place))

    def _link(self, i: int) -> planar.Link:
        m, axis, limit = self.m, self.pose.xaxis[i], None
        if m.jnt_limited[i]:
            lower, upper = m.jnt_range[i].tolist()
            if upper - lower < 2 * m.jnt_margin[i]:
                _refuse("a joint whose two limits act at once")
            limit = planar.Limit(lower, upper, self._softness(m.jnt_solref[i], m.jnt_solimp[i], m.jnt_margin[i]))
        return planar.Link(
            name=m.joint(i).name,
            parent=int(m.dof_parentid[i]),
            offset=self._local(m.dof_parentid[i], self._origin(i)),
            turn=float(np.sign(axis @ self.normal)) if self.is_hinge[i] else 0.0,
            slide=ZERO if self.is_hinge[i] else self._flat(axis),
            reference=float(m.qpos0[i]),
            armature=float(m.dof_armature[i]),
            damping=float(m.dof_damping[i]),
            stiffness=float(m.jnt_stiffness[i]),
            spring_rest=float(m.qpos_spring[i]),
            limit=limit,
        )

    def _body(self, i: int) -> planar.Body:
        link, mass, axes = self._link_of(i), float(self.m.body_mass[i]), self.pose.ximat[i].reshape(3, 3).T
        inertia = float((axes @ self.normal) ** 2 @ self.m.body_inertia[i])
        in_fluid = (self.m.opt.density > 0 or self.m.opt.viscosity > 0) and mass > 0
        drag = self._drag(axes, self.m.body_inertia[i] / mass) if in_fluid else None
        center, only_slides = self._local(link, self.pose.xipos[i]), bool(self.m.body_simple[i] == 2)
        return planar.Body(self.m.body(i).name, link, center, mass, inertia, drag, only_slides)

    def _drag(self, axes: np.ndarray, inertia_per_mass: np.ndarray) -> planar.Drag:
        """That of the box with the body's inertia."""
        order = np.argsort(np.abs(axes @ self.normal))
        if abs(axes[order[1]] @ self.normal) > _TOLERANCE:
            _refuse("a body in a fluid whose principal axes are tilted out of the plane")
        sides = np.sqrt(6 * np.maximum(inertia_per_mass.sum() - 2 * inertia_per_mass, 0))
        length, width, depth = sides[order].tolist()
        diameter, density, viscosity = float(sides.mean()), self.m.opt.density, self.m.opt.viscosity
        return planar.Drag(
            axis=self._flat(axes[order[0]]),
            viscous=3 * math.pi * diameter * viscosity,
            viscous_spin=math.pi * diameter**3 * viscosity,
            along=density * width * depth / 2,
            across=density * length * depth / 2,
            spin=density * depth * (length**4 + width**4) / 64,
        )

    def _motor(self, i: int) -> planar.Motor:
        m = self.m
        bounds = m.actuator_ctrlrange[i].tolist() if m.actuator_ctrllimited[i] else (-math.inf, math.inf)
        return planar.Motor(
            int(m.actuator_trnid[i, 0]), float(m.actuator_gear[i, 0] * m.actuator_gainprm[i, 0]), *bounds
        )

    def _softness(self, solref: np.ndarray, solimp: np.ndarray, margin: float) -> planar.Softness:
        least, most, midpoint = np.clip(solimp[[0, 1, 3]], 1e-4, 0.9999).tolist()
        time, ratio = float(max(solref[0], 2 * self.m.opt.timestep)), float(solref[1])
        spring, curve = (1 / (most * time * ratio) ** 2, 2 / (most * time)), (midpoint, max(1.0, float(solimp[4])))
        return planar.Softness(*spring, least, most, float(solimp[2]), *curve, float(margin))

    # Contacts.

    def _colliding_geoms(self) -> Iterator[list[int]]:
        """The pairs that pass MuJoCo's filters, with a plane first."""
        m = self.m
        for a, b in itertools.combinations(range(m.ngeom), 2):
            welds = m.body_weldid[m.geom_bodyid[[a, b]]]
            related = welds[0] == welds[1] or (
                welds.all() and (m.body_weldid[m.body_parentid[welds]] == welds[::-1]).any()
            )
            if not related and (m.geom_contype[a] & m.geom_conaffinity[b] or m.geom_contype[b] & m.geom_conaffinity[a]):
                yield sorted([a, b], key=lambda geom: m.geom_type[geom])

    def _capsule(self, geom: int) -> planar.Capsule:
        link, center = self._link_of(self.m.geom_bodyid[geom]), self.pose.geom_xpos[geom]
        half = self._half_axis(geom)
        ends = (self._local(link, center - half), self._local(link, center + half))
        return planar.Capsule(link, *ends, float(self.m.geom_size[geom, 0]))

    def _half_axis(self, geom: int) -> Any:
        return self.pose.geom_xmat[geom][2::3] * self.m.geom_size[geom, 1] * (self.m.geom_type[geom] == _CAPSULE)

    def _collider(self, geom: int) -> planar.Capsule:
        if self.m.geom_type[geom] not in (_SPHERE, _CAPSULE):
            kind = mujoco.mjtGeom(self.m.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
            _refuse(f"a {kind} that can collide (geom {self.m.geom(geom).name or geom})")
        if abs(self._half_axis(geom) @ self.normal) > _TOLERANCE:
            _refuse(f"a capsule that can collide and leaves the plane (geom {self.m.geom(geom).name or geom})")
        return self._capsule(geom)

    def _contact_softness(self, *geoms: int) -> planar.Softness:
        m, pair = self.m, list(geoms)
        solref, solimp = (values[pair].mean(axis=0) for values in (m.geom_solref, m.geom_solimp))
        return self._softness(solref, solimp, m.geom_margin[pair].sum())

    def _floor_height(self, plane: int) -> float:
        if self.up is not _Z or np.abs(self.pose.geom_xmat[plane][2::3] - _Z).max() > _TOLERANCE:
            _refuse("contact with a plane that is not a level floor under the x-z plane")
        return float(self.pose.geom_xpos[plane, 2])

    def _floor_contacts(self, plane: int, geom: int) -> list[planar.FloorContact]:
        capsule, softness, pair = self._collider(geom), self._contact_softness(plane, geom), [plane, geom]
        if (dimensions := self.m.geom_condim[pair].max()) > 3:
            _refuse("torsional or rolling friction (condim above 3)")
        friction = float(self.m.geom_friction[pair, 0].max()) if dimensions == 3 else None
        body, ends = int(self.m.geom_bodyid[geom]) - 1, dict.fromkeys((capsule.start, capsule.end))
        return [planar.FloorContact(body, end, capsule.radius, friction, softness) for end in ends]

    def _pair_contact(self, *geoms: int) -> planar.PairContact:
        capsules, pair = tuple(map(self._collider, geoms)), list(geoms)
        if self.m.geom_condim[pair].max() > 1:
            _refuse("friction between two bodies (give their geoms condim 1)")
        if np.ptp(self.pose.geom_xpos[pair] @ self.normal) > _TOLERANCE:
            _refuse("geoms that can collide and lie in different planes")
        if WORLD in (capsule.link for capsule in capsules):
            _refuse("contact with a fixed geom other than the floor")
        bodies = tuple(int(body) - 1 for body in self.m.geom_bodyid[pair])
        return planar.PairContact(bodies, capsules, self._contact_softness(*geoms))
