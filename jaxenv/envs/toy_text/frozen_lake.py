"""FrozenLake, as Gymnasium defines it."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.core.suggest import suggestion
from jaxenv.envs.toy_text.grid import GridCanvas, move, slip
from jaxenv.render import palette
from jaxenv.spaces import Discrete

MOVES = Discrete(4)
OFFSETS = ((0, -1), (1, 0), (0, 1), (-1, 0))  # Left, down, right, up.
MAPS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": ("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
}


class FrozenLake(Env):
    """Cross slippery ice (F) from a start (S) to the goal (G), and avoid the holes (H). The state is the cell.

    Observation: The cell, counted row by row from the top left.
    Action: 0 is left, 1 down, 2 right and 3 up. On slippery ice it goes as meant with `success_rate`, and otherwise to
        one side.
    Reward: The entry of `reward_schedule` for the goal, a hole or ice.
    End: The walker reaches the goal or a hole.
    """

    desc: Sequence[Any] | None = field(default=None, static=True)  # The map's rows; overrides map_name.
    map_name: str | None = "4x4"  # With neither, a random 8 by 8 map is made once.
    is_slippery: bool = True
    success_rate: float = 1 / 3
    reward_schedule: Sequence[float] = field(default=(1.0, 0.0, 0.0), static=False)  # Goal, hole, ice.
    render_size: tuple[int, int] | None = field(default=None, static=True, kw_only=True)

    max_episode_steps = 100
    render_fps = 4

    def __post_init__(self) -> None:
        if self.desc is None and self.map_name is None:
            from gymnasium.envs.toy_text.frozen_lake import generate_random_map

            object.__setattr__(self, "desc", generate_random_map())
        if self.desc is None and self.map_name not in MAPS:
            raise ValueError(f"No map is named {self.map_name!r}. {suggestion(str(self.map_name), MAPS)}")
        if self.desc is not None:
            object.__setattr__(self, "desc", _checked_rows(self.desc))
        if not _are_three_rewards(self.reward_schedule):
            raise ValueError(f"reward_schedule must hold three rewards (goal, hole, ice), not {self.reward_schedule}.")
        check_fields(self, probability=["success_rate"])

    @property
    def tiles(self) -> np.ndarray:
        """The map as a [rows, columns] array of letters."""
        return np.array([list(row) for row in self.desc or MAPS[str(self.map_name)]])

    @property
    def observation_space(self) -> Discrete:
        return Discrete(self.tiles.size)

    @property
    def action_space(self) -> Discrete:
        return MOVES

    def reset(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        starts = np.flatnonzero(self.tiles == "S")
        cell = jnp.asarray(starts, jnp.int32)[ops.integers(key, (), len(starts))]
        return cell, cell

    def step(self, key: jax.Array, state: jax.Array, action: jax.Array) -> tuple[jax.Array, TimeStep]:
        turn, probability = slip(key, self.success_rate) if self.is_slippery else (0, 1.0)
        direction = (MOVES.conform(action, "action") + turn) % 4
        was_over = self._is_on(state, "GH")
        cell = jnp.where(was_over, state, move(state, jnp.array(OFFSETS, jnp.int32)[direction], self.tiles.shape))
        for_goal, for_hole, for_ice = self.reward_schedule
        reward = jnp.select(
            [was_over, self._is_on(cell, "G"), self._is_on(cell, "H")], [0, for_goal, for_hole], for_ice
        )
        info = {"prob": jnp.where(was_over, 1, probability).astype(float)}
        return cell, TimeStep(obs=cell, reward=reward, terminated=self._is_on(cell, "GH"), info=info)

    def render(self, state: jax.Array) -> jax.Array:
        canvas = GridCanvas(self.render_size, self.tiles.shape, palette.LIGHT_BLUE)
        x, y = canvas.own_center
        canvas.tiles(self.tiles == "S", palette.LIGHT_GREY)
        canvas.tiles(self.tiles == "G", palette.LIGHT_GREEN)
        canvas.circle((x, y), 0.39, palette.BLUE, canvas.inside(self.tiles == "H"))
        canvas.circle((x, y + 0.03), 0.33, palette.INK, canvas.inside(self.tiles == "H"))
        canvas.flag((x - 0.15, y + 0.3), -0.6, opacity=canvas.inside(self.tiles == "G"))
        canvas.walker(state)
        return canvas.image()

    def reset_info(self, state: jax.Array) -> dict[str, float]:
        return {"prob": 1.0}

    def _is_on(self, cell: jax.Array, letters: str) -> jax.Array:
        return jnp.asarray(np.isin(self.tiles, list(letters)).ravel())[cell]


def _are_three_rewards(schedule: Any) -> bool:
    if not isinstance(schedule, list | tuple | np.ndarray | jax.Array) or not getattr(schedule, "ndim", 1):
        return False
    return len(schedule) == 3 and not any(isinstance(x, float | np.floating) and np.isnan(x) for x in schedule)


def _checked_rows(desc: Any) -> tuple[str, ...]:
    """The map as strings, from strings, lists of letters or Gymnasium's array of bytes."""
    rows = tuple("".join(np.atleast_1d(row).astype(str)) for row in np.atleast_1d(np.asarray(desc, object)))
    letters = set("".join(rows))
    if isinstance(desc, str) or len(set(map(len, rows))) != 1 or not {"S"} <= letters <= set("SFHG"):
        raise ValueError(
            f"desc must be a list of equally long rows of S, F, H and G with at least one S, such as ['SF', 'HG'], "
            f"but got {desc!r}."
        )
    return rows
