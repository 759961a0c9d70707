"""A kernel of jaxenv's own that an earlier process has traced is known by its call, and traced only if it must be.

Its call is the function, the static arguments, such as a model, and the types of the others. Only jaxenv's functions,
its records and plain values can be written down, so whatever involves a user's code is traced in every process.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import sys
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxenv.kernels import cache, targets
from jaxenv.kernels.kernel import Kernel, Options, without_collections
from jaxenv.kernels.packed import Layout, Packed
from jaxenv.kernels.program import UnsupportedError

Traced = tuple[Kernel, Any]  # With a pytree of its results' types.
_SETTINGS: dict[str, Any] = {
    "jax_enable_x64": jax.enable_x64,
    "jax_threefry_partitionable": jax.threefry_partitionable,
    "jax_default_prng_impl": jax.default_prng_impl,
}


class _Remembered(Kernel):
    """It has all that a call and the cache of machine code ask for. Anything else traces the function."""

    def __init__(self, options: Options, masked: bool, facts: dict[str, Any], trace: Callable[[], Traced]) -> None:
        self.options, self.masked, self._trace = options, masked, trace
        vars(self).update(facts)

    @functools.cached_property
    def jaxpr(self) -> Any:  # type: ignore[override]
        return self._trace()[0].jaxpr


def settings() -> tuple[Any, ...]:
    """Those of JAX that change what a function traces to."""
    return tuple(getattr(jax.config, name) for name in _SETTINGS)


def remembered(options: Options, masked: bool, call: Any, trace: Callable[[], Traced]) -> Traced:
    """What `trace` gives. `call` must hold all that decides it, apart from the source and JAX's settings."""
    if cache.folder() is None:
        return trace()
    trace = functools.cache(functools.partial(with_settings, settings(), trace))
    try:
        key = json.dumps(written((options, masked, call, settings(), jax.__version__, np.__version__, sys.version)))
        with without_collections():
            facts, results = _read(json.loads(cache.cached(("call", key), lambda: _described(*trace()))))
            if jax.default_backend() == "cpu":  # LLVM has all that it needs, and the jaxpr is many small objects.
                trace.cache_clear()
    except UnsupportedError:
        return trace()
    return _Remembered(options, masked, dict(facts, call=key), trace), results


def with_settings(values: tuple[Any, ...], trace: Callable[[], Traced]) -> Traced:
    with contextlib.ExitStack() as stack:
        for setting, value in zip(_SETTINGS.values(), values, strict=True):
            stack.enter_context(setting(value))
        return trace()


def _described(kernel: Kernel, results: Any) -> bytes:
    facts = [(name, getattr(kernel, name)) for name in ("digest", "inputs", "results", "input_types", "result_types")]
    description = json.dumps(written((facts, results))).encode()
    targets.compile_ahead(kernel)
    return description


def written(x: Any) -> Any:
    """As JSON. All but a plain value becomes a list of its kind and its parts."""
    if x is None or type(x) in (bool, int, float, str):
        return x
    if type(x) in (tuple, list):
        return [type(x).__name__, *map(written, x)]
    if type(x) is bytes:
        return ["bytes", hashlib.sha256(x).hexdigest()]
    if isinstance(x, np.dtype):
        return ["dtype", x.str]
    if isinstance(x, jax.ShapeDtypeStruct | jax.core.ShapedArray):
        return ["array", *map(written, (x.shape, x.dtype, x.weak_type))]
    if isinstance(x, Packed):
        return ["packed", written(x.values), written(x.layout.structure.unflatten(x.layout.is_flag))]
    if isinstance(x, types.FunctionType) and _is_ours(module := x.__globals__.get("__name__", "")):
        closure = [cell.cell_contents for cell in x.__closure__ or ()]
        return ["function", module, x.__code__.co_qualname, x.__code__.co_firstlineno, written(closure)]
    if _class_named(name := f"{type(x).__module__}:{type(x).__qualname__}") is not type(x):
        raise UnsupportedError(f"there are two classes named {name}")
    return [name, *map(written, x if isinstance(x, tuple) else [getattr(x, y.name) for y in dataclasses.fields(x)])]


def _read(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, *parts = map(_read, stored)
    match kind:
        case "list" | "tuple":
            return parts if kind == "list" else tuple(parts)
        case "dtype":
            return np.dtype(*parts)
        case "array":
            return jax.core.ShapedArray(parts[0], parts[1], weak_type=parts[2])
        case "packed":
            flags, structure = jax.tree.flatten(parts[1])
            return Packed(parts[0], Layout(structure, tuple(flags)))
    return _class_named(kind)(*parts)


def _class_named(name: str) -> Any:
    """One of our named tuples or dataclasses. Nothing is imported, and no other class is made, whatever a file says."""
    module, _, attribute = name.partition(":")
    found = getattr(sys.modules.get(module), attribute, None)
    if not (_is_ours(module) and (hasattr(found, "_fields") or dataclasses.is_dataclass(found))):
        raise UnsupportedError(f"a {name} cannot be written down")
    return found


def _is_ours(module: str) -> bool:
    return module.startswith(tuple(f"jaxenv.{package}." for package in cache.PACKAGES))
