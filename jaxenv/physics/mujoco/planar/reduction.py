"""From a model to its plane."""

import functools
from typing import NoReturn

import numpy as np

from jaxenv.physics.mujoco.fluid import drag_of
from jaxenv.physics.mujoco.model import WORLD, Body, Geom, Model, Numbers, Pair, UnsupportedModelError
from jaxenv.physics.mujoco.planar import model as planar
from jaxenv.physics.space import Quaternion
from jaxenv.physics.vectors import ZERO, Vec

_X, _Y, _Z = np.eye(3)
_TOLERANCE = 1e-9
_ROUND = ("sphere", "capsule")


@functools.cache
def reduce(model: Model) -> planar.PlanarModel:
    """It refuses a model that could leave its plane."""
    return _Reduction(model).result()


def _refuse(feature: str) -> NoReturn:
    raise UnsupportedModelError(feature, "jaxenv's planar engine", "build the task on jaxenv.mujoco, ")


def _axes(orientation: Numbers) -> np.ndarray:
    """One in each row."""
    return np.array([list(axis) for axis in Quaternion.of(orientation).axes()])


def _half_axis(geom: Geom) -> np.ndarray:
    return np.array(_axes(geom.orientation)[2] * geom.size[1] * (geom.kind == "capsule"))


class _Reduction:
    def __init__(self, model: Model) -> None:
        if any(joint.has_quaternion for joint in model.joints):
            _refuse("free or ball joints")
        self.model = model
        self.up = next((up for up in (_Z, _Y) if self._joints_stay_in_plane(np.cross(_X, up))), None)
        if self.up is None:
            _refuse("joints that leave the x-z plane or the x-y plane")
        self.normal = np.cross(_X, self.up)

    def result(self) -> planar.PlanarModel:
        model = self.model
        floors = {model.geoms[pair.first].position[2] for pair in model.floor_pairs()}
        if len(floors) > 1:
            _refuse("several floors")
        if floors and self.up is not _Z:
            _refuse("contact with a plane that is not a level floor under the x-z plane")
        markers = [self._marker(body.name, i, body.position) for i, body in enumerate(model.bodies) if i]
        return planar.PlanarModel(
            source=model,
            gravity=self._flat(np.array(model.gravity)),
            floor_height=next(iter(floors), None),
            links=tuple(map(self._link, range(len(model.joints)))),
            bodies=tuple(map(self._body, range(1, len(model.bodies)))),
            floor_contacts=tuple(each for pair in model.floor_pairs() for each in self._floor_contacts(pair)),
            pair_contacts=tuple(map(self._pair_contact, model.body_pairs())),
            markers=(*markers, *(self._marker(*site) for site in model.sites)),
            capsules=tuple(self._capsule(geom) for geom in model.geoms if geom.kind in _ROUND),
        )

    def _joints_stay_in_plane(self, normal: np.ndarray) -> bool:
        """A hinge's axis must be the normal, and a slide's at right angles to it."""
        tilts = (np.cross(x.axis, normal) if x.kind == "hinge" else normal @ x.axis for x in self.model.joints)
        return all(np.linalg.norm(tilt) < _TOLERANCE for tilt in tilts)

    def _flat(self, vector: np.ndarray) -> Vec:
        """Rounding noise becomes an exact zero, which costs nothing to multiply by."""
        return Vec(*(float(x) if abs(x) > 1e-15 else 0.0 for x in (vector @ _X, vector @ self.up)))

    def _origin(self, link: int) -> np.ndarray:
        """A slide has no place of its own, and takes that of its body's last joint."""
        if link == WORLD:
            return np.zeros(3)
        joint = self.model.joints[link]
        return np.array(self.model.joints[link if joint.kind == "hinge" else self._link_of(joint.body)].anchor)

    def _link_of(self, body: int) -> int:
        return self.model.joint_that_carries(body)

    def _local(self, link: int, place: Numbers | np.ndarray) -> Vec:
        return self._flat(place - self._origin(link))

    def _marker(self, name: str, body: int, place: Numbers) -> planar.Marker:
        return planar.Marker(name, self._link_of(body), self._local(self._link_of(body), place))

    def _link(self, i: int) -> planar.Link:
        joint, parent = self.model.joints[i], self.model.joint_before(i)
        return planar.Link(
            parent=parent,
            offset=self._local(parent, self._origin(i)),
            turn=float(np.sign(self.normal @ joint.axis)) if joint.kind == "hinge" else 0.0,
            slide=ZERO if joint.kind == "hinge" else self._flat(np.array(joint.axis)),
            reference=joint.reference[0],
            limit=joint.limit,
        )

    def _body(self, i: int) -> planar.Body:
        link, body = self._link_of(i), self.model.bodies[i]
        inertia = float((_axes(body.principal_axes) @ self.normal) ** 2 @ body.moments)
        return planar.Body(link, self._local(link, body.center), body.mass, inertia, self._drag(body), body.only_slides)

    def _drag(self, body: Body) -> planar.Drag | None:
        if (drag := drag_of(self.model, body)) is None:
            return None
        axes = _axes(body.principal_axes)
        along, across, out = np.argsort(np.abs(axes @ self.normal))
        if abs(axes[across] @ self.normal) > _TOLERANCE:
            _refuse("a body in a fluid whose principal axes are tilted out of the plane")
        return planar.Drag(self._flat(axes[along]), drag.along[along], drag.along[across], drag.about[out])

    # Contacts.

    def _capsule(self, geom: Geom) -> planar.Capsule:
        link, half = self._link_of(geom.body), _half_axis(geom)
        start, end = (self._local(link, geom.position + offset) for offset in (-half, half))
        return planar.Capsule(link, start, end, geom.size[0])

    def _collider(self, i: int) -> planar.Capsule:
        geom = self.model.geoms[i]
        if geom.kind not in _ROUND:
            _refuse(f"a {geom.kind} that can collide (geom {geom.name or i})")
        if abs(_half_axis(geom) @ self.normal) > _TOLERANCE:
            _refuse(f"a capsule that can collide and leaves the plane (geom {geom.name or i})")
        return self._capsule(geom)

    def _floor_contacts(self, pair: Pair) -> list[planar.FloorContact]:
        capsule, (softness, friction) = self._collider(pair.second), self.model.surfaces[pair.surface]
        body, ends = self.model.geoms[pair.second].body - 1, dict.fromkeys((capsule.start, capsule.end))
        return [planar.FloorContact(body, end, capsule.radius, friction, softness) for end in ends]

    def _pair_contact(self, pair: Pair) -> planar.PairContact:
        capsules, geoms = tuple(map(self._collider, pair[:2])), [self.model.geoms[i] for i in pair[:2]]
        softness, friction = self.model.surfaces[pair.surface]
        if friction is not None:
            _refuse("friction between two bodies (give their geoms condim 1)")
        if np.ptp([self.normal @ geom.position for geom in geoms]) > _TOLERANCE:
            _refuse("geoms that can collide and lie in different planes")
        if WORLD in (capsule.link for capsule in capsules):
            _refuse("contact with a fixed geom other than the floor")
        return planar.PairContact(tuple(geom.body - 1 for geom in geoms), capsules, softness)
