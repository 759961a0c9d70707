"""Each scale against MuJoCo with the same edit to the model, in float64."""

import copy

import jax
import mujoco
import numpy as np
import pytest

from jaxenv.envs.mujoco.stored import MujocoFamily
from jaxenv.mujoco import load_model
from tests.envs.small_models import RobotWriter, mujocos_steps
from tests.envs.test_spatial_models import FRAME_SKIP, Own, assert_near, mujocos_data, simulated
from tests.helpers import close

SLIDING = """<mujoco><option tolerance="0"/><worldbody><geom type="plane" size="9 9 1" friction=".5"/>
<body pos="0 0 .099"><joint type="slide" axis="1 0 0"/><joint type="slide"/><geom size=".1" friction=".8"/></body>
<body pos="0 0 .298"><joint type="slide" axis="1 0 0" name="x"/><joint type="slide"/><geom size=".1" friction=".2"/>
</body></worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""


def edited(model, gravity=1.0, mass=1.0, friction=1.0, damping=1.0, gear=1.0):
    model = copy.copy(model)
    model.opt.gravity[:] *= gravity
    model.body_mass[1:] *= mass
    model.body_inertia[1:] *= np.reshape(mass, (-1, 1))
    model.geom_friction[:, 0] *= np.r_[1, friction][model.geom_bodyid] if np.ndim(friction) else friction
    model.dof_damping[:] *= np.broadcast_to(damping, model.njnt)[model.dof_jntid]
    for strength in (model.actuator_gainprm, model.actuator_biasprm, model.actuator_forcerange):
        strength *= np.reshape(gear, (-1, 1))
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def slid(model, friction_scale):
    """The velocities after a step in which a ball slides on the floor, and another on it."""
    env = Own(xml_file=model, frame_skip=FRAME_SKIP, friction_scale=friction_scale, readings=())
    return simulated(env, np.zeros((1, 4)), np.array([[2.0, 0, -2, 0]]), np.zeros((1, 1))).qvel[0]


def test_a_contact_takes_the_larger_of_two_scaled_frictions():
    model = mujoco.MjModel.from_xml_string(SLIDING)
    for scale in (0.25, 2.0, *np.array([[0.25, 1], [0.75, 1], [2, 0.1], [1, 3], [1, 6], [0.25, 0.25], [0, 0.5]])):
        theirs = mujocos_data(edited(model, friction=scale), np.zeros(4), [2, 0, -2, 0], 0)
        close(slid(load_model(model), scale), theirs.qvel, 1e-4)


def test_the_model_of_an_older_run_has_no_friction_for_each_geom():
    model = load_model(mujoco.MjModel.from_xml_string(SLIDING))
    older = model._replace(geoms=tuple(geom._replace(friction=None) for geom in model.geoms))
    close(slid(older, 0.5), slid(model, 0.5))
    assert MujocoFamily().is_same(older, model)
    assert not MujocoFamily().is_same(older, load_model(mujoco.MjModel.from_xml_string(SLIDING.replace(".8", ".9"))))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_every_scale_on_a_robot_with_servos_tendons_and_sensors(seed):
    model, draw = mujoco.MjModel.from_xml_string(RobotWriter(seed).xml()), np.random.default_rng(seed)
    sizes = {"gravity": (), "mass": model.nbody - 1, "friction": model.nbody - 1, "damping": model.njnt}
    scales = {name: draw.uniform(0.5, 1.6, size) for name, size in {**sizes, "gear": model.nu}.items()}
    real = mujocos_steps(theirs := edited(model, **scales))
    rows, fields = (real["qpos"], real["qvel"], real["action"]), {f"{name}_scale": x for name, x in scales.items()}
    with jax.enable_x64(True):
        states = jax.device_get(simulated(Own(xml_file=load_model(model), frame_skip=FRAME_SKIP, **fields), *rows))
    datas = [mujocos_data(theirs, *row) for row in zip(*rows, strict=True)]
    for name in ("qvel", "subtree_com", "cinert", "cfrc_ext", "qfrc_actuator"):
        assert_near(getattr(states, name), [getattr(data, name) for data in datas], name)
    for name, ours in states.sensors.items():
        assert_near(ours, [data.sensor(name).data for data in datas], name)
