"""Train one policy for all agents of simple_spread, and score it in the real mpe2 env. Needs `pip install mpe2`."""

import jax
from mpe2 import simple_spread_v4

import jaxenv
from jaxenv.training import train, tuned_config
from jaxenv.wrappers import AgentsAsInstances, TransformObservation

NUM_EPISODES = 500


def score(worlds, policy):
    """The mean return of an agent, with its standard error over episodes."""
    returns = jaxenv.evaluate(worlds, policy, jax.random.key(0), NUM_EPISODES).returns.mean(axis=1)
    return f"{returns.mean():.2f} +/- {returns.std(ddof=1) / NUM_EPISODES**0.5:.2f}"


def main():
    jaxenv.configure()
    worlds = jaxenv.make_vec("SimpleSpread-v4", 64 * jax.device_count(), devices=jax.devices())
    policy = train(AgentsAsInstances(worlds), tuned_config("SimpleSpread-v4")).policy  # It takes any leading axes.
    with jaxenv.from_pettingzoo(simple_spread_v4, 50) as bridged:
        real = TransformObservation(bridged, lambda obs: obs["obs"])  # No agent leaves, so the mask can go.
        there, random = score(real, policy), score(real, lambda key, obs: real.action_space.sample(key, 50))
    print(f"Return in jaxenv: {score(worlds, policy)}; in mpe2: {there}; of a random policy in mpe2: {random}")


if __name__ == "__main__":
    main()
