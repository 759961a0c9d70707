"""Write a quadrotor as ordinary array code, check it, make it fast with one line, and train it to hover.

    python examples/drone.py

The command line works on it too, from this folder:

    jaxenv check drone:Drone
    jaxenv bench drone:Drone
"""

import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxenv
from jaxenv.render import Canvas, palette, save_gif
from jaxenv.training import PPOConfig, train

GRAVITY = np.array([0, 0, -9.81])
INERTIA = np.array([2.3e-3, 2.3e-3, 4e-3])
ROTORS = 0.12 * np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]])  # Their places on the frame.
# From the four thrusts to the torque. Each rotor's drag turns the frame against its own spin.
TORQUES = np.stack([ROTORS[:, 1], -ROTORS[:, 0], 0.016 * np.array([1, -1, 1, -1])])


class Flight(NamedTuple):
    position: jax.Array  # From the place to hover at.
    velocity: jax.Array
    orientation: jax.Array  # A quaternion, with w first.
    spin: jax.Array  # In the frame's own axes.
    thrusts: jax.Array


def rotate(quaternion, vector):
    w, axis = quaternion[0], quaternion[1:]
    return vector + 2 * jnp.cross(axis, jnp.cross(axis, vector) + w * vector)


def runge_kutta(rates, state, dt):
    def moved(slope, time):
        return jax.tree.map(lambda x, rate: x + time * rate, state, slope)

    first = rates(state)
    second = rates(moved(first, dt / 2))
    third = rates(moved(second, dt / 2))
    fourth = rates(moved(third, dt))
    return moved(jax.tree.map(lambda a, b, c, d: (a + 2 * b + 2 * c + d) / 6, first, second, third, fourth), dt)


class Drone(jaxenv.Env):
    """Bring a quadrotor to the origin and keep it there, in gusts. The actions are the rotors' throttles."""

    mass: float = 0.5
    drag: float = 0.05
    gusts: float = 1.0
    motor_lag: float = 0.03
    substeps: int = 5

    dt = 0.02
    render_fps = 50
    max_episode_steps = 250
    observation_space = jaxenv.spaces.Box(-np.inf, np.inf, shape=(17,))
    action_space = jaxenv.spaces.Box(-1, 1, shape=(4,))

    def reset(self, key):
        position, velocity, tilt = jax.random.uniform(key, (3, 3), minval=-1, maxval=1)
        orientation = jnp.append(1, 0.2 * tilt)
        state = Flight(
            position, velocity, orientation / jnp.linalg.norm(orientation), jnp.zeros(3), self.thrusts_for(jnp.zeros(4))
        )
        return state, self.observe(state)

    @jaxenv.kernel  # This line is all that makes it fast.
    def step(self, key, state, action):
        wanted, wind = self.thrusts_for(action), self.gusts * jax.random.normal(key, (3,))

        def substep(_, state):
            state = runge_kutta(lambda state: self.rates(state, wanted, wind), state, self.dt / self.substeps)
            return state._replace(orientation=state.orientation / jnp.linalg.norm(state.orientation))

        state = jax.lax.fori_loop(0, self.substeps, substep, state)
        distance = jnp.linalg.norm(state.position)
        reward = 0.5 + jnp.exp(-2 * distance) - 0.3 * jnp.tanh(0.1 * state.spin @ state.spin)
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=reward, terminated=distance > 3)

    def thrusts_for(self, action):
        """No action holds the weight."""
        return self.mass * 9.81 / 4 * (1 + 0.5 * jnp.clip(action, -1, 1))

    def rates(self, state, wanted, wind):
        lift = rotate(state.orientation, jnp.array([0, 0, state.thrusts.sum()]))
        air = wind - state.velocity
        w, axis = state.orientation[0], state.orientation[1:]
        return Flight(
            position=state.velocity,
            velocity=GRAVITY + (lift + self.drag * jnp.linalg.norm(air) * air) / self.mass,
            orientation=jnp.append(-axis @ state.spin, w * state.spin + jnp.cross(axis, state.spin)) / 2,
            spin=(TORQUES @ state.thrusts - jnp.cross(state.spin, INERTIA * state.spin)) / INERTIA,
            thrusts=(wanted - state.thrusts) / self.motor_lag,
        )

    def observe(self, state):
        return jnp.concatenate(state).astype(jnp.float32)

    def render(self, state):
        canvas = Canvas((320, 320), x=(-1.4, 1.4), y=(-1.4, 1.4))
        canvas.circle((0, 0), 0.05, palette.GREEN)
        for rotor in 2 * ROTORS:  # Seen from the side, at twice its size.
            tip, *blade = (
                (state.position + rotate(state.orientation, rotor + offset))[::2]
                for offset in np.array([[0, 0, 0], [-0.1, 0, 0.04], [0.1, 0, 0.04]])
            )
            canvas.line(state.position[::2], tip, 0.04, palette.BLUE)
            canvas.line(*blade, 0.02, palette.INK)
        return canvas.image()


class PlainDrone(Drone):
    step = Drone.step.__wrapped__  # Without the decorator.


def steps_a_second(env, num_envs=4096, num_steps=200):
    envs, key = jaxenv.vectorize(env, num_envs), jax.random.key(0)

    def step(state, key):
        state, ts = envs.step(state, envs.action_space.sample(key, num_envs))
        return state, ts.reward.sum()

    play = jax.jit(lambda: jax.lax.scan(step, envs.reset(key)[0], jax.random.split(key, num_steps))).lower().compile()
    began = time.perf_counter()
    jax.block_until_ready(play())
    return num_envs * num_steps / (time.perf_counter() - began)


def film(policy, path):
    envs, key = jaxenv.vectorize(Drone(max_episode_steps=100), num_envs=1), jax.random.key(0)

    def step(state, _):
        state, _ = envs.step(state, policy(key, envs.observe(state)))
        return state, envs.render(state, 0)

    save_gif(path, jax.lax.scan(step, envs.reset(key)[0], length=300)[1], fps=Drone.render_fps)


def main():
    jaxenv.configure()
    jaxenv.check_env(Drone())
    print(f"Steps a second: {steps_a_second(Drone()):,.0f} as a kernel, {steps_a_second(PlainDrone()):,.0f} without")

    envs = jaxenv.vectorize(Drone(), num_envs=256)
    run = train(
        envs, PPOConfig(total_steps=3_000_000, num_steps=32, learning_rate=1e-3, entropy_coef=0, initial_std=0.4)
    )
    film(run.policy, "drone.gif")

    def random_policy(key, obs):
        return envs.action_space.sample(key, envs.num_envs)

    trained, random = (jaxenv.evaluate(envs, policy, jax.random.key(1), 256) for policy in (run.policy, random_policy))
    print("Wrote drone.gif")
    print(f"Mean return: {trained.returns.mean():.1f} trained, {random.returns.mean():.1f} at random")


if __name__ == "__main__":
    main()
