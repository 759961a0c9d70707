"""The tasks with physics beside Gymnasium, EnvPool and `mujoco.batch`. All but Gymnasium use every core."""

import argparse
import functools
import importlib
import json
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import mujoco.batch
from bridge_envs import loop_rate
from common import ids_but_ataris, median_and_range, print_heading, print_row, race, short

import jaxenv
from jaxenv.profiling.throughput import random_play
from jaxenv.runtime.devices import largest_divisor
from jaxenv.walking import Walk

NUM_ENVS, FEW_ENVS = 512, 16
PEER_BATCHES = (32, 128)
ROBOT_BATCHES = (8, 32)  # EnvPool needs over 100 MB for each instance of G1.
NUM_RUNS, NUM_ROUNDS = 3, 3  # Each run is a new process that goes through all the envs, so an env's lie minutes apart.
WARM_UP_STEPS = 150  # Until bodies have fallen, and the episodes are out of step with each other.
BOX2D_IDS = ["LunarLander-v3", "BipedalWalker-v3", "BipedalWalkerHardcore-v3"]
MUJOCO_IDS = [env_id for env_id in ids_but_ataris() if env_id.endswith("-v5")]
_TASKS = """ball_in_cup-catch cartpole-swingup cheetah-run finger-turn_hard fish-swim hopper-hop humanoid-run
swimmer-swimmer6 walker-walk"""
CONTROL_SUITE_IDS = [f"dm_control/{task}-v0" for task in _TASKS.split()]
# The walking tasks are our own. EnvPool's nearest are Playground's, in which a step also lasts 0.02 s.
ROBOTS = {"Go1Walk-v0": "Go1JoystickFlatTerrain-v1", "G1Walk-v0": "G1JoystickFlatTerrain-v1"}
Rate = Callable[[float], float]  # From the seconds to run for, to env steps a second.


def python_loop(envs: Any) -> Rate:
    space = gymnasium.vector.utils.batch_space(envs.single_action_space, envs.num_envs)
    actions = [space.sample() for _ in range(256)]  # A shorter cycle would make the landers crash sooner.
    envs.reset()
    for action in actions[:WARM_UP_STEPS]:
        envs.step(action)
    return functools.partial(loop_rate, envs.step, actions, envs.num_envs)


def jitted_loop(env: jaxenv.Env, num_envs: int, whole_episodes: bool = False, **options: Any) -> Rate:
    """If only the time limit ends episodes, all end together. A turn pays for resets only if it has whole episodes."""
    devices = jax.devices()[: largest_divisor(num_envs, min(jax.device_count(), num_envs // 32))]
    stopwatch = random_play(jaxenv.vectorize(env, num_envs, devices=devices, **options))
    stopwatch.run(WARM_UP_STEPS)

    def over_whole_episodes(seconds: float) -> float:
        elapsed = [stopwatch.run(env.max_episode_steps)]
        while sum(elapsed) < seconds:
            elapsed.append(stopwatch.run(env.max_episode_steps))
        return len(elapsed) * env.max_episode_steps * num_envs / sum(elapsed)

    return over_whole_episodes if whole_episodes else stopwatch.rate


def bare_mujoco(model: Any, env: Any, counts: tuple[int, ...] = (64, NUM_ENVS)) -> dict[int, Rate]:
    """Physics alone. Each turn starts from states of our env's episodes, since it resets nothing by itself."""
    envs, key = jaxenv.vectorize(env, max(counts)), jax.random.key(0)
    state, traj = jaxenv.rollout(
        envs, envs.reset(key)[0], lambda key, _: env.action_space.sample(key, max(counts)), key, WARM_UP_STEPS
    )
    actions = traj.action
    if isinstance(env, Walk):  # Its actions are angles from the standing pose.
        actions = jax.jit(jax.vmap(jax.vmap(env.controls)))(env.action_scale * actions)
    start, actions = jax.device_get((state.episode.env_state, actions))
    start = getattr(start, "physics", start)

    def rate_of(count: int) -> Rate:
        batch = mujoco.batch.Batch(model, count, persistent=True)
        qpos, qvel, controls = map(batch.bind, ("qpos", "qvel", "ctrl"))

        def step(action: Any) -> None:
            controls[:] = action
            batch.step(nstep=env.frame_skip)

        def rate(seconds: float) -> float:
            qpos[:], qvel[:] = start.qpos[:count], start.qvel[:count]
            return loop_rate(step, actions[:, :count], count, seconds)

        return rate

    return {count: rate_of(count) for count in counts}


def pool_id_of(env_id: str) -> str:
    if env_id.startswith("dm_control/"):
        return "".join(filter(str.isalnum, env_id.removeprefix("dm_control/").removesuffix("v0").title())) + "-v1"
    return ROBOTS.get(env_id, env_id)


def model_of(env_id: str) -> Any:
    """MuJoCo's, or None for a task on Box2D."""
    if env_id in ROBOTS:
        return jaxenv.make(env_id).mujoco_model()
    original = gymnasium.make(env_id).unwrapped
    return original._env.physics.model.ptr if env_id.startswith("dm_control/") else getattr(original, "model", None)


def peers(env_id: str) -> dict[str, dict[int, Rate]]:
    """Each at several batch sizes."""
    model, make_pool = model_of(env_id), importlib.import_module("envpool").make_gymnasium
    counts = ROBOT_BATCHES if env_id in ROBOTS else PEER_BATCHES
    return {
        "Gymnasium": {} if env_id in ROBOTS else {4: python_loop(gymnasium.make_vec(env_id, 4, "sync"))},
        "EnvPool": {count: python_loop(make_pool(pool_id_of(env_id), num_envs=count)) for count in counts},
        "mujoco.batch": bare_mujoco(model, jaxenv.make(env_id)) if model else {},
    }


def measure(env_id: str) -> list[float]:
    """Our two rates, and each peer's at its better batch size."""
    env, others = jaxenv.make(env_id), peers(env_id)
    ours = {count: jitted_loop(env, count, env_id.startswith("dm_control/")) for count in (FEW_ENVS, NUM_ENVS)}
    contestants = {(name, count): rate for name, rates in others.items() for count, rate in rates.items()}
    rates = race(contestants | ours, NUM_ROUNDS)
    best = [max((rates[name, count] for count in sizes), default=0) for name, sizes in others.items()]
    return [rates[FEW_ENVS], rates[NUM_ENVS], *best]


def print_one_run(env_ids: list[str]) -> None:
    jaxenv.configure()
    importlib.import_module("shimmy")  # It registers dm_control's ids.
    warnings.simplefilter("ignore")
    rows = []
    for env_id in env_ids:
        rows.append(measure(env_id))
        print(env_id, *map(short, rows[-1]), file=sys.stderr)
    print(f"\n{json.dumps(rows)}", flush=True)


def one_run(env_ids: list[str]) -> list[list[float]]:
    lines = subprocess.check_output([sys.executable, __file__, "--one-run", *env_ids], text=True).splitlines()
    return json.loads(next(line for line in lines if line.startswith("[[")))  # MuJoCo prints its warnings there too.


def print_table(env_ids: list[str]) -> None:
    columns = ["Env", f"jaxenv, {FEW_ENVS}", f"jaxenv, {NUM_ENVS}", "Gymnasium", "EnvPool", "`mujoco.batch`", "Ratio"]
    print_heading(columns, ["gymnasium", "envpool", "mujoco"])
    runs = [one_run(env_ids) for _ in range(NUM_RUNS)]
    for env_id, *rows in zip(env_ids, *runs, strict=True):
        ratios = [ours / max(theirs) for _, ours, *theirs in rows]
        rates = (short(statistics.median(each)) for each in zip(*rows, strict=True))
        print_row(env_id, *rates, median_and_range(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=[*BOX2D_IDS, *MUJOCO_IDS, *CONTROL_SUITE_IDS, *ROBOTS])
    parser.add_argument("--one-run", action="store_true", help="measure in this process, and print the rates as JSON")
    arguments = parser.parse_args()
    (print_one_run if arguments.one_run else print_table)(arguments.ids)


if __name__ == "__main__":
    main()
