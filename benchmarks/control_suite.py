"""The Control Suite's tasks beside EnvPool, both on every core.

Our turns are whole episodes, so each pays for a reset. EnvPool's are too short to reach one, which favours it.
"""

import sys
import warnings
from collections.abc import Callable

import jax
from common import print_heading, print_row, race
from physics import python_loop, thousands

import jaxenv
from jaxenv.profiling.throughput import random_play

NUM_ENVS, ENVPOOL_BATCHES = 512, (16, 32, 64)  # Each of its instances takes 13 MB, and more are no faster.
ONE_OF_EACH_MODEL = """acrobot-swingup ball_in_cup-catch cartpole-swingup cheetah-run finger-turn_hard fish-swim
hopper-hop humanoid-run pendulum-swingup point_mass-easy reacher-hard swimmer-swimmer6 swimmer-swimmer15 walker-walk"""


def whole_episodes(env: jaxenv.Env) -> Callable[[float], float]:
    stopwatch, length = random_play(jaxenv.vectorize(env, NUM_ENVS, devices=jax.devices())), env.max_episode_steps

    def rate(seconds: float) -> float:
        elapsed = [stopwatch.run(length)]
        while sum(elapsed) < seconds:
            elapsed.append(stopwatch.run(length))
        return len(elapsed) * length * NUM_ENVS / sum(elapsed)

    return rate


def main() -> None:
    jaxenv.configure()
    warnings.simplefilter("ignore")
    import envpool

    print_heading(["Task", "jaxenv", "EnvPool", "Ratio"], ["envpool"])
    for task in sys.argv[1:] or ONE_OF_EACH_MODEL.split():
        pool_id = task.title().replace("-", "").replace("_", "") + "-v1"
        pools = {n: python_loop(envpool.make_gymnasium(pool_id, num_envs=n), 50) for n in ENVPOOL_BATCHES}
        ours, *theirs = race({"ours": whole_episodes(jaxenv.make(f"dm_control/{task}-v0")), **pools}, 3).values()
        print_row(task, thousands(ours), thousands(max(theirs)), f"{ours / max(theirs):.1f}")


if __name__ == "__main__":
    main()
