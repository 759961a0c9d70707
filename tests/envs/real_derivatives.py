"""Jacobians of a step: ours, and central differences of MuJoCo's in float64. `benchmarks/` uses this too.

A Jacobian is a dict of blocks by output and input, each with a matrix for each state. So a small block that is wrong
does not hide behind a large one. A field of the model moves along a few random directions that it may take.
"""

import copy
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import jaxenv
from jaxenv.mujoco import MujocoState
from tests.envs.real_mujoco import random_actions, real_env, real_steps
from tests.envs.test_scales import edited
from tests.envs.test_spatial_models import Own

STEP = 1e-7
_DIRECTIONS = 2
_KINK = 1e-2  # The relative gap between the two one-sided differences, from which a state has no derivative.
_SMALL = 1e-2  # Of an output, or of 1. A smaller slope is measured against this, since differences have noise.


def own_value(m, name):
    if name.endswith("_scale"):
        shapes = {"gravity": (), "mass": m.nbody - 1, "friction": m.nbody - 1, "damping": m.njnt, "gear": m.nu}
        return np.ones(shapes[name.removesuffix("_scale")])
    return np.array(m.opt.gravity if name == "gravity" else getattr(m, name), float)


def directions(m, name):
    own, draw = own_value(m, name), np.random.default_rng(0)
    random = draw.uniform(0.3, 1, (_DIRECTIONS, *own.shape)) * draw.choice([-1, 1], (_DIRECTIONS, *own.shape))
    if name in ("dof_armature", "dof_damping"):
        return own * random[:, m.jnt_dofadr[m.dof_jntid]]
    if name == "qpos0":
        return random * np.isin(np.arange(m.nq), m.jnt_qposadr[m.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)])
    if name == "wrap_prm":
        return random * (m.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT))
    if name == "body_ipos":
        return random * (np.arange(m.nbody) > 0)[:, None]
    return random if name == "gravity" else np.sign(random) if name == "hfield_data" else own * random


def outputs_of(env, m):
    readings = [name for name in env.readings if name != "sensors"]
    sensors = [m.sensor(i).name for i in range(m.nsensor)] if "sensors" in env.readings else []
    return ["qpos", "qvel", *["act"] * bool(m.na), *readings], sensors


def our_jacobian(env, m, states, fields=(), mode=jax.jacrev):
    arrays, sensors = outputs_of(env, m)

    def step(row):
        row = dict(row)
        varied = {x: own_value(m, x) + jnp.tensordot(row.pop(x), directions(m, x), 1) for x in fields}
        forces = {name: row.pop(name, None) for name in ("qfrc_applied", "xfrc_applied")}
        controls = row.pop("ctrl")
        end = env.replace(**varied).simulate(MujocoState(**row), controls, **forces)
        outputs = {name: getattr(end, name) for name in arrays} | {name: end.sensors[name] for name in sensors}
        return {name: x.ravel() for name, x in outputs.items()}, end.status

    count = len(states["qpos"])
    rows = states | {name: np.zeros((count, _DIRECTIONS)) for name in fields}
    found, status = jax.device_get(jax.jit(jax.vmap(mode(step, has_aux=True)))(rows))
    assert not status.any()
    return {(y, x): block.reshape(*block.shape[:2], -1) for y in found for x, block in found[y].items() if block.size}


def _varied(m, name, change):
    values = own_value(m, name) + change
    if name.endswith("_scale"):
        return edited(m, **{name.removesuffix("_scale"): values})
    m = copy.copy(m)
    (m.opt.gravity if name == "gravity" else getattr(m, name))[:] = values
    mujoco.mj_setConst(m, mujoco.MjData(m))
    return m


class Differences:
    """MuJoCo's Jacobian, as `blocks`, and for each state whether it `is_smooth` there."""

    def __init__(self, env, m, states, fields=(), step=STEP):
        self._names, self._steps, self._data = outputs_of(env, m), env.frame_skip, mujoco.MjData(m)
        self._middle, self.blocks, gaps = self._outputs(m, states), {}, []
        for name in (name for name in (*states, *fields) if name in fields or states[name].size):
            size = 2.0**-17 if name == "hfield_data" else step  # The heights are in float32.
            above, below = (self._moved(m, states, name, sign * size) for sign in (1, -1))
            for output, middle in self._middle.items():
                self.blocks[output, name] = (above[output] - below[output]) / (2 * size)
                gaps.append(
                    self._relative((above[output] + below[output] - 2 * middle[..., None]) / size, output, name)
                )
        self.is_smooth = np.max(gaps, axis=0) < _KINK

    def errors(self, ours):
        """The relative error of each block, in each state that is smooth."""
        assert all(np.isfinite(block).all() for block in ours.values())
        return {key: self._relative(ours[key] - x, *key)[self.is_smooth] for key, x in self.blocks.items()}

    def whole_errors(self, ours):
        """The same for the whole Jacobian, in every state."""
        squares = [np.square([ours[key] - x, x]).sum(axis=(2, 3)) for key, x in self.blocks.items()]
        return np.sqrt(np.divide(*np.sum(squares, axis=0)))

    def _relative(self, block, output, name):
        least = _SMALL * np.abs(self._middle[output]).max(axis=1, initial=1)
        return np.linalg.norm(block, axis=(1, 2)) / (np.linalg.norm(self.blocks[output, name], axis=(1, 2)) + least)

    def _moved(self, m, states, name, size):
        if name in states:
            units = np.eye(states[name][0].size).reshape(-1, *states[name].shape[1:])
            columns = [self._outputs(m, states | {name: states[name] + size * unit}) for unit in units]
        else:
            columns = [self._outputs(_varied(m, name, size * way), states) for way in directions(m, name)]
        return jax.tree.map(lambda *each: np.stack(each, axis=-1), *columns)

    def _outputs(self, m, states):
        (arrays, sensors), data, rows = self._names, self._data, []
        for row in zip(*states.values(), strict=True):
            mujoco.mj_resetData(m, data)
            for name, value in zip(states, row, strict=True):
                setattr(data, name, value)
            mujoco.mj_step(m, data, self._steps)
            if "cfrc_ext" in arrays:
                mujoco.mj_rnePostConstraint(m, data)
            rows.append(
                [getattr(data, name).flatten() for name in arrays] + [data.sensor(x).data.copy() for x in sensors]
            )
        columns = zip([*arrays, *sensors], map(np.array, zip(*rows, strict=True)), strict=True)
        return {name: x for name, x in columns if x.size}


class OwnDifferences(Differences):
    """Those of our own step, in float64. MuJoCo's search for a curved contact leaves too much noise in its normal."""

    def __init__(self, env, m, states, fields=(), step=STEP):
        def simulated(row, heights):
            own = env if heights is None else env.replace(hfield_data=heights)
            return own.simulate(MujocoState(row["qpos"], row["qvel"]), row["ctrl"])

        self._simulated = jax.jit(jax.vmap(simulated, (0, None)))
        super().__init__(env, m, states, fields, step)

    def _outputs(self, m, states):
        with jax.enable_x64(True):
            end = self._simulated(states, m.hfield_data.copy() if m.nhfield else None)
        return {"qpos": np.array(end.qpos), "qvel": np.array(end.qvel)}


def of_a_gymnasium_task(env_id, count):
    """Our env, MuJoCo's model with a solver that converges, and states of random play."""
    real, ours = real_env(env_id), jaxenv.make(env_id)
    real.model.opt.solver, real.model.opt.iterations, real.model.opt.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 200, 0
    steps = real_steps(real, random_actions, 3 * count)
    states = as_in_float32(some_of({"qpos": steps["qpos"], "qvel": steps["qvel"], "ctrl": steps["action"]}, count))
    return Own(xml_file=ours.xml_file, frame_skip=ours.frame_skip, readings=()), real.model, states


def as_in_float32(states):
    """So that both sides see the same numbers."""
    return jax.tree.map(lambda x: np.float32(x).astype(float), states)


def some_of(states, count):
    return jax.tree.map(
        functools.partial(np.take, indices=np.linspace(0, len(states["qpos"]) - 1, count, dtype=int), axis=0), states
    )
