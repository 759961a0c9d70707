"""The pictures of dm_control and Gymnasium themselves, over their own episodes, and how far ours are from them."""

import functools
from typing import NamedTuple

import jax
import mujoco
import numpy as np

import jaxenv
from jaxenv.envs.mujoco.control_suite.base import ControlState
from jaxenv.mujoco import MujocoState
from tests.envs import real_dm_control
from tests.envs.real_mujoco import made_by_gymnasium

LARGER = 5


class Pictures(NamedTuple):
    """Each has an axis over the states."""

    real: np.ndarray
    shrunk: np.ndarray  # MuJoCo's own, drawn `LARGER` times as large.
    shows_robot: np.ndarray
    ours: np.ndarray

    def errors(self):
        """The mean absolute error of ours and of the shrunk picture, on all pixels and then on the robot's."""
        errors = [np.abs(x.astype(float) - self.real).mean(axis=-1) for x in (self.ours, self.shrunk)]
        return [x.mean() for x in errors] + [x[self.shows_robot].mean() for x in errors]


def _shrunk(image):
    return image.reshape(len(image) // LARGER, LARGER, -1, LARGER, 3).mean(axis=(1, 3))


def _shows_robot(model, segmentation):
    """A geom on any body but the world, or a skin."""
    ids, kinds = np.moveaxis(segmentation, -1, 0)
    is_geom = kinds == int(mujoco.mjtObj.mjOBJ_GEOM)
    return (is_geom & (model.geom_bodyid[ids * is_geom] > 0)) | (kinds == int(mujoco.mjtObj.mjOBJ_SKIN))


def _with_ours(draw, rows, sides):
    """Each row has what `draw` needs of a state, and the real pictures for each side."""
    states, real = real_dm_control.stacked(rows)
    ours = (jax.jit(jax.vmap(functools.partial(draw, size=(side, side))))(states) for side in sides)
    return [Pictures(*theirs, np.asarray(own)) for theirs, own in zip(real, ours, strict=True)]


def of_dm_control(env_id, sides, episodes=3, states=3, steps=30):
    """Some states of each episode are drawn, the first of them after the reset. The actions are random."""
    real, env, rng, rows = real_dm_control.real_env(env_id, converged=False), jaxenv.make(env_id), _rng(), []
    del real.physics._make_rendering_contexts
    render = functools.partial(real.physics.render, camera_id=2 if "quadruped" in env_id else 0)

    def pictures(side):
        robot = _shows_robot(real.physics.model, render(side, side, segmentation=True))
        return render(side, side), _shrunk(render(LARGER * side, LARGER * side)), robot

    for i in range(episodes * states):
        if i % states == 0:
            real.reset()
        for _ in range(steps * bool(i % states)):
            real.step(rng.uniform(-1, 1, real.action_spec().shape))
        rows.append((real_dm_control.state_of(real, env), list(map(pictures, sides))))
    real.physics.free()

    def draw(state, size):
        """`reset_to` would compile the physics, for the sensors."""
        qpos, qvel, target, _, arrays = state
        physics = MujocoState(qpos, qvel, **env._mocap_at(target))
        return env.render_camera(ControlState(physics, target, arrays), size=size)

    return _with_ours(draw, rows, sides)


def of_gymnasium(env_id, sides, episodes=3, states=3, steps=10, camera=None):
    """Gymnasium 1.4 takes the camera "track" only if it is named, so it is named wherever the model has it."""
    env, rows = jaxenv.make(env_id, camera=camera), []
    camera_id = env.model_info.cameras.index("track") if camera is None and "track" in env.model_info.cameras else -1
    real, rng = made_by_gymnasium(env_id, render_mode="rgb_array", camera_id=camera_id).unwrapped, _rng()
    mujoco.mj_forward(real.model, real.data)
    real.render()  # This places the free camera, in the reference pose.
    viewer = real.mujoco_renderer.viewer

    def render(side):
        viewer.viewport.width = viewer.viewport.height = side
        return real.render()

    def pictures(side):
        flags = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
        viewer.scn.flags[flags] = True  # Gymnasium's own segmentation overflows with NumPy 2.
        numbers = render(side) @ np.array([1, 1 << 8, 1 << 16])
        viewer.scn.flags[flags] = False
        labels = np.array([(-1, -1), *((x.objid, x.objtype) for x in viewer.scn.geoms[: viewer.scn.ngeom])])
        robot = _shows_robot(real.model, labels[numbers])
        return render(side), _shrunk(render(LARGER * side)), robot

    for i in range(episodes * states):
        if i % states == 0:
            real.reset(seed=i)
        for _ in range(steps * bool(i % states)):
            real.step(rng.uniform(real.action_space.low, real.action_space.high))
        rows.append(((real.data.qpos.copy(), real.data.qvel.copy()), list(map(pictures, sides))))
    real.close()
    return _with_ours(lambda state, size: env.render_camera(MujocoState(*state), size=size), rows, sides)


def _rng():
    return np.random.default_rng(0)
