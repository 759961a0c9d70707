"""What a run does besides training one policy: a sweep, evaluations and further metrics."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxenv.core.arguments import checked_count
from jaxenv.core.suggest import suggestion
from jaxenv.loops.info import checked_names
from jaxenv.training.config import PPOConfig

SWEEPABLE = tuple(spec.name for spec in dataclasses.fields(PPOConfig) if isinstance(spec.default, float))
_MOST_COMBINATIONS = 10_000


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The fields are `train`'s arguments of the same names."""

    sweep: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    info_keys: Sequence[str] = ()
    sum_info: Sequence[str] = ()
    eval_every: int | None = None
    eval_episodes: int = 32

    def __post_init__(self) -> None:
        vars(self).update(
            sweep=_checked_sweep(self.sweep),
            info_keys=list(checked_names("info_keys", self.info_keys)),
            sum_info=list(checked_names("sum_info", self.sum_info)),
            eval_every=None if self.eval_every is None else checked_count("eval_every", self.eval_every),
            eval_episodes=checked_count("eval_episodes", self.eval_episodes),
        )

    def changed(self, **given: Any) -> "Experiment":
        """A copy with those of the given values that are not None."""
        changed = dataclasses.replace(self, **{name: value for name, value in given.items() if value is not None})
        if changed.eval_every is None and given.get("eval_episodes") is not None:
            raise ValueError("eval_episodes is for evaluations during training. Say how often, with eval_every.")
        return changed

    @property
    def combinations(self) -> list[dict[str, float]]:
        """The combinations of the swept values. Without a sweep there is one, which is empty."""
        return [dict(zip(self.sweep, values, strict=True)) for values in itertools.product(*self.sweep.values())]


def label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={x:g}" if isinstance(x, float) else f"{name}={x}" for name, x in settings.items())


def _checked_sweep(sweep: Any) -> dict[str, list[float]]:
    """The sweep in the order of PPO's settings, so that the policies' order does not depend on how it was written."""
    if not isinstance(sweep, Mapping):
        raise TypeError(f"sweep must be a dict, such as {{'learning_rate': [1e-3, 3e-3]}}, but got {sweep!r}.")
    for name in sweep:
        if name in PPOConfig.__dataclass_fields__ and name not in SWEEPABLE:
            raise ValueError(
                f"{name} shapes the compiled program, so a sweep cannot vary it. Train once for each value, and "
                f"use `jaxenv compare`. A sweep can vary {', '.join(SWEEPABLE)}."
            )
        if name not in SWEEPABLE:
            raise ValueError(f"A sweep varies PPO's settings, and none is {name!r}. {suggestion(str(name), SWEEPABLE)}")
    checked = {name: _checked_values(name, sweep[name]) for name in SWEEPABLE if name in sweep}
    if (count := math.prod(map(len, checked.values()))) > _MOST_COMBINATIONS:
        raise ValueError(f"This sweep has {count:,} combinations, and the most is {_MOST_COMBINATIONS:,}. Split it.")
    return checked


def _checked_values(name: str, values: Any) -> list[float]:
    values = list(values) if isinstance(values, list | tuple | range) or np.ndim(values) == 1 else None
    if not values:
        raise TypeError(f"sweep[{name!r}] must be a list of one or more numbers.")
    checked = [getattr(PPOConfig(**{name: value}), name) for value in values]
    if len(set(checked)) < len(checked):
        raise ValueError(f"sweep[{name!r}] has a value twice. For repeats, raise num_seeds.")
    return checked
