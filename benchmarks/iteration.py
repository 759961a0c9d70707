"""PPO's steps a second beside a release's, at equal settings: `iteration.py [--commit COMMIT] [ID...]`, in a git clone.

Each turn is a call of `train`, whose own clock gives the median time of an iteration.
"""

import argparse
import sys

import numpy as np
from against_release import checkout_of, contestant
from common import print_heading, print_row, race

import jaxenv
from jaxenv.training import PPOConfig, train

NUM_ENVS, NUM_STEPS = 256, 32


def serve(env_id: str) -> None:
    jaxenv.configure()
    config = PPOConfig(total_steps=40 * NUM_ENVS * NUM_STEPS, num_steps=NUM_STEPS)
    for _ in sys.stdin:
        seconds = train(env_id, config, num_envs=NUM_ENVS, progress=False).metrics["seconds"][:, 0]
        print(NUM_ENVS * NUM_STEPS / np.median(np.diff(seconds)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=["CartPole-v1", "LunarLander-v3", "HalfCheetah-v5"])
    parser.add_argument("--commit", default="667bb58")
    arguments = parser.parse_args()
    print_heading(["Env", "This version", arguments.commit, "Ratio"])
    with checkout_of(arguments.commit) as release:
        for env_id in arguments.ids:
            server = [__file__, "--serve", env_id]
            with contestant(server) as ours, contestant(server, release) as released:
                now, then = race({"now": ours, "then": released}, rounds=7).values()
            print_row(env_id, f"{now / 1e3:.0f}k", f"{then / 1e3:.0f}k", f"{now / then:.2f}")


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
