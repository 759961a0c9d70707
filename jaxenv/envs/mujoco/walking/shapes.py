"""Which geoms of a model make up a legged robot. The task brings its own ground and contacts."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from jaxenv.envs.mujoco.models import as_mj_model, load_model
from jaxenv.envs.mujoco.pictures.looks import shape_of
from jaxenv.physics.mujoco.model import WORLD, Geom, Model, Pair, Surface, Visuals, usual_solver_parameters

_AT_ORIGIN = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0)
FLOOR = Geom("floor", "plane", 0, *_AT_ORIGIN, (0.0, 0.0, 1.0), (0.8, 0.83, 0.87, 1.0), friction=1.0, group=0)
_KINDS_OF_FEET = "sphere", "capsule", "cylinder", "box"


def read_robot(source: Any) -> Model:
    """The robot in a file, on a floor. Its contacts are left out first, since the engine may not simulate them."""
    m = as_mj_model(source)
    solid = {*np.flatnonzero(m.geom_contype | m.geom_conaffinity).tolist(), *m.pair_geom1, *m.pair_geom2}
    import mujoco

    m.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    m.opt.cone, m.opt.noslip_iterations = mujoco.mjtCone.mjCONE_PYRAMIDAL, 0
    return on_a_floor(load_model(m), solid)


def on_a_floor(model: Model, solid: Collection[int]) -> Model:
    """The model's moving geoms on a new floor, which is geom 0. The solid ones that could be feet can touch it."""
    _check_drive(model)
    moving = [i for i in range(len(model.geoms)) if model.link_of_geom(i) != WORLD]
    _check_no_obstacles(model, set(solid) - set(moving))
    solid = set(solid) & set(moving) or set(moving)
    shapes = {i: shape for i in moving if (shape := _shape(model, i, solid))}
    can_touch = [n for n, i in enumerate(shapes, start=1) if i in solid and model.geoms[i].kind in _KINDS_OF_FEET]
    bare = model._replace(
        geoms=(FLOOR, *shapes.values()), heightfields=(), sensors=(), visuals=_visuals_with(model, list(shapes))
    )
    return touching_the_ground(bare, can_touch)


def _visuals_with(model: Model, kept: list[int]) -> Visuals | None:
    """The floor and these geoms get the physics' numbers. The robot's other geoms, such as its meshes, follow."""
    if (own := model.visuals) is None:
        return None
    others = [x for i, x in enumerate(own.geoms) if i not in kept and model.joint_that_carries(x.body) != WORLD]
    return dataclasses.replace(own, geoms=(shape_of(model, FLOOR), *(own.geoms[i] for i in kept), *others))


def touching_the_ground(model: Model, geoms: Collection[int]) -> Model:
    """The model with these geoms' contacts with geom 0, and no others. They have MuJoCo's default softness."""
    solparam = usual_solver_parameters(model.timestep)
    return model._replace(
        surfaces=tuple(Surface(solparam, model.geoms[geom].friction) for geom in geoms),
        pairs=tuple(Pair(0, geom, surface, leader=geom) for surface, geom in enumerate(geoms)),
        impratio=1.0,
    )


def solid_geoms(model: Model) -> set[int]:
    return {geom for pair in model.pairs for geom in (pair.first, pair.second)}


def _check_drive(model: Model) -> None:
    roots = [joint for i, joint in enumerate(model.joints) if model.joint_before(i) == WORLD]
    if [joint.kind for joint in roots] != ["free"]:
        raise ValueError("A walking task needs one robot, whose trunk has a <freejoint/>, and nothing else that moves.")
    if others := [i for i, x in enumerate(model.actuators) if x.joint is None or model.joints[x.joint].kind != "hinge"]:
        raise ValueError(f"A walking task turns hinges, but the actuators {others} are on none. Put each on a hinge.")
    if others := [i for i, x in enumerate(model.actuators) if x.activation or x.gain_slopes]:
        raise ValueError(
            f"A walking task needs plain servos or motors, but the actuators {others} have a state or a gain that "
            "varies. Make each a <position> without timeconst, or a <motor>."
        )
    if others := [i for i, x in enumerate(model.tendons) if any(y.kind in ("sphere", "cylinder") for y in x.path)]:
        raise ValueError(f"A walking task changes the geoms, but the tendons {others} wrap around some. Use sites.")


def _check_no_obstacles(model: Model, fixed: Collection[int]) -> None:
    if others := [model.geoms[i].name or str(i) for i in sorted(fixed) if not _is_level_plane(model.geoms[i])]:
        raise ValueError(
            f"A walking task brings its own ground, but this model has obstacles or terrain: {others}. "
            "Give the file of the robot alone, or take those out. For rough ground, set roughness."
        )


def _is_level_plane(geom: Geom) -> bool:
    return geom.kind == "plane" and np.allclose(geom.orientation[1:3], 0)


def _shape(model: Model, i: int, solid: Collection[int]) -> Geom | None:
    """The geom as the physics keeps it. A mesh becomes an ellipsoid, if its body has no solid geom that shows more."""
    geom = model.geoms[i]
    if geom.kind == "mesh":
        has_better = i not in solid and any(model.geoms[other].body == geom.body for other in solid)
        return None if has_better else geom._replace(kind="ellipsoid", color=(*geom.color[:3], 1.0))
    is_stand_in = i in solid and any(other.kind == "mesh" for other in model.geoms)
    return geom._replace(color=(*geom.color[:3], 1.0)) if is_stand_in else geom
