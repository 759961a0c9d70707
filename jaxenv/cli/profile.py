"""Say where the time goes in training on an env, or in planning in it."""

import argparse

from jaxenv import planning
from jaxenv.cli.options import add_env_parameters, count
from jaxenv.core.registry import make
from jaxenv.native.vectorize import vectorize
from jaxenv.profiling.profile import profile
from jaxenv.training.profiling import profile_training
from jaxenv.wrappers import StateObservation

_PLANNERS = {"cem": planning.CEM, "ilqr": planning.ILQR, "mppi": planning.MPPI, "shooting": planning.RandomShooting}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", help="an env id, or module:Class")
    parser.add_argument("--num-envs", type=count, metavar="N", help="instances (default: as in train, or 1 to plan)")
    parser.add_argument("--planner", choices=_PLANNERS, help="profile this planner instead of PPO")
    add_env_parameters(parser)


def run(arguments: argparse.Namespace) -> None:
    parameters = dict(arguments.parameters)
    if arguments.planner is None:
        profile_training(arguments.env, arguments.num_envs, parameters)
        return
    env = make(arguments.env, **parameters)
    envs = StateObservation(vectorize(env, 1 if arguments.num_envs is None else arguments.num_envs))
    planner = _PLANNERS[arguments.planner](env)
    profile(envs, planner, num_steps=16, carry=planner.initial_carry(envs.num_envs))
