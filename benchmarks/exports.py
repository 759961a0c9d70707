"""What the Gymnasium export costs: beside a scan and EnvPool at 1,024 instances, and for one instance."""

import warnings

import gymnasium
import jax
import numpy as np
import psutil
from bridge_envs import loop_rate
from common import print_heading, print_row, race
from physics import jitted_loop, python_loop

import jaxenv

NUM_ENVS = 1024


def vector_rates() -> None:
    import envpool

    print_heading(["Env", "In a scan", "Exported", "Share", "EnvPool", "Ratio"], ["gymnasium", "envpool"])
    for env_id in ("HalfCheetah-v5", "LunarLander-v3", "CartPole-v1"):
        devices = None if env_id == "CartPole-v1" else jax.devices()  # A second device costs more than that step.
        contestants = {
            "scan": jitted_loop(env_id, NUM_ENVS),
            "export": python_loop(gymnasium.make_vec(f"jaxenv/{env_id}", NUM_ENVS, devices=devices)),
            "pool": python_loop(envpool.make_gymnasium(env_id, num_envs=NUM_ENVS)),
        }
        scan, export, pool = race(contestants, rounds=11).values()
        shown = [f"{rate / 1e3:,.0f}k" for rate in (scan, export, pool)]
        print_row(env_id, *shown[:2], f"{export / scan:.0%}", shown[2], f"{export / pool:.1f}")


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
