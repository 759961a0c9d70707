"""What a function whose program is differentiated can say about its derivative. None of it changes the kernel itself.

Such a function is traced once more for its derivatives, and only that trace holds these marks.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive

T = TypeVar("T")
_IS_DIFFERENTIATED: Any = jax.make_user_context(False)  # JAX's caches of traces tell its values apart.


def is_differentiated() -> bool:
    """Whether this trace is the one for a derivative. Its values serve only to find the slopes."""
    return bool(_IS_DIFFERENTIATED.value)


def differentiating() -> contextlib.AbstractContextManager[None]:
    return _IS_DIFFERENTIATED(True)  # type: ignore[no-any-return]


def constant(tree: T) -> T:
    """`stop_gradient`, which leaves Python's numbers as they are."""
    if not is_differentiated():
        return tree
    stopped: T = jax.tree.map(lambda x: jax.lax.stop_gradient(x) if _is_traced_float(x) else x, tree)
    return stopped


def with_slopes(value: Any, *pairs: tuple[Any, Any]) -> Any:
    """The same scalar. Each pair is a scalar that it depends on, and the slope along that."""
    if not is_differentiated():
        return value
    operands = [value, *(each for pair in pairs for each in pair)]
    return slopes_p.bind(*(jnp.asarray(x, jnp.result_type(*operands, float)) for x in operands))


def with_derivative_of(value: T, other: T) -> T:
    """The scalars of one pytree, with the derivatives of another's."""

    def joined(x: Any, y: Any) -> Any:
        return with_slopes(x, (y, 1)) if _is_traced_float(y) else constant(x)

    return jax.tree.map(joined, value, other) if is_differentiated() else value


def settle(goes_on: Callable[[T], Any], body: Callable[[T], T], start: T) -> T:
    """A `while_loop` that converges, so that reverse mode need only differentiate its last turn.

    To first order, what that turn gives must not depend on the floats that earlier turns have changed. Forward mode
    differentiates every turn, and so checks this. Unless the lanes share the condition, reverse mode does so too.
    """
    test = (lambda carry: settling_p.bind(goes_on(carry))) if is_differentiated() else goes_on
    return jax.lax.while_loop(test, body, start)


def _is_traced_float(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer) and jnp.issubdtype(x.dtype, jnp.floating)


def _mark(name: str) -> Primitive:
    """It gives its first operand. Its jaxpr is only ever translated."""
    primitive = Primitive(name)
    primitive.def_abstract_eval(lambda x, *_: x)
    return primitive


slopes_p, settling_p = map(_mark, ("with_slopes", "settling"))
