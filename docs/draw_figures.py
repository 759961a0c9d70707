"""Draw the manual's pictures: a frame of each env, and a chart of the README's table of speeds."""

import math
import re
from pathlib import Path

import jax
from matplotlib.figure import Figure

import jaxenv

COLUMNS, DOCS = 7, Path(__file__).parent


def frame_of(env_id: str) -> jax.Array:
    envs, key = jaxenv.make_vec(env_id, 1), jax.random.key(3)
    steps = {"LunarLander-v3": 95, "Driving-v0": 3}.get(env_id, 45)  # The lander starts above the picture.
    state, _ = jaxenv.rollout(envs, envs.reset(key)[0], lambda key, _: envs.action_space.sample(key, 1), key, steps)
    return jax.jit(envs.render)(state)


def draw_envs() -> None:
    env_ids = [each for each in jaxenv.env_ids() if each != "LunarLanderContinuous-v3"]  # It looks like the other.
    rows = math.ceil(len(env_ids) / COLUMNS)
    figure = Figure(figsize=(2.6 * COLUMNS, 2.6 * rows), layout="constrained")
    for place, env_id in enumerate(env_ids, start=1):
        axes = figure.add_subplot(rows, COLUMNS, place, xticks=[], yticks=[], anchor="N")
        axes.set_title(env_id, fontsize=11)
        axes.imshow(frame_of(env_id))
        axes.spines[:].set_color("#c5ced8")
    figure.savefig(DOCS / "envs.png", dpi=95)


def draw_speeds() -> None:
    rows = re.findall(
        r"^\| (\S+-v\d) \| (\S+) \| (.+): (\S+) \| (\S+) \|$", (DOCS.parent / "README.md").read_text(), re.M
    )
    figure = Figure(figsize=(8, 0.45 * len(rows) + 0.7), layout="constrained")
    axes = figure.add_subplot(xlabel="times the peer's steps a second, on the same two cores")
    bars = axes.barh([row[0] for row in rows], [float(row[4]) for row in rows], color="#2f6db5")
    axes.bar_label(bars, [f"{ratio} times {peer}" for _, _, peer, _, ratio in rows], padding=5)
    axes.set_xlim(0, 1.3 * max(bars.datavalues))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    draw_envs()
    draw_speeds()
