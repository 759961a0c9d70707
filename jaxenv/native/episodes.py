"""Stepping a batch of instances, and moving each on to its next episode.

Every episode starts from a draw of its own, which depends on the instance's stream and the episode's number.
For a cheap env that draw costs more than the physics, so each instance keeps its next start ready as a spare.
Only when an instance needs a spare and has none are all of them drawn, under one `lax.cond`.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.timestep import GAME_REWARD, TimeStep, VectorTimeStep, is_game_over
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.kernels.stages import on_rows, staged
from jaxenv.native import untrusted
from jaxenv.native.fingerprint import fingerprint
from jaxenv.native.instance import Episode, Instance, reward_shape
from jaxenv.native.large import refreshed, select_few
from jaxenv.native.parameters import Parameters
from jaxenv.runtime.varying import varying_together
from jaxenv.runtime.xla import any_in_batch, materialize

Sources = tuple[Parameters, jax.Array, jax.Array]  # Of a start: the values of `per_env`, the stream and the number.


class NativeState(NamedTuple):
    """The state of native envs, in which every leaf has one row an instance."""

    stream: jax.Array
    episode_number: jax.Array
    episode_return: jax.Array
    episode_length: jax.Array
    episode: Episode
    spare: Episode
    spare_tag: jax.Array  # Names the episode and the parameters that the spare was drawn for; 0 for no spare.
    final: Episode | None  # Where the last step led before any reset, if that is kept.


@jax.jit(inline=True)  # So it is traced once, and its fingerprint has only the parameters that it reads.
def _start(template: Instance, sources: Sources) -> Episode:
    own, stream, number = sources
    return template.with_parameters(own).start(stream, number)


def _draw(template: Instance, sources: Sources) -> Episode:
    return jax.vmap(staged(_start, template, sources) or _start, (None, 0))(template, sources)


def first_episodes(template: Instance, batch: tuple[Parameters, jax.Array]) -> NativeState:
    per_env, streams = batch
    count = len(streams)
    episode = _draw(template, (per_env, streams, jnp.zeros(count, jnp.uint32)))
    state = NativeState(
        stream=streams,
        episode_number=jnp.zeros(count, jnp.uint32),
        episode_return=jnp.zeros((count, *reward_shape(template.env))),
        episode_length=jnp.zeros(count, jnp.int32),
        episode=episode,
        spare=episode,  # Its tag says that it is none.
        spare_tag=jnp.zeros(count, jnp.uint32),
        final=None,
    )
    return varying_together(state, template, per_env)


def step(
    template: Instance, batch: tuple[Parameters, NativeState, PyTree, jax.Array | None]
) -> tuple[NativeState, VectorTimeStep]:
    per_env, state, actions, mask = varying_together(batch, template)
    rows = per_env, state._replace(spare=None, spare_tag=None), materialize(actions), mask  # type: ignore[arg-type]
    if in_stages := staged(_advance, template, rows):
        stepped, ts, done = untrusted.mapped(in_stages, lambda results: results[1].status == 0, template, rows)
    else:
        stepped, ts, done = jax.vmap(_advance, (None, 0))(template, rows)
    stepped = stepped._replace(stream=state.stream, spare=state.spare, spare_tag=state.spare_tag)
    state = next_episodes(template, (per_env, stepped, done), in_stages is not None)
    return state, VectorTimeStep(
        obs=state.episode.obs,
        reward=ts.reward,
        terminated=ts.terminated,
        truncated=ts.truncated,
        info=ts.info,
        status=ts.status,
        final_obs=ts.obs,
        episode_return=stepped.episode_return,
        episode_length=stepped.episode_length,
        active=jnp.ones_like(done) if mask is None else mask,
    )


@jax.jit
def _advance(
    template: Instance, row: tuple[Parameters, NativeState, PyTree, jax.Array | None]
) -> tuple[NativeState, TimeStep, jax.Array]:
    """One instance's step, before any reset, and whether its episode is over."""
    own, state, action, is_active = row
    if is_active is not None:  # An action that is left out may be NaN, which would spoil a gradient.
        action = zero_unless(is_active, action)
    episode, ts = template.with_parameters(own).advance(
        state.episode, state.stream, state.episode_number, state.episode_length, action
    )
    stepped = state._replace(
        episode=episode._replace(obs=ts.obs),
        episode_return=state.episode_return + ts.info.get(GAME_REWARD, ts.reward),
        episode_length=state.episode_length + 1,
        final=None if state.final is None else select(ts.status == 0, episode, state.episode),
    )
    if template.env.max_episode_steps is not None:
        limit = min(template.env.max_episode_steps, jnp.iinfo(jnp.int32).max)  # Lengths are counted no further.
        ts = ts.replace(truncated=ts.truncated | (stepped.episode_length >= limit))
    if is_active is not None:
        stepped, ts = select(is_active, stepped, state), zero_unless(is_active, ts)
    return stepped._replace(stream=None), ts.replace(obs=stepped.episode.obs), is_game_over(ts)  # type: ignore[arg-type]


@jax.jit(static_argnums=2)
def next_episodes(
    template: Instance, batch: tuple[Parameters, NativeState, jax.Array], as_kernel: bool = False
) -> NativeState:
    """Move the instances in the mask on to their next episode."""
    per_env, state, mask = varying_together(batch, template)

    digest, is_differentiated = _fingerprints(template, (per_env, state.stream, state.episode_number))
    is_stale = (state.spare_tag != _tag(digest, state.episode_number + 1)) | is_differentiated

    def draw_spares() -> tuple[Episode, jax.Array]:
        draw, sources = functools.partial(_draw, template), (per_env, state.stream, state.episode_number + 1)
        spare = draw(sources) if as_kernel else refreshed(is_stale, draw, sources, state.spare)
        return varying_together((spare, _tag(digest, sources[2])), mask)

    spare, spare_tag = jax.lax.cond(any_in_batch(mask & is_stale), draw_spares, lambda: (state.spare, state.spare_tag))
    counts = state.episode_number, state.episode_return, state.episode_length
    if as_kernel:
        begun = on_rows(mask, _begun, (*counts, spare), (*counts, state.episode))
    else:
        begun = select_few(mask, _begun(*counts, spare), (*counts, state.episode))
    return NativeState._make([state.stream, *begun, spare, spare_tag, state.final])


def _fingerprints(template: Instance, sources: Sources) -> tuple[jax.Array, jax.Array]:
    """A state may be stepped by envs with other parameters than before, and their spares would be wrong."""

    def of_one(own: Parameters, *counters: jax.Array) -> tuple[jax.Array, jax.Array]:
        return fingerprint(lambda *counters: _start(template, (own, *counters)), *counters)

    return jax.vmap(of_one, out_axes=0 if sources[0] else None)(*sources)


def _tag(digest: jax.Array, number: jax.Array) -> jax.Array:
    return 2 * (digest + number) + 1


def _begun(number: jax.Array, total: jax.Array, length: jax.Array, spare: Episode) -> tuple[Any, ...]:
    return number + 1, jnp.zeros_like(total), jnp.zeros_like(length), spare
