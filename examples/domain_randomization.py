"""Train one policy on the standard pendulum and one on random pendulums, and score both on a range of masses.

python examples/domain_randomization.py
"""

import jax
import jax.numpy as jnp

import jaxenv
from jaxenv.training import train, tuned_config

MASSES = (0.2, 0.5, 1.0, 1.5, 2.0)
EPISODES_A_MASS = 128


def random_pendulum(key):
    """Drawn anew for each instance at every reset."""
    mass_key, gravity_key = jax.random.split(key)
    return {
        "m": jax.random.uniform(mass_key, minval=0.2, maxval=2.0),
        "g": jax.random.uniform(gravity_key, minval=9.0, maxval=11.0),
    }


@jax.jit
def score_by_mass(policy):
    """One batch holds every mass: per_env gives each instance a value that it keeps."""
    masses = jnp.repeat(jnp.array(MASSES), EPISODES_A_MASS)
    envs = jaxenv.make_vec("Pendulum-v1", len(masses), per_env={"m": masses})
    result = jaxenv.evaluate(envs, policy, jax.random.key(0), num_episodes=len(masses))
    return result.returns.reshape(len(MASSES), EPISODES_A_MASS).mean(axis=1)


def main():
    jaxenv.configure()
    config = tuned_config("Pendulum-v1")
    randomized = score_by_mass(train(jaxenv.make_vec("Pendulum-v1", 64, randomize=random_pendulum), config).policy)
    nominal = score_by_mass(train(jaxenv.make_vec("Pendulum-v1", 64), config).policy)

    print(f"{'mass':>6}{'randomised':>12}{'standard':>12}")
    for row in zip(MASSES, randomized, nominal, strict=True):
        print("{:6.1f}{:12.1f}{:12.1f}".format(*row))
    print(f"Mean return over all masses: {randomized.mean():.1f} randomised, {nominal.mean():.1f} standard")


if __name__ == "__main__":
    main()
