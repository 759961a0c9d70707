"""A grid game with integer state and random draws, written without a thought for speed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxenv

SIZE = 10
MOVES = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])


class Board(NamedTuple):
    lives: jax.Array  # For how many more steps the snake covers each cell.
    head: jax.Array
    fruit: jax.Array
    length: jax.Array


class Snake(jaxenv.Env):
    """The edges wrap around, and one move in ten slips. The observation is the whole board."""

    max_episode_steps = 500
    observation_space = jaxenv.spaces.Box(0, 3, (SIZE, SIZE), np.int32)
    action_space = jaxenv.spaces.Discrete(4)

    def reset(self, key: jax.Array) -> tuple[Board, jax.Array]:
        head, fruit = jax.random.randint(key, (2, 2), 0, SIZE)
        board = Board(jnp.zeros((SIZE, SIZE), jnp.int32).at[head[0], head[1]].set(1), head, fruit, jnp.int32(1))
        return board, self.observe(board)

    def step(self, key: jax.Array, state: Board, action: jax.Array) -> tuple[Board, Any]:
        slip_key, move_key, fruit_key = jax.random.split(key, 3)
        action = jnp.where(jax.random.bernoulli(slip_key, 0.1), jax.random.randint(move_key, (), 0, 4), action)
        head = (state.head + jnp.asarray(MOVES)[action]) % SIZE
        eats = (head == state.fruit).all()
        lives = jnp.maximum(state.lives - ~eats, 0)
        bites = lives[head[0], head[1]] > 0
        lives = lives.at[head[0], head[1]].set(state.length + eats)
        cell = jax.random.choice(fruit_key, SIZE * SIZE, p=(lives == 0).ravel().astype(float))
        fruit = jnp.where(eats, jnp.stack(jnp.divmod(cell, SIZE)), state.fruit)
        board = Board(lives, head, fruit, state.length + eats)
        return board, jaxenv.TimeStep(obs=self.observe(board), reward=eats.astype(float), terminated=bites)

    def observe(self, state: Board) -> jax.Array:
        cells = (state.lives > 0).astype(jnp.int32)
        return cells.at[state.head[0], state.head[1]].set(2).at[state.fruit[0], state.fruit[1]].set(3)
