"""Taxi, after Dietterich (2000), as Gymnasium defines it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.envs.toy_text.grid import GridCanvas, move, slip
from jaxenv.render import palette
from jaxenv.spaces import Discrete

ACTIONS = Discrete(6)
SOUTH, NORTH, EAST, WEST, PICK_UP, DROP_OFF = range(6)
OFFSETS = ((1, 0), (-1, 0), (0, 1), (0, -1))
SIDEWAYS = ((EAST, WEST), (WEST, EAST), (NORTH, SOUTH), (SOUTH, NORTH))  # To the left and right of each heading.
SHAPE = (5, 5)
WALLED_ON_THE_EAST = (1, 6, 15, 17, 20, 22)
STANDS = (0, 4, 20, 23)  # The cells of the red, green, yellow and blue stands.
IN_TAXI = 4  # Where the passenger is, when not at a stand.


class TaxiState(NamedTuple):
    cell: jax.Array
    passenger: jax.Array  # A stand's number, or IN_TAXI.
    destination: jax.Array  # A stand's number.
    will_change_mind: jax.Array


class Taxi(Env):
    """Fetch a passenger from one stand, and drop them at another.

    Observation: `(cell * 5 + passenger) * 4 + destination`. The passenger is at one of four stands, or is 4 in the
        taxi.
    Action: 0 is south, 1 north, 2 east and 3 west. 4 picks the passenger up, and 5 drops them off.
    Reward: 20 for the delivery, -10 for picking up or dropping off in vain, and otherwise -1.
    End: The passenger is delivered.
    """

    is_rainy: bool = False
    fickle_passenger: bool = False
    rainy_probability: float = 0.8  # Of going the intended way in the rain.
    fickle_probability: float = 0.3
    render_size: tuple[int, int] | None = field(default=None, static=True, kw_only=True)

    max_episode_steps = 200
    render_fps = 4

    def __post_init__(self) -> None:
        check_fields(self, probability=["rainy_probability", "fickle_probability"])

    @property
    def observation_space(self) -> Discrete:
        return Discrete(500)

    @property
    def action_space(self) -> Discrete:
        return ACTIONS

    def reset(self, key: jax.Array) -> tuple[TaxiState, jax.Array]:
        start_key, fickle_key = jax.random.split(key)
        cell, trip = divmod(ops.integers(start_key, (), 25 * 12), 12)
        passenger, stands_ahead = divmod(trip, 3)
        fickle = ops.uniform(fickle_key) < self.fickle_probability if self.fickle_passenger else False
        state = TaxiState(cell, passenger, (passenger + 1 + stands_ahead) % 4, jnp.asarray(fickle))
        return state, _encode(state)

    def step(self, key: jax.Array, state: TaxiState, action: jax.Array) -> tuple[TaxiState, TimeStep]:
        action = ACTIONS.conform(action, "action")
        rain_key, fickle_key = jax.random.split(key)
        cell, probability = self._drive(rain_key, state.cell, action)

        stand, can_pick_up, can_drop_off = _service(state.cell, state.passenger)
        picks_up, drops_off = (action == PICK_UP) & can_pick_up, (action == DROP_OFF) & can_drop_off
        passenger = jnp.where(picks_up, IN_TAXI, jnp.where(drops_off, stand, state.passenger))
        delivered = drops_off & (stand == state.destination)
        in_vain = (action >= PICK_UP) & ~picks_up & ~drops_off
        reward = jnp.where(delivered, 20, jnp.where(in_vain, -10, -1))

        next_state = state._replace(cell=cell, passenger=passenger)
        if self.fickle_passenger:
            next_state = _change_mind(fickle_key, next_state, (state.passenger == IN_TAXI) & (cell != state.cell))
        obs = _encode(next_state)
        info = {"prob": probability, "action_mask": self.action_mask(obs)}
        return next_state, TimeStep(obs=obs, reward=reward, terminated=delivered, info=info)

    def action_mask(self, obs: jax.Array) -> jax.Array:
        """For one observation, an int8 vector with a one for each action that would change the state."""
        cell, passenger = divmod(obs // 4, 5)
        _, can_pick_up, can_drop_off = _service(cell, passenger)
        can_move = [_neighbour(cell, heading) != cell for heading in (SOUTH, NORTH, EAST, WEST)]
        return jnp.stack([*can_move, can_pick_up, can_drop_off]).astype(jnp.int8)

    def render(self, state: TaxiState) -> jax.Array:
        canvas = GridCanvas(self.render_size, SHAPE, palette.LIGHT_GREY)
        _draw_town(canvas)
        x, y = canvas.center(jnp.array(STANDS)[state.destination])
        canvas.fill(jnp.abs(jnp.hypot(canvas.x - x, canvas.y - y) - 0.39) - 0.025, palette.INK)
        _draw_taxi(canvas, state.cell)
        _draw_passenger(canvas, state)
        return canvas.image()

    def reset_info(self, state: TaxiState) -> dict[str, jax.Array | float]:
        return {"prob": 1.0, "action_mask": self.action_mask(_encode(state))}

    def _drive(self, key: jax.Array, cell: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array | float]:
        """The next cell, and the probability of that outcome."""
        is_move = action < PICK_UP
        intended = jnp.where(is_move, _neighbour(cell, action % 4), cell)
        if not self.is_rainy:
            return intended, 1.0
        turn, probability = slip(key, self.rainy_probability)
        sideways = _neighbour(cell, jnp.array(SIDEWAYS)[action % 4, (turn + 1) // 2])
        skids = (turn != 0) & (intended != cell)  # A taxi that faces a wall stays put.
        return jnp.where(skids, sideways, intended), jnp.where(is_move, probability, 1)


def _encode(state: TaxiState) -> jax.Array:
    return (state.cell * 5 + state.passenger) * 4 + state.destination


def _neighbour(cell: jax.Array, heading: jax.Array | int) -> jax.Array:
    walled = jnp.asarray(np.isin(np.arange(25), WALLED_ON_THE_EAST))
    blocked = ((heading == EAST) & walled[cell]) | ((heading == WEST) & walled[cell - 1])
    return jnp.where(blocked, cell, move(cell, jnp.array(OFFSETS, jnp.int32)[heading], SHAPE))


def _service(cell: jax.Array, passenger: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The number of the stand at this cell or -1, whether the passenger can get in, and whether they can get out."""
    stand = jnp.array([STANDS.index(each) if each in STANDS else -1 for each in range(25)], jnp.int32)[cell]
    return stand, stand == passenger, (stand >= 0) & (passenger == IN_TAXI)


def _change_mind(key: jax.Array, state: TaxiState, carried: jax.Array) -> TaxiState:
    """A fickle passenger picks another destination the first time that the taxi moves with them."""
    changes = state.will_change_mind & carried
    other = (state.destination + 1 + ops.integers(key, (), 3)) % 4
    return state._replace(
        destination=jnp.where(changes, other, state.destination), will_change_mind=state.will_change_mind & ~changes
    )


def _draw_town(canvas: GridCanvas) -> None:
    for cell, color in zip(STANDS, (palette.RED, palette.GREEN, palette.YELLOW, palette.BLUE), strict=True):
        canvas.rectangle(canvas.center(cell), (0.94, 0.94), color, 0.5, rounding=0.1)
    for cell in WALLED_ON_THE_EAST:
        x, y = canvas.center(cell)
        canvas.line((x + 0.5, y - 0.47), (x + 0.5, y + 0.47), 0.09, palette.INK)


def _draw_taxi(canvas: GridCanvas, cell: jax.Array) -> None:
    x, y = canvas.center(cell)
    canvas.rectangle((x, y - 0.06), (0.44, 0.36), palette.ORANGE, rounding=0.1)
    canvas.rectangle((x, y - 0.1), (0.33, 0.17), palette.PAPER, rounding=0.06)
    canvas.rectangle((x, y + 0.08), (0.72, 0.22), palette.ORANGE, rounding=0.07)
    for side in (-1, 1):
        canvas.circle((x + 0.2 * side, y + 0.2), 0.085, palette.INK)


def _draw_passenger(canvas: GridCanvas, state: TaxiState) -> None:
    riding, stand = state.passenger == IN_TAXI, jnp.array(STANDS)[state.passenger % 4]
    x, y = canvas.center(state.cell)
    canvas.circle((x, y - 0.09), 0.07, palette.INK, riding)
    x, y = canvas.center(stand)
    aside = jnp.where(stand == state.cell, 1, 0)  # Out of the taxi's way.
    x, y, size = x + 0.35 * aside, y - 0.24 * aside, 1 - 0.3 * aside
    canvas.circle((x, y - 0.17 * size), 0.09 * size, palette.INK, ~riding)
    canvas.line((x, y + 0.04 * size), (x, y + 0.16 * size), 0.2 * size, palette.INK, ~riding)
