"""Drive by planning in the true env, with and without a limit on the cost of collisions and leaving the road.

    python mpc_driving.py --episodes 200 --road curves

The map is on the device, so no imagined step calls back to the host.
"""

import argparse
import math
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxenv
from jaxenv.planning import CEM
from jaxenv.render import save_gif
from jaxenv.wrappers import StateObservation

NUM_ENVS = 4


@jax.jit
def drive(envs, planner, key):
    """One episode in each instance."""
    carry = planner.initial_carry(envs.num_envs)
    _, traj = jaxenv.rollout(envs, envs.reset(key)[0], planner, key, envs.max_episode_steps, carry=carry)
    in_first_episode = jnp.cumsum(traj.done, axis=0) - traj.done == 0
    failed = (traj.info["cost"] > 0).any(axis=0, where=in_first_episode)
    speed, traffic_speed = (traj.info[name].mean(where=in_first_episode) for name in ("speed", "traffic_speed"))
    return failed.mean(), speed / traffic_speed, traj.action[:, 0]


def film(env, key, actions, path):
    """The first instance's episode depends on the key alone, so one instance replays it."""
    single = jaxenv.vectorize(env, 1)

    def step(state, action):
        return single.step(state, action[None])[0], single.render(state)

    save_gif(path, jax.lax.scan(step, single.reset(key)[0], actions)[1], fps=2 * env.render_fps)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=8, help=f"rounded up to a multiple of {NUM_ENVS}")
    parser.add_argument("--unconstrained-episodes", type=int, default=8)
    parser.add_argument("--road", default="highway", help="highway, curves or ring")
    arguments = parser.parse_args()

    jaxenv.configure()
    env, devices = (
        jaxenv.make("Driving-v0", road=arguments.road),
        jax.devices()[: math.gcd(NUM_ENVS, jax.device_count())],
    )
    envs = StateObservation(jaxenv.vectorize(env, NUM_ENVS, devices=devices))
    planner = CEM(env, horizon=20, num_candidates=256, num_rounds=3, cost_limit=0.0, devices=devices)
    program = drive.lower(envs, planner, jax.random.key(0)).compile()  # The limit is a leaf, so it serves both.

    summaries = []
    cases = [("Constrained", 0.0, arguments.episodes), ("unconstrained", math.inf, arguments.unconstrained_episodes)]
    for name, limit, episodes in cases:
        began, keys = time.perf_counter(), list(map(jax.random.key, range(math.ceil(episodes / NUM_ENVS))))
        results = [jax.device_get(program(envs, planner.replace(cost_limit=limit), key)) for key in keys]
        failed, speed, actions = map(np.array, zip(*results, strict=True))
        rate = len(keys) * NUM_ENVS * env.max_episode_steps / (time.perf_counter() - began)
        print(f"The {name.lower()} planner drove at {speed.mean():.0%} of the traffic's speed.", flush=True)
        summaries.append(
            f"{name}: {rate:.1f} plans/s, {failed.mean():.1%} of episodes with a collision or off the road"
        )
        if limit == 0:
            film(env, keys[0], actions[0], "driving.gif")
    print("; ".join(summaries))


if __name__ == "__main__":
    main()
