"""Every figure of docs/benchmarks.md: `xvfb-run python benchmarks/run_all.py`. It takes two to three hours.

Each table goes into a file of its own in `--keep-in`, beside the trained runs. A second call measures only the tables
that are not there yet. It needs the `dev` extra, dm_control and mujoco-mjx. Other peers need an older JAX or MuJoCo, so
the options can name the Python of another environment for them.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from common import SIMPLE_IDS

ROOT = Path(__file__).parents[1]
ON_THREE_SEEDS = """CartPole-v1 LunarLander-v3 BipedalWalker-v3 Walker2d-v5 Ant-v5 Humanoid-v5
InvertedDoublePendulum-v5 Reacher-v5 Swimmer-v5
dm_control/cartpole-swingup-v0 dm_control/cheetah-run-v0 dm_control/walker-walk-v0"""
PLAIN_SCRIPTS = """physics atari cores kernel_share first_step devices scaling robots own_kernels pixels bridge exports
one_env planning derivatives realtime tuned_scores paddle_from_pixels against_mjx minari_datasets"""


def commands(options: argparse.Namespace) -> dict[str, list[str]]:
    def script(line: str, python: str = sys.executable) -> list[str]:
        name, *arguments = line.split()
        return [python, f"benchmarks/{name}.py", *arguments]

    keep_runs = ["--keep-in", str(options.keep_in.resolve())]
    return {
        **{name: script(name) for name in PLAIN_SCRIPTS.split()},
        "training": [*script(f"train_command {ON_THREE_SEEDS}"), *keep_runs],
        "training_simple": script(f"tuned_scores --seeds 5 {' '.join(SIMPLE_IDS)}"),
        "training_accelerator": script("train_command --seeds 1 CartPole-v1 -- --tuned-for accelerator"),
        "training_h100": script("tuned_scores --sized-for H100 --seeds 1 CartPole-v1"),
        "training_imported": script("train_command --seeds 1 gymnax/Breakout-MinAtar", options.suites_python),
        "walking_go1": [*script("walking --avx2 Go1Walk-v0"), *keep_runs],
        "walking_g1": [*script("walking --seeds 1 G1Walk-v0"), *keep_runs],
        "lift": [*script("lift --avx2"), *keep_runs],
        "pixel_training": [*script("pixel_training"), *keep_runs],
        "sac": ["taskset", "-c", "0", *script("sac")],
        "atari_from_ram": script("train_command --seeds 1 ALE/Pong-v5 -- --set obs_type=ram"),
        "atari_from_pixels": script("train_command --seeds 1 ALE/Breakout-v5 -- --total-steps 2.5e5"),
        "suites": script("suites", options.suites_python),
        "playground": script("playground", options.suites_python),
        "against_gymnax": script("against_gymnax --plain", options.suites_python),
        "sb3_ppo": script("sb3_ppo", options.sb3_python),
        "mpc_driving": [sys.executable, "examples/mpc_driving.py", "--episodes", "200"],
        "legged": [sys.executable, "-m", "benchmarks.legged", "--avx2"],
        "cameras": ["taskset", "-c", "0", sys.executable, "-m", "benchmarks.cameras", "--avx2"],
        "camera_fidelity": [sys.executable, "-m", "benchmarks.camera_fidelity"],
        "arms": [sys.executable, "-m", "benchmarks.arms", "--avx2"],
        "gpu_compile": [options.cuda_python, "-m", "benchmarks.gpu_compile"],
    }


def measure(command: list[str], table: Path) -> bool:
    """A script that fails, as it does without its peer, leaves no table."""
    print(f"Measuring {table.stem}", flush=True)
    unfinished = table.with_suffix(".unfinished")
    with unfinished.open("w") as output:
        passed = subprocess.run(command, cwd=ROOT, stdout=output).returncode == 0
    if passed:
        unfinished.rename(table)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites-python", default=sys.executable, help="one that has the other JAX suites")
    parser.add_argument("--sb3-python", default=sys.executable, help="one that has SB3")
    parser.add_argument("--cuda-python", default=sys.executable, help="one that has JAX's CUDA plugin")
    parser.add_argument("--keep-in", default=Path("runs/benchmarks"), type=Path)
    options = parser.parse_args()
    options.keep_in.mkdir(parents=True, exist_ok=True)
    tables = {options.keep_in / f"{name}.md": command for name, command in commands(options).items()}
    failed = [table.stem for table, command in tables.items() if not table.exists() and not measure(command, table)]
    sys.exit(f"These failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
