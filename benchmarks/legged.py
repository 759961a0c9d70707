"""Playground's legged robots beside `mujoco.batch`, on one core: `python -m benchmarks.legged [SCENE...]`.

Both take the same controls about the standing pose, for a second from a standing start, with the same solver options
and no sensors. The rates are physics steps in a CPU-second. It needs Linux.
"""

import argparse
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import mujoco.batch
import numpy as np

import jaxenv
from benchmarks.common import hold_to_one_core, print_heading, print_row, race, short
from jaxenv.mujoco import load_model
from tests.envs.real_robots import scene, standing
from tests.envs.test_spatial_models import Own

SCENES = {
    "go1/feetonly_flat_terrain": "Go1",
    "h1/feetonly": "H1",
    "g1/feetonly_flat_terrain": "G1",
    "go1/feetonly_rough_terrain": "Go1 on a height field",
}
SOLVERS = {"As shipped": {}, "Converged": {"iterations": 100, "ls_iterations": 50}}
NUM_ENVS, NUM_PEERS, NUM_ACTIONS, HELD = 128, 8, 50, 0.02


def our_run(model: Any, qpos: np.ndarray, controls: np.ndarray) -> Callable[[], Any]:
    env = Own(xml_file=load_model(model), frame_skip=round(HELD / model.opt.timestep), readings=())

    @jax.jit
    @functools.partial(jax.vmap, in_axes=(0, 1))
    def run(qpos: jax.Array, controls: jax.Array) -> Any:
        return jax.lax.scan(lambda *x: (env.simulate(*x), None), env.state_at(qpos, env.init_qvel), controls)[0]

    def checked() -> None:
        assert not np.any(run(qpos, controls).status)

    return checked


def their_run(model: Any, qpos: np.ndarray, controls: np.ndarray) -> Callable[[], Any]:
    batch = mujoco.batch.Batch(model, NUM_PEERS, nthread=1, persistent=True)
    arrays = {name: batch.bind(name) for name in ("qpos", "qvel", "ctrl", *["act"] * bool(model.na))}

    def run() -> None:
        for name, array in arrays.items():
            array[:] = qpos[:NUM_PEERS] if name == "qpos" else 0
        for arrays["ctrl"][:] in controls[:, :NUM_PEERS]:
            batch.step(nstep=round(HELD / model.opt.timestep))

    return run


def cpu_seconds(run: Callable[[], Any]) -> float:
    began = time.process_time()
    run()
    return time.process_time() - began


def compare(model: Any, qpos: np.ndarray, middle: np.ndarray, reach: Any) -> list[str]:
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
    controls = middle + reach * np.random.default_rng(0).uniform(-1, 1, (NUM_ACTIONS, NUM_ENVS, model.nu))
    runs = {NUM_ENVS: our_run(model, qpos, controls), NUM_PEERS: their_run(model, qpos, controls)}
    compiling, steps = cpu_seconds(runs[NUM_ENVS]), NUM_ACTIONS * round(HELD / model.opt.timestep)
    rates = {count: lambda _, count=count: count * steps / cpu_seconds(runs[count]) for count in runs}
    ours, theirs = race(rates, rounds=9).values()
    return [short(ours), short(theirs), f"{ours / theirs:.1f}", f"{compiling:.1f}"]


def on_one_core(description: str | None, scenes: Sequence[str], columns: list[str]) -> Any:
    """Read the options and print the table's heading. Return the scenes to measure."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scenes", nargs="*", default=scenes)
    arguments = parser.parse_args()
    hold_to_one_core()
    jaxenv.configure(cache_dir=False)
    print_heading([*columns, "jaxenv", "`mujoco.batch`", "Ratio", "Seconds to compile"], ["mujoco"])
    return arguments.scenes


def main() -> None:
    for name in on_one_core(__doc__, list(SCENES), ["Robot", "Solver"]):
        for solver, options in SOLVERS.items():
            pose, middle = standing(model := scene(name, **options))
            qpos = np.tile(pose, (NUM_ENVS, 1))
            qpos[:, :2] += np.random.default_rng(1).uniform(-1, 1, (NUM_ENVS, 2))
            print_row(SCENES.get(name, name), solver, *compare(model, qpos, middle, 0.3))


if __name__ == "__main__":
    main()
