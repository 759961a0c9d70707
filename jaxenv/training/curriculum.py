"""Parameters of the env that change as training goes on. They are arguments of its program, so nothing recompiles."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.tree_util import Partial

from jaxenv.core.struct import with_fields
from jaxenv.core.trees import find_drift
from jaxenv.core.vector import VectorEnv
from jaxenv.native.envs import NativeVectorEnv
from jaxenv.native.instance import Instance
from jaxenv.native.parameters import Parameters, check_instances, checked_parameters
from jaxenv.native.randomizer import Randomizer, checked_randomizer
from jaxenv.training.callbacks import Progress
from jaxenv.training.runs.history import History
from jaxenv.wrappers.base import Wrapper

Draw = Callable[[jax.Array], Parameters]


class Curriculum:
    def __init__(self, envs: VectorEnv, function: Callable[[Progress], Parameters | Draw], history: History) -> None:
        if not callable(function):
            raise TypeError(f"curriculum must be a function from a Progress to parameters, but got {function!r}.")
        self._base, self._function = _native(envs, "A curriculum"), function
        self.first = self._randomizer(history)

    def stage(self, history: History) -> Randomizer:
        """What draws the parameters of the episodes that begin next."""
        randomizer = self._randomizer(history)
        if find_drift("stage", self.first, randomizer):
            raise ValueError(
                "A curriculum must give the same parameters every time, with only their values changing. If it gives "
                "a function, that must be a jax.tree_util.Partial of the same function, with numbers of the same types."
            )
        return randomizer

    def _randomizer(self, history: History) -> Randomizer:
        env, stage = self._base.template.env, self._function(Progress(history))
        if not callable(stage):
            values = checked_parameters(env, stage, "curriculum")
            check_instances(env, jax.tree.map(lambda x: x[None], values), "curriculum")
            stage = Partial(_fixed, values)
        return checked_randomizer(env, Partial(_together, self._base.template.randomize, stage), self._base.per_env)


def randomized(envs: VectorEnv, randomize: Draw) -> VectorEnv:
    base = _native(envs, "randomize")
    return with_randomizer(envs, checked_randomizer(base.template.env, randomize, base.per_env))


def with_randomizer(envs: Any, randomizer: Randomizer) -> VectorEnv:
    if isinstance(envs, Wrapper):
        changes: dict[str, Any] = {"envs": with_randomizer(envs.envs, randomizer)}
    else:
        changes = {"template": Instance(envs.template.env, randomizer)}
    changed: VectorEnv = with_fields(envs, changes)
    return changed


def varied_parameters(envs: VectorEnv) -> list[str]:
    """The names of the parameters that are drawn anew for each episode."""
    base = envs.unwrapped
    randomize = base.template.randomize if isinstance(base, NativeVectorEnv) else None
    return [] if randomize is None else sorted(jax.eval_shape(lambda: dict(randomize(jax.random.key(0)))))


def _native(envs: VectorEnv, user: str) -> NativeVectorEnv:
    if not isinstance(base := envs.unwrapped, NativeVectorEnv):
        raise ValueError(f"{user} needs native envs. Change a bridged env from a callback, with its set_attr.")
    return base


def _fixed(values: Parameters, key: jax.Array) -> Parameters:
    return values


def _together(own: Draw | None, stage: Draw, key: jax.Array) -> Mapping[str, Any]:
    own_key, stage_key = jax.random.split(key)
    drawn, staged = {} if own is None else own(own_key), stage(stage_key)
    if both := drawn.keys() & staged.keys():
        raise ValueError(f"{min(both)!r} is set by both randomize and the curriculum. Leave it out of one of them.")
    return {**drawn, **staged}
