"""Grippers, hands, meshes and large animals beside `mujoco.batch`: `python -m benchmarks.arms [SCENE...]`.

The method is that of `legged.py`. It needs Linux, and dm_control for the animals.
"""

import functools
from typing import Any, NamedTuple

import mujoco
import numpy as np

from benchmarks.common import print_row
from benchmarks.legged import NUM_ENVS, compare, on_one_core
from tests.envs.real_robots import in_menagerie, scene, standing


class Start(NamedTuple):
    model: Any
    qpos: np.ndarray
    controls: np.ndarray
    reach: Any  # Of the random controls about those.


def grasp() -> Start:
    """Playground's Panda, with the cube between its closing fingers."""
    m = scene("franka_emika_panda/mjx_single_cube", iterations=100, ls_iterations=50)
    mujoco.mj_resetDataKeyframe(m, data := mujoco.MjData(m), 0)
    data.qpos[7:9], data.ctrl[-1] = 0.0205, 0
    mujoco.mj_forward(m, data)
    data.qpos[9:12] = data.site("gripper").xpos
    mujoco.mju_mat2Quat(data.qpos[12:16], data.site("gripper").xmat)
    return Start(m, data.qpos, data.ctrl, np.array([0.1] * 7 + [0]))


def hand(**options: int) -> Start:
    m = scene("leap_hand/scene_mjx_cube", **options)
    m.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # As in MJX, for which it is made.
    return Start(m, *standing(m), 0.5)


def from_menagerie(name: str) -> Start:
    robot, file = name.split("/")
    return Start(m := mujoco.MjModel.from_xml_path(str(in_menagerie(robot) / file)), *standing(m), 0.3)


def animal(domain: str) -> Start:
    from dm_control import suite

    (env := suite.load(domain, "walk", task_kwargs={"random": 0})).reset()
    m = env.physics.model.ptr
    return Start(m, env.physics.data.qpos.copy(), np.zeros(m.nu), 1.0)


SCENES = {
    "quadruped": ("The Control Suite's quadruped", functools.partial(animal, "quadruped")),
    "dog": ("The Control Suite's dog", functools.partial(animal, "dog")),
    "grasp": ("Playground's Panda, gripping a cube", grasp),
    "hand": ("Playground's Leap hand, as shipped", hand),
    "hand-converged": ("The Leap hand, converged", functools.partial(hand, iterations=100, ls_iterations=50)),
    "go1": ("Menagerie's Go1", functools.partial(from_menagerie, "unitree_go1/scene.xml")),
    "panda": ("Menagerie's Panda", functools.partial(from_menagerie, "franka_emika_panda/scene.xml")),
    "aloha": ("Menagerie's ALOHA", functools.partial(from_menagerie, "aloha/scene.xml")),
    "robotiq": ("Menagerie's Robotiq 2F-85", functools.partial(from_menagerie, "robotiq_2f85_v4/scene.xml")),
    "g1": ("Menagerie's G1", functools.partial(from_menagerie, "unitree_g1/scene.xml")),
    "spot": ("Menagerie's Spot", functools.partial(from_menagerie, "boston_dynamics_spot/scene.xml")),
}


def main() -> None:
    for name in on_one_core(__doc__, list(SCENES), ["Scene"]):
        title, start = SCENES[name]
        m, qpos, controls, reach = start()
        print_row(title, *compare(m, np.tile(qpos, (NUM_ENVS, 1)), controls, reach))


if __name__ == "__main__":
    main()
