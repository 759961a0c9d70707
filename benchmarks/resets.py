"""What auto-reset costs: the VectorEnv beside a bare vmap that never resets and one that draws a reset every step."""

import jax
import jax.numpy as jnp
from common import print_heading, print_row, race, short

import jaxenv
from jaxenv.core.trees import select
from jaxenv.envs.classic_control.cartpole import CartPole, CartPoleState
from jaxenv.profiling.throughput import Stopwatch, random_play


class CostlyReset(CartPole):
    """Draws 256 normal numbers for each start."""

    def reset(self, key: jax.Array) -> tuple[CartPoleState, jax.Array]:
        obs = jnp.clip(0.2 * jax.random.normal(key, (4, 64)).mean(axis=1), -0.05, 0.05)
        return CartPoleState(*obs), obs


def bare_play(env: jaxenv.Env, num_envs: int, resets: bool) -> Stopwatch:
    def step(key: jax.Array, state: object) -> tuple[object, object]:
        keys = jax.random.split(key, num_envs)
        state, ts = jax.vmap(env.step)(keys, state, env.action_space.sample(key, num_envs))
        state, obs = select(ts.done, jax.vmap(env.reset)(keys), (state, ts.obs)) if resets else (state, ts.obs)
        return state, (obs, ts.reward, ts.done)

    return Stopwatch(step, jax.vmap(env.reset)(jax.random.split(jax.random.key(0), num_envs))[0], num_envs)


def main() -> None:
    jaxenv.configure(cache_dir=False)
    print_heading(["Env", "Instances", "No reset", "VectorEnv", "A draw every step"])
    for env in (CartPole(), CostlyReset()):
        for num_envs in (1, 32, 4096):
            contestants = {
                "never": bare_play(env, num_envs, resets=False).rate,
                "ours": random_play(jaxenv.vectorize(env, num_envs)).rate,
                "always": bare_play(env, num_envs, resets=True).rate,
            }
            print_row(type(env).__name__, f"{num_envs:,}", *map(short, race(contestants, rounds=7).values()))


if __name__ == "__main__":
    main()
