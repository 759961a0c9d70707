"""Compare run folders in a table and a plot. Runs that differ only in their seeds are pooled."""

import argparse
from pathlib import Path

from jaxenv.cli.options import add_network, count, given_network
from jaxenv.render.plots import save_learning_curves
from jaxenv.runtime.paths import local_path
from jaxenv.training.networks.choice import BUILT_IN
from jaxenv.training.runs.comparison import Comparison
from jaxenv.training.runs.run import load
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.stored_ids import stored_ids

_FORMATS = (".png", ".pdf", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dirs", nargs="+", metavar="RUN_DIR", help="folders that `jaxenv train` wrote")
    parser.add_argument(
        "--output", default="comparison.png", metavar="FILE", help="the plot: PNG, PDF or SVG (default: %(default)s)"
    )
    parser.add_argument(
        "--metric", default="mean_return", help="the column of metrics.csv to plot (default: %(default)s)"
    )
    parser.add_argument("--episodes", type=count, default=0, metavar="N", help="also score each on N episodes")
    parser.add_argument(
        "--env", action="append", default=[], help="for scoring, an id that names a module of your own; may be repeated"
    )
    add_network(parser, "for scoring, the network of the runs that have your own")


def run(arguments: argparse.Namespace) -> None:
    output = local_path("--output", arguments.output)
    if output.suffix.lower() not in _FORMATS or not output.parent.is_dir():
        raise ValueError(f"--output must be a {' or '.join(_FORMATS)} file in a folder that exists, but is {output}.")
    comparison = Comparison()
    for run_dir in {Path(each).resolve(): each for each in arguments.run_dirs}.values():
        comparison.add(run_dir, _scores(run_dir, arguments) if arguments.episodes else [])
    panels = comparison.panels(arguments.metric)
    print(comparison.table())
    save_learning_curves(output, panels)
    print(f"\nSaved the plot to {output}")


def _scores(run_dir: str, arguments: argparse.Namespace) -> list[float]:
    spec = RunFolder(run_dir).read_spec()
    network = None if spec.network in BUILT_IN else given_network(arguments)
    run = load(run_dir, next((each for each in stored_ids(spec) if each in arguments.env), None), network=network)
    scores: list[float] = run.evaluate(arguments.episodes).returns.mean(axis=1).tolist()
    return scores
