"""Play an env in a window, or watch a saved policy and take over from it."""

import argparse

from jaxenv.catalog.resolve import resolve
from jaxenv.cli.options import add_env_parameters, add_network, count, given_network
from jaxenv.core.registry import REGISTRY
from jaxenv.core.vector import VectorEnv
from jaxenv.realtime.playing.game import play
from jaxenv.runtime.paths import local_path
from jaxenv.training.pixels import seen_as
from jaxenv.training.runs import assets
from jaxenv.training.runs.run import Run, load
from jaxenv.training.runs.spec import RunSpec
from jaxenv.training.runs.stored_ids import check_stored_ids
from jaxenv.wrappers.agents_as_instances import as_single_agents


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", help="an env id, or module:Class")
    add_env_parameters(parser)
    parser.add_argument("--policy", metavar="RUN_DIR", help="a folder that `jaxenv train` wrote")
    add_network(parser, "that run's network, if it is your own")
    parser.add_argument("--record", metavar="FILE", help="write the transitions to this new file")
    parser.add_argument("--fps", type=float, metavar="X", help="steps a second (default: the env's own)")
    parser.add_argument("--seconds", type=float, metavar="X", help="stop after this long")
    parser.add_argument("--seed", type=count, default=0, help="decides the episodes (default: 0)")
    parser.add_argument("--bridge", action="store_true", help="play Gym's env, even if there is a native one")


def run(arguments: argparse.Namespace) -> None:
    if arguments.network is not None and arguments.policy is None:
        raise ValueError("--network goes with --policy, which names the run that has its weights.")
    saved = None if arguments.policy is None else load(arguments.policy, network=given_network(arguments))
    record = None if arguments.record is None else local_path("--record", arguments.record)
    with _build(arguments, saved._spec if saved and saved._spec.env_id == arguments.env else None) as envs:
        options = {name: getattr(arguments, name) for name in ("fps", "seconds", "seed")}
        if saved and saved._spec.pixels:
            envs = seen_as(saved._spec.pixels, envs)
            if arguments.fps is None:
                options["fps"] = envs.metadata.render_fps / saved._spec.action_repeat
        if saved:
            _check_fits(saved, arguments.env, as_single_agents(envs))
        returns = play(envs, saved.policy if saved else None, record=record, **options)
    print(f"Returns: {', '.join(f'{each:.1f}' for each in returns)}" if returns else "No episode ended.")


def _build(arguments: argparse.Namespace, trained: RunSpec | None) -> VectorEnv:
    """A run that was `trained` on this env supplies what --set leaves out."""
    given = dict(arguments.parameters)
    if trained and "env_id" not in given:
        check_stored_ids(trained, named=arguments.env)
    is_for_a_person = arguments.policy is None and not arguments.bridge and "preprocess" not in given
    usual = entry.played_with if is_for_a_person and (entry := REGISTRY.get(arguments.env)) else {}
    parameters = {**(trained.parameters if trained else usual), **given}
    make = assets.maker(trained.asset if trained else None, given)
    bridged = arguments.bridge or (trained.bridged if trained else None)
    return resolve(arguments.env, parameters, bridged, make).build(1, num_workers=0)


def _check_fits(saved: Run, env_id: str, envs: VectorEnv) -> None:
    spec = saved._spec
    same_spaces = (spec.observation_space, spec.action_space) == (envs.observation_space, envs.action_space)
    if spec.env_id is None and not same_spaces:
        raise ValueError(
            f"That policy is for envs that were built in Python, and {env_id} has other spaces. "
            "Pass those envs and the policy to jaxenv.realtime.play."
        )
    if spec.env_id != env_id and not same_spaces:
        raise ValueError(
            f"That policy is for {spec.env_id}, and {env_id} has other spaces. Play {spec.env_id} with it."
        )
