"""Score the policy in a run folder."""

import argparse
import functools

from jaxenv.cli.options import add_network, count, given_network
from jaxenv.cli.scores import print_scores, usual_episodes
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.real_mujoco import in_mujoco
from jaxenv.training.runs.run import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", help="a folder that `jaxenv train` wrote")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--gymnasium", action="store_true", help="score it in Gymnasium itself")
    place.add_argument("--mujoco", action="store_true", help="score PandaLift or a walking task in MuJoCo itself")
    parser.add_argument("--episodes", type=count, help="episodes for each seed (default: as after training)")
    parser.add_argument("--seed", type=count, default=0, help="decides the episodes (default: 0)")
    parser.add_argument("--max-steps", type=count, help="cut episodes here (default: the time limit, or 10000)")
    parser.add_argument("--best", action="store_true", help="score the policy that had the best evaluation")
    parser.add_argument(
        "--info-keys",
        nargs="+",
        metavar="KEY",
        help="entries of info to report at an episode's last step (default: the run's)",
    )
    parser.add_argument(
        "--sum-info", nargs="+", metavar="KEY", help="entries of info to sum over an episode (default: the run's)"
    )
    parser.add_argument("--env", help="the run's id, if it names a module of your own, as module:Class does")
    add_network(parser, "the run's network, if it is your own")


def run(arguments: argparse.Namespace) -> None:
    if arguments.gymnasium and (arguments.info_keys or arguments.sum_info):
        raise ValueError("--gymnasium reports returns only. Leave out --info-keys and --sum-info.")
    loaded = load(arguments.run_dir, arguments.env, network=given_network(arguments))
    loaded = loaded.best if arguments.best else loaded
    loaded = in_mujoco(loaded) if arguments.mujoco else loaded
    in_jaxenv = functools.partial(loaded.evaluate, info_keys=arguments.info_keys, sum_info=arguments.sum_info)
    score = functools.partial(evaluate_in_gymnasium, loaded) if arguments.gymnasium else in_jaxenv
    result = score(
        usual_episodes(loaded) if arguments.episodes is None else arguments.episodes,
        seed=arguments.seed,
        max_steps=arguments.max_steps,
    )
    steps = sorted({int(count) * loaded._spec.steps_per_iteration for count in loaded._arrays["iteration"]})
    print(f"The policy was trained for {steps[0]:,}{f' to {steps[-1]:,}' * (len(steps) > 1)} steps.")
    place = " in Gymnasium" if arguments.gymnasium else " in MuJoCo" if arguments.mujoco else ""
    print_scores(loaded, result, f"Evaluated return{place}")
