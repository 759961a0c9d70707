import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxenv import spaces
from jaxenv.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from tests.helpers import equal, key

SPACES = [
    Box(-1, 2, (3, 2)),
    Box([-np.inf, 0, -np.inf, 1], [np.inf, np.inf, 0, 1]),
    Box(-3e38, 3e38, ()),
    Box(0, 1, (2,), np.float16),
    Box(0, 255, (4,), np.uint8),
    Box([-128, 0], [127, 3], dtype=np.int8),
    Box(-np.inf, np.inf, (2,), np.int32),
    Box(0, 1, (2,), bool),
    Discrete(5, start=-2),
    Discrete(100_000),
    MultiDiscrete([[2, 3], [4, 5]], start=1),
    MultiBinary(3),
    MultiBinary((2, 2)),
    Dict(b=Discrete(2), a=Tuple([Box(0, 1, (2,)), MultiBinary(2)])),
]


@pytest.mark.parametrize("space", SPACES, ids=repr)
@pytest.mark.sampled
def test_samples_are_members_here_and_in_gymnasium(space, x64):
    samples = jax.jit(lambda key: space.sample(key, (50,)))(key())
    assert jax.jit(jax.vmap(space.contains))(samples).all()
    theirs = spaces.to_gymnasium(space)
    assert theirs.contains(jax.tree.map(lambda x: np.asarray(x)[0, ...], samples))
    assert spaces.from_gymnasium(theirs) == space
    assert hash(spaces.from_gymnasium(theirs)) == hash(space)


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (Discrete(3, start=-1), range(-1, 2)),
        (Discrete(300), range(300)),
        (Box(0, 255, (), np.uint8), range(256)),
        (Box([0, -128], [1, 127], dtype=np.int8), range(-128, 128)),
        (MultiDiscrete([2, 7]), range(7)),
        (MultiBinary(1), range(2)),
    ],
    ids=repr,
)
def test_integers_are_uniform(space, values):
    last_entry = np.asarray(space.sample(key(), 30_000)).reshape(30_000, -1)[:, -1]
    seen, counts = np.unique(last_entry, return_counts=True)
    equal(seen, values)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_box_samples_as_gymnasium_does():
    samples = np.asarray(Box([-1, -np.inf, 2, -np.inf], [3, np.inf, np.inf, 2]).sample(key(), 20_000))
    laws = [stats.uniform(-1, 4), stats.norm(), stats.expon(2), stats.expon(-2)]
    for column, law in zip((samples * [[1, 1, 1, -1]]).T, laws, strict=True):
        assert stats.kstest(column, law.cdf).pvalue > 1e-3


@given(st.integers(-5, 5), st.integers(1, 5), st.integers(-12, 12))
def test_discrete_contains_what_gymnasium_contains(start, n, value):
    assert (value in Discrete(n, start)) == gymnasium.spaces.Discrete(n, start=start).contains(value)


@pytest.mark.parametrize(
    ("space", "outsider"),
    [
        (Box(0, 1, (2,)), np.array([0.5, 1.5])),
        (Box(0, 1, (2,)), np.array([0.5, np.nan])),
        (Box(0, 1, (2,)), np.zeros(3)),
        (Box(0, 255, (), np.uint8), 256),
        (Discrete(2), 0.5),
        (Discrete(2), np.int64(2**32)),
        (Discrete(2), "one"),
        (Dict(a=Discrete(2)), {"b": 0}),
        (Tuple([Discrete(2)]), (0, 0)),
    ],
)
def test_outsiders(space, outsider):
    assert not space.contains(outsider)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Box(1, 0), "low <= high"),
        (lambda: Box([0, 0], [1, 1], (3,)), "Make them agree"),
        (lambda: jax.jit(lambda high: Box(0, high))(jnp.ones(2)), "must be concrete"),
        (lambda: Discrete(0), "at least 1"),
        (lambda: Discrete(3, start=2**31 - 2), "fit in int32"),
        (lambda: spaces.from_gymnasium(gymnasium.spaces.Box(2**40, 2**41, (), np.int64)), "jax_enable_x64"),
        (lambda: MultiDiscrete([2, 0]), "ints from 1"),
        (lambda: Dict(a=gymnasium.spaces.Discrete(2)), "from_gymnasium"),
        (lambda: spaces.from_gymnasium(gymnasium.spaces.Text(5)), "Text is not .* fixed shape"),
        (lambda: Discrete(2).sample(0), r"jax.random.key\(0\)"),
    ],
)
def test_bad_spaces_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
