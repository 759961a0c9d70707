"""How far the pictures are from dm_control's and Gymnasium's, out of 255.

From the root: `python -m benchmarks.camera_fidelity [--save PNG] [ID...]`. It needs Debian's libosmesa6.
"""

import argparse
import os

os.environ["MUJOCO_GL"] = "osmesa"

import numpy as np
from PIL import Image

import jaxenv
from benchmarks.common import print_heading, print_row
from tests.envs import real_pictures

SIDES = 64, 84
GYMNASIUM = """Ant HalfCheetah Hopper Humanoid HumanoidStandup InvertedDoublePendulum InvertedPendulum Pusher Reacher
Swimmer Walker2d"""
IN_A_ROW = 4


def side_by_side(pictures: real_pictures.Pictures) -> np.ndarray:
    """The last state: the original's picture, ours, and four times their difference."""
    real, ours = pictures.real[-1], pictures.ours[-1]
    difference = np.minimum(4 * np.abs(real.astype(int) - ours), 255).astype(np.uint8)
    return np.pad(np.hstack([real, ours, difference]), ((2, 2), (4, 4), (0, 0)), constant_values=255)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_ids", nargs="*")
    parser.add_argument("--save", help="a file for the pictures, side by side")
    args, tiles = parser.parse_args(), []
    everything = [x for x in jaxenv.env_ids() if x.startswith("dm_control/")] + [f"{x}-v5" for x in GYMNASIUM.split()]
    parts = "all pixels", "MuJoCo's shrunk", "the robot's pixels", "MuJoCo's shrunk"
    print_heading(["Task", *(f"{side}: {part}" for side in SIDES for part in parts)], ["mujoco", "dm_control"])
    for env_id in args.env_ids or everything:
        compare = real_pictures.of_dm_control if env_id.startswith("dm_control/") else real_pictures.of_gymnasium
        pictures = compare(env_id, SIDES)
        print_row(env_id, *(f"{error:.1f}" for each in pictures for error in each.errors()))
        tiles.append(side_by_side(pictures[-1]))
    if args.save:
        tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % IN_A_ROW)
        rows = [np.hstack(tiles[i : i + IN_A_ROW]) for i in range(0, len(tiles), IN_A_ROW)]
        Image.fromarray(np.vstack(rows)).save(args.save)


if __name__ == "__main__":
    main()
