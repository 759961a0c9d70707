"""What derivatives cost, in steps, beside MuJoCo's finite differences: `derivatives.py [ID...]`. It uses one core."""

import copy
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from common import print_heading, print_row, race

import jaxenv

IDS = "Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"
NUM_STATES, NUM_IN_MUJOCO, HORIZON = 256, 16, 16


def rate(function: Callable[[], Any], count: int) -> Callable[[float], float]:
    """Instances for each second of CPU time."""

    def measure(seconds: float) -> float:
        began, calls = time.process_time(), 0
        while (elapsed := time.process_time() - began) < seconds or not calls:
            jax.block_until_ready(function())
            calls += 1
        return calls * count / elapsed

    jax.block_until_ready(function())
    return measure


def visited(original: Any) -> np.ndarray:
    """Every third state of real MuJoCo's episodes under random actions, as rows of qpos, qvel and the action."""
    draw, rows = np.random.default_rng(0), []
    original.reset(seed=0)
    for t in range(3 * NUM_STATES):
        action = 0.98 * draw.uniform(original.action_space.low, original.action_space.high)
        rows.append(np.concatenate([original.data.qpos, original.data.qvel, action]))
        if original.step(action)[2] or t % 200 == 199:
            original.reset()
    return draw.permutation(np.array(rows[::3]))


def finite_differences(original: Any, rows: np.ndarray) -> Callable[[], None]:
    """It refuses Runge-Kutta, and covers one physics step. So it gets Euler's method, once for each physics step."""
    model = copy.copy(original.model)
    model.opt.integrator, data = mujoco.mjtIntegrator.mjINT_EULER, mujoco.MjData(model)
    by_state, by_action = np.zeros((2 * model.nv, 2 * model.nv)), np.zeros((2 * model.nv, model.nu))

    def run() -> None:
        for row in rows:
            data.qpos[:], data.qvel[:], data.ctrl[:] = np.split(row, [model.nq, model.nq + model.nv])
            for _ in range(original.frame_skip):
                mujoco.mjd_transitionFD(model, data, 1e-6, False, by_state, by_action, None, None)
                mujoco.mj_step(model, data)

    return run


def print_costs(env_id: str) -> None:
    env, original, key = jaxenv.make(env_id), gymnasium.make(env_id).unwrapped, jax.random.key(0)
    rows, start = visited(original), env.reset(key)[0]

    def step(x: jax.Array) -> jax.Array:
        qpos, qvel, action = jnp.split(x, np.cumsum([start.qpos.size, start.qvel.size]))
        state = env.step(key, start._replace(qpos=qpos, qvel=qvel), action)[0]
        return jnp.concatenate([state.qpos, state.qvel])

    def with_vjp(x: jax.Array) -> jax.Array:
        return jax.vjp(step, x)[1](x[: start.qpos.size + start.qvel.size])[0]

    functions = {"step": step, "jvp": lambda x: jax.jvp(step, [x], [x])[1], "vjp": with_vjp, "jacrev": jax.jacrev(step)}
    x, contestants = (
        jnp.float32(rows),
        {"mujoco": rate(finite_differences(original, rows[:NUM_IN_MUJOCO]), NUM_IN_MUJOCO)},
    )
    for name, function in functions.items():
        batched = jax.jit(jax.vmap(function))
        contestants[name] = rate(lambda batched=batched: batched(x), NUM_STATES)
    rates = race(contestants, rounds=7, seconds=0.05)
    costs = [f"{rates['step'] / rates[name]:.1f}" for name in ("jvp", "vjp", "jacrev", "mujoco")]
    print_row(env_id, f"{1e6 / rates['step']:.2f} µs", *costs, f"{rates['jacrev'] / rates['mujoco']:.1f} times")


def print_gradient(env_id: str) -> None:
    """Of all that a rollout observes and earns, by its first state."""
    envs, key = jaxenv.make_vec(env_id, 4 * NUM_STATES), jax.random.key(0)
    state, actions = envs.reset(key)[0], envs.action_space.sample(key, (HORIZON, envs.num_envs))

    def total(state: Any) -> jax.Array:
        def step(state: Any, action: jax.Array) -> tuple[Any, jax.Array]:
            state, ts = envs.step(state, action)
            return state, ts.obs.sum(1) + ts.reward

        return jax.lax.scan(step, state, actions)[1].sum()

    def by_floats(env_state: Any) -> jax.Array:
        return total(state._replace(episode=state.episode._replace(env_state=env_state)))

    start, count = state.episode.env_state, HORIZON * envs.num_envs
    rollout, gradient = (jax.jit(f).lower(start).compile() for f in (by_floats, jax.grad(by_floats, allow_int=True)))
    rates = race({f: rate(lambda f=f: f(start), count) for f in (rollout, gradient)}, rounds=7, seconds=0.05)
    memory = gradient.memory_analysis().temp_size_in_bytes / count
    print_row(env_id, f"{1e6 / rates[rollout]:.3f} µs", f"{rates[rollout] / rates[gradient]:.1f}", f"{memory:,.0f}")


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    print_heading(["Env", "Step", "`jvp`", "vjp", "`jacrev`", "`mjd_transitionFD`", "`jacrev` is faster"], ["mujoco"])
    for env_id in sys.argv[1:] or IDS:
        print_costs(env_id)
    print_heading(["Env", "Step of a rollout", "`grad`", "Bytes for each step"])
    for env_id in ("Acrobot-v1", *(sys.argv[1:] or IDS[1:3])):
        print_gradient(env_id)


if __name__ == "__main__":
    main()
