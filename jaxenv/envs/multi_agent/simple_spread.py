"""The cooperative navigation task of Lowe et al. (2017), as the mpe2 package defines simple_spread_v4."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, kernel, ops
from jaxenv.core.arguments import checked_count
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Box, MultiDiscrete

_DT, _DAMPING, _THRUST = 0.1, 0.25, 5.0
_RADIUS, _CONTACT_STIFFNESS, _CONTACT_MARGIN = 0.15, 100.0, 1e-3
_COVERING_DISTANCE = 0.1
_MOVES = 5  # None, left, right, down, up.
_MOST_IN_A_KERNEL = 8  # Agents. The code grows with the square of their number.
_COLORS = (palette.BLUE, palette.ORANGE, palette.GREEN, palette.RED, palette.YELLOW)


class SpreadState(NamedTuple):
    """Each is shaped [N, 2]."""

    position: jax.Array
    velocity: jax.Array
    landmarks: jax.Array


class SimpleSpread(Env):
    """N agents must cover N landmarks, without bumping into each other.

    Observation: For each agent, its velocity and position, the vectors to the landmarks and to the others, and zeros
        for their messages.
    Action: For each agent, 0 does nothing, and 1 to 4 push left, right, down and up.
    Reward: For each agent, minus the landmarks' distances from their nearest agents, and minus its own collisions.

    Attributes:
        N: The number of agents, and of landmarks.
        local_ratio: The share of an agent's reward that its own collisions make up.
        continuous_actions: Whether an action is a strength for each of the five moves.
        terminate_on_success: Whether the episode ends when every landmark is covered.
    """

    N: int = 3
    local_ratio: float = 0.5
    continuous_actions: bool = False
    terminate_on_success: bool = False
    render_size: tuple[int, int] = field(default=(400, 400), static=True, kw_only=True)

    max_episode_steps = 25
    render_fps = 10

    def __check_init__(self) -> None:
        check_fields(self, probability=["local_ratio"])

    @property
    def num_agents(self) -> int:
        return checked_count("N", self.N)

    @property
    def observation_space(self) -> Box:
        return Box(-np.inf, np.inf, (self.num_agents, 6 * self.N))

    @property
    def action_space(self) -> Box | MultiDiscrete:
        return Box(0, 1, (self.N, _MOVES)) if self.continuous_actions else MultiDiscrete([_MOVES] * self.N)

    def reset(self, key: jax.Array) -> tuple[SpreadState, jax.Array]:
        position, landmarks = ops.uniform(key, (2, self.N, 2), -1, 1)
        state = SpreadState(position, jnp.zeros_like(position), landmarks)
        return state, _observe(state)

    def step(self, key: jax.Array, state: SpreadState, action: jax.Array) -> tuple[SpreadState, TimeStep]:
        advance = kernel(self._advance) if self.N <= _MOST_IN_A_KERNEL else self._advance
        return advance(state, self.action_space.conform(action, "action"))

    def _advance(self, state: SpreadState, action: jax.Array) -> tuple[SpreadState, TimeStep]:
        moves = jnp.clip(action, 0, 1) if self.continuous_actions else jax.nn.one_hot(action, _MOVES)
        force = _THRUST * (moves[:, 2::2] - moves[:, 1::2]).astype(float) + _contact_forces(state.position)
        # The position moves first, with the old velocity.
        position, velocity = state.position + _DT * state.velocity, (1 - _DAMPING) * state.velocity + _DT * force
        state = ops.materialize(SpreadState(position, velocity, state.landmarks))

        misses = _distances(state.position, state.landmarks).min(axis=0)
        collisions = (_distances(state.position, state.position) < 2 * _RADIUS).sum(axis=0) - 1
        reward = -(1 - self.local_ratio) * misses.sum() - self.local_ratio * collisions
        covered = self.terminate_on_success & (misses < _COVERING_DISTANCE).all()
        return state, TimeStep(obs=_observe(state), reward=reward, terminated=covered)

    def render(self, state: SpreadState) -> jax.Array:
        edge = jnp.maximum(jnp.abs(state.position).max() + 2 * _RADIUS, 1.3)
        canvas = Canvas(self.render_size, x=(-edge, edge), y=(-edge, edge))
        for landmark in state.landmarks:
            canvas.circle(landmark, _COVERING_DISTANCE, palette.LIGHT_GREY)
            canvas.circle(landmark, 0.05, palette.INK)
        for i, agent in enumerate(state.position):
            canvas.circle(agent, _RADIUS, _COLORS[i % len(_COLORS)], 0.75)
        return canvas.image()


def _distances(first: jax.Array, second: jax.Array) -> jax.Array:
    x, y = (first[:, None, axis] - second[None, :, axis] for axis in range(2))
    return jnp.sqrt(x * x + y * y + 1e-30)  # Which keeps an agent's distance from itself differentiable.


def _others(count: int) -> np.ndarray:
    """For each agent, the numbers of the others."""
    return np.nonzero(~np.eye(count, dtype=bool))[1].reshape(count, count - 1)


def _contact_forces(position: jax.Array) -> jax.Array:
    distance = _distances(position, position)
    overlap = _CONTACT_MARGIN * jax.nn.softplus((2 * _RADIUS - distance) / _CONTACT_MARGIN)
    push = ops.materialize(jnp.where(np.eye(len(position), dtype=bool), 0, _CONTACT_STIFFNESS * overlap / distance))
    return (push[..., None] * (position[None] - position[:, None])).sum(axis=0)


def _observe(state: SpreadState) -> jax.Array:
    """Its velocity and position, where the landmarks and the others are from it, and their messages, which are zero."""
    count, own = len(state.position), state.position[:, None]
    landmarks, others = state.landmarks[None] - own, state.position[_others(count)] - own
    parts = state.velocity[:, None], own, landmarks, others, jnp.zeros_like(others)
    return jnp.concatenate(parts, axis=1, dtype=jnp.float32).reshape(count, -1)
