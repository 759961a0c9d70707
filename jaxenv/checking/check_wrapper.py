"""Holding a wrapper to the contract of a VectorEnv, by comparing runs that must agree."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.checking.fault import EnvCheckError, check_observation_type, first_difference
from jaxenv.checking.tracing import explained
from jaxenv.core.arguments import checked_count, checked_key
from jaxenv.core.env import Env
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, find_drift, named_leaves
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.native.vectorize import vectorize

_NUM_WORLDS, _TIME_LIMIT = 8, 6
_EARLY = 2  # A step within the first episode.
_ROUNDING = 1e-4


class _Plan(NamedTuple):
    """What happens to each instance at each step."""

    actions: PyTree
    steps: np.ndarray
    resets: np.ndarray  # After the step.


class _Row(NamedTuple):
    ts: VectorTimeStep
    observed: PyTree  # After the step.
    after_resets: PyTree


def check_wrapper(
    wrap: Callable[[VectorEnv], VectorEnv], env: Env, *, key: jax.Array | None = None, num_steps: int = 30
) -> None:
    """Raise an EnvCheckError that names the field at fault if a wrapper breaks the contract of a VectorEnv.

    It finds types that drift or differ from the spaces; observations outside the space; NaN; hidden state and NumPy
    randomness; a wrong `final_obs` or `observe`; an instance that moves although a mask leaves it out; and anything
    that an episode passes on to the next. Statistics that `frozen` fixes are fixed for it.

    Args:
        wrap: The wrapper's class, or a function that wraps the envs that it is given.
        env: The task to try it on, with 8 instances and a time limit of 6 steps.
        key: The source of the episodes and the actions. The default is a fixed one.
        num_steps: The length of each run.
    """
    if isinstance(wrap, VectorEnv) or not callable(wrap):
        raise TypeError(
            "check_wrapper builds the envs itself. Give it the class, or `lambda envs: MyWrapper(envs, 3)`."
        )
    key = jax.random.key(0) if key is None else checked_key(key)
    num_steps = checked_count("num_steps", num_steps, minimum=2 * _TIME_LIMIT)
    envs = wrap(vectorize(env, _NUM_WORLDS, max_episode_steps=_TIME_LIMIT))
    check_vector_env(envs, "What wrap returns")
    try:
        with jax.debug_key_reuse(False):  # Runs are repeated with one key on purpose.
            with explained("a hook"):
                _check_types(envs, key)
                _check_purity(envs, key)
            _Runs(envs.frozen(jax.jit(envs.reset)(key)[0]), key, num_steps).check()
    except EnvCheckError as fault:
        raise EnvCheckError(f"In {type(envs).__name__}, {fault}") from fault.__cause__


def _call_each_method(envs: VectorEnv, key: jax.Array) -> dict[str, tuple[PyTree, ...]]:
    """The state and the observations from each method."""
    everyone = jnp.ones(envs.num_envs, bool)
    state, obs = envs.reset(key)
    stepped, ts = envs.step(state, envs.action_space.sample(key, envs.num_envs), everyone)
    return {
        "reset": (state, obs),
        "step": (stepped, ts.obs, ts.final_obs),
        "reset_where": envs.reset_where(state, everyone),
    }


def _check_types(envs: VectorEnv, key: jax.Array) -> None:
    results = jax.eval_shape(lambda: _call_each_method(envs, key))
    for method, (state, *observations) in results.items():
        if drift := find_drift("state", results["reset"][0], state, weak_types=True):
            raise EnvCheckError(f"{method} changes the type of the state: {drift}")
        for obs in observations:
            check_observation_type(method, obs, envs.observation_space, (envs.num_envs,))


def _check_purity(envs: VectorEnv, key: jax.Array) -> None:
    first, second = (jax.jit(lambda key: _call_each_method(envs, key)).lower(key).as_text() for _ in range(2))
    if first != second:
        raise EnvCheckError(
            "a hook has hidden state or NumPy randomness, which jit would freeze. Draw from the key with jax.random, "
            "and keep what changes in the memory."
        )


class _Runs:
    def __init__(self, envs: VectorEnv, key: jax.Array, num_steps: int) -> None:
        self._envs, self._key, self._shape = envs, key, (num_steps, envs.num_envs)
        self._actions, self._other_actions = (
            jax.device_get(envs.action_space.sample(jax.random.fold_in(key, i), self._shape)) for i in (1, 2)
        )
        self._plain = _Plan(self._actions, np.ones(self._shape, bool), np.zeros(self._shape, bool))
        self._chosen = np.arange(envs.num_envs) * _NUM_WORLDS // envs.num_envs % 2 == 0  # Whole worlds.
        self._start, self._play = jax.jit(envs.reset)(key)[0], jax.jit(self._scan)

    def check(self) -> None:
        usual = self._run(self._plain)
        self._check_observations(usual)
        self._check_pause(usual)
        self._check_new_episodes(usual)

    def _scan(self, state: PyTree, plan: _Plan) -> tuple[PyTree, _Row]:
        def step(state: PyTree, now: _Plan) -> tuple[PyTree, _Row]:
            state, ts = self._envs.step(state, now.actions, now.steps)
            after, obs = self._envs.reset_where(state, now.resets)
            return after, _Row(ts, self._envs.observe(state), obs)

        return jax.lax.scan(step, state, plan)

    def _run(self, plan: _Plan, state: PyTree = None) -> _Row:
        rows: _Row = jax.device_get(self._play(self._start if state is None else state, plan)[1])
        return rows

    def _check_observations(self, rows: _Row) -> None:
        ts, contains = rows.ts, jax.jit(jax.vmap(jax.vmap(self._envs.observation_space.contains)))
        for name, values in named_leaves(ts, "ts").items():
            if jnp.issubdtype(values.dtype, jnp.floating) and np.isnan(values).any():
                raise EnvCheckError(f"{name} is NaN. Look for a division by zero, or a log of a negative number.")
        for name in ("obs", "final_obs"):
            if not contains(getattr(ts, name)).all():
                raise EnvCheckError(f"ts.{name} is outside {self._envs.observation_space}. Widen observation_space.")
        _require_equal(ts.obs, rows.observed, "obs", "differs between step and observe")
        _require_equal(ts.obs, rows.after_resets, "obs", "is changed by a reset_where that leaves its instance out")
        _require_equal(ts.obs, ts.final_obs, "final_obs", "differs from obs where nothing has ended", ~ts.done)

    def _check_pause(self, usual: _Row) -> None:
        """The chosen instances sit one step out, and must then do what they would have done, a step later."""
        later = np.insert(np.arange(self._shape[0] - 1), _EARLY, -1)
        actions = jax.tree.map(lambda x: _mixed(self._chosen[None], x[later], x), self._actions)
        steps = self._plain.steps.copy()
        steps[_EARLY] = ~self._chosen
        ts = self._run(self._plain._replace(actions=actions, steps=steps)).ts
        quiet = {name: getattr(ts, name) for name in ("reward", "terminated", "truncated", "info", "status", "active")}
        quiet = _at(quiet, (_EARLY, self._chosen))
        _require_equal(quiet, jax.tree.map(np.zeros_like, quiet), "ts", "is not zero for an instance that is masked")
        went_on, expected = _at(ts, (later >= 0,)), _at(usual.ts, slice(-1))
        fault = "changes after a step that a mask left out. Update only the instances in ts.active"
        _require_equal(went_on, expected, "ts", fault, (slice(None), self._chosen))

    def _check_new_episodes(self, usual: _Row) -> None:
        """Other actions in the first episode must change nothing after it, however it ends."""
        times, first_end = np.arange(self._shape[0])[:, None], usual.ts.done.argmax(axis=0)
        other = self._run(self._with_other_actions(self._plain, times <= first_end))
        after = (times > first_end) & (other.ts.done.argmax(axis=0) == first_end) & usual.ts.done.any(axis=0)
        _require_equal(usual.ts, other.ts, "ts", "depends on the episode before. Clear it where ts.done", after)

        cut = self._plain._replace(resets=np.broadcast_to(times == 0, self._shape))
        usual_cut, other = self._run(cut), self._run(self._with_other_actions(cut, cut.resets))
        after = (times > 0) & (usual_cut.ts.done[0] == other.ts.done[0])
        _require_equal(usual_cut.ts, other.ts, "ts", "depends on the episode before a reset_where", after)

        used, _ = self._play(self._start, self._plain)
        restarted, _ = jax.jit(self._envs.reset_where)(used, np.ones(self._shape[1], bool), self._key)
        fault = "differs between reset and a reset_where of all instances with the same key"
        _require_equal(usual.ts, self._run(self._plain, restarted).ts, "ts", fault)

    def _with_other_actions(self, plan: _Plan, where: np.ndarray) -> _Plan:
        return plan._replace(actions=jax.tree.map(functools.partial(_mixed, where), self._other_actions, plan.actions))


def _mixed(where: np.ndarray, chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(np.expand_dims(where, tuple(range(2, chosen.ndim))), chosen, others)


def _at(tree: PyTree, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def _require_equal(a: PyTree, b: PyTree, name: str, fault: str, where: Any = ...) -> None:
    if field := first_difference(named_leaves(_at(a, where), name), named_leaves(_at(b, where), name), _ROUNDING):
        raise EnvCheckError(f"{field} {fault}.")
