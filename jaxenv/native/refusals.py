"""An env's own checks, for values that are only known inside compiled code.

The checks are plain Python, such as `if self.mass <= 0: raise ValueError(...)`. So they are run on stand-ins for those
values, once for each path through their branches. Values are refused if they take a path that raises.
"""

import contextlib
import functools
import operator
import warnings
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp

from jaxenv.core.env import Env
from jaxenv.core.struct import by_value, field_values, own_values, run_check_inits, with_fields
from jaxenv.core.trees import PyTree
from jaxenv.native.parameters import Parameters, traced_names, value_at
from jaxenv.native.stand_ins import Expression, FloatStandIn, Input, StandIn, value_of

_MOST_PATHS = 256

Branches = Sequence[tuple[Expression, bool]]  # Each question on a path, with its answer.


class UnfollowableCheck(TypeError):
    """A check does something with a value that a stand-in cannot do."""


class _StaleField(TypeError):
    pass


class Refusals:
    """The paths that raise. Those of equal checks are equal, so that new values compile nothing."""

    def __init__(self, paths: Sequence[Branches] = ()) -> None:
        self._paths = paths

    def apply_to(self, env: Env) -> jax.Array:
        """Whether `make` would refuse the env's values."""
        inputs, refused = functools.partial(value_at, env), jnp.asarray(False)
        for path in self._paths:
            refused |= functools.reduce(operator.and_, (value_of(ask, inputs) == answer for ask, answer in path))
        return refused

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Refusals) and by_value(self._paths) == by_value(other._paths)

    def __hash__(self) -> int:
        return len(self._paths)


def refusals_of(env: Env, names: Sequence[str]) -> Refusals:
    """The env's refusals when these fields vary.

    A field that is traced now has escaped the checks, so it counts too.
    """
    if traced := [name for name in traced_names(env) if name not in names]:
        with contextlib.suppress(UnfollowableCheck):
            return _explored(env, [*names, *traced])
    return _explored(env, names) if names else Refusals()


def _explored(env: Env, names: Sequence[str]) -> Refusals:
    raising: list[Branches] = []

    def explore(values: Parameters) -> None:
        untried = [_Path([])]
        for _ in range(_MOST_PATHS):
            if _raises(env, values, path := untried.pop()):
                raising.append(path.branches)
            if not (untried := [*untried, *path.new_branches()]):
                return
        raise UnfollowableCheck(f"it has more than {_MOST_PATHS} paths through its branches")

    jax.eval_shape(explore, {name: value_at(env, name) for name in names})
    return Refusals(raising)


class _Path:
    """One way through the checks. It begins with the given answers, and then says no to every question."""

    def __init__(self, given: list[bool]) -> None:
        self._given = given
        self.branches: list[tuple[Expression, bool]] = []

    def answer(self, question: Expression) -> bool:
        if (count := len(self.branches)) == _MOST_PATHS:
            raise UnfollowableCheck("it loops over a value")
        self.branches.append((question, count < len(self._given) and self._given[count]))
        return self.branches[-1][1]

    def new_branches(self) -> Iterator["_Path"]:
        """The paths that leave this one at a question which no earlier path has met."""
        answers = [answer for _, answer in self.branches]
        return (_Path([*answers[:i], True]) for i in range(len(self._given), len(answers)))


def _raises(env: Env, values: Parameters, path: _Path) -> bool:
    stand_ins = {name: _stand_ins(env, name, value, path) for name, value in values.items()}
    try:
        with warnings.catch_warnings(action="ignore"), jax.ensure_compile_time_eval():
            _checked(env, stand_ins)
    except _StaleField:
        raise
    except (TypeError, AttributeError) as error:
        raise UnfollowableCheck(str(error).partition("\n")[0].rstrip(".")) from error
    except Exception as error:
        if not path.branches:  # It raises whatever the values are, so it is the stand-in that it objects to.
            raise UnfollowableCheck(str(error).rstrip(".")) from error
        return True
    return False


def _checked(env: Env, values: Parameters) -> Env:
    changed: Env = with_fields(env, own_values(env, values, _checked))
    if hasattr(changed, "__post_init__"):
        (copy := with_fields(changed, {})).__post_init__()  # On a copy, since it may also convert fields.
        _check_nothing_is_derived(changed, copy)
    run_check_inits(changed)
    return changed


def _check_nothing_is_derived(before: Env, after: Env) -> None:
    for name, value in field_values(after).items():
        if _has_stand_in(value) and not _has_stand_in(getattr(before, name)):
            raise _StaleField(
                f"{type(after).__name__}.__post_init__ computes {name} from a parameter that per_env or randomize "
                f"varies, so {name} would keep its old value. Make it a property."
            )


def _has_stand_in(value: PyTree) -> bool:
    return any(isinstance(leaf, StandIn) for leaf in jax.tree.leaves(value))


def _stand_ins(env: Env, name: str, traced: PyTree, path: _Path) -> PyTree:
    leaves, structure = jax.tree.flatten(traced)
    kinds = [FloatStandIn if type(x) is float else StandIn for x in jax.tree.leaves(value_at(env, name))]
    return jax.tree.unflatten(structure, [kinds[i](x, Input(name, i), path.answer) for i, x in enumerate(leaves)])
