"""Blackjack with an infinite deck, after Example 5.1 of Sutton and Barto's book, as Gymnasium defines it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv import Env, TimeStep, field, kernel, ops
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Discrete, Tuple

CHOICES = Discrete(2)  # Stick, hit.
ACE = 1
DEALER_STICKS_AT = 17
MOST_DEALER_DRAWS = 10  # From two aces: four aces, a six, four aces and one card more.

Observation = tuple[jax.Array, jax.Array, jax.Array]


class Hand(NamedTuple):
    low_total: jax.Array  # With every ace as 1.
    has_ace: jax.Array
    num_cards: jax.Array

    @staticmethod
    def of(cards: jax.Array) -> "Hand":
        return Hand(cards.sum(dtype=jnp.int32), (cards == ACE).any(), jnp.int32(len(cards)))

    def add(self, card: jax.Array, wanted: jax.Array) -> "Hand":
        card = jnp.where(wanted, card, 0)
        return Hand(self.low_total + card, self.has_ace | (card == ACE), self.num_cards + wanted)

    @property
    def has_usable_ace(self) -> jax.Array:
        return self.has_ace & (self.low_total <= 11)

    @property
    def total(self) -> jax.Array:
        return jnp.where(self.has_usable_ace, self.low_total + 10, self.low_total)

    @property
    def score(self) -> jax.Array:
        return jnp.where(self.total > 21, 0, self.total)

    @property
    def is_natural(self) -> jax.Array:
        return (self.num_cards == 2) & (self.total == 21)


class BlackjackState(NamedTuple):
    player: Hand
    dealer: Hand
    shown_card: jax.Array


class Blackjack(Env):
    """Get nearer to 21 than the dealer without going over.

    Observation: The player's total, the dealer's shown card, and whether the player has an ace that counts as 11.
    Action: 0 sticks, and 1 takes a card.
    Reward: 1 for a win, 0 for a draw and -1 for a loss. With `sab`, a natural beats any other 21. Without it, `natural`
        pays 1.5 for winning with one.
    End: The player sticks or goes over 21.
    """

    natural: bool = False  # Pay 1.5 for winning with a natural, unless sab is set.
    sab: bool = True  # Sutton and Barto's rule: a natural beats any other 21.
    render_size: tuple[int, int] = field(default=(400, 400), static=True, kw_only=True)

    render_fps = 1

    @property
    def observation_space(self) -> Tuple:
        return Tuple([Discrete(32), Discrete(11), Discrete(2)])

    @property
    def action_space(self) -> Discrete:
        return CHOICES

    @kernel
    def reset(self, key: jax.Array) -> tuple[BlackjackState, Observation]:
        cards = _draw_cards(key, 4)
        state = BlackjackState(player=Hand.of(cards[:2]), dealer=Hand.of(cards[2:]), shown_card=cards[2])
        return state, _observe(state)

    @kernel
    def step(self, key: jax.Array, state: BlackjackState, action: jax.Array) -> tuple[BlackjackState, TimeStep]:
        hits = CHOICES.conform(action, "action") == 1
        cards = _draw_cards(key, MOST_DEALER_DRAWS)  # Only one side draws in a step.
        player, dealer = state.player.add(cards[0], hits), state.dealer
        for card in cards:
            dealer = dealer.add(card, ~hits & (dealer.total < DEALER_STICKS_AT))
        bust = player.total > 21
        reward = jnp.where(hits, jnp.where(bust, -1, 0), self._payout(player, dealer))
        state = state._replace(player=player, dealer=dealer)
        return state, TimeStep(obs=_observe(state), reward=reward, terminated=~hits | bust)

    def render(self, state: BlackjackState) -> jax.Array:
        canvas = Canvas(self.render_size, x=(0, 10), y=(0, 10), background=palette.LIGHT_GREEN)
        canvas.text((5, 9.2), "Dealer", 0.65, palette.INK)
        for x in (3.7, 6.3):
            canvas.rectangle((x, 6.9), (2.3, 3.2), palette.INK, rounding=0.28)
            canvas.rectangle((x, 6.9), (2.2, 3.1), palette.PAPER, rounding=0.23)
        canvas.rectangle((6.3, 6.9), (1.85, 2.75), palette.BLUE, rounding=0.12)
        canvas.polygon([(6.3, 7.6), (6.8, 6.9), (6.3, 6.2), (5.8, 6.9)], palette.LIGHT_BLUE)
        canvas.text((3.7, 6.9), ["A", *map(str, range(2, 11))], 1.5, palette.RED, index=state.shown_card - 1)
        canvas.text((5, 4.4), "Player", 0.65, palette.INK)
        canvas.circle((5, 2.5), 1.25, palette.INK)
        canvas.circle((5, 2.5), 1.2, palette.PAPER)
        canvas.text((5, 2.5), [str(total) for total in range(32)], 1.3, palette.INK, index=state.player.total)
        canvas.text((5, 0.7), "with a usable ace", 0.55, palette.INK, state.player.has_usable_ace)
        return canvas.image()

    def _payout(self, player: Hand, dealer: Hand) -> jax.Array:
        outcome = jnp.sign(player.score - dealer.score).astype(float)
        if self.sab:
            return jnp.where(player.is_natural & ~dealer.is_natural, 1, outcome)
        if self.natural:
            return jnp.where(player.is_natural & (outcome == 1), 1.5, outcome)
        return outcome


def _draw_cards(key: jax.Array, count: int) -> jax.Array:
    return jnp.minimum(1 + ops.integers(key, (count,), 13), 10)


def _observe(state: BlackjackState) -> Observation:
    return state.player.total, state.shown_card, state.player.has_usable_ace.astype(jnp.int32)
