"""Train a quadruped with servos to walk under random masses and friction, and play the policy in real MuJoCo.

pip install mujoco
python examples/quadruped.py
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import jaxenv
from jaxenv.mujoco import MujocoEnv
from jaxenv.render import save_gif
from jaxenv.training import PPOConfig, train

XML = str(Path(__file__).with_suffix(".xml"))
NUM_BODIES, NUM_SERVOS = 13, 12
SPEED = 0.8  # In m/s.
REACH = 0.5  # How far an action of 1 moves a servo's target from the standing pose, in radians.


def observation(qpos, qvel, sensor):
    """The same function serves jaxenv and MuJoCo."""
    return jnp.concatenate([sensor("up"), sensor("spin"), sensor("velocity"), qpos[7:], qvel[6:]])


class Quadruped(MujocoEnv):
    xml_file = XML
    frame_skip = 4
    max_episode_steps = 500
    readings = ("sensors",)
    observation_space = jaxenv.spaces.Box(-np.inf, np.inf, (9 + 2 * NUM_SERVOS,))
    action_space = jaxenv.spaces.Box(-1, 1, (NUM_SERVOS,))

    def observe(self, state):
        return observation(state.qpos, state.qvel, lambda name: self.sensor(state, name))

    def servo_targets(self, action):
        standing = self.keyframe("standing").ctrl
        return standing + REACH * jnp.clip(action, -1, 1)

    def reset(self, key):
        qpos, qvel, _ = self.keyframe("standing")
        return self.reset_to(qpos, jax.random.uniform(key, qvel.shape, minval=-0.2, maxval=0.2))

    def step(self, key, state, action):
        state = self.simulate(state, self.servo_targets(action))
        up, spin, velocity = (self.sensor(state, name) for name in ("up", "spin", "velocity"))
        miss = jnp.sum(jnp.square(velocity - np.array([SPEED, 0, 0])))
        unrest = jnp.sum(np.array([0.01, 0.01, 0.2]) * spin**2) + 5 * (1 - up[2]) + 2e-4 * jnp.sum(state.qvel[6:] ** 2)
        has_fallen = (up[2] < 0.6) | (state.qpos[2] < 0.12)
        reward = jnp.exp(-3 * miss - unrest)
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=reward, terminated=has_fallen)


def random_robot(key):
    """Drawn anew for each instance at every reset."""
    mass_key, friction_key = jax.random.split(key)
    return {
        "mass_scale": jax.random.uniform(mass_key, (NUM_BODIES,), minval=0.7, maxval=1.4),
        "friction_scale": jax.random.uniform(friction_key, minval=0.5, maxval=1.5),
    }


def speed_in_mujoco(env, policy, mass_scale, friction_scale):
    """The mean forward speed over an episode."""
    model = mujoco.MjModel.from_xml_path(XML)
    model.body_mass *= mass_scale
    model.body_inertia *= mass_scale
    model.geom_friction *= friction_scale
    mujoco.mj_setConst(model, data := mujoco.MjData(model))
    mujoco.mj_resetDataKeyframe(model, data, model.key("standing").id)
    mujoco.mj_forward(model, data)
    act, speeds = jax.jit(lambda obs: env.servo_targets(policy(jax.random.key(0), obs))), []
    for _ in range(env.max_episode_steps):
        data.ctrl = act(observation(data.qpos, data.qvel, lambda name: data.sensor(name).data))
        mujoco.mj_step(model, data, nstep=env.frame_skip)
        speeds.append(data.sensor("velocity").data[0])
    return np.mean(speeds)


def film(env, policy, path):
    envs, key = jaxenv.vectorize(env, num_envs=1), jax.random.key(0)

    def step(state, _):
        state, _ = envs.step(state, policy(key, envs.observe(state)))
        return state, envs.render(state, 0)

    save_gif(path, jax.lax.scan(step, envs.reset(key)[0], length=100)[1], fps=env.render_fps)


def main():
    jaxenv.configure()
    env = Quadruped(mass_scale=np.ones(NUM_BODIES))
    config = PPOConfig(
        total_steps=4_000_000, num_steps=32, gamma=0.97, entropy_coef=0.0, initial_std=0.5, desired_kl=0.02
    )
    policy = train(jaxenv.vectorize(env, 256, randomize=random_robot, devices=jax.devices()), config).policy
    film(env, policy, "quadruped.gif")

    nominal, heavy, slippery = (speed_in_mujoco(env, policy, *scales) for scales in [(1, 1), (1.3, 1), (1, 0.5)])
    print(f"Speed in MuJoCo: {nominal:.2f} m/s as built, {heavy:.2f} when heavy, {slippery:.2f} on a slippery floor")


if __name__ == "__main__":
    main()
