"""A user's robot beside `mujoco.batch`."""

from typing import Any

import jax
import mujoco
import numpy as np
from common import print_heading, print_row, race, short
from physics import bare_mujoco, jitted_loop

import jaxenv
from jaxenv.mujoco import MujocoEnv, load_model

NUM_ENVS = 2048


def hexapod(touches_itself: bool) -> Any:
    """A free body with six legs of four hinges: 30 degrees of freedom, with MuJoCo's default options and friction."""
    legs = ""
    for leg in range(6):
        parts = [
            f'<body pos="{0.14 if i else 0.25} 0 0" euler="0 {20 * bool(i)} 0"><geom fromto="0 0 0 .14 0 0"/>'
            f'<joint name="{leg}{i}" axis="{"0 1 0" if i else "0 0 1"}"/>'
            for i in range(4)
        ]
        legs += f'<frame euler="0 0 {60 * leg}">{"".join(parts)}{"</body>" * 4}</frame>'
    motors = "".join(f'<motor joint="{leg}{i}" gear="6" ctrlrange="-1 1"/>' for leg in range(6) for i in range(4))
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
        <default><joint range="-45 45" armature=".02" damping=".3"/>
        <geom type="capsule" size=".025" conaffinity="{int(touches_itself)}"/></default>
        <worldbody><geom type="plane" size="9 9 1" conaffinity="1"/>
        <body pos="0 0 .35"><freejoint/><geom type="sphere" size=".2" density="200"/>{legs}</body></worldbody>
        <actuator>{motors}</actuator></mujoco>""")


class Walk(MujocoEnv):
    frame_skip = 10
    max_episode_steps = 1000
    readings = ("xpos", "cfrc_ext")
    observation_space = jaxenv.spaces.Box(-np.inf, np.inf, (59,))

    def observe(self, state: Any) -> jax.Array:
        return jax.numpy.concatenate([state.qpos[2:], state.qvel])

    def reset(self, key: jax.Array) -> Any:
        return self.reset_to(self.init_qpos, 0.1 * jax.random.normal(key, self.init_qvel.shape))

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Any:
        state = self.simulate(state, action)
        reward = state.qvel[0] - 1e-6 * (state.cfrc_ext**2).sum()
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=reward, terminated=state.xpos[1, 2] > 2)


def main() -> None:
    jaxenv.configure()
    print_heading(["The hexapod's legs touch", "jaxenv", "`mujoco.batch`", "Ratio"], ["mujoco"])
    for name, touches_itself in ("Only the floor", False), ("Each other too", True):
        env = Walk(xml_file=load_model(model := hexapod(touches_itself)))
        contestants = {"ours": jitted_loop(env, NUM_ENVS), "theirs": bare_mujoco(model, env, (256,))[256]}
        ours, theirs = race(contestants, rounds=9, seconds=0.5).values()
        print_row(name, short(ours), short(theirs), f"{ours / theirs:.1f}")


if __name__ == "__main__":
    main()
