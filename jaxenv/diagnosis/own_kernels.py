"""What `jaxenv.kernel` does for an env's step, or would do."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax

from jaxenv.core.env import Env
from jaxenv.diagnosis.engines import default_platform
from jaxenv.kernels import calls, decorator, targets
from jaxenv.kernels.kernel import Kernel, Options
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.program import UnsupportedError

T = TypeVar("T")


class Verdict(NamedTuple):
    text: str
    is_used: bool = False
    can_be_measured: bool = False


def verdict_on(env: Env) -> Verdict:
    """For the default device."""
    if targets.is_turned_off():
        return Verdict(f"Its step runs as plain JAX, because {targets.PLAIN_XLA_VARIABLE} is set.")
    present = _kernels_of(env, type(env).step)
    if present and not any(each.options.safeguards for each in present):
        return Verdict("Its physics always runs in kernels.")
    try:
        kernels = present or _kernels_of(env, _step_or_refusal)
    except UnsupportedError as reason:
        return Verdict(f"Its step cannot be one kernel, because {reason}.")
    if reasons := _reasons_for_plain_jax(kernels):
        return Verdict(f"Even with jaxenv.kernel, its step runs as {reasons[0]}.")
    if present:
        count = "one kernel" if len(present) == 1 else f"{len(present)} kernels"
        return Verdict(f"Its step has {count} from jaxenv.kernel.", is_used=True, can_be_measured=True)
    return Verdict("Its step would be one kernel with @jaxenv.kernel on it.", can_be_measured=True)


def with_and_without(env: Env, compile_for: Callable[[Env], T]) -> tuple[T, T]:
    """What `compile_for` makes of the env with kernels, and without. One that has none gets its step as one."""
    fast = compile_for(env if _kernels_of(env, type(env).step) else _with_step(env, decorator.kernel))
    jax.clear_caches()  # They hold traces with the kernels in.
    with decorator.turned_off():
        plain = compile_for(env)
    jax.clear_caches()
    return fast, plain


def _with_step(env: Env, change: Callable[..., Any]) -> Env:
    changed: Env = object.__new__(type(type(env).__name__, (type(env),), {"step": change(type(env).step)}))
    vars(changed).update(vars(env))
    return changed


def _step_or_refusal(env: Env, *args: Any) -> Any:
    def refuse(reason: str) -> None:
        raise UnsupportedError(reason)

    with decorator.turned_off():
        return calls.traced_anew(Options("step"), functools.partial(env.step, *args), refuse)


def _kernels_of(env: Env, step: Callable[..., Any]) -> list[Kernel]:
    key = jax.random.key(0)
    state, action = jax.eval_shape(env.reset, key)[0], jax.eval_shape(env.action_space.sample, key)
    with warnings.catch_warnings(action="ignore"):
        return list(kernels_in(jax.make_jaxpr(lambda *args: step(*args))(env, key, state, action)))


def _reasons_for_plain_jax(kernels: list[Kernel]) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        paths = [targets.route(each, default_platform()).description for each in kernels]
    return [path for path in paths if path not in targets.COMPILERS.values()]
