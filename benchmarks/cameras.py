"""Frames a second from a MuJoCo task's camera at 84 by 84, beside MuJoCo's own renderer on OSMesa.

From the root: `python -m benchmarks.cameras [NAME...]`. It uses one core, and needs Debian's libosmesa6. Ours are
steps of `PixelObservation` under random actions, so they include the physics. MuJoCo's are pictures alone.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

os.environ.update(MUJOCO_GL="osmesa", LP_NUM_THREADS="1")

import jax
import mujoco
from dm_control import suite

import jaxenv
from benchmarks.common import hold_to_one_core, print_heading, print_row, race, short
from jaxenv.profiling.throughput import Stopwatch
from tests.envs.real_robots import in_menagerie

NUM_ENVS, SIZE = 64, (84, 84)
TASKS = "cartpole-swingup", "cheetah-run", "walker-walk", "humanoid-walk", "quadruped-walk"
ROBOTS = {"Go1": "unitree_go1", "G1": "unitree_g1"}


def ours(name: str, kind: str) -> Callable[[float], float]:
    if name in ROBOTS:
        envs = jaxenv.make_vec("Walk-v0", NUM_ENVS, xml_file=in_menagerie(ROBOTS[name]) / "scene.xml")
    else:
        envs = jaxenv.make_vec(f"dm_control/{name}-v0", NUM_ENVS)
    envs = jaxenv.wrappers.PixelObservation(envs, SIZE, kind=kind)

    def step(key: jax.Array, state: Any) -> Any:
        state, ts = envs.step(state, envs.action_space.sample(key, NUM_ENVS))
        return state, jax.lax.optimization_barrier(ts.obs)[:, 0, 0]

    stopwatch = Stopwatch(step, envs.reset(jax.random.key(0))[0], NUM_ENVS)
    stopwatch.run(10 if name in ROBOTS else 60)  # The walker and the humanoid have then fallen.
    return stopwatch.rate


def mujocos(name: str) -> Callable[[float], float]:
    if name in ROBOTS:
        model, camera = mujoco.MjModel.from_xml_path(str(in_menagerie(ROBOTS[name]) / "scene.xml")), -1
    else:
        model, camera = suite.load(*name.split("-")).physics.model.copy().ptr, 0
    data, renderer = mujoco.MjData(model), mujoco.Renderer(model, *SIZE)
    mujoco.mj_forward(model, data)

    def rate(seconds: float) -> float:
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            renderer.update_scene(data, camera)
            renderer.render()
            count += 1
        return count / elapsed

    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    hold_to_one_core()
    print_heading(["Frames a second", "In colour", "Depth", "MuJoCo on OSMesa", "Ratio"], ["mujoco"])
    for name in args.names or [*TASKS, *ROBOTS]:
        rates = race({kind: ours(name, kind) for kind in ("rgb", "depth")} | {"real": mujocos(name)}, rounds=7)
        print_row(name, *map(short, rates.values()), f"{rates['rgb'] / rates['real']:.0f}")


if __name__ == "__main__":
    main()
