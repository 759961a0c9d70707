"""Gymnasium's MuJoCo envs, played and copied for comparison. `benchmarks/fidelity.py` uses this too."""

import gymnasium
import jax
import mujoco
import numpy as np

import jaxenv

PLANAR_IDS = [env_id for env_id in jaxenv.env_ids() if env_id.endswith("-v5")]
mujoco.set_mju_user_warning(lambda text: None)  # Or it would write a log file for each deprecated XML attribute.


def random_actions(env):
    return lambda obs, t: env.action_space.sample()


def saturated_actions(env):
    """Each is held for 8 steps."""
    held = np.sign([env.action_space.sample() for _ in range(999)]) * env.action_space.high
    return lambda obs, t: held[t // 8 % len(held)]


def real_steps(env, policy, count, *, stop_when_done=True, length=200):
    """Steps of the real env, as arrays. Unless `stop_when_done`, it goes on for `length` steps after a fall."""
    env, rows, done, t = env.unwrapped, [], True, 0
    env.reset(seed=0)
    env.action_space.seed(0)
    act = policy(env)
    for i in range(count):
        if done:
            (obs, _), t = env.reset(), 0
        row = {"qpos": env.data.qpos.copy(), "qvel": env.data.qvel.copy(), "action": act(obs, i)}
        obs, reward, terminated, _, info = env.step(row["action"])
        self_contact = (env.model.geom_bodyid[env.data.contact.geom] > 0).all(axis=1).any()
        after = {"next_qpos": env.data.qpos.copy(), "next_qvel": env.data.qvel.copy(), "self_contact": self_contact}
        rows.append({**row, **after, "obs": obs, "reward": reward, "terminated": terminated, "info": info})
        t += 1
        done = t == length or (terminated and stop_when_done)
    return jax.tree.map(lambda *values: np.array(values), *rows)


def our_steps(env, real):
    """The state and the TimeStep after each of those steps."""

    def step(qpos, qvel, action):
        return env.step(jax.random.key(0), env.reset_to(qpos, qvel)[0], action)

    return jax.device_get(jax.jit(jax.vmap(step))(real["qpos"], real["qvel"], real["action"]))


def qvel_errors(env, real):
    return np.abs(our_steps(env, real)[0].qvel - real["next_qvel"]).max(axis=1)


def varied_steps(env_id, count):
    """For each kind of policy, that many steps."""
    env = gymnasium.make(env_id)
    return {
        "random": real_steps(env, random_actions, count),
        "saturated, fallen too": real_steps(env, saturated_actions, count, stop_when_done=False),
    }
