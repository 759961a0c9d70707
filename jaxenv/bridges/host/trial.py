"""Finding out on a spare instance what an env reports in `info`, and which spaces it has after a reset."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxenv.bridges.host.global_random import seeded
from jaxenv.bridges.host.guesses import InfoSamples
from jaxenv.bridges.host.gym_spaces import GymSpace
from jaxenv.bridges.host.instance import Blueprint
from jaxenv.bridges.host.legacy import Info, LegacyEnv
from jaxenv.bridges.host.signature import Wanted, needs_examples


class Findings(NamedTuple):
    info: dict[str, GymSpace]
    info_in_obs: dict[str, GymSpace]
    spaces: tuple[GymSpace, GymSpace] | None  # Of the observation and the action, if a spare was built.


def try_out(blueprint: Blueprint, info_keys: Wanted, info_to_obs: Wanted) -> Findings:
    samples, spaces = InfoSamples(info_keys, info_to_obs), None
    if not isinstance(info_keys, Mapping) or needs_examples(info_to_obs):
        with seeded(blueprint.seed):
            env = blueprint.build()
        # Some envs refuse a random action. That matters only if the user's names need this step.
        tolerated = () if needs_examples(info_keys, info_to_obs) else (Exception,)
        with seeded(0), contextlib.suppress(*tolerated):
            _sample(env, blueprint.reset_options(), samples)
        with contextlib.suppress(Exception):
            env.close()
        spaces = env.observation_space, env.action_space
        if env.has_cost and not isinstance(info_keys, Mapping):
            info_keys = [*info_keys, "cost"]
    if "cost" in samples.examples:
        with contextlib.suppress(TypeError, ValueError):
            samples.examples["cost"] = np.asarray(samples.examples["cost"], float).squeeze()  # Often an int at first.
    return Findings(samples.spaces(info_keys, "info_keys"), samples.spaces(info_to_obs, "info_to_obs"), spaces)


def _sample(env: LegacyEnv, reset_options: Any, samples: InfoSamples) -> None:
    samples.add(env.reset(0, reset_options)[1])
    env.read_spaces()
    infos = _random_episode(env)
    samples.add(next(infos))
    samples.watch(infos)


def _random_episode(env: LegacyEnv) -> Iterator[Info]:
    env.action_space.seed(0)
    done = False
    while not done:
        _, _, terminated, truncated, info = env.step(env.action_space.sample())
        yield info
        done = bool(terminated) or bool(truncated)
