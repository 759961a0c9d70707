"""Draw docs/envs.png: a frame of each env after some random steps."""

import math
from pathlib import Path

import jax
from matplotlib.figure import Figure

import jaxenv

COLUMNS = 6


def frame_of(env_id: str) -> jax.Array:
    envs, key = jaxenv.make_vec(env_id, 1), jax.random.key(3)
    steps = 95 if "Lander" in env_id else 45  # It starts above the picture.
    state, _ = jaxenv.rollout(envs, envs.reset(key)[0], lambda key, _: envs.action_space.sample(key, 1), key, steps)
    return jax.jit(envs.render)(state)


def main() -> None:
    env_ids = [each for each in jaxenv.env_ids() if each != "LunarLanderContinuous-v3"]  # It looks like the other.
    rows = math.ceil(len(env_ids) / COLUMNS)
    figure = Figure(figsize=(2.6 * COLUMNS, 2.6 * rows), layout="constrained")
    for place, env_id in enumerate(env_ids, start=1):
        axes = figure.add_subplot(rows, COLUMNS, place, xticks=[], yticks=[], anchor="N")
        axes.set_title(env_id, fontsize=11)
        axes.imshow(frame_of(env_id))
        axes.spines[:].set_color("#c5ced8")
    figure.savefig(Path(__file__).with_name("envs.png"), dpi=110)


if __name__ == "__main__":
    main()
