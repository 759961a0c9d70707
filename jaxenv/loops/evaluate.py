"""Scoring a policy over whole episodes."""

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.arguments import checked_count
from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.status import Tally, are_too_many, count_statuses
from jaxenv.core.timestep import Record, is_game_over
from jaxenv.core.trees import PyTree, is_known
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env, zero_rewards
from jaxenv.loops.info import Entries, added, checked_names, chosen_info, summands, warn_of_last_cost, zero_sums
from jaxenv.loops.policy import Policy, start_actor
from jaxenv.runtime.once import run_once

# Ctrl-C cannot interrupt a compiled loop, so one that nothing bounds gives up on an episode of this length.
_ENDLESS = 100_000
_NO_LIMIT = 2**31 - 1  # The largest length that can be counted. A time limit of this or more stands for none.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation(Record):
    """What `evaluate` found, for each episode.

    Attributes:
        returns: The raw return.
        lengths: The number of steps. Under `ActionRepeat`, each repeat counts.
        info: The entries that `info_keys` names, at its last step.
        info_sum: The entries that `sum_info` names, summed over its steps.
        status: The `Status` of its last step. If that is not zero, the episode was cut short, and counts as it stood.
    """

    returns: jax.Array
    lengths: jax.Array
    info: Mapping[str, jax.Array] = dataclasses.field(default_factory=dict)
    info_sum: Mapping[str, jax.Array] = dataclasses.field(default_factory=dict)
    status: Any = None

    def __post_init__(self) -> None:
        if self.status is None:
            vars(self)["status"] = np.zeros(np.shape(self.lengths), np.int32)


class _Loop(NamedTuple):
    state: PyTree
    obs: PyTree
    carry: PyTree
    t: jax.Array
    finished: jax.Array  # Episodes, for each instance.
    sums: Entries  # Of the episodes so far.
    results: Evaluation  # Shaped [num_envs, the largest quota].
    gave_up: jax.Array


def evaluate(
    envs: VectorEnv,
    policy: Policy,
    key: jax.Array,
    num_episodes: int,
    *,
    max_steps: int | None = None,
    carry: PyTree = None,
    initial_carry: PyTree = None,
    info_keys: Sequence[str] = (),
    sum_info: Sequence[str] = (),
) -> Evaluation:
    """Reset the envs and run a policy for `num_episodes` episodes.

    Each instance runs a share that is fixed in advance: taking the first episodes to finish would favour short
    ones. The reset would clear the statistics of `NormalizeObservation`, so give such envs as `envs.frozen(state)`.

    Steps that cannot be trusted give a warning. If they end more than one episode and more than 5% of them, the score
    would mislead, so that is an error. Under `jit`, all returns are then NaN.

    Args:
        envs: The envs to run.
        policy: As for `rollout`. Every episode starts from `initial_carry`, which has the same default.
        key: The source of the episodes and of the policy's keys.
        num_episodes: The number of episodes in all.
        max_steps: Cuts each episode at this length and counts it as it stands. With neither this nor a time limit,
            an episode of 100,000 steps is an error; under `jit`, the episodes left then get NaN returns.
        info_keys: Entries of `info` to keep from each episode's last step, as floats. Each must be one number.
        sum_info: Entries to sum over each episode, such as "cost". Under `ActionRepeat`, each repeat counts.

    >>> envs = jaxenv.make_vec("MountainCar-v0", 2)
    >>> jaxenv.evaluate(envs, lambda key, obs: jnp.ones(2, int), key, 3).returns.tolist()
    [-200.0, -200.0, -200.0]
    """
    check_vector_env(envs)
    if envs._observes_by_statistics:
        raise ValueError(
            "evaluate resets the envs, which would clear the statistics that normalise the policy's observations. "
            "Pass envs.frozen(state), with the state that training left."
        )
    num_episodes = checked_count("num_episodes", num_episodes)
    if num_episodes > _NO_LIMIT:
        raise ValueError(f"num_episodes must be at most {_NO_LIMIT:,}, but got {num_episodes:,}. Evaluate in parts.")
    info_keys, sum_info = checked_names("info_keys", info_keys), checked_names("sum_info", sum_info)
    warn_of_last_cost(info_keys, sum_info)
    envs = envs._summing(sum_info)
    max_steps = None if max_steps is None else checked_count("max_steps", max_steps)
    unbounded = max_steps is None and (envs.max_episode_steps or _NO_LIMIT) >= _NO_LIMIT
    actor, _ = start_actor(policy, carry, initial_carry, envs.num_envs)
    keys = stream(key, Purpose.POLICY)
    quota = num_episodes // envs.num_envs + (jnp.arange(envs.num_envs) < num_episodes % envs.num_envs)

    def step(loop: _Loop) -> _Loop:
        carry, actions, _ = actor.act(key_at(keys, loop.t), loop.carry, loop.obs)
        state, ts = envs.step(loop.state, actions, mask=loop.finished < quota)
        obs, ended = ts.obs, is_game_over(ts)
        if max_steps is not None:
            cut = ts.active & ~ended & (ts.episode_length >= max_steps)
            (state, obs), ended = envs.reset_where(state, cut), ended | cut
        info = chosen_info(ts.info, info_keys, ended.shape)
        sums, info_sum = added(loop.sums, (summands(ts.info, sum_info, ended.shape), ended))
        totals = Evaluation(
            returns=ts.episode_return, lengths=ts.episode_length, info=info, info_sum=info_sum, status=ts.status
        )
        results = jax.vmap(_record)(loop.results, loop.finished, ended, totals)
        gave_up = jnp.any(~ended & (ts.episode_length >= _ENDLESS)) if unbounded else loop.gave_up
        return _Loop(
            state, obs, actor.forget(ended | ts.done, carry), loop.t + 1, loop.finished + ended, sums, results, gave_up
        )

    def unfinished(loop: _Loop) -> jax.Array:
        return jnp.any(loop.finished < quota) & ~loop.gave_up

    start = _Loop(
        *envs.reset(key),
        carry=actor.initial_carry,
        t=jnp.uint32(0),
        finished=jnp.zeros(envs.num_envs, jnp.int32),
        sums=zero_sums(sum_info, envs.num_envs),
        results=_no_results(envs, math.ceil(num_episodes / envs.num_envs), info_keys, sum_info),
        gave_up=jnp.asarray(False),
    )
    end = raising_host_errors(envs, run_once)(lambda: jax.lax.while_loop(unfinished, step, start))
    if not isinstance(end.gave_up, jax.core.Tracer) and end.gave_up:
        raise RuntimeError(
            f"An episode had not ended after {_ENDLESS:,} steps, and the env has no time limit. "
            "Pass max_steps= to say where episodes are cut."
        )
    result: Evaluation = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(-1, *x.shape[2:])[:num_episodes], end.results)
    if is_known(result):
        report_untrusted(result)
    steps = result.lengths.sum(dtype=float)
    misleads = are_too_many(jnp.count_nonzero(result.status), num_episodes, steps, _allowed(num_episodes))
    return dataclasses.replace(result, returns=jnp.where(misleads, jnp.nan, result.returns))


def report_untrusted(*results: Evaluation, needs_all: bool = True) -> None:
    """Warn of the episodes that a step which cannot be trusted has ended, or raise if they are too many.

    Each result is one policy's. Unless it `needs_all`, one with few enough is a reason to go on.
    """
    tallies = [Tally.of(count_statuses(x.status), len(x.lengths), x.lengths.sum()) for x in jax.device_get(results)]
    misleading = [tally for tally in tallies if tally.is_too_many(_allowed(tally.episodes))]
    if misleading and (needs_all or len(misleading) == len(tallies)):
        raise RuntimeError(f"The score would mislead, since {misleading[0]}")
    if (total := sum(tallies, Tally())).untrusted:
        warnings.warn(f"In this score, {total}", RuntimeWarning, stacklevel=3)


def _allowed(num_episodes: int) -> int:
    """How many untrusted episodes are allowed. One may be bad luck, unless it is all that there is."""
    return min(1, num_episodes - 1)


def _no_results(envs: VectorEnv, rounds: int, info_keys: Sequence[str], sum_info: Sequence[str]) -> Evaluation:
    shape = envs.num_envs, rounds
    returns = jnp.full((*shape, *zero_rewards(envs).shape[1:]), jnp.nan, float)
    info, info_sum = ({name: jnp.full(shape, jnp.nan, float) for name in names} for names in (info_keys, sum_info))
    zeros = jnp.zeros(shape, jnp.int32)
    return Evaluation(returns=returns, lengths=zeros, info=info, info_sum=info_sum, status=zeros)


def _record(results: Evaluation, slot: jax.Array, ended: jax.Array, totals: Evaluation) -> Evaluation:
    """Write one instance's totals into its next slot, if its episode has ended."""
    slot = jnp.where(ended, slot, len(results.lengths))
    updated: Evaluation = jax.tree.map(lambda row, value: row.at[slot].set(value, mode="drop"), results, totals)
    return updated
