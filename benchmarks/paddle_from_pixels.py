"""The CNN learns Paddle from pixels by self-play, and then meets a random player."""

import time

import jax
from common import print_heading, print_row

import jaxenv
from jaxenv.training import PPOConfig, train

CONFIG = PPOConfig(total_steps=1_000_000, num_epochs=2, gamma=0.98, activation="relu")
NUM_GAMES = 256


def main() -> None:
    jaxenv.configure(cache_dir=False)
    began = time.perf_counter()
    policy = train("Paddle-v0", CONFIG, seed=10, num_envs=32, parameters={"pixels": True}, progress=False).policy
    seconds, games = time.perf_counter() - began, jaxenv.make_vec("Paddle-v0", NUM_GAMES, pixels=True)

    def against_random(key: jax.Array, obs: jax.Array) -> jax.Array:
        return games.action_space.sample(key, NUM_GAMES).at[:, 0].set(policy(key, obs[:, 0]))

    lead = jaxenv.evaluate(games, against_random, jax.random.key(0), NUM_GAMES).returns[:, 0]
    print_heading(["Steps", "Seconds", "Games won", "Mean lead, of 3 points"])
    print_row(f"{CONFIG.total_steps:,}", f"{seconds:.0f}", f"{(lead > 0).sum()} of {NUM_GAMES}", f"{lead.mean():.2f}")


if __name__ == "__main__":
    main()
