"""Draw the manual's pictures.

`python docs/draw_figures.py` draws a frame of each task. With arguments, it draws the README's animation, with a tile
for each: a run folder shows its policy, and an env id shows random play, and says so. `benchmarks/run_all.py` keeps
run folders for this. Go1's meshes come from EnvPool's assets, which the `dev` extra installs.
"""

import math
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps
from write_pages import DOCS, picture_of, tasks

import jaxenv
from jaxenv.training import load

COLUMNS = 8
TILE, FILM_FPS, FILM_SECONDS, COLORS = (160, 200), 12.5, 4, 192
SKIPPED_SECONDS = 2  # In which a robot gets going, and a game serves.


def frame_of(env_id: str) -> Image.Image:
    envs, key = jaxenv.make_vec(env_id, 1), jax.random.key(3)
    steps = {"LunarLander-v3": 95, "Driving-v0": 3}.get(env_id, 12)  # The lander starts above the picture.
    state, _ = jaxenv.rollout(envs, envs.reset(key)[0], lambda key, _: envs.action_space.sample(key, 1), key, steps)
    return Image.fromarray(np.asarray(jax.jit(envs.render)(state)))


def draw_envs() -> None:
    frames = {env_ids[0]: frame_of(env_ids[0]) for env_ids in tasks().values()}
    rows = math.ceil(len(frames) / COLUMNS)
    figure = Figure(figsize=(2.2 * COLUMNS, 1.8 * rows), layout="constrained")
    for place, (env_id, frame) in enumerate(frames.items(), start=1):
        frame.thumbnail((360, 240), Image.Resampling.LANCZOS)
        frame.save(picture_of(env_id), optimize=True)
        axes = figure.add_subplot(rows, COLUMNS, place, xticks=[], yticks=[], anchor="N")
        axes.set_title(short_name(env_id), fontsize=11)
        axes.imshow(frame)
        axes.spines[:].set_color("#c5ced8")
    figure.savefig(DOCS / "envs.png", dpi=80)


def draw_atari() -> None:
    def screen(game: str) -> np.ndarray:
        envs, key = jaxenv.make_vec(f"ALE/{game}-v5", 1, obs_type="ram"), jax.random.key(0)
        state, _ = jaxenv.rollout(envs, envs.reset(key)[0], lambda key, _: envs.action_space.sample(key, 1), key, 110)
        return np.pad(envs.render(state), [(0, 0), (4, 4), (0, 0)], constant_values=255)

    Image.fromarray(np.hstack([screen(x) for x in ("Breakout", "Pong", "Seaquest", "MontezumaRevenge")])).save(
        DOCS / "atari.png"
    )


def looks_of(env_id: str) -> dict[str, Any]:
    """The keywords that change only the picture."""
    if env_id.startswith("ALE/"):
        return {}
    if env_id == "Go1Walk-v0":
        files = metadata.files("envpool-assets-mujoco-large") or ()
        return {"render_size": TILE, "visual_file": next(x.locate() for x in files if x.match("unitree_go1/go1.xml"))}
    return {"render_size": TILE}


def film_of(source: str) -> list[Image.Image]:
    """At the task's own speed."""
    run, key = load(source) if Path(source).is_dir() else None, jax.random.key(1)
    env_id, parameters = (run._spec.env_id, run._spec.parameters) if run else (source, {})
    envs = jaxenv.make_vec(env_id, 1, **parameters, **looks_of(env_id))
    policy = run.policy if run else lambda key, _: envs.action_space.sample(key, 1)
    step = jax.jit(lambda key, state: envs.step(state, policy(key, envs.observe(state)))[0])
    shown = np.round((SKIPPED_SECONDS + np.arange(FILM_FPS * FILM_SECONDS) / FILM_FPS) * envs.metadata.render_fps)
    state, render, frames = envs.reset(key)[0], jax.jit(envs.render), []
    for t in range(int(shown[-1]) + 1):
        frames += [np.asarray(render(state)) for _ in range(np.count_nonzero(shown == t))]
        state = step(jax.random.fold_in(key, t), state)
    return [tile_of(frame, short_name(env_id) + ("" if run else ", random play")) for frame in frames]


def tile_of(frame: np.ndarray, label: str) -> Image.Image:
    image = Image.fromarray(frame).resize(TILE[::-1], Image.Resampling.BOX)
    image = ImageOps.expand(image, (2, 0, 2, 22), "white")
    ImageDraw.Draw(image).text((image.width / 2, TILE[0] + 11), label, "#26313f", anchor="mm", font_size=13)
    return image


def with_few_colors(film: list[Image.Image], count: int) -> np.ndarray:
    """One palette for the whole film, so that what stands still takes no bytes in the GIF."""
    strip = Image.fromarray(np.concatenate(film)).quantize(count, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    return np.stack(np.split(np.asarray(strip.convert("RGB")), len(film)))


def draw_animation(sources: list[str]) -> None:
    frames = np.concatenate([with_few_colors(film_of(source), COLORS // len(sources)) for source in sources], axis=2)
    first, *rest = (Image.fromarray(frame).quantize(COLORS) for frame in frames)
    first.save(DOCS / "trained.gif", save_all=True, append_images=rest, duration=1000 / FILM_FPS, loop=0)


def short_name(env_id: str) -> str:
    return re.sub(r"dm_control/(.*)-v0", r"\1", env_id)


if __name__ == "__main__":
    jaxenv.configure()
    if sys.argv[1:]:
        draw_animation(sys.argv[1:])
    else:
        draw_envs()
        draw_atari()
