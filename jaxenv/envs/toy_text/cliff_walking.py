"""CliffWalking, after Example 6.6 of Sutton and Barto's book, as Gymnasium defines it."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, field
from jaxenv.envs.toy_text.grid import GridCanvas, move, slip
from jaxenv.render import palette
from jaxenv.spaces import Discrete

MOVES = Discrete(4)
OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # Up, right, down, left.
SHAPE = (4, 12)
START, GOAL = 36, 47  # The ends of the bottom row. The cliff lies between them.


class CliffWalking(Env):
    """Walk to the goal along a cliff. A fall leads back to the start. The state is the cell.

    Observation: The cell, counted row by row from the top left.
    Action: 0 is up, 1 right, 2 down and 3 left.
    Reward: -1 for a step, or -100 for a fall.
    End: The walker reaches the goal.
    """

    is_slippery: bool = False
    render_size: tuple[int, int] | None = field(default=None, static=True, kw_only=True)

    render_fps = 4

    @property
    def observation_space(self) -> Discrete:
        return Discrete(SHAPE[0] * SHAPE[1])

    @property
    def action_space(self) -> Discrete:
        return MOVES

    def reset(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.int32(START), jnp.int32(START)

    def step(self, key: jax.Array, state: jax.Array, action: jax.Array) -> tuple[jax.Array, TimeStep]:
        turn, probability = slip(key, 1 / 3) if self.is_slippery else (0, 1.0)
        direction = (MOVES.conform(action, "action") + turn) % 4
        cell = move(state, jnp.array(OFFSETS, jnp.int32)[direction], SHAPE)
        fell = (cell > START) & (cell < GOAL)
        cell = jnp.where(fell, START, cell)
        reward = jnp.where(fell, -100, -1)
        return cell, TimeStep(obs=cell, reward=reward, terminated=cell == GOAL, info={"prob": probability})

    def render(self, state: jax.Array) -> jax.Array:
        canvas = GridCanvas(self.render_size, SHAPE, palette.LIGHT_GREY)
        cells = np.arange(self.observation_space.n).reshape(SHAPE)
        canvas.tiles(cells == GOAL, palette.LIGHT_GREEN)
        canvas.rectangle((6, 3.5), (9.94, 0.94), palette.INK, rounding=0.1)
        canvas.text((6, 3.5), "The cliff", 0.42, palette.PAPER)
        x, y = canvas.center(GOAL)
        canvas.flag((x - 0.15, y + 0.3), -0.6)
        canvas.walker(state)
        return canvas.image()

    def reset_info(self, state: jax.Array) -> dict[str, float]:
        return {"prob": 1.0}
