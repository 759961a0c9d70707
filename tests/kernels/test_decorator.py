"""`jaxenv.kernel` changes no result, under any transformation."""

import collections
import inspect
import re
import types
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

import jaxenv
from jaxenv.diagnosis.own_kernels import verdict_on, with_and_without
from jaxenv.kernels import calls, decorator
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.targets import PLAIN_XLA_VARIABLE
from jaxenv.kernels.targets.cpu import machine
from tests.helpers import close, equal, key, random_policy

pytestmark = pytest.mark.every_jax

X = np.linspace(-1, 2, 120, dtype=np.float32).reshape(40, 3)


def num_kernels(function, *args, platform="cpu"):
    return jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text().count("jaxenv_kernel_")


def assert_unchanged(transform, function, *args, is_compiled=True):
    plain, fast = (jax.jit(transform(each)) for each in (function, jaxenv.kernel(function)))
    types, expected = (jax.tree.map(jax.typeof, each(*args)) for each in (fast, plain))
    assert types == expected
    jax.tree.map(close, *(jax.tree.map(calls._bare, each(*args)) for each in (fast, plain)))
    assert bool(num_kernels(fast, *args)) == is_compiled


def swing(x, gain=0.5):
    return lax.fori_loop(0, 3, lambda _, x: x + gain * jnp.sin(x[::-1]), x)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x: f(x[0]),
        jax.vmap,
        lambda f: lambda x: jax.vmap(f, 1, 1)(x.T),
        lambda f: lambda x: jax.vmap(lambda gain: jax.vmap(f, (0, None))(x, gain))(x[:5, 0]),
        lambda f: lambda x: lax.scan(lambda x, gain: (jax.vmap(f, (0, None))(x, gain), x), x, x[0]),
        lambda f: jax.vmap(jaxenv.kernel(lambda x: jax.vmap(f)(jnp.stack([x, f(x)])))),
        lambda f: lambda x: (jax.vmap(f)(x), jax.vmap(f)(x[:0])),
    ],
    ids=["one", "vmap", "other axes", "nested vmap", "scan", "in another kernel", "no instances"],
)
def test_transformations(transform, x64):
    assert_unchanged(transform, swing, X.astype(jnp.result_type(float)))


def test_shard_map_keeps_what_varies_between_devices():
    def counted(x, count):
        return swing(x) + jax.random.uniform(jax.random.key(count)), count + 1

    def on_each_device(f):
        def twice(x):
            return lax.scan(
                lambda carry, _: (jax.vmap(f, (0, None))(*carry)[:1] + f(x[0], carry[1])[1:], None), (x, 0), length=2
            )[0]

        mesh = jax.sharding.Mesh(np.array(jax.devices()), "i")
        return jax.shard_map(twice, mesh=mesh, in_specs=jax.P("i"), out_specs=(jax.P("i"), jax.P()))

    assert_unchanged(on_each_device, counted, X)


def test_any_arguments_and_results():
    table = np.arange(10_000.0, dtype=np.float32)

    def transform(f):
        def one(x, own_key):
            results = f({"x": x, "key": own_key}, "sum", size=2, then=lambda y: y + x[1])
            assert results.pop("plain") == ("sum", 1.5)
            return results

        return lambda x: jax.vmap(one)(x, jax.random.split(key(), len(x)))

    def function(tree, name, size, then):
        x, weak = tree["x"], jnp.where(tree["x"][0] > 0, 1, 2)
        return {
            "value": then(getattr(jnp, name)(x[:size])) + jnp.asarray(table)[(x[0] * 3000).astype(int)],
            "others": (weak, x[:0], None, jnp.ones(2), jax.random.split(tree["key"]), x, jax.random.bits(key())),
            "literals": (jnp.array(True), jnp.float32(1)),
            "plain": (name, 1.5),
        }

    assert_unchanged(transform, function, X)


def test_constants_come_back_as_jax_arrays():
    def function(x):
        return jnp.asarray(np.arange(3)), jnp.asarray(np.ones(300, np.float32)), jnp.asarray(2.0), jnp.int8(1), x + 1

    def transform(f):
        return jax.vmap(lambda x: [each.at[...].add(1) for each in f(x)])

    assert_unchanged(transform, function, X)
    assert_unchanged(transform, lambda x: (jnp.asarray(np.arange(3)), jnp.asarray(2.0)), X, is_compiled=False)


def test_dicts_keep_their_order():
    def parts(x):
        return [{"b": x + 1, "a": collections.defaultdict(list, {2: x * 2, "1": -x})}]

    def joined(results):
        first, inner = results[0].values()
        return jnp.concatenate([first, *inner.values()]), inner["absent"]

    assert_unchanged(lambda f: jax.vmap(lambda x: joined(f(x))), parts, X)


def test_a_result_that_is_no_pytree():
    def transform(f):
        return jax.vmap(lambda x: f(x).moved)

    with pytest.warns(RuntimeWarning, match="SimpleNamespace is neither"):
        assert_unchanged(transform, lambda x: types.SimpleNamespace(moved=swing(x)), X, is_compiled=False)


def test_a_function_that_is_declined_runs_once():
    def update(state):
        state["x"] = solves(state["x"])
        return state

    with pytest.warns(RuntimeWarning, match="cannot compute lu"):
        assert_unchanged(lambda f: jax.vmap(lambda x: f({"x": x})), update, X, is_compiled=False)


def test_a_mapped_loop_stops_each_row_in_its_own_time():
    def ray(wall):
        def advance(carry):
            return carry[0] + 0.25, carry[1].at[(4 * carry[0]).astype(int) % 3].add(1), carry[2] + 1

        return lax.while_loop(lambda carry: carry[0] < wall, advance, (jnp.float32(0), jnp.zeros(3), 0))

    def lidar(x):
        return jax.vmap(ray)(x), jax.vmap(jax.vmap(ray))(jnp.stack([x, -x])), jax.vmap(ray)(x[:1]), jax.vmap(ray)(x[:0])

    assert_unchanged(jax.vmap, lidar, X)


def test_a_product_masks_an_infinity_only_where_xla_does():
    def products(x, y):
        chosen = jnp.where(x > 0, 1.0, 0.0), jnp.where(x > 0, 1, 0), (x[0] > 0).astype(float), 1.0 * (x > 0)
        return (x > 0) * y, *(each * y for each in chosen), jnp.outer(x > 0, y), (x > 0).astype(float)[0] * y[0]

    infinite = np.full_like(X, np.inf)
    jax.tree.map(equal, *(jax.jit(jax.vmap(f))(X, infinite) for f in (jaxenv.kernel(products), products)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda i: jnp.asarray(np.arange(3.0))[i], "out-of-bounds"),
        (lambda i: lax.fori_loop(0, 2, lambda _, x: jnp.log(x), 3.0 - i), "nan generated by primitive: log"),
        (lambda i: jaxenv.kernel(lambda i: 7 // i)(i) + 1, "division by zero"),
        (lambda i: (i, i + 1.0), "None"),
    ],
)
def test_checkify_finds_what_it_would_find(function, message):
    checked = checkify.checkify(jax.jit(jax.vmap(jaxenv.kernel(function))), checkify.automatic_checks)
    error, results = checked(jnp.arange(5))
    assert message in str(error.get())
    jax.tree.map(close, results, jax.vmap(function)(jnp.arange(5)))


def test_a_linear_function_can_be_transposed():
    def transform(f):
        return jax.vmap(lambda x: jax.linear_transpose(lambda y: f(y, x), x)(x))

    assert_unchanged(transform, lambda y, gains: gains * y[::-1] - y.sum(), X, is_compiled=False)


def test_a_rule_for_derivatives_may_be_a_kernel():
    def transform(rule):
        sine = jax.custom_jvp(jnp.sin)
        sine.defjvp(lambda primals, tangents: rule(*primals, *tangents))
        return jax.vmap(jax.value_and_grad(lambda x: (sine(x) ** 2).sum()))

    assert_unchanged(transform, lambda x, change: (jnp.sin(x), change * jnp.cos(x)), X, is_compiled=False)


def test_llvm_gets_no_long_stretch_of_code_whatever_the_size(monkeypatch):
    """Its time grows with the square of their lengths."""
    sources, compile_to_object = [], machine.compile_to_object
    monkeypatch.setattr(
        machine, "compile_to_object", lambda source: compile_to_object(sources.append(source) or source)
    )
    for side in (16, 32):
        grids = np.zeros((3, side, side), np.int32)
        assert_unchanged(jax.vmap, lambda grid, i: grid.at[i, i].add(7), grids, np.arange(3))
    small, large = (max(each.count("\n") for each in re.split(r"\bbr i1", x)) for x in sources if "@lanes" in x)
    assert large <= 1.2 * small


@jax.custom_vjp
def with_a_doubled_gradient(x):
    return x


with_a_doubled_gradient.defvjp(lambda x: (x, None), lambda _, change: (2 * change,))


def test_gradients():
    def function(x, gain):
        still = lax.stop_gradient(x) * 0
        return swing(with_a_doubled_gradient(x), gain), still, x.argmax()

    def loss(f):
        def total(x, gain):
            moved, still, place = jax.vmap(f, (0, None))(x, gain)
            return (moved.sum(1) * place).sum() + lax.while_loop(lambda y: y < 1, lambda y: y + 1, still.sum())

        return total

    assert_unchanged(lambda f: jax.value_and_grad(loss(f), (0, 1)), function, X, 0.3)
    assert_unchanged(lambda f: jax.vmap(jax.jacfwd(f)), swing, X)
    assert_unchanged(lambda f: jax.grad(lambda x: jax.jit(jax.vmap(f))(x).sum()), swing, X)
    assert_unchanged(lambda f: jax.hessian(lambda x: jax.checkpoint(f)(x).sum()), swing, X[0])


def names_of_kernels(function, *args):
    return [each.options.name.partition(".")[2] for each in kernels_in(jax.make_jaxpr(function)(*args))]


def test_a_derivative_is_a_kernel_and_a_gradient_keeps_only_the_inputs():
    rows = jax.vmap(jaxenv.kernel(swing))
    assert names_of_kernels(jax.grad(lambda x: rows(x).sum()), X) == ["", "vjp"]
    assert names_of_kernels(lambda x: jax.jvp(rows, [x], [x]), X) == ["jvp", ""]
    assert num_kernels(jax.grad(lambda x: (rows(x) ** 2).sum()), X, platform="cuda") >= 2
    assert sum(x.size for x in jax.tree.leaves(jax.eval_shape(lambda x: jax.vjp(rows, x)[1], X))) == X.size


@pytest.mark.slow
@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives(outer, inner):
    assert_unchanged(lambda f: jax.vmap(outer(inner(f))), swing, X)


def test_a_derivative_that_a_kernel_cannot_hold_is_jaxs_own(capsys):
    def with_rule(backward):
        same = jax.custom_vjp(lambda x: x)
        same.defvjp(lambda x: (x, x), lambda x, change: (backward(x, change),))
        return lambda x: swing(same(x))

    def gradient(f):
        return jax.grad(lambda x: (jax.vmap(f)(x) ** 2).sum())

    assert_unchanged(gradient, with_rule(lambda x, change: jnp.linalg.solve(jnp.diag(2 + x), change)), X)
    assert_unchanged(gradient, with_rule(lambda x, change: jax.debug.print("back") or change), X[:1])
    jax.effects_barrier()
    assert "back" in capsys.readouterr().out
    assert_unchanged(gradient, lambda x: jnp.sin(x[:2] * x[299]), np.tile(X, 100), is_compiled=False)


@pytest.mark.slow
def test_a_kernel_that_holds_the_physics_has_a_gradient():
    env = jaxenv.make("InvertedPendulum-v5")
    state = env.reset(key())[0]
    assert_unchanged(
        lambda f: jax.vmap(jax.grad(f)), lambda x: env.step(key(), state, x)[1].obs @ jnp.ones(4), X[:, :1]
    )


def solves(x):
    return jnp.linalg.solve(jnp.diag(x + 5), x)


def has_half_precision(x):
    return lax.cond(x[0] > 0, lambda: x.astype(jnp.float16).sum(dtype=float), x.sum)


def is_too_large(x):
    return jnp.sin(x[0] * jnp.arange(1e6)).max()


def is_too_long(x):
    return jnp.sort(jnp.tile(x, 900))[0]


def prints(x):
    return jax.debug.callback(lambda _: None, x) or x


def sums_over_instances(x):
    return lax.psum(x, "instances")


def knows_the_batch(x):
    return centred(x)


centred = jax.custom_batching.custom_vmap(lambda x: x * 0)
centred.def_vmap(lambda size, is_batched, x: (x - x.mean(), True))


def knows_its_place(x):
    return x + lax.axis_index("instances")


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (solves, "cannot compute lu"),
        (has_half_precision, "cannot hold float16"),
        (is_too_large, "at most 60,000 operations"),
        (is_too_long, "at most 60,000 operations"),
        (prints, "side effects"),
        (sums_over_instances, "collectives"),
        (knows_its_place, "collectives"),
        (knows_the_batch, "custom_vmap"),
    ],
)
def test_what_it_cannot_compile_gives_one_warning_that_names_the_line(function, reason):
    decorator._warn_once.cache_clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        for x in (X, X[:3]):
            assert_unchanged(lambda f: jax.vmap(f, axis_name="instances"), function, x, is_compiled=False)
    (message,) = [str(each.message) for each in caught]
    assert message.startswith(f"{function.__name__} runs as plain JAX")
    assert reason in message
    assert f"test_decorator.py:{inspect.getsourcelines(function)[1] + 1}" in message


def test_outside_jit_it_is_the_function_itself():
    @jaxenv.kernel
    def describe(x):
        """Its docstring."""
        return "positive" if x[0] > 0 else "not"

    assert (describe(jnp.ones(1)), describe.__doc__) == ("positive", "Its docstring.")
    equal(jax.vmap(jaxenv.kernel(swing))(X), jax.vmap(swing)(X))


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, "1")
    assert_unchanged(jax.vmap, swing, X, is_compiled=False)


def test_a_reused_key_is_still_found():
    twice = jaxenv.kernel(lambda key: jax.random.uniform(key) + jax.random.uniform(key))
    with jax.debug_key_reuse(True), pytest.raises(jax.errors.KeyReuseError):
        jax.jit(twice)(key())


def test_a_class_is_refused():
    with pytest.raises(TypeError, match="takes a function"):
        jaxenv.kernel(jaxenv.Env)


class Drift(jaxenv.Env):
    spread: float = 1.0
    pull: float = 0.5

    max_episode_steps = 3
    observation_space = jaxenv.spaces.Box(-np.inf, np.inf, (2,))
    action_space = jaxenv.spaces.Discrete(3)

    def reset(self, key):
        x = self.spread * jax.random.normal(key, (2,))
        return x, x

    def step(self, key, state, action):
        x = swing(state.at[action % 2].add(jax.random.uniform(key)), self.pull)
        return x, jaxenv.TimeStep(obs=x, reward=x[0], terminated=x[1] > 2, info={"cost": 1.0})


class FastDrift(Drift):
    reset, step = jaxenv.kernel(Drift.reset), jaxenv.kernel(Drift.step)


def test_an_env_with_varied_parameters_on_several_devices(x64):
    def episodes(env):
        varied = {
            "per_env": {"pull": np.linspace(0, 1, 8)},
            "randomize": lambda key: {"spread": jax.random.uniform(key)},
        }
        envs = jaxenv.vectorize(env, 8, devices=jax.devices(), **varied)
        return jaxenv.rollout(envs, envs.reset(key())[0], random_policy(envs), key(), 8)[1]

    jax.tree.map(close, episodes(FastDrift()), episodes(Drift()))


def test_an_env_passes_the_checker_and_is_one_kernel_on_each_target():
    jaxenv.check_env(env := FastDrift())
    arguments = jax.random.split(key(), 40), X[:, :2], np.zeros(40, int)
    assert [num_kernels(jax.vmap(env.step), *arguments, platform=x) > 0 for x in ("cpu", "cuda", "tpu")] == [1, 1, 0]


class Solving(Drift):
    def step(self, key, state, action):
        return super().step(key, solves(state), action)


def test_what_the_commands_say_and_compare():
    assert "has one kernel" in verdict_on(FastDrift()).text
    assert "cannot compute lu, at " in verdict_on(Solving()).text
    assert "always runs in kernels" in verdict_on(jaxenv.make("InvertedPendulum-v5")).text

    def has_a_kernel(env):
        envs = jaxenv.vectorize(env, 4)
        return num_kernels(envs.step, jax.eval_shape(envs.reset, key())[0], np.zeros(4, int)) > 0

    assert [with_and_without(env, has_a_kernel) for env in (Drift(), FastDrift())] == [(True, False)] * 2


def test_spare_starts_of_another_reset_are_not_used():
    class Shifted(FastDrift):
        shift: float = jaxenv.field(default=0.0, static=True)

        @jaxenv.kernel
        def reset(self, key):
            return (jax.random.uniform(key, (2,)) + self.shift,) * 2

    first, second = (jaxenv.vectorize(Shifted(shift=shift, max_episode_steps=1), 4) for shift in (0.0, 100.0))
    state, _ = first.reset(key())
    for envs in (first, second):
        state, ts = envs.step(state, np.zeros(4, int))
    assert ts.obs.min() >= 100
