"""Write a run's policy as an ONNX file, which runs without JAX."""

import argparse

from jaxenv.cli.options import add_choice_of_policy, given_network
from jaxenv.training.runs.provenance import of_policy
from jaxenv.training.runs.run import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", help="a folder that `jaxenv train` wrote")
    parser.add_argument("file", help="the file to write, such as policy.onnx")
    add_choice_of_policy(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run(arguments: argparse.Namespace) -> None:
    loaded = load(arguments.run_dir, network=given_network(arguments))
    loaded, index = loaded.best if arguments.best else loaded, arguments.index or 0
    loaded.to_onnx(arguments.file, index=index, overwrite=arguments.overwrite)
    about = of_policy(loaded._spec, loaded._arrays, index)
    print(f"Wrote {arguments.file}, with the policy of seed {about['seed']} after {about['env_steps']:,} steps.")
