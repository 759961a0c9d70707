"""Write pusher_v4.npz anew, with `python record_pusher_v4.py` in an environment that has Gymnasium and MuJoCo 2.3.7.

It holds steps of Pusher-v4, which Gymnasium refuses to run on a later MuJoCo. In half of them the arm meets the object.
"""

from pathlib import Path

import gymnasium
import numpy as np

PATH, COUNT = Path(__file__).with_name("pusher_v4.npz"), 100


def step_from(env, qpos, qvel, action):
    qpos, qvel, action = (np.float32(x) for x in (qpos, qvel, action))
    env.set_state(qpos, qvel)
    _, reward, *_ = env.step(action)
    return {"qpos": qpos, "qvel": qvel, "action": action, "next_qvel": env.data.qvel.copy(), "reward": reward}


def random_steps(env, draw):
    env.reset(seed=0)
    return [step_from(env, env.data.qpos, env.data.qvel, draw.uniform(-2, 2, 7)) for _ in range(COUNT)]


def pushes(env, draw):
    rows, object_id = [], env.model.body("object").id
    while len(rows) < COUNT:
        env.set_state(qpos := np.r_[draw.uniform(*env.model.jnt_range[:7].T), np.zeros(4)], qvel := np.zeros(11))
        offset = env.get_body_com("tips_arm") - env.get_body_com("object")
        qpos[7:9], qvel[:7] = offset[1::-1] + draw.uniform(-0.15, 0.15, 2), draw.normal(0, 0.3, 7)
        env.set_state(qpos, qvel)
        contact = env.data.contact
        touching = env.model.geom_bodyid[np.stack([contact.geom1, contact.geom2])]
        if ((touching == object_id).any(axis=0) & (touching > 0).all(axis=0)).any() and contact.dist.min() > -0.01:
            rows.append(step_from(env, qpos, qvel, draw.uniform(-2, 2, 7)))
    return rows


if __name__ == "__main__":
    pusher, generator = gymnasium.make("Pusher-v4").unwrapped, np.random.default_rng(0)
    steps = random_steps(pusher, generator) + pushes(pusher, generator)
    arrays = {name: np.float32([step[name] for step in steps]) for name in steps[0]}
    np.savez_compressed(PATH, **arrays)
