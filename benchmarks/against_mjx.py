"""HalfCheetah beside MJX's bare physics for the same model, on one device each. Needs mujoco-mjx."""

from importlib import resources
from typing import Any

import jax
from common import print_heading, print_row, race

import jaxenv
from jaxenv.profiling.throughput import Stopwatch, random_play

NUM_ENVS = 256


def mjx_play(envs: jaxenv.VectorEnv) -> Stopwatch:
    import mujoco
    from mujoco import mjx

    xml = resources.files("gymnasium") / "envs" / "mujoco" / "assets" / "half_cheetah.xml"
    model = mjx.put_model(mujoco.MjModel.from_xml_path(str(xml)))
    blank = mjx.make_data(model)

    def advance(state: Any, action: jax.Array) -> Any:
        data = blank.replace(qpos=state[0], qvel=state[1], qacc_warmstart=state[2], ctrl=action)
        data = jax.lax.fori_loop(0, 5, lambda _, data: mjx.step(model, data), data)
        return data.qpos, data.qvel, data.qacc_warmstart

    def step(key: jax.Array, state: Any) -> tuple[Any, Any]:
        state = jax.vmap(advance)(state, envs.action_space.sample(key, NUM_ENVS))
        return state, state[1]

    stopwatch = Stopwatch(step, tuple(jax.numpy.zeros((3, NUM_ENVS, model.nv))), NUM_ENVS)
    stopwatch.run(10)  # Until it has landed.
    return stopwatch


if __name__ == "__main__":
    jaxenv.configure()
    print_heading(["jaxenv", "MJX", "Ratio"], ["mujoco-mjx"])
    ours = jaxenv.make_vec("HalfCheetah-v5", NUM_ENVS)
    rates = race({"ours": random_play(ours).rate, "theirs": mjx_play(ours).rate}, rounds=7)
    print_row(*(f"{rate:,.0f}" for rate in rates.values()), f"{rates['ours'] / rates['theirs']:.0f}")
