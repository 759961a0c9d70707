"""Each stage of the engine against what MuJoCo's data holds after `mj_forward`, in float64."""

import functools

import jax
import mujoco
import numpy as np
import pytest

from jaxenv.mujoco import load_model
from jaxenv.physics.kernel import physics_kernel
from jaxenv.physics.mujoco.constraint.invweight import invweights
from jaxenv.physics.mujoco.constraint.solver import Solver
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.mujoco.readings import shapes_of_readings
from jaxenv.physics.mujoco.smooth.forces import Dynamics, link_masses, smooth_dynamics
from jaxenv.physics.mujoco.smooth.joints import armatures
from jaxenv.physics.mujoco.smooth.kinematics import link_frames, to_body_axes
from jaxenv.physics.mujoco.smooth.tree import tree_of
from jaxenv.physics.mujoco.step import Engine
from tests.envs.real_mujoco import real_env, real_steps, saturated_actions
from tests.helpers import close, slow_but

CAPACITY = 16


@pytest.fixture(params=slow_but(["Ant-v5", "HumanoidStandup-v5"], ["Ant-v5"]))
def env_id(request):
    with jax.enable_x64(True):
        yield request.param


@functools.cache
def case_of(env_id):
    """The model, unit scales, 100 rows of (qpos, qvel, action), and MuJoCo's data for each."""
    env = real_env(env_id)
    real, datas = real_steps(env, saturated_actions, 100, stop_when_done=False), []
    rows = real["qpos"], real["qvel"], real["action"].astype(float)
    for row in zip(*rows, strict=True):
        datas.append(data := mujoco.MjData(env.model))
        data.qpos, data.qvel, data.ctrl = row
        mujoco.mj_forward(env.model, data)
    counts = (), env.model.nbody - 1, env.model.nbody, env.model.njnt, env.model.nu
    return load_model(env.model), Scales(*map(np.ones, counts)), rows, datas


def in_a_kernel(stage, env_id):
    model, scales, rows, _ = case_of(env_id)
    return jax.device_get(jax.jit(jax.vmap(lambda *row: physics_kernel(stage, model)(scales, *row)))(*rows))


def theirs(env_id, name):
    return np.array([getattr(data, name) for data in case_of(env_id)[-1]])


def test_kinematics(env_id):
    model, scales, rows, _ = case_of(env_id)
    names = [name for name in shapes_of_readings(model) if name != "cfrc_ext"]
    read = functools.partial(Engine(model).read, names, scales, wrenches=np.zeros((len(model.bodies), 6)))
    for name, ours in jax.jit(jax.vmap(read))(*rows).items():
        close(ours.reshape(theirs(env_id, name).shape), theirs(env_id, name), 1e-12)


def bias_forces(model, scales, qpos, qvel, controls):
    tree, idle = tree_of(model), Dynamics([], armatures(model), [0.0] * len(qvel))
    frames = link_frames(tree, qpos, qvel)
    return (to_body_axes(tree, frames, smooth_dynamics(tree, scales, link_masses(tree, scales), frames, idle).forces),)


def test_bias_forces(env_id):
    close(-in_a_kernel(bias_forces, env_id)[0], theirs(env_id, "qfrc_bias"), 1e-10)


def one_evaluation(model, scales, qpos, qvel, controls):
    capacity = CAPACITY * bool(model.body_pairs())
    solver = Solver(tree_of(model), capacity, scales, invweights(model, scales), controls)
    qacc, last = solver.accelerate(qpos, qvel, solver.start(qpos, qvel))
    rows, between = last.rows, [np.inf] * CAPACITY
    if capacity:
        (contacts, _), count = rows.general.contacts
        between = [jax.numpy.where(i < count, contacts.dist[i], np.inf) for i in range(CAPACITY)]
    return qacc, [*jax.numpy.unstack(rows.floor.dists), *between]


evaluation_of = functools.cache(functools.partial(in_a_kernel, one_evaluation))


def test_contacts(env_id):
    (margin,) = {surface.solparam.margin for surface in case_of(env_id)[0].surfaces}
    datas = case_of(env_id)[-1]
    assert sum(data.ncon for data in datas) > 30
    for gaps, data in zip(evaluation_of(env_id)[1], datas, strict=True):
        close(np.sort(gaps[gaps < margin]), np.sort(data.contact.dist), 1e-12)


def test_accelerations(env_id):
    close(evaluation_of(env_id)[0], theirs(env_id, "qacc"), 1e-8)
