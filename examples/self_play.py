"""Learn the paddle game by self-play, and meet a random player. Afterwards, play against it yourself:

jaxenv play Paddle-v0 --policy runs/self-play
"""

import argparse

import jax

import jaxenv
from jaxenv.training import train

NUM_GAMES = 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run-dir", default="runs/self-play")
    arguments = parser.parse_args()

    jaxenv.configure()
    # Both players share the policy. Each sees the court mirrored so that it is on the left.
    trained = train("Paddle-v0", run_dir=arguments.run_dir, resume=True).policy
    games = jaxenv.make_vec("Paddle-v0", NUM_GAMES)

    def against_random(key, obs):
        return games.action_space.sample(key, NUM_GAMES).at[:, 0].set(trained(key, obs[:, 0]))

    lead = jaxenv.evaluate(games, against_random, jax.random.key(0), NUM_GAMES).returns[:, 0]
    print(f"It beats a random player in {100 * (lead > 0).mean():.1f}% of {NUM_GAMES} games.")


if __name__ == "__main__":
    main()
