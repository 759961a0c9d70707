"""From the suites' observations and spaces to ours."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box, Dict, Discrete, MultiDiscrete, Space, Tuple
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import widest_space
from jaxenv.core.trees import PyTree


def in_plain_containers(tree: PyTree) -> PyTree:
    """The tree with dicts in place of named tuples and dataclasses, which no space describes."""
    if hasattr(tree, "_asdict"):
        tree = tree._asdict()
    elif dataclasses.is_dataclass(tree):
        tree = {spec.name: getattr(tree, spec.name) for spec in dataclasses.fields(tree)}
    if isinstance(tree, Mapping):
        return {name: in_plain_containers(part) for name, part in tree.items()}
    return tuple(map(in_plain_containers, tree)) if isinstance(tree, tuple | list) else tree


def fitted_space(example: PyTree, declared: Space | None) -> Space:
    """The space with the example's form, and with the declared bounds wherever they fit it."""
    if isinstance(example, dict):
        known = declared.spaces if isinstance(declared, Dict) else {}
        return Dict({name: fitted_space(part, known.get(name)) for name, part in example.items()})
    if isinstance(example, tuple):
        parts = declared.spaces if isinstance(declared, Tuple) and len(declared) == len(example) else None
        return Tuple(map(fitted_space, example, parts or [None] * len(example)))
    if not isinstance(declared, ArraySpace) or example.dtype == bool:
        return widest_space(example)
    if isinstance(declared, Discrete) and not example.shape and jnp.issubdtype(example.dtype, jnp.integer):
        return declared
    if declared.shape == example.shape:
        return Box(declared.low, declared.high, example.shape, example.dtype)
    return Box(declared.low.min(), declared.high.max(), example.shape, example.dtype)


def from_gymnax_like(space: Any) -> Space:
    """gymnax, Craftax and JaxMARL each have their own copy of these classes."""
    if hasattr(space, "spaces"):
        if isinstance(space.spaces, Mapping):
            return Dict({name: from_gymnax_like(part) for name, part in space.spaces.items()})
        return Tuple(map(from_gymnax_like, space.spaces))
    if hasattr(space, "n"):
        return Discrete(int(space.n))
    if hasattr(space, "num_categories"):
        return MultiDiscrete(space.num_categories)
    if hasattr(space, "low"):
        shape = tuple(np.atleast_1d(space.shape).astype(int).tolist())
        return Box(_of_shape(space.low, shape), _of_shape(space.high, shape), shape, space.dtype)
    raise TypeError(f"jaxenv has no space like {type(space).__name__}. Use a Box, a Discrete, a Dict or a Tuple.")


def _of_shape(bound: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Some envs give a scalar's bounds as arrays of one entry."""
    array = np.asarray(bound)
    return array.reshape(()) if array.size == 1 else array
