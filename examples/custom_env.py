"""Write an env, check it, train on it and film the result.

    python examples/custom_env.py

The command line works on it too, from this folder:

    jaxenv check custom_env:Reach
    jaxenv train custom_env:Reach
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxenv
from jaxenv.render import Canvas, save_gif
from jaxenv.training import PPOConfig, train


class ReachState(NamedTuple):
    position: jax.Array
    velocity: jax.Array
    target: jax.Array


class Reach(jaxenv.Env):
    """Steer a puck onto a target, in a gusty square room."""

    # Parameters are fields. A new value for a float compiles nothing.
    thrust: float = 0.02
    gusts: float = 0.003
    target_radius: float = 0.1

    max_episode_steps = 100  # vectorize applies it, so step need not count.
    observation_space = jaxenv.spaces.Box(-2, 2, shape=(4,))
    action_space = jaxenv.spaces.Box(-1, 1, shape=(2,))

    def reset(self, key):
        position, target = jax.random.uniform(key, (2, 2), minval=-0.9, maxval=0.9)
        state = ReachState(position, jnp.zeros(2), target)
        return state, self.observe(state)

    def step(self, key, state, action):
        push = self.thrust * jnp.clip(action, -1, 1) + self.gusts * jax.random.normal(key, (2,))
        velocity = 0.8 * state.velocity + push
        state = ReachState(jnp.clip(state.position + velocity, -1, 1), velocity, state.target)
        distance = jnp.linalg.norm(state.target - state.position)
        arrived = distance < self.target_radius
        reward = jnp.where(arrived, 5.0, -0.1 * distance)  # Not `if`: the values are traced.
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=reward, terminated=arrived)

    def observe(self, state):
        return jnp.concatenate([state.target - state.position, state.velocity])

    def render(self, state):
        canvas = Canvas((240, 240), x=(-1.1, 1.1), y=(-1.1, 1.1), background="#e4e9ef")
        canvas.circle(state.target, self.target_radius, "#2f9469")
        canvas.circle(state.position, 0.06, "#ee8a2e")
        return canvas.image()


def film(policy, path, num_frames=120):
    envs, key = jaxenv.vectorize(Reach(), num_envs=1), jax.random.key(0)

    def step(state, _):
        state, _ = envs.step(state, policy(key, envs.observe(state)))
        return state, envs.render(state, 0)

    _, frames = jax.lax.scan(step, envs.reset(key)[0], length=num_frames)
    save_gif(path, frames)


def main():
    jaxenv.configure()
    jaxenv.check_env(Reach())

    envs = jaxenv.vectorize(Reach(), num_envs=64)
    run = train(envs, PPOConfig(total_steps=200_000))
    film(run.policy, "reach.gif")

    def random_policy(key, obs):
        return envs.action_space.sample(key, envs.num_envs)

    trained, random = (jaxenv.evaluate(envs, policy, jax.random.key(1), 256) for policy in (run.policy, random_policy))
    print("Wrote reach.gif")
    print(f"Mean return: {trained.returns.mean():.2f} trained, {random.returns.mean():.2f} at random")


if __name__ == "__main__":
    main()
