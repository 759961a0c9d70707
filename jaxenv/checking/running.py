"""Checks that run the env: purity, agreement with `vmap`, and the values along random episodes."""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.checking.fault import EnvCheckError, first_difference, named
from jaxenv.core.env import Env
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.status import Status, explain
from jaxenv.core.trees import PyTree, is_key, named_leaves
from jaxenv.native.instance import checked_reset, checked_step

Finding = tuple[jax.Array, jax.Array]  # Whether there is a fault, and a value that shows it.

_NUM_INSTANCES = 16
_NUM_REPEATS = 8  # A hidden coin could fall the same way a few times.
_ROUNDING = 1e-3  # Batched and single programs round differently, and a stiff simulator magnifies that.


def check_purity(env: Env, key: jax.Array) -> None:
    """Check that the same arguments give the same results, however often Python runs the code."""
    state, _ = checked_reset(env, key)
    action = env.action_space.sample(jax.random.fold_in(key, 1))
    calls: dict[str, Callable[[], PyTree]] = {
        "reset": lambda: checked_reset(env, key),
        "step": lambda: checked_step(env, key, jax.tree.map(lambda x: x, state), action),  # It may edit a dict state.
    }
    for method, call in calls.items():
        numpy_before, first = _numpy_position(), named(call())
        field = next(filter(None, (first_difference(first, named(call())) for _ in range(_NUM_REPEATS))), None)
        uses_numpy = _numpy_position() != numpy_before
        if field or uses_numpy:
            raise EnvCheckError(
                (f"{method} gives another {field} for the same arguments" if field else f"{method} is not pure")
                + (": it uses NumPy randomness" if uses_numpy else ": it has hidden state or NumPy randomness")
                + ", which jit would freeze. Draw from the key with jax.random, and keep what changes in the state."
            )


def _numpy_position() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))


def check_vmap(env: Env, key: jax.Array) -> None:
    reset_keys, step_keys, action_keys = jax.random.split(key, (3, _NUM_INSTANCES))
    states, _ = _compare_with_loop("reset", env.reset, reset_keys)
    _compare_with_loop("step", env.step, step_keys, states, jax.vmap(env.action_space.sample)(action_keys))


def _compare_with_loop(method: str, function: Callable[..., PyTree], *batches: PyTree) -> PyTree:
    results = jax.jit(jax.vmap(function))(*batches)
    batched, single = named(results), jax.jit(lambda i, args: function(*jax.tree.map(lambda x: x[i], args)))
    for i in range(_NUM_INSTANCES):
        row = {name: values[i] for name, values in batched.items()}
        if field := first_difference(row, named(single(i, batches)), _ROUNDING):
            raise EnvCheckError(
                f"{method} gives another {field} under vmap than in a loop. Write it for one instance, and look for "
                "callbacks or custom batching rules that mix instances."
            )
    return results


def check_values(env: Env, key: jax.Array, num_steps: int) -> None:
    """Check that along episodes of random actions, nothing is NaN and every observation lies in its space."""
    keys = jax.random.split(key, (_NUM_INSTANCES, num_steps, 3))
    findings = jax.device_get(jax.jit(jax.vmap(lambda keys: _play(env, keys)))(keys))
    for t in range(num_steps):  # The first fault is the cause of the later ones.
        for description, (found, values) in findings.items():
            if found[:, t].any():
                value = values[np.argmax(found[:, t]), t]
                raise EnvCheckError(description.replace("<value>", str(value)).replace("<step>", str(t + 1)))


def _play(env: Env, keys: jax.Array) -> OrderedDict[str, Finding]:
    """Run one instance with random actions, and look at a fresh reset beside every step."""

    def step(loop: tuple[PyTree, jax.Array], keys: jax.Array) -> tuple[tuple[PyTree, jax.Array], PyTree]:
        state, length = loop
        fresh_state, fresh_obs = env.reset(keys[0])
        state = jax.lax.cond(length == 0, lambda: fresh_state, lambda: state)
        state, ts = env.step(keys[1], state, env.action_space.sample(keys[2]))
        findings = OrderedDict(
            [
                *_inspect(env, "after reset", fresh_obs, state=fresh_state),
                *_inspect(
                    env, "after step <step> of random actions", ts.obs, state=state, reward=ts.reward, info=ts.info
                ),
                *_untrusted(ts.status),
            ]
        )
        ended = ts.done | (length + 1 == (env.max_episode_steps or -1))
        return (state, jnp.where(ended, 0, length + 1)), findings

    return jax.lax.scan(step, (env.reset(keys[0, 0])[0], jnp.int32(0)), keys)[1]


def _inspect(env: Env, when: str, obs: PyTree, **others: PyTree) -> Iterator[tuple[str, Finding]]:
    """Each possible fault's description, with what was found."""
    for name, tree in {**others, "obs": obs}.items():
        for path, leaf in named_leaves(tree, name).items():
            if not is_key(leaf) and jnp.size(leaf):
                # States and infos may use infinity as a sentinel.
                bad = ~jnp.isfinite(leaf) if name in ("obs", "reward") else jnp.isnan(leaf)
                advice = "Look for a division by zero, a log or root of a negative number, or an overflow."
                yield f"{path} is NaN or infinite {when}: it holds <value>. {advice}", _finding(bad, leaf)
    spaces = jax.tree.leaves(as_tree(env.observation_space))
    for (path, leaf), space in zip(named_leaves(obs, "obs").items(), spaces, strict=True):
        if jnp.size(leaf):
            bad = (leaf < space.low) | (leaf > space.high)
            advice = "Clip it, or widen the space; the last observation of an episode counts too."
            yield f"{path} is outside its space {space} {when}: it holds <value>. {advice}", _finding(bad, leaf)


def _untrusted(found: jax.Array) -> Iterator[tuple[str, Finding]]:
    for status in filter(None, Status):
        yield f"step <step> of random actions cannot be trusted, because {explain(status)}", (found == status, found)


def _finding(bad: jax.Array, values: jax.Array) -> Finding:
    return jnp.any(bad), jnp.ravel(values)[jnp.argmax(bad)]
