"""The Box2D and MuJoCo tasks beside EnvPool and `mujoco.batch`, all on every core, and beside Gymnasium."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import mujoco.batch
from bridge_envs import loop_rate
from common import print_heading, print_row, race

import jaxenv
from jaxenv.profiling.throughput import random_play
from jaxenv.runtime.devices import largest_divisor

OUR_BATCHES, ENVPOOL_BATCHES = (1, 16, 256, 2048), (64, 512, 2048)
BOX2D_IDS = ["LunarLander-v3", "BipedalWalker-v3", "BipedalWalkerHardcore-v3"]
WARM_UP_STEPS = 150  # Until the episodes are out of step with each other.


def python_loop(envs: Any, warm_up_steps: int | None = None) -> Callable[[float], float]:
    space = gymnasium.vector.utils.batch_space(envs.single_action_space, envs.num_envs)
    actions = [space.sample() for _ in range(256)]  # A shorter cycle would make the landers crash sooner.
    envs.reset()
    for t in range(warm_up_steps or min(WARM_UP_STEPS, 20_000 // envs.num_envs)):
        envs.step(actions[t % len(actions)])
    return functools.partial(loop_rate, envs.step, actions, envs.num_envs)


def jitted_loop(env: jaxenv.Env, num_envs: int, **options: Any) -> Callable[[float], float]:
    devices = jax.devices()[: largest_divisor(num_envs, min(jax.device_count(), num_envs // 32))]
    stopwatch = random_play(jaxenv.vectorize(env, num_envs, devices=devices, **options))
    stopwatch.run(WARM_UP_STEPS)
    return stopwatch.rate


def bare_mujoco(model: Any, env: Any, count: int = 256) -> Callable[[float], float]:
    """Physics alone. Each turn starts from states of our env's episodes, since it resets nothing by itself."""
    envs, key = jaxenv.vectorize(env, count), jax.random.key(0)
    state, traj = jaxenv.rollout(envs, envs.reset(key)[0], lambda key, _: env.action_space.sample(key, count), key, 150)
    start, actions = jax.device_get((state.episode.env_state, traj.action))
    batch = mujoco.batch.Batch(model, count, persistent=True)
    qpos, qvel, controls = map(batch.bind, ("qpos", "qvel", "ctrl"))

    def step(action: Any) -> None:
        controls[:] = action
        batch.step(nstep=env.frame_skip)

    def rate(seconds: float) -> float:
        qpos[:], qvel[:] = start.qpos, start.qvel
        return loop_rate(step, actions, count, seconds)

    return rate


def thousands(rate: float) -> str:
    return f"{rate / 1e3:,.{int(rate < 1e5)}f}k" if rate else ""


def main() -> None:
    jaxenv.configure()
    warnings.simplefilter("ignore")
    import envpool

    columns = ["Env", "Gymnasium", *(f"{count:,}" for count in OUR_BATCHES), "`mujoco.batch`", "EnvPool", "Ratio"]
    print_heading(columns, ["gymnasium", "envpool", "mujoco"])
    for env_id in sys.argv[1:] or [*BOX2D_IDS, *(each for each in jaxenv.env_ids() if each.endswith("-v5"))]:
        env, model = jaxenv.make(env_id), getattr(gymnasium.make(env_id).unwrapped, "model", None)
        contestants = {
            "gymnasium": python_loop(gymnasium.make_vec(env_id, 16, "sync")),
            **{count: jitted_loop(env, count) for count in OUR_BATCHES},
            "batch": bare_mujoco(model, env) if model else lambda seconds: 0.0,
            **{f"pool {n}": python_loop(envpool.make_gymnasium(env_id, num_envs=n)) for n in ENVPOOL_BATCHES},
        }
        rates = list(race(contestants, rounds=7).values())
        shown = [*rates[: -len(ENVPOOL_BATCHES)], max(rates[-len(ENVPOOL_BATCHES) :])]
        print_row(env_id, *map(thousands, shown), f"{shown[-3] / shown[-1]:.1f}")


if __name__ == "__main__":
    main()
