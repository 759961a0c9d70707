"""The Gymnasium export of 1,024 instances on one device, beside the same envs in a scan and beside EnvPool."""

import sys
import warnings

import envpool
import gymnasium
from common import print_heading, print_row, race, short
from physics import WARM_UP_STEPS, python_loop

import jaxenv
from jaxenv.profiling.throughput import random_play

NUM_ENVS = 1024


def main() -> None:
    jaxenv.configure()
    warnings.simplefilter("ignore")
    print_heading(["Env", "Exported", "Share of the rate in a scan", "EnvPool", "Ratio"], ["gymnasium", "envpool"])
    for env_id in sys.argv[1:] or ("HalfCheetah-v5", "LunarLander-v3", "CartPole-v1"):
        stopwatch = random_play(jaxenv.make_vec(env_id, NUM_ENVS))
        stopwatch.run(WARM_UP_STEPS)
        exported = python_loop(gymnasium.make_vec(f"jaxenv/{env_id}", NUM_ENVS))
        pool = python_loop(envpool.make_gymnasium(env_id, num_envs=NUM_ENVS))
        scan, export, peer = race({"scan": stopwatch.rate, "export": exported, "pool": pool}, rounds=11).values()
        print_row(env_id, short(export), f"{export / scan:.0%}", short(peer), f"{export / peer:.1f}")


if __name__ == "__main__":
    main()
