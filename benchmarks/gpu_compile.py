"""Compile rollouts, and iterations of PPO, for an NVIDIA T4: `python -m benchmarks.gpu_compile [ID...]`.

Nothing is run. It needs no GPU, only JAX's CUDA plugin: `pip install "jax[cuda13]"`. Each row is from a new process.
"""

import sys

import jax

import jaxenv
from benchmarks.common import print_heading, print_row, run_process
from tests.offline.t4 import compile_iteration, compile_rollout

COLUMNS = ["ours", "XLA's", "copies", "loops"]
ENV_IDS = [each for each in jaxenv.env_ids() if each.endswith("-v5") or each.startswith(("Lunar", "Bipedal"))]


def measure(name: str) -> None:
    jax.config.update("jax_platforms", "cpu")
    compiled = compile_iteration(name.removeprefix("PPO on ")) if name.startswith("PPO") else compile_rollout(name)
    print_row(name, f"{compiled.seconds:.1f}", *(compiled.step[each] for each in COLUMNS))


def main() -> None:
    print_heading(["Program", "Compile, s", "Our kernels", "XLA's kernels", "Copies", "Loops"])
    for name in sys.argv[1:] or [*ENV_IDS, "PPO on HalfCheetah-v5"]:
        print(run_process([sys.executable, "-m", __spec__.name, "--one", name])[0], flush=True)


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1:2] == ["--one"] else main()
