"""What the Gymnasium export costs: beside a scan and EnvPool at 1,024 instances, and for one instance."""

import warnings

import gymnasium
import jax
import numpy as np
import psutil
from bridge_envs import loop_rate
from common import print_heading, print_row, race
from physics import WARM_UP_STEPS, python_loop

import jaxenv
from jaxenv.profiling.throughput import random_play

NUM_ENVS = 1024


def vector_rates() -> None:
    import envpool

    print_heading(["Env", "Devices", "In a scan", "Exported", "Share", "EnvPool", "Ratio"], ["gymnasium", "envpool"])
    for env_id in ("HalfCheetah-v5", "LunarLander-v3", "CartPole-v1"):
        pool = python_loop(envpool.make_gymnasium(env_id, num_envs=NUM_ENVS))
        for devices in (None, jax.devices()):
            stopwatch = random_play(jaxenv.make_vec(env_id, NUM_ENVS, devices=devices))
            stopwatch.run(WARM_UP_STEPS)
            exported = python_loop(gymnasium.make_vec(f"jaxenv/{env_id}", NUM_ENVS, devices=devices))
            scan, export, peer = race({"scan": stopwatch.rate, "export": exported, "pool": pool}, rounds=11).values()
            shown = [f"{rate / 1e3:,.0f}k" for rate in (scan, export, peer)]
            print_row(env_id, len(devices or [0]), *shown[:2], f"{export / scan:.0%}", shown[2], f"{export / peer:.1f}")


def single_env() -> None:
    env, megabytes = jaxenv.to_gymnasium(jaxenv.make("CartPole-v1")), []

    def step(action: int) -> None:
        if any(env.step(action)[2:4]):
            env.reset()

    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(0, 2, 1000).tolist()
    for repeats in (1, 100):
        for action in actions * repeats:
            step(action)
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    (rate,) = race({"single": lambda seconds: loop_rate(step, actions, 1, seconds)}).values()
    print(f"\nOne CartPole: {1e6 / rate:.0f} µs a step, resets included.")
    print(f"{megabytes[0]:.0f} MB after 1,000 steps, and {megabytes[1]:.0f} MB after 100,000 more.")


if __name__ == "__main__":
    jaxenv.configure()
    warnings.simplefilter("ignore")
    vector_rates()
    single_env()
