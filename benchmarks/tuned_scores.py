"""What the tuned settings reach on classic control and toy text, for five seeds, here and in Gymnasium."""

import sys

import gymnasium
import numpy as np
from common import SIMPLE_IDS, print_heading, print_row

import jaxenv
from jaxenv.training import train
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium

NUM_SEEDS = 5


def summary(result: jaxenv.Evaluation) -> str:
    """The mean over all seeds' episodes, and its standard error."""
    returns = np.asarray(result.returns, float)
    return f"{returns.mean():.4g} ± {returns.std(ddof=1) / np.sqrt(returns.size):.2g}"


def main() -> None:
    jaxenv.configure()
    print_heading(["Env", "Steps", "Return", "Worst seed", "In Gymnasium", "Gymnasium's threshold"], ["gymnasium"])
    for env_id in sys.argv[1:] or SIMPLE_IDS:
        run = train(env_id, num_seeds=NUM_SEEDS, progress=False)
        here, there = (
            run.evaluate(20_000),
            evaluate_in_gymnasium(run, 10_000 if "Blackjack" in env_id else 500, 0, None),
        )
        worst, threshold = here.returns.mean(axis=1).min(), gymnasium.spec(env_id).reward_threshold
        steps = f"{run.config.total_steps / 1e6:g}M"
        print_row(env_id, steps, summary(here), f"{worst:.4g}", summary(there), threshold or "none")


if __name__ == "__main__":
    main()
