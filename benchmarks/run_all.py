"""Every figure anew: `xvfb-run python benchmarks/run_all.py > figures.md`. It takes hours, and redraws the pictures.

A script whose peer is not installed prints its error, and the others go on.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from train_command import FIRST_SEED

import jaxenv

ROOT = Path(__file__).parents[1]
MUJOCO_IDS = [env_id for env_id in jaxenv.env_ids() if env_id.endswith("-v5")]
SCRIPTS = [
    *("physics", "robots", "compile_time", "against_mjx", "against_release", "kernels", "own_kernels", "pixels"),
    *("against_gymnax", "against_gymnax --plain", "devices", "scaling", "resets", "bridge", "bridge_memory"),
    *("exports", "sb3_ppo", "planning", "realtime", "realtime --wide"),
    *("multi_agent --jaxmarl", "policy_gradient", "tuned_scores", "iteration", "paddle_from_pixels", "suites"),
    "train_command --seeds 1 CartPole-v1 HalfCheetah-v5 -- --tuned-for accelerator",
    "train_command --seeds 1 gymnax/Breakout-MinAtar pgx/minatar-breakout",
]
EXAMPLES = ["drone", "mpc_driving --episodes 200", "learned_model", "shared_policy", "self_play", "multi_process"]


def run(line: str, folder: str, cwd: str | Path) -> bool:
    name, *arguments = line.split()
    print(f"\n## {folder}/{line}\n", flush=True)
    return subprocess.run([sys.executable, str(ROOT / folder / f"{name}.py"), *arguments], cwd=cwd).returncode == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        physics_ids = ["LunarLander-v3", "BipedalWalker-v3", *MUJOCO_IDS]
        training = [f"train_command --keep-in {work} CartPole-v1 {' '.join(physics_ids)}"]
        passed = [run(line, "benchmarks", work) for line in SCRIPTS + training]
        passed += [run(line, "examples", work) for line in EXAMPLES]
        trained = [f"{work}/{env_id}-{FIRST_SEED}" for env_id in physics_ids]
        for module in (["benchmarks.gpu_compile"], ["benchmarks.fidelity", *trained]):  # These import from the tests.
            passed.append(subprocess.run([sys.executable, "-m", *module], cwd=ROOT).returncode == 0)
        passed.append(run("draw_figures", "docs", work))
    sys.exit(not all(passed))
