"""Parity with Gymnasium's transition tables, and with its play where it has none."""

import collections
import itertools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxenv
from jaxenv.envs.toy_text.blackjack import BlackjackState, Hand
from jaxenv.envs.toy_text.taxi import IN_TAXI, TaxiState
from tests.helpers import close, equal, key

OWN_MAP = ["SFFHF", "FHFSF", "SFFFG"]


def taxi_state(number, fickle=False):
    return TaxiState(number // 20, number // 4 % 5, number % 4, jnp.asarray(fickle))


def assert_same_distribution(ours, theirs):
    """Two samples of hashable outcomes. Rare outcomes are pooled."""
    ours, theirs = collections.Counter(ours), collections.Counter(theirs)
    table = np.array([[ours[outcome], theirs[outcome]] for outcome in ours | theirs])
    rare = table.sum(axis=1) < 20
    table = np.vstack([table[~rare], table[rare].sum(axis=0) + 1])
    assert stats.chi2_contingency(table).pvalue > 1e-4


def rows(*columns):
    return list(zip(*(np.asarray(column).tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("env_id", "parameters"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {"desc": OWN_MAP, "success_rate": 0.7, "reward_schedule": (10, -5, -1)}),
        ("FrozenLake8x8-v1", {}),
        ("CliffWalking-v1", {}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.5}),
    ],
)
@pytest.mark.sampled
def test_every_transition_is_in_gymnasiums_table_with_its_probability(env_id, parameters):
    env, table, num_draws = jaxenv.make(env_id, **parameters), gymnasium.make(env_id, **parameters).unwrapped.P, 600
    pairs = np.array(list(itertools.product(range(env.observation_space.n), range(env.action_space.n))), np.int32)

    def draw(key, pair):
        _, ts = env.step(key, taxi_state(pair[0]) if env_id == "Taxi-v4" else pair[0], pair[1])
        return jnp.stack([ts.obs, ts.reward, ts.terminated, ts.info["prob"]])

    keys = jax.random.split(key(), (len(pairs), num_draws))
    draws = np.asarray(jax.jit(jax.vmap(jax.vmap(draw, (0, None))))(keys, pairs), float)
    surprise = freedom = 0
    for (state, action), drawn in zip(pairs, draws, strict=True):
        expected = collections.Counter()
        for probability, *outcome in table[state][action]:
            expected[(*map(float, outcome), round(probability, 5))] += probability * num_draws
        seen = collections.Counter(map(tuple, drawn.round(5).tolist()))
        assert seen.keys() == expected.keys(), (state, action)
        surprise += sum((seen[outcome] - count) ** 2 / count for outcome, count in expected.items())
        freedom += len(expected) - 1
    assert freedom == 0 or stats.chi2.sf(surprise, freedom) > 1e-3


@pytest.mark.parametrize(
    ("env_id", "parameters"), [("FrozenLake-v1", {"desc": OWN_MAP}), ("CliffWalking-v1", {}), ("Taxi-v4", {})]
)
def test_starts_have_gymnasiums_distribution(env_id, parameters):
    expected = gymnasium.make(env_id, **parameters).unwrapped.initial_state_distrib * 30_000
    counts = np.bincount(jaxenv.make_vec(env_id, 30_000, **parameters).reset(key())[1], minlength=len(expected))
    equal(counts > 0, expected > 0)
    assert np.count_nonzero(counts) == 1 or stats.chisquare(counts[counts > 0], expected[counts > 0]).pvalue > 1e-3


def test_frozen_lake_takes_a_map_in_any_of_gymnasiums_forms():
    forms = [OWN_MAP, [list(row) for row in OWN_MAP], np.asarray(OWN_MAP, dtype="c"), np.array(OWN_MAP)]
    assert {jaxenv.make("FrozenLake-v1", desc=form).desc for form in forms} == {tuple(OWN_MAP)}
    random_map = jaxenv.make("FrozenLake-v1", map_name=None)
    assert random_map.observation_space.n == 64
    assert random_map.replace(is_slippery=False).desc == random_map.desc


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"desc": ["SF", "G"]}, "equally long rows"),
        ({"desc": ["FF", "FG"]}, "at least one S"),
        ({"desc": ["Sh", "FG"]}, "S, F, H and G"),
        ({"desc": "SFFG"}, "list of"),
        ({"map_name": "8X8 "}, "Did you mean '8x8'"),
        ({"success_rate": 80}, "between 0 and 1"),
        ({"reward_schedule": (1, 0)}, "three rewards"),
        ({"reward_schedule": (np.nan, 0, 0)}, "three rewards"),
        ({"reward_schedule": {0: 10, 1: -5, 2: -1}}, "three rewards"),
    ],
)
def test_frozen_lake_refuses_a_bad_map(parameters, message):
    with pytest.raises(ValueError, match=message):
        jaxenv.make("FrozenLake-v1", **parameters)


def test_taxis_action_mask_is_gymnasiums():
    ours, theirs = jaxenv.make("Taxi-v4"), gymnasium.make("Taxi-v4").unwrapped
    equal(jax.vmap(ours.action_mask)(jnp.arange(500)), [theirs.action_mask(state) for state in range(500)])
    _, ts = jax.vmap(lambda number: ours.step(key(), taxi_state(number), 0))(jnp.arange(500))
    equal(ts.info["action_mask"], [theirs.action_mask(state) for state in np.asarray(ts.obs)])


def test_a_fickle_passenger_changes_their_mind_as_in_gymnasium():
    parameters, num_trips = {"fickle_passenger": True, "fickle_probability": 0.6}, 4000
    ours, theirs = jaxenv.make("Taxi-v4", **parameters), gymnasium.make("Taxi-v4", **parameters).unwrapped
    start, actions = theirs.encode(1, 0, 0, 2), [1, 4, 1, 0, 0]  # Drive, pick up, hit a wall, drive twice.

    def trip(key):
        reset_key, *keys = jax.random.split(key, 6)
        state, seen = taxi_state(jnp.int32(start), ours.reset(reset_key)[0].will_change_mind), []
        for key, action in zip(keys, actions, strict=True):
            state, ts = ours.step(key, state, action)
            seen.append(ts.obs)
        return seen

    expected = []
    theirs.reset(seed=0)
    for _ in range(num_trips):
        theirs.reset()
        theirs.s = start
        expected.append(tuple(theirs.step(action)[0] for action in actions))
    trips = rows(*jax.jit(jax.vmap(trip))(jax.random.split(key(), num_trips)))
    assert set(trips) == set(expected)
    assert taxi_state(trips[0][-1]).passenger == IN_TAXI
    assert_same_distribution(trips, expected)


RULES = [{}, {"sab": False}, {"sab": False, "natural": True}, {"sab": True, "natural": True}]


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.sampled
def test_blackjack_from_the_same_hands(rules):
    ours, theirs, num_games = (
        jaxenv.make("Blackjack-v1", **rules),
        gymnasium.make("Blackjack-v1", **rules).unwrapped,
        800,
    )
    step = jax.jit(jax.vmap(ours.step, (0, None, None)))
    theirs.reset(seed=0)
    players, dealers = [[1, 10], [1, 5, 5], [10, 8], [1, 1], [10, 2, 9]], [[1, 10], [1, 1], [6, 1], [10, 6]]
    for seed, (player, dealer, action) in enumerate(itertools.product(players, dealers, (0, 1))):
        state = BlackjackState(Hand.of(jnp.array(player)), Hand.of(jnp.array(dealer)), jnp.int32(dealer[0]))
        _, ts = step(jax.random.split(key(seed), num_games), state, action)
        expected = []
        for _ in range(num_games):
            theirs.player, theirs.dealer = list(player), list(dealer)
            obs, reward, terminated, *_ = theirs.step(action)
            expected.append((*obs, reward, terminated))
        assert set(rows(*ts.obs, ts.reward, ts.terminated)) == set(expected)
        assert_same_distribution(rows(*ts.obs, ts.reward, ts.terminated), expected)


@pytest.mark.slow
def test_whole_games_of_blackjack():
    num_games, theirs = 10_000, gymnasium.make("Blackjack-v1").unwrapped
    theirs.reset(seed=0)
    starts, games = [], []
    for _ in range(num_games):
        obs, length, done = theirs.reset()[0], 0, False
        starts.append(obs)
        while not done:
            (obs, reward, done, *_), length = theirs.step(int(obs[0] < 17)), length + 1
        games.append((reward, length))
    envs = jaxenv.make_vec("Blackjack-v1", num_games)
    assert_same_distribution(rows(*envs.reset(key())[1]), starts)
    result = jaxenv.evaluate(envs, lambda _, obs: (obs[0] < 17).astype(int), key(), num_games)
    assert_same_distribution(rows(result.returns, result.lengths), games)
    close(result.returns.mean(), np.mean(games, axis=0)[0], 0.04)
