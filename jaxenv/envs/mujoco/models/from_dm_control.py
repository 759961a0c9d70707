"""The Control Suite's models as they are stored, without what their tasks do not use."""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np
from dm_control import suite
from dm_control.suite import common, manipulator

from jaxenv.envs.mujoco.models import load_model
from jaxenv.envs.mujoco.models.stand_ins import with_stand_ins
from jaxenv.physics.mujoco.loader.visuals import read_visuals
from jaxenv.physics.mujoco.model import Model

_USUAL_TASKS = {"swimmer6": ("swimmer", "swimmer6"), "swimmer15": ("swimmer", "swimmer15")}
_USUAL_TASKS |= {"lqr_2_1": ("lqr", "lqr_2_1"), "lqr_6_2": ("lqr", "lqr_6_2"), "quadruped": ("quadruped", "run")}
_USUAL_TASKS |= {"dog": ("dog", "run")}  # The floor of the fastest task is the largest.
_OUT_OF_THE_FINGERS_REACH = "ground", "proximal_decoration", "proximal", "spinner_decoration"
_MOVED_BY_A_RESET = "target_ball", "target_peg", "cup", "slot"
_WITH_SENSORS = "finger", "hopper", "manipulator", "stacker", "quadruped", "dog"
_OF_FORCES = "touch", "accelerometer", "force", "torque"  # The tasks work out the other kinds from the pose.
_TAN = 0.7, 0.5, 0.3, 1  # That of the suite's other bodies.


def from_dm_control(name: str) -> Model:
    """The name is a domain, or a domain and a task. The springs of lqr are those of the seed 0."""
    domain, task = _USUAL_TASKS.get(name) or next(x for x in suite.ALL_TASKS if name in (x[0], "_".join(x)))
    if domain == "manipulator":
        m = _with_mocap_goals(*manipulator.make_model(use_peg="peg" in task, insert="insert" in task))
    else:
        m = suite.load(domain, task, task_kwargs={"random": 0}).physics.model.ptr
    if domain == "finger":  # Its elliptic cones become wedges, and its two cylinders touch nothing.
        m.opt.cone = 0
        for geom in map(m.geom, _OUT_OF_THE_FINGERS_REACH):
            geom.contype = geom.conaffinity = 0
    collides = (m.geom_contype | m.geom_conaffinity) != 0
    visuals = read_visuals(m)
    if domain == "dog":  # Rays meet the shapes that collide.
        hidden = collides & (m.geom_group > 2)
        m.geom_group[hidden], m.geom_rgba[hidden] = 0, _TAN
    sources = [common.read_model(f"{domain}.xml"), *common.ASSETS.values()]
    model = with_stand_ins(load_model(m)._replace(visuals=visuals), sources)
    sensors = [sensor for sensor in model.sensors if sensor.kind in _OF_FORCES and domain in _WITH_SENSORS]
    model = model._replace(sensors=tuple(sensors), flat_cones=domain == "finger")
    return _with_only_geoms(model, np.flatnonzero(collides).tolist()) if domain == "dog" else model


def _with_mocap_goals(xml: bytes, assets: dict[str, bytes]) -> Any:
    """dm_control moves these bodies by editing the model."""
    text = xml.decode()
    for body in _MOVED_BY_A_RESET:
        text = text.replace(f'<body name="{body}"', f'<body name="{body}" mocap="true"')
    return mujoco.MjModel.from_xml_string(text, assets)


def _with_only_geoms(model: Model, kept: Collection[int]) -> Model:
    ids: dict[Any, Any] = {old: new for new, old in enumerate(kept)} | {None: None}
    pairs = (x._replace(first=ids[x.first], second=ids[x.second], leader=ids[x.leader]) for x in model.pairs)
    return model._replace(geoms=tuple(model.geoms[i] for i in kept), pairs=tuple(pairs))
