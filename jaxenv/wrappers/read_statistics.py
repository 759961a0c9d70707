"""What the normalisers have measured."""

from typing import Any

import jax

from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.wrappers.layers import layers
from jaxenv.wrappers.normalize_observation import NormalizeObservation
from jaxenv.wrappers.normalize_reward import NormalizeReward
from jaxenv.wrappers.statistics import RunningStatistics


def running_statistics(envs: VectorEnv, state: PyTree) -> dict[str, dict[str, PyTree]]:
    """The "mean", "variance" and "count" of the normalisers in a stack of wrappers. Works under `jit`.

    "obs" has those of `NormalizeObservation`, each in the observation's containers, with None for a part that is no
    Box. "return" has those of `NormalizeReward`, which measures the discounted return. Of two alike, the outer is read.
    """
    check_vector_env(envs)
    found: dict[str, dict[str, PyTree]] = {}
    for wrapper, own_state in layers(envs, state):
        if isinstance(wrapper, NormalizeObservation | NormalizeReward):
            name = "obs" if isinstance(wrapper, NormalizeObservation) else "return"
            found.setdefault(name, _by_kind(wrapper._statistics(own_state)))
    if not found:
        raise ValueError(f"{envs} keep no statistics. Wrap them in NormalizeObservation or NormalizeReward.")
    return found


def _by_kind(tree: PyTree) -> dict[str, PyTree]:
    def read(attribute: str) -> Any:
        return jax.tree.map(lambda x: getattr(x, attribute), tree, is_leaf=lambda x: isinstance(x, RunningStatistics))

    return {"mean": read("mean"), "variance": read("variance"), "count": read("num_samples")}
