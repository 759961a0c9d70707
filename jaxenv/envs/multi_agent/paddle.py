"""A ball between two paddles. The court reaches from -1 to 1 both ways, and speeds are in lengths a step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Box, MultiDiscrete

MOVES = MultiDiscrete([3, 3])  # None, up, down.
_PIXELS = 84
_FACE, _THICKNESS, _REACH, _BALL_RADIUS = 0.9, 0.05, 0.18, 0.03  # A paddle reaches this far from its middle.
_PADDLE_SPEED, _SERVE_SPEED, _TOP_SPEED, _SPEED_UP = 0.05, 0.035, 0.12, 1.1
_SIDES = np.array([1, -1])  # Each player sees the court mirrored so that it is on the left, where player 0 is.


class Ball(NamedTuple):
    x: jax.Array
    y: jax.Array
    x_speed: jax.Array
    y_speed: jax.Array


class PaddleState(NamedTuple):
    ball: Ball
    paddles: jax.Array
    points: jax.Array


class Paddle(Env):
    """Get the ball past the other player.

    Observation: For each player, both paddles, the ball's position and velocity, and both scores. Each sees itself on
        the left.
    Action: For each player, 0 does nothing, 1 moves up and 2 moves down.
    Reward: 1 for winning a point, and -1 for losing one.
    End: A player has `points_to_win`.

    Attributes:
        pixels: Whether each player observes 84 by 84 grey pixels, in place of a vector.
        points_to_win: The game ends when a player has this many.
    """

    pixels: bool = False
    points_to_win: int = 3
    render_size: tuple[int, int] = field(default=(400, 400), static=True, kw_only=True)

    num_agents = 2
    max_episode_steps = 3000

    def __check_init__(self) -> None:
        check_fields(self, positive=["points_to_win"])

    @property
    def observation_space(self) -> Box:
        return Box(0, 255, (2, _PIXELS, _PIXELS), np.uint8) if self.pixels else Box(-1, 1, (2, 8))

    @property
    def action_space(self) -> MultiDiscrete:
        return MOVES

    def reset(self, key: jax.Array) -> tuple[PaddleState, jax.Array]:
        state = PaddleState(_serve(key), jnp.zeros(2), jnp.zeros(2, jnp.int32))
        return state, self._observe(state)

    def step(self, key: jax.Array, state: PaddleState, action: jax.Array) -> tuple[PaddleState, TimeStep]:
        action = MOVES.conform(action, "action")
        moves = (action == 1).astype(float) - (action == 2)
        paddles = jnp.clip(state.paddles + _PADDLE_SPEED * moves, _REACH - 1, 1 - _REACH)
        ball = _fly(state.ball, paddles)
        scored = ball.x * _SIDES > 1
        ball = jax.tree.map(lambda new, old: jnp.where(scored.any(), new, old), _serve(key), ball)
        state = ops.materialize(PaddleState(ball, paddles, state.points + scored))
        won = state.points.max() >= self.points_to_win
        return state, TimeStep(obs=self._observe(state), reward=scored.astype(float) - scored[::-1], terminated=won)

    def render(self, state: PaddleState) -> jax.Array:
        canvas = Canvas(self.render_size, x=(-1, 1), y=(-1, 1), background=palette.INK)
        canvas.fill(jnp.maximum(jnp.abs(canvas.x) - 0.006, jnp.abs(canvas.y % 0.1 - 0.05) - 0.03), palette.GREY)
        scores = [str(points) for points in range(self.points_to_win + 1)]
        for i, (side, color) in enumerate(zip(_SIDES.tolist(), (palette.ORANGE, palette.LIGHT_BLUE), strict=True)):
            canvas.text((-0.25 * side, 0.8), scores, 0.22, color, 0.7, index=state.points[i])
            center = -side * (_FACE + _THICKNESS / 2), state.paddles[i]
            canvas.rectangle(center, (_THICKNESS, 2 * _REACH), color, rounding=0.015)
        canvas.circle(state.ball[:2], _BALL_RADIUS, palette.PAPER)
        return canvas.image()

    def _observe(self, state: PaddleState) -> jax.Array:
        ball, paddles, points = state.ball, state.paddles, state.points / self.points_to_win
        if self.pixels:
            return jax.vmap(_view)(ball.x * _SIDES, jnp.full(2, ball.y), paddles, paddles[::-1])
        flight = ball.x * _SIDES, ball.y, ball.x_speed * _SIDES / _TOP_SPEED, ball.y_speed / _TOP_SPEED
        features = jnp.broadcast_arrays(paddles, paddles[::-1], *flight, points, points[::-1])
        return jnp.clip(jnp.stack(features, axis=1, dtype=jnp.float32), -1, 1)


def _serve(key: jax.Array) -> Ball:
    side, y, slope = ops.uniform(key, (3,), -1, 1)
    return Ball(jnp.zeros(()), 0.5 * y, _SERVE_SPEED * (2 * (side >= 0).astype(float) - 1), 0.7 * _SERVE_SPEED * slope)


def _fly(ball: Ball, paddles: jax.Array) -> Ball:
    """A hit speeds the ball up, and sends it the steeper the further it is from the paddle's middle."""
    x, y, wall, face = ball.x + ball.x_speed, ball.y + ball.y_speed, 1 - _BALL_RADIUS, _FACE - _BALL_RADIUS
    y_speed = jnp.where(jnp.abs(y) > wall, -ball.y_speed, ball.y_speed)
    y = 2 * jnp.clip(y, -wall, wall) - y
    offset = (y - jnp.where(x < 0, paddles[0], paddles[1])) / (_REACH + _BALL_RADIUS)
    hit = (jnp.abs(ball.x) <= face) & (jnp.abs(x) > face) & (jnp.abs(offset) <= 1)
    speed = jnp.minimum(_SPEED_UP * jnp.abs(ball.x_speed), _TOP_SPEED)
    returned = Ball(2 * jnp.clip(x, -face, face) - x, y, -jnp.sign(x) * speed, offset * speed)
    flown: Ball = jax.tree.map(lambda new, old: jnp.where(hit, new, old), returned, Ball(x, y, ball.x_speed, y_speed))
    return flown


def _view(ball_x: jax.Array, ball_y: jax.Array, own: jax.Array, other: jax.Array) -> jax.Array:
    """Each shape is a set of rows and a set of columns, so a pixel costs a few operations on bytes."""
    middle, centers = _FACE + _THICKNESS / 2, (np.arange(_PIXELS) + 0.5) * 2 / _PIXELS - 1
    frame = jnp.zeros((_PIXELS, _PIXELS), jnp.uint8)
    paddles = (-middle, own, _REACH, 200), (middle, other, _REACH, 120)
    for x, y, half_height, grey in (*paddles, (ball_x, ball_y, _BALL_RADIUS, 255)):
        inside = jnp.abs(-centers - y) <= half_height, jnp.abs(centers - x) <= _BALL_RADIUS
        rows, columns = ops.materialize([each * jnp.uint8(grey) for each in inside])
        frame = jnp.maximum(frame, rows[:, None] & columns[None])
    return frame
