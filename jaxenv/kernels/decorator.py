"""`jaxenv.kernel`: the one way into the compiler, for users, the physics and the painters alike."""

import contextlib
import contextvars
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar, overload

import jax
import jax.numpy as jnp

from jaxenv.kernels import calls, targets
from jaxenv.kernels.kernel import USUAL_MAX_OPERATIONS, Options
from jaxenv.kernels.masks import Mask

P = ParamSpec("P")
T = TypeVar("T")
_IS_OFF = contextvars.ContextVar("jaxenv.kernel is off", default=False)


@overload
def kernel(function: Callable[P, T], **options: Any) -> Callable[P, T]: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def kernel(  # type: ignore[misc]
    function: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    where: Any = None,
    otherwise: Any = None,
    jvp: Callable[..., Any] | None = None,
    max_operations: int = USUAL_MAX_OPERATIONS,
    safeguards: bool = True,
) -> Callable[..., Any]:
    """The same pure function of one instance, which under `jit` and `vmap` is one kernel on a CPU or a GPU.

    Use it as a decorator on an env's `step` or `reset`, or on any helper. It suits long computations on small arrays.
    The results are the function's own, up to rounding, and so are its gradients. What a kernel cannot hold runs as
    plain JAX, with one warning that names the line.

    Args:
        function: Leave it out to get a decorator with these options.
        static_argnums: If given, even as `()`, the function is traced once for each set of static arguments and shapes,
            as by `jax.jit`. These arguments must be hashable, the others and the results must be pytrees of arrays, and
            the function must not close over traced values. By default each call is traced anew, and all that is free.
        where: A flag for this instance. If it is false, the work is skipped and the results are `otherwise`.
        otherwise: A pytree with the structure, shapes and dtypes of the results.
        jvp: A rule for derivatives, as `jax.custom_jvp` takes: `jvp(*static_arguments, primals, tangents)` gives the
            results and their tangents. By default, JAX differentiates the function.
        max_operations: The most operations on single numbers that the kernel may have. More take longer to compile.
        safeguards: False is for tested code that is too long to run as plain JAX. It is then a kernel outside `jit`
            and under `checkify` too, and LLVM gets its code in one piece. Its loops must end on any input.

    >>> @jaxenv.kernel
    ... def fall(height):
    ...     return jax.lax.fori_loop(0, 4, lambda _, x: jnp.maximum(x - 0.25, 0), height)
    >>> jax.jit(jax.vmap(fall))(jnp.array([0.5, 3.0])).tolist()
    [0.0, 2.0]
    """
    positions, mask = _checked_positions(static_argnums), Mask.of(where, otherwise)
    _check_options(jvp, max_operations, safeguards)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"jaxenv.kernel takes a function, such as an env's step, but got {function!r}.")
        name = getattr(function, "__qualname__", type(function).__name__)
        options = Options(name, max_operations, safeguards, derives_program=jvp is of_the_program)
        rule, warn = None if options.derives_program else jvp, functools.partial(_warn_once, name)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            bound = calls.Bound(function, rule, _static_arguments(name, positions, args))
            args = tuple(x for i, x in enumerate(args) if i not in positions)
            if safeguards and not is_being_compiled():
                return mask.apply(functools.partial(bound, *args, **kwargs))
            if static_argnums is None:
                return calls.traced_anew(options, functools.partial(bound, *args, **kwargs), warn, mask)
            return calls.with_shared_trace(options, bound, args, kwargs, warn, mask)

        return call

    return decorate if function is None else decorate(function)


def of_the_program() -> None:
    """As the `jvp` of a kernel that has `static_argnums` and no safeguards, it has the program differentiated."""


@contextlib.contextmanager
def turned_off() -> Iterator[None]:
    """Meanwhile, a kernel with safeguards is traced as it would be without the decorator."""
    token = _IS_OFF.set(True)
    try:
        yield
    finally:
        _IS_OFF.reset(token)


def _checked_positions(static_argnums: Any) -> tuple[int, ...]:
    given = () if static_argnums is None else static_argnums
    positions = tuple(given) if isinstance(given, tuple | list | range) else (given,)
    if not all(type(i) is int and i >= 0 for i in positions):
        raise TypeError(f"static_argnums must be positions of arguments, such as 0 or (0, 2), but is {given!r}.")
    return positions


def _check_options(jvp: Any, max_operations: Any, safeguards: Any) -> None:
    if jvp is not None and not callable(jvp):
        raise TypeError(f"jvp must be a function of the primals and the tangents, or None, but is {jvp!r}.")
    if type(max_operations) is not int or max_operations < 1:
        raise ValueError(f"max_operations must be a positive int, such as 200_000, but is {max_operations!r}.")
    if not isinstance(safeguards, bool):
        raise TypeError(f"safeguards must be True or False, but is {safeguards!r}.")


def _static_arguments(name: str, positions: Sequence[int], args: Sequence[Any]) -> tuple[tuple[int, Any], ...]:
    if any(i >= len(args) for i in positions):
        raise TypeError(f"{name} has static_argnums={positions}, but got only {len(args)} arguments by position.")
    return tuple((i, x) for i, x in enumerate(args) if i in positions)


def is_debugged() -> bool:
    return bool(jax.debug_key_reuse.value or jax.config.jax_disable_jit)  # type: ignore[attr-defined]


def is_being_compiled() -> bool:
    """If not, or if JAX checks how keys are used, the function runs as it is written, where it can be debugged."""
    if is_debugged() or _IS_OFF.get() or targets.is_turned_off():
        return False
    return isinstance(jnp.logical_not(True), jax.core.Tracer)


@functools.cache
def _warn_once(name: str, reason: str) -> None:
    warnings.warn(
        f"{name} runs as plain JAX, because {reason}. The results are the same. For speed, move jaxenv.kernel to a "
        "helper that leaves that out.",
        RuntimeWarning,
        stacklevel=4,
    )
