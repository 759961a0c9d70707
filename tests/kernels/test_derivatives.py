"""The derivatives of a program, as the physics has them, are JAX's own on every path."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxenv
from jaxenv import kernels
from jaxenv.kernels import any_lane, calls, decorator
from jaxenv.kernels.derivatives import kernels as derived
from jaxenv.kernels.derivatives import tape
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.program import Memory
from jaxenv.kernels.targets import PLAIN_XLA_VARIABLE, cuda
from jaxenv.runtime.angles import sin_cos
from tests.helpers import close, equal, slow_but
from tests.kernels.targets import assemble, assert_same_bits, by_host_reference, interpret_launch
from tests.kernels.test_programs import put

pytestmark = pytest.mark.every_jax

X = np.random.default_rng(0).normal(size=(19, 3)).astype(np.float32)


def like_physics(function, **options):
    return jaxenv.kernel(function, static_argnums=(), jvp=decorator.of_the_program, safeguards=False, **options)


def jacobians(function, x):
    return [jax.jit(jax.vmap(mode(like_physics(function))))(x) for mode in (jax.jacfwd, jax.jacrev)]


def assert_jaxs_derivatives(function, x, tolerance=1e-5):
    expected = jax.jit(jax.vmap(jax.jacfwd(function)))(x)
    for found in jacobians(function, x):
        close(found, expected, tolerance)


def on_a_card(function, x, is_reverse):
    """Its derivative for a GPU, with a kernel's rows as operands."""
    (origin,) = kernels_in(jax.make_jaxpr(like_physics(function))(x[0]))
    return derived.of_program(origin, derived.Form((0,), (0,), is_reverse), "cuda")


def interpreted(kernel, *operands):
    results = interpret_launch(cuda.compile_kernel(kernel), *operands)
    assert_same_bits(results, by_host_reference(kernel, *operands))
    assert "for 'sm_75'" in assemble(cuda.source_of(kernel), "sm_75")
    return results


class Generator:
    """Writes a program while JAX traces it. Its variables are three floats and two arrays, which all stay moderate."""

    def __init__(self, seed):
        self._random = random.Random(seed)

    def block(self, variables, depth):
        for _ in range(self._random.randint(2, 3) + 2 * (depth == 0)):
            nested = [self.branch, self.count, self.repeat, self.skip, self.shared_loop] * (depth < 2)
            statement = self._random.choice([self.compute, self.compute, self.update, self.swap, *nested])
            variables = statement(list(variables), depth + 1)
        return variables

    def whole(self, variables):
        return (7 * self._random.choice(variables[:3])).astype(np.int32) % 5

    def flag(self, variables):
        a, b = self._random.sample(variables[:3], 2)
        return a < b + 0.01

    def real(self, variables):
        (a, b, c), array = self._random.choices(variables[:3], k=3), self._random.choice(variables[3:])
        options = [
            lambda: jnp.sin(a * b - c),
            lambda: a / (1 + b * b) - c / 3,
            lambda: jnp.sqrt(1 + a * a) - jnp.abs(b + 0.1),
            lambda: jnp.where(self.flag(variables), a, -b),
            lambda: jnp.clip(a, -0.5, b + 0.1),
            lambda: jnp.tanh(a * array[self.whole(variables)] + array[2]),
            lambda: lax.stop_gradient(a) * jnp.cos(b) + array.mean(),
        ]
        return self._random.choice(options)()

    def compute(self, variables, depth):
        variables[self._random.randrange(3)] = self.real(variables)
        return variables

    def update(self, variables, depth):
        target = self._random.choice([3, 4])
        variables[target] = put(variables[target], self.whole(variables), self.real(variables))
        return variables

    def swap(self, variables, depth):
        a, b, c, first, second = variables
        return self._random.choice([[b, c, a, second, first], [a, b, c, first, (first + second) / 2]])

    def branch(self, variables, depth):
        return lax.cond(self.flag(variables), lambda x: self.block(x, depth), lambda x: x, variables)

    def skip(self, variables, depth):
        flag = self.flag(variables)
        return lax.cond(any_lane(flag), lambda old: self.where(flag, old, depth), lambda x: x, variables)

    def where(self, flag, old, depth):
        return jax.tree.map(lambda *pair: jnp.where(flag, *pair), self.block(old, depth), old)

    def count(self, variables, depth):
        def turn(i, inner):
            return self.block([inner[0] + variables[1] / 4, *inner[1:4], put(inner[4], i, variables[3][i])], depth)

        return lax.fori_loop(0, self._random.randint(0, 3), turn, variables)

    def repeat(self, variables, depth):
        return lax.fori_loop(0, self.whole(variables), lambda _, x: self.block(x, depth), variables)

    def shared_loop(self, variables, depth):
        count = self.whole(variables)
        return kernels.records.repeat(count, lambda i, old: self.where(i < count, old, depth), variables)


def generated(seed):
    def program(x):
        variables = [*x, jnp.append(x, x[:2] / 2), jnp.zeros(5)]
        return jnp.hstack(Generator(seed).block(variables, 0))

    return program


@functools.cache
def jaxs_jacobians(seed):
    expected = jax.jit(jax.vmap(jax.jacfwd(generated(seed))))(X)
    assert np.any(expected)
    return expected


@pytest.mark.parametrize("seed", range(1, 13))
@pytest.mark.sampled
def test_a_generated_program_on_a_cpu(seed):
    for found in jacobians(generated(seed), X):
        close(found, jaxs_jacobians(seed), 1e-4)


@pytest.mark.parametrize("seed", range(1, 13))
@pytest.mark.sampled
def test_a_generated_program_as_ptx(seed):
    function, draw, expected = generated(seed), np.random.default_rng(seed), jaxs_jacobians(seed)
    tangents, cotangents = (draw.normal(size=(len(X), n)).astype(np.float32) for n in (3, 13))
    (changes,) = interpreted(on_a_card(function, X, is_reverse=False), X, tangents)
    close(changes, np.einsum("nij,nj->ni", expected, tangents), 1e-4)
    changes, is_full = interpreted(on_a_card(function, X, is_reverse=True), X, cotangents)
    close(changes, np.einsum("nij,ni->nj", expected, cotangents), 1e-4)
    assert not is_full.any()


@pytest.mark.parametrize("seed", range(1, 7))
@pytest.mark.slow
def test_a_generated_program_as_plain_jax(seed, monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, "1")
    for found in jacobians(generated(seed), X):
        close(found, jaxs_jacobians(seed), 1e-4)


@pytest.fixture(params=slow_but(["kernels", "plain"], ["kernels"]))
def each_path(request, monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, str(int(request.param == "plain")))


@pytest.mark.sampled
def test_the_elementary_functions(x64, each_path):
    def function(x):
        a, b, size = x[0], x[1], 0.2 + x[2] ** 2
        angles = [jnp.sin(a), jnp.cos(a), jnp.tan(a / 3), *sin_cos(a), jnp.arctan2(a, b), jnp.arcsin(jnp.tanh(a) / 2)]
        powers = [jnp.exp(a), jnp.exp2(a), jnp.expm1(a), size**b, size**1.5, jnp.cbrt(a), lax.rsqrt(size), 1 / size]
        others = [jnp.log(size), jnp.log1p(size), jnp.fmod(5 * a, size), jnp.floor(a), jnp.sign(a), x.max()]
        return jnp.stack([*angles, *powers, *others, a.astype(np.float32) * 2, jax.nn.softplus(a)])

    assert_jaxs_derivatives(function, X.astype(float if x64 else np.float32), 1e-10 if x64 else 2e-5)


def test_a_side_that_was_not_chosen_gives_zero(each_path):
    def function(x):
        awkward = put(jnp.zeros(3), x[2].astype(int) % 3, x[1] * jnp.sqrt(x[0]) * jnp.log(x[0]) / x[0])
        return jnp.where(x[0] > 0, awkward.sum() * x[1], 3 * x[1])

    x = np.array([[0, 1, 0], [-1, 2, 1], [np.nan, 1, 2], [1, 2, 0]], np.float32)
    for found in jacobians(function, x):
        close(found, [[0, 3, 0]] * 3 + [[4, 0, 0]])


def test_null_vectors_and_ties():
    def function(x):
        return jnp.stack(
            [jnp.sqrt(x @ x), jnp.arctan2(x[0], x[1]), jnp.maximum(x[0], x[1]), jnp.clip(x[2], 0, 1) + jnp.sign(x[0])]
        )

    for found in jacobians(function, np.zeros((1, 3), np.float32)):
        equal(found[0], [[0, 0, 0], [0, 0, 0], [0.5, 0.5, 0], [0, 0, 0.5]])


def test_a_nan_that_reaches_a_result_reaches_its_cotangents():
    found = jacobians(lambda x: jnp.stack([x[0] * x[1], 2 * x[2]]), np.array([[np.nan, 1, 1]], np.float32))[1]
    equal(found[0], [[np.nan, np.nan, 0], [0, 0, 2]])


def test_the_marks():
    def function(x):
        a, b, c = x
        slopes = kernels.with_slopes(jnp.floor(a), (b, c), (c, 2.0))
        doubled = 2 * a if kernels.is_differentiated() else a
        return jnp.stack([kernels.constant(a) * b, kernels.with_derivative_of(a, b * c), slopes, doubled])

    close(jax.vmap(like_physics(function))(X), np.stack([X[:, 0] * X[:, 1], X[:, 0], np.floor(X[:, 0]), X[:, 0]], 1))
    for found in jacobians(function, X):
        close(found, [[[0, a, 0], [0, c, b], [0, c, 2], [2, 0, 0]] for a, b, c in X])


def test_a_list_that_is_constant_leaves_the_list_its_derivative():
    def function(x):
        cells = lax.fori_loop(0, 40, lambda i, cells: put(cells, i, x[0] * i), jnp.zeros(40))
        i = (9 * jnp.abs(x[1])).astype(int)
        return lax.stop_gradient(cells)[i] * x[2] + put(cells, 0, x[2])[i + 1]

    assert_jaxs_derivatives(function, X)


def root(x):
    def newton(carry):
        y = carry[0]
        return (y + x[0] / y) / 2, jnp.abs(y * y - x[0]) > 1e-5 * x[0]

    return kernels.settle(lambda carry: any_lane(carry[1]), newton, (x[1], True))[0]


def test_a_loop_that_settles_has_its_implicit_derivative(each_path):
    x = 0.5 + np.abs(X[:, :2])
    for found in jacobians(root, x):
        close(found, np.stack([0.5 / np.sqrt(x[:, 0]), 0 * x[:, 0]], 1), 1e-4)


def test_only_the_last_turn_of_a_loop_that_settles_is_reversed():
    def halved(x):
        return kernels.settle(lambda carry: carry[0] < 3, lambda carry: (carry[0] + 1, carry[1] / 2), (0, x))[1]

    equal(np.ravel(jacobians(halved, np.ones(1, np.float32))), [0.125, 0.5])


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: (x.view(np.int32) + 2**23).view(np.float32), "made from bits"),
        (lambda x: jax.nn.relu(jnp.stack([x, x])).sum(), "custom_jvp rule on arrays"),
    ],
)
def test_what_has_no_derivative_names_itself(function, name, mode):
    with pytest.raises(NotImplementedError, match=name):
        mode(like_physics(function))(1.0)
    equal(mode(like_physics(lambda x, y: x * function(y)))(1.0, 1.0), function(jnp.float32(1)))


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_a_second_derivative_is_refused(outer, inner):
    with pytest.raises(NotImplementedError, match="no second derivative"):
        jax.eval_shape(outer(inner(like_physics(jnp.sin))), 1.0)


def swing(x, gain):
    return lax.fori_loop(0, 3, lambda _, x: x + gain * jnp.sin(x[::-1]), x)


def with_mask(wrap):
    return lambda x, gain: wrap(swing, where=x[0] > 0, otherwise=x * gain)(x, gain)


def without_kernel(function, where=True, otherwise=0):
    return lambda *arguments: jnp.where(where, function(*arguments), otherwise)


def rollout(f):
    return lambda x, gain: lax.scan(lambda x, _: (jax.vmap(f, (0, None))(x, gain), x), x, length=3)[1].sum()


def on_devices(f):
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "i")
    shards = jax.shard_map(jax.vmap(f, (0, None)), mesh=mesh, in_specs=(jax.P("i"), jax.P()), out_specs=jax.P("i"))
    return lambda x, gain: shards(x[:16], gain).sum()


def in_groups(f):
    return lambda x, gain: jax.vmap(jax.vmap(f, (0, None)))(x[:18].reshape(3, 6, 3), gain * jnp.arange(3.0)).sum()


def pulled_back(f, x, gain):
    return lambda seeds: (jax.vmap(jax.vjp(jax.vmap(f, (0, None)), x, gain)[1])(seeds)[0] ** 2).sum()


TRANSFORMS = {
    "scan": lambda f: jax.grad(rollout(f), (0, 1)),
    "checkpoint": lambda f: jax.grad(rollout(jax.checkpoint(f)), (0, 1)),
    "devices": lambda f: jax.grad(on_devices(f), (0, 1)),
    "forward on devices": lambda f: jax.jacfwd(on_devices(f), 1),
    "groups": lambda f: jax.grad(in_groups(f), (0, 1)),
    "jacobians": lambda f: jax.vmap(jax.jacrev(f, (0, 1)), (0, None)),
    "one jacobian": lambda f: lambda x, gain: jax.jacrev(f)(x[0], gain),
    "jacobian of a batch": lambda f: jax.jacrev(jax.vmap(f, (0, None)), (0, 1)),
    "by the cotangent": lambda f: lambda x, gain: jax.jacrev(lambda y: jax.vjp(f, x[0], gain)[1](y))(x[1]),
    "by the cotangents of a batch": lambda f: lambda x, gain: jax.grad(pulled_back(f, x, gain))(jnp.stack([x, 1 - x])),
    "by the tangent": lambda f: lambda x, gain: jax.jacfwd(lambda y: jax.jvp(f, (x[0], gain), (y, gain))[1])(x[1]),
    "no instances": lambda f: lambda x, gain: jax.grad(rollout(f), (0, 1))(x[:0], gain),
}
WRAPPERS = {
    "physics": like_physics,
    "plain physics": like_physics,
    "user's": jaxenv.kernel,
    "shared trace": functools.partial(jaxenv.kernel, static_argnums=()),
}


@pytest.mark.parametrize("is_masked", slow_but([True, False], [True]))
@pytest.mark.parametrize("kind", slow_but(WRAPPERS, ["physics"]))
@pytest.mark.parametrize("name", slow_but(TRANSFORMS, ["scan", "devices", "jacobians", "one jacobian"]))
def test_under_other_transformations(name, kind, is_masked, monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, str(int(kind == "plain physics")))
    ours, theirs = ((with_mask(wrap) if is_masked else wrap(swing)) for wrap in (WRAPPERS[kind], without_kernel))
    if is_masked and kind == "user's" and "devices" in name:
        with pytest.raises(NotImplementedError, match="static_argnums"):
            jax.eval_shape(TRANSFORMS[name](ours), X, np.float32(0.3))
        return
    found, expected = (jax.jit(TRANSFORMS[name](each))(X, np.float32(0.3)) for each in (ours, theirs))
    jax.tree.map(lambda *pair: close(*pair, 1e-4), found, expected)


def test_the_rows_of_a_jacobian_share_a_tape_and_only_what_moves_pays():
    traced = jax.make_jaxpr(jax.vmap(jax.jacrev(like_physics(swing)), (0, None)))(X, 0.3)
    assert [x.form for x in kernels_in(traced) if isinstance(x, derived.Derivative)] == [((0,), (0,), True, 3)]


def test_a_large_table_gets_its_cotangents(each_path):
    def height(table, x):
        i = (200 * jnp.abs(x[0])).astype(int)
        return table[i] * x[1] + table[i + 1] ** 2

    table, rows = np.linspace(0, 1, 40_000, dtype=np.float32), functools.partial(jax.vmap, in_axes=(None, 0))
    for transform in (
        lambda f: jax.grad(lambda table, x: rows(f)(table, x).sum(), (0, 1)),
        lambda f: lambda table, x: jax.jvp(rows(f), (table, x), (table[::-1], x)),
    ):
        jax.tree.map(close, *(jax.jit(transform(f))(table, X) for f in (like_physics(height), height)))


@pytest.mark.slow
def test_large_scratch_lies_outside_the_stack_and_a_threads_own_memory():
    def function(x):
        cells = lax.fori_loop(
            0, 9, lambda i, cells: put(cells, 999 * i, cells[999 * i - 999] * x[0] + x[1]), jnp.zeros(20_000)
        )
        return cells[(999 * (3 * x[2]).astype(int)) % 8991][None]

    expected = jax.vmap(jax.jacfwd(function))(X)
    for found in jacobians(function, X):
        close(found, expected)
    close(
        interpreted(on_a_card(function, X, is_reverse=False), X[:3], X[:3])[0],
        np.einsum("nij,nj->ni", expected[:3], X[:3]),
    )


def wander(x):
    """The last instance takes far more turns than a tape of a fixed size expects."""
    return lax.while_loop(lambda y: y[1] > 0, lambda y: jnp.stack([y[0] + 1e-3 * jnp.sin(y[0]), y[1] - 1]), x)[:1]


WANDERERS = np.array([[0.5, 2], [1, 0], [2, 5], [1.5, 3000]], np.float32)


def test_a_tape_grows(monkeypatch):
    monkeypatch.setattr(tape, "_FIRST_WORDS", 3)
    assert_jaxs_derivatives(wander, WANDERERS, 1e-4)


def test_the_host_takes_over_if_a_tape_of_a_fixed_size_is_full(monkeypatch):
    def function(x):
        return lax.fori_loop(0, 2, lambda _, x: jnp.append(wander(x), x[1]) * jnp.cos(x[0] * 1e-3), x)

    expected, cotangents = jax.vmap(jax.jacfwd(function))(WANDERERS)[:, 0], np.tile(np.float32([1, 0]), (4, 1))
    found, is_full = interpreted(on_a_card(function, WANDERERS, is_reverse=True), np.minimum(WANDERERS, 99), cotangents)
    equal(is_full[:, 0], [False, False, False, True])
    equal(np.isnan(found).all(1), is_full[:, 0])
    gradients = jax.jit(jax.vmap(jax.grad(lambda x: like_physics(function)(x)[0])))
    assert "gpu.ptx" in gradients.trace(WANDERERS).lower(lowering_platforms=("cuda",)).as_text()
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, "1")
    close(gradients(WANDERERS), expected, 1e-4)


def test_a_card_tapes_one_evaluation_at_a_time():
    def tape_size(steps):
        def function(x):
            return lax.fori_loop(0, steps, lambda _, x: functools.reduce(swing, [0.1] * 5, x), x)

        body = on_a_card(function, X, is_reverse=True).program().body
        return sum(x.size for x in body if isinstance(x, Memory) and x.is_tape)

    assert tape_size(2) > 40
    assert tape_size(102) - tape_size(2) <= 100 * 5  # The three floats, a counter and a place.


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
def test_a_derivative_is_exported_as_plain_jax(mode):
    function, x = jax.jit(jax.vmap(mode(like_physics(root)))), 0.5 + np.abs(X[:, :2])
    exported = jax.export.export(function, platforms=["cpu", "tpu"])(x)
    assert "custom_call" not in exported.mlir_module()
    close(exported.call(x), function(x))


@pytest.mark.slow
def test_a_later_process_does_not_trace_a_derivative_again(monkeypatch):
    env = jaxenv.make("InvertedPendulum-v5")
    state = env.reset(key := jax.random.key(0))[0]

    def gradient():
        calls._shared_trace.cache_clear()
        return jax.grad(lambda action: env.step(key, state, action)[1].obs.sum())(jnp.ones(1))

    expected = gradient()
    monkeypatch.setattr(derived, "with_marks", None)
    equal(gradient(), expected)
    assert expected != 0
