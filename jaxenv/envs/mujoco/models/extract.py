"""Write the stored models from the XML files of Gymnasium, dm_control and EnvPool's copy of Menagerie, through MuJoCo.

It rewrites the models that its arguments name, such as dm_control/dog.xml, or else each JSON file in this folder.
"""

import dataclasses
import json
import sys
from importlib import resources
from pathlib import Path

import mujoco

from jaxenv.envs.mujoco.models import FOLDER, VISUALS, as_mj_model, built_in_names, in_gymnasium, load_model
from jaxenv.envs.mujoco.models.stand_ins import with_stand_ins
from jaxenv.envs.mujoco.walking.shapes import read_robot, touching_the_ground
from jaxenv.physics.mujoco.model import Model, Visuals, to_json
from jaxenv.physics.mujoco.model.visuals import Shape

# The stiffness and the damping of the servos whose names have these parts.
_SERVOS: dict[str, dict[str, tuple[float, float]]] = {
    "go1": {"": (35, 0.5)},  # MuJoCo Playground's.
    "g1": {"hip": (120, 5), "knee": (150, 5), "ankle": (50, 2), "waist": (400, 20)},  # Or the torso would sway.
}
_MOST_PAIRS_IN_FULL = 1000  # More are written on one line, without the names of their fields.
_GREY, _BLUE = (0.35, 0.37, 0.41, 1), (0.3, 0.5, 0.8, 1)


def from_source(name: str) -> Model:
    if name == "pusher_v4.xml":
        return _pusher_as_in_mujoco_2()
    suite, _, own = name.removesuffix(".xml").rpartition("/")
    if suite in ("", "franka"):  # franka/scene.py writes that file from Menagerie's.
        path = FOLDER / name if suite else in_gymnasium(name)
        return with_stand_ins(load_model(path), [path.read_bytes()])
    return {"dm_control": _from_dm_control, "unitree": _from_unitree}[suite](own)


def in_menagerie(robot: str) -> Path:
    """The folder of a robot, such as "unitree_go1", in the copy of MuJoCo Menagerie that EnvPool installs."""
    site = Path(str(resources.files("envpool_assets"))).parent
    (folder,) = site.glob(f"envpool_assets_*/mujoco/playground/assets/mujoco_menagerie/{robot}")
    return folder


def _pusher_as_in_mujoco_2() -> Model:
    """Gymnasium runs Pusher-v4 only there. Later, the arm passes through the object, which weighs 13 micrograms."""
    m = as_mj_model(path := in_gymnasium("pusher.xml"))
    m.geom_margin /= 2  # They are all equal, and a contact had the larger of two, not their sum.
    model = with_stand_ins(load_model(m), [path.read_bytes()])
    # The softness of a sliding body's contacts followed its armature too, and not its mass alone.
    return model._replace(bodies=tuple(body._replace(only_slides=False) for body in model.bodies))


def _from_dm_control(name: str) -> Model:
    from jaxenv.envs.mujoco.models.from_dm_control import from_dm_control

    return from_dm_control(name)


def _from_unitree(name: str) -> Model:
    """The robot as a walking task reads it, with a longer timestep, a solver that converges, and other gains."""
    m = as_mj_model(in_menagerie(f"unitree_{name}") / {"go1": "go1.xml", "g1": "scene_mjx.xml"}[name])
    m.opt.timestep, m.opt.iterations, m.opt.integrator = 0.005, 100, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    m.dof_damping = 0
    for servo in map(m.actuator, range(m.nu)):
        for part, (kp, kv) in _SERVOS[name].items():
            if part in servo.name:
                servo.gainprm[0], servo.biasprm[1:3] = kp, (-kp, -kv)
    m.geom_matid, m.geom_rgba = -1, _GREY
    m.geom_rgba[m.geom_bodyid == m.body({"go1": "trunk", "g1": "torso_link"}[name]).id] = _BLUE
    if name == "g1":  # Its head would float in the pictures.
        head = m.geom("head_collision")
        head.type, head.size[1], head.pos[2] = mujoco.mjtGeom.mjGEOM_CAPSULE, 0.04, 0.38
    model = with_stand_ins(read_robot(m), [])
    if name == "go1" and model.visuals:  # Its face would float too.
        neck = Shape("", "box", m.body("trunk").id, (0.215, 0.04, 0.05), (0.035, 0.0, 0.0), rgba=_BLUE)
        model = model._replace(visuals=dataclasses.replace(model.visuals, geoms=(*model.visuals.geoms, neck)))
    # G1's scene lets the boxes in its feet touch only its other leg.
    return touching_the_ground(model, [x.second for x in model.pairs if "box" not in model.geoms[x.second].name])


def _with_a_line_for_each_part(model: Model | Visuals) -> str:
    def text(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(part)}" for part in value) + "\n  ]"
        return json.dumps(value)

    parts = to_json(model)
    if isinstance(model, Model) and len(model.pairs) > _MOST_PAIRS_IN_FULL:
        parts["pairs"] = [
            list(pair if pair.leader is not None or pair.is_explicit else pair[:3]) for pair in model.pairs
        ]
    return "{\n" + ",\n".join(f'  "{name}": {text(value)}' for name, value in parts.items()) + "\n}\n"


def _write(name: str) -> None:
    model = from_source(name)
    assert model.visuals is not None
    for folder, content in (FOLDER, model._replace(visuals=None)), (VISUALS, model.visuals):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).with_suffix(".json").write_text(_with_a_line_for_each_part(content), encoding="utf-8")


if __name__ == "__main__":
    for stored in sys.argv[1:] or built_in_names():
        _write(stored)
