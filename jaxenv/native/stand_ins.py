"""Objects that pass for traced arrays in plain Python code, and note what it asks about them."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Input(NamedTuple):
    """One of the arrays in a named pytree."""

    name: str
    leaf: int


class Call(NamedTuple):
    """A call of a `jax.numpy` function or, if the name starts with a dot, the first argument's method or attribute."""

    name: str
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]

    def on(self, args: Any, keywords: Any) -> Any:
        with jax.numpy_rank_promotion("allow"):  # As in NumPy, for which the code was written.
            if not self.name.startswith("."):
                return operator.attrgetter(self.name)(jnp)(*args, **keywords)
            found = getattr(args[0], self.name[1:])
            return found(*args[1:], **keywords) if callable(found) else found


Expression = Input | Call


def value_of(expression: Any, inputs: Callable[[str], Any]) -> Any:
    """Evaluate a recorded expression. `inputs` gives the pytree of a name."""
    if isinstance(expression, Input):
        return jnp.asarray(jax.tree.leaves(inputs(expression.name))[expression.leaf])
    if not isinstance(expression, Call):
        return expression
    arguments = expression.args, expression.keywords
    return expression.on(*jax.tree.map(lambda x: value_of(x, inputs), arguments, is_leaf=_is_expression))


def _is_expression(node: Any) -> bool:
    return isinstance(node, Input | Call)


class StandIn(np.lib.mixins.NDArrayOperatorsMixin):
    """A symbolic array that Python's operators and NumPy's functions take.

    When an `if` asks about it, `answer` decides.
    """

    def __init__(self, traced: jax.Array, expression: Expression, answer: Callable[[Expression], bool]) -> None:
        self._traced, self._expression, self._answer = traced, expression, answer

    def __bool__(self) -> bool:
        return self._answer(self.reshape(()).astype("bool")._expression)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        keywords.pop("out", None)  # From an operator such as +=, which also takes the result.
        return self._call(ufunc.__name__ + f".{method}" * (method != "__call__"), *args, **keywords)

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        return self._call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), *args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        call = functools.partial(self._call, f".{name}", self)
        return call if callable(getattr(self._traced, name)) else call()

    def __getitem__(self, index: Any) -> Any:
        return self._call(".__getitem__", self, index)

    def __len__(self) -> int:
        return len(self._traced)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __jax_array__(self) -> jax.Array:
        return self._traced

    def __array__(self, *args: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("it converts a value to a NumPy array")

    def __float__(self) -> float:
        raise TypeError("it converts a value to a Python number")

    def __format__(self, spec: str) -> str:
        return "a traced value"

    def _call(self, name: str, *args: Any, **keywords: Any) -> Any:
        def parts(attribute: str) -> Any:
            return jax.tree.map(lambda x: vars(x)[attribute] if isinstance(x, StandIn) else x, (args, keywords))

        call = Call(name, *parts("_expression"))
        result = call.on(*parts("_traced"))
        return StandIn(result, call, self._answer) if isinstance(result, jax.Array) else result


class FloatStandIn(StandIn):
    """A stand-in that also passes `isinstance(x, float)`, with which a check may tell a number from a traced value."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float
