"""examples/policy_gradient.py as a whole process, beside the same training on one Gymnasium env. Takes half an hour."""

import os
import re
import sys
import tempfile
from pathlib import Path

from common import print_heading, print_row, run_process

EXAMPLE = Path(__file__).parents[1] / "examples" / "policy_gradient.py"

if __name__ == "__main__":
    print_heading(["Env", "Cold, s", "Warm, s", "Gymnasium, s", "Ratio, cold", "Ratio, warm", "Returns"], ["gymnasium"])
    for env_id in ("LunarLander-v3", "HalfCheetah-v5"):
        with tempfile.TemporaryDirectory() as cache:
            command, environment = [sys.executable, str(EXAMPLE), env_id], os.environ | {"XDG_CACHE_HOME": cache}
            cold, warm = (run_process(command, env=environment)[1] for _ in range(2))
            last_line = run_process([*command, "--compare"], env=environment)[0]
        (our_return, _), (their_return, seconds) = re.findall(r"return (\S+) in (\S+) s", last_line)
        theirs = float(seconds)  # The training loop alone, which favours Gymnasium.
        times = (f"{value:.0f}" for value in (cold, warm, theirs))
        print_row(env_id, *times, f"{theirs / cold:.1f}", f"{theirs / warm:.1f}", f"{our_return}, {their_return}")
