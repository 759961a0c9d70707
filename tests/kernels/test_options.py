"""The options of `jaxenv.kernel`."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

import jaxenv
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.targets import PLAIN_XLA_VARIABLE
from tests.helpers import close, equal, key
from tests.kernels.test_decorator import X, num_kernels, solves, swing

pytestmark = pytest.mark.every_jax

both_ways = pytest.mark.parametrize("static_argnums", [None, ()], ids=["traced anew", "shared trace"])


def test_static_argnums_shares_a_trace_between_calls_of_one_form():
    @jaxenv.kernel(static_argnums=1)
    @chex.assert_max_traces(n=3)
    def draw(x, name, *, own_key):
        return {"x": getattr(jnp, name)(x), "key": jax.random.fold_in(own_key, 1)}

    chex.clear_trace_counter()
    for name, x in [("sin", X), ("sin", X[:7]), ("cos", X), ("sin", X[:, :2]), ("cos", X[:1])]:
        mapped = jax.jit(jax.vmap(lambda x, name=name: draw(x, name, own_key=key())))
        close(mapped(x)["x"], getattr(np, name)(x))
        assert (mapped(x)["key"] == jax.random.fold_in(key(), 1)).all()
        assert num_kernels(mapped, x)


def test_equal_static_arguments_of_two_types_do_not_share_a_trace():
    scaled = jaxenv.kernel(lambda gain, x: gain * x, static_argnums=0)
    assert [x.dtype.kind for x in jax.jit(lambda x: (scaled(2, x), scaled(2.0, x)))(3)] == ["i", "f"]


def test_a_shared_trace_refuses_what_it_could_not_share():
    with pytest.raises(TypeError, match="closes over a traced value"):
        jax.jit(lambda x: jaxenv.kernel(lambda y: x + y, static_argnums=())(x))(1.0)
    for arguments in [([1], 1.0), (1, "text")]:
        with pytest.raises(TypeError, match="hashable values as its static arguments, and pytrees of arrays"):
            jax.jit(functools.partial(jaxenv.kernel(lambda _, x: x, static_argnums=0), *arguments))()
    with pytest.raises(TypeError, match="only 1 arguments by position"):
        jaxenv.kernel(swing, static_argnums=1)(X[0], gain=2.0)


@pytest.mark.parametrize("then", [lambda x: x, solves], ids=["compiled", "refused"])
def test_a_printed_jaxpr_tells_kernels_of_one_name_apart(then):
    def printed(gain):
        scaled = jaxenv.kernel(lambda x: then(x * np.full(3, gain)), static_argnums=(), safeguards=False)
        return repr(*kernels_in(jax.make_jaxpr(scaled)(X[0])))

    assert printed(2.0) == printed(2.0) != printed(2.000001)


@both_ways
@pytest.mark.parametrize("plain", "01")
def test_instances_that_are_not_wanted_get_the_substitute(static_argnums, plain, monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, plain)

    def doubled_if(x, wanted):
        options = {"static_argnums": static_argnums, "where": wanted, "otherwise": {"b": -x, "a": 0, "c": 2 + x}}
        return jaxenv.kernel(lambda x: {"c": x, "a": 1, "b": 2 * x}, **options)(x)

    x, mapped = jnp.arange(200.0), jax.jit(jax.vmap(doubled_if))
    for share in (0, 0.3, 1):
        wanted = jax.random.uniform(key(), (200,)) < share
        expected = {"a": wanted.astype(int), "b": np.where(wanted, 2 * x, -x), "c": np.where(wanted, x, 2 + x)}
        chex.assert_trees_all_equal(mapped(x, wanted), expected)
    assert bool(num_kernels(mapped, x, wanted)) == (plain == "0")
    equal(jax.grad(lambda x: mapped(x, x < 9)["b"].sum())(x), np.where(x < 9, 2, -1))


@both_ways
def test_a_function_that_is_refused_keeps_its_mask(static_argnums):
    def solved_if(x):
        name = f"solved with static_argnums={static_argnums}"  # Each name warns once.
        (function := lambda x: solves(x)).__qualname__ = name
        return jaxenv.kernel(function, static_argnums=static_argnums, where=x[0] > 0, otherwise=x)(x)

    with pytest.warns(RuntimeWarning, match="cannot compute lu"):
        close(jax.jit(jax.vmap(solved_if))(X), np.where(X[:, :1] > 0, X / (X + 5), X))


@both_ways
@pytest.mark.parametrize("otherwise", [np.zeros(2), np.zeros(3, int), [np.zeros(3)]], ids=["shape", "dtype", "tree"])
def test_a_substitute_of_another_form_is_refused(static_argnums, otherwise):
    masked = jaxenv.kernel(swing, static_argnums=static_argnums, where=True, otherwise=otherwise)
    for function in (masked, jax.jit(masked)):
        with pytest.raises(TypeError, match=r"must have the form of the kernel's results, float32\[3\]"):
            function(X[0])


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_a_rule_gives_the_derivatives(transform):
    def straight_through(scale, primals, tangents):
        return rounded(scale, *primals), scale * tangents[0]

    rounded = jaxenv.kernel(lambda scale, x: jnp.round(scale * x), static_argnums=0, jvp=straight_through)
    floored = jaxenv.kernel(lambda x: jnp.floor(x), jvp=lambda primals, tangents: (floored(*primals), -tangents[0]))
    total = transform(lambda x: (jax.vmap(functools.partial(rounded, 4))(x) + jax.vmap(floored)(x)).sum())
    equal(total(X), (np.round(4 * X) + np.floor(X)).sum())
    equal(jax.grad(total)(X), np.full_like(X, 3))
    assert num_kernels(total, X)


def test_a_rule_takes_static_arguments_and_keywords():
    def power(n, x, scale=1.0):
        return scale * x**n

    def rule(n, primals, tangents):
        return power(n, *primals), 7 * tangents[0]

    compiled = jaxenv.kernel(power, static_argnums=0, jvp=rule)
    assert jax.jit(jax.value_and_grad(lambda x: compiled(2, x, scale=3.0)))(2.0) == (12, 7)


@both_ways
@pytest.mark.parametrize("transform", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_an_unwanted_instance_has_the_substitutes_gradient(static_argnums, transform):
    def root(x):
        return jaxenv.kernel(jnp.sqrt, static_argnums=static_argnums, where=x > 0, otherwise=2 * x)(x)

    equal(transform(jax.vmap(jax.grad(root)))(jnp.array([-1.0, 0.0, 1.0])), [2, 2, 0.5])


def test_a_shared_trace_follows_the_default_generator():
    def draw(x):
        return x + jax.random.uniform(jax.random.key(0))

    compiled = jaxenv.kernel(draw, static_argnums=())
    threefry = jax.jit(lambda x: compiled(x))(0.0)
    with jax.default_prng_impl("rbg"), pytest.warns(RuntimeWarning, match="runs as plain JAX"):
        assert jax.jit(lambda x: compiled(x))(0.0) == draw(0.0) != threefry


def test_the_limit_on_operations():
    with pytest.warns(RuntimeWarning, match="at most 50 operations"):
        assert not num_kernels(jaxenv.kernel(swing, max_operations=50), X[0])
    many = np.zeros(70_000, np.float32)
    assert any(kernels_in(jax.make_jaxpr(jaxenv.kernel(lambda x: x[0] + many, max_operations=300_000))(X[0])))


def test_without_safeguards_it_stays_a_kernel():
    def has_positive_log(x):
        assert isinstance(x, jax.core.Tracer)
        return jnp.log(x) > 0

    always = jaxenv.kernel(has_positive_log, static_argnums=(), safeguards=False)
    assert always(2.0)
    assert checkify.checkify(jax.jit(always), checkify.nan_checks)(-1.0)[0].get() is None


@both_ways
def test_a_function_of_no_arrays(static_argnums):
    def three(**options):
        return jaxenv.kernel(lambda: jnp.arange(3.0).sum(), static_argnums=static_argnums, **options)()

    equal(jax.jit(three)(), 3)
    equal(jax.jit(jax.vmap(lambda x: three(where=x > 0, otherwise=x)))(X[:, 0]), np.where(X[:, 0] > 0, 3, X[:, 0]))


@both_ways
def test_bytes_that_are_cast_to_words_pass_as_words(static_argnums):
    def shifted(fours):
        return lax.bitcast_convert_type(lax.bitcast_convert_type(fours, np.uint32) >> 8, np.uint8)

    fours = np.arange(240, dtype=np.uint8).reshape(20, 3, 4)
    mapped = jax.jit(jax.vmap(jaxenv.kernel(shifted, static_argnums=static_argnums)))
    chex.assert_trees_all_equal(mapped(fours), shifted(fours), strict=True)
    assert num_kernels(mapped, fours)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"static_argnums": "model"}, "positions of arguments"),
        ({"static_argnums": (0, -1)}, "positions of arguments"),
        ({"where": True}, "together"),
        ({"otherwise": 0.0}, "together"),
        ({"where": 1.0, "otherwise": 0.0}, "a bool of shape"),
        ({"where": np.ones(2, bool), "otherwise": 0.0}, "a bool of shape"),
        ({"where": lambda x: x > 0, "otherwise": 0.0}, "a bool of shape"),
        ({"jvp": "implicit"}, "must be a function"),
        ({"max_operations": 0}, "positive int"),
        ({"max_operations": 1e6}, "positive int"),
        ({"safeguards": "no"}, "True or False"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxenv.kernel(**options)
