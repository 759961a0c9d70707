"""Score the policy in a run folder."""

import argparse
import functools

from jaxenv.cli.options import count, print_scores
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.runs.run import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", help="a folder that `jaxenv train` wrote")
    parser.add_argument("--gymnasium", action="store_true", help="score it in Gymnasium itself")
    parser.add_argument("--episodes", type=count, default=100, help="episodes for each seed (default: 100)")
    parser.add_argument("--seed", type=count, default=0, help="decides the episodes (default: 0)")
    parser.add_argument("--max-steps", type=count, help="cut episodes here (default: the time limit, or 10000)")


def run(arguments: argparse.Namespace) -> None:
    loaded = load(arguments.run_dir)
    score = functools.partial(evaluate_in_gymnasium, loaded) if arguments.gymnasium else loaded.evaluate
    result = score(arguments.episodes, seed=arguments.seed, max_steps=arguments.max_steps)
    print(f"The policy was trained for {loaded.metrics['env_steps'][-1, 0]:,} steps.")
    print_scores(loaded.seeds, result, "Evaluated return in Gymnasium" if arguments.gymnasium else "Evaluated return")
