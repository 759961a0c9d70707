"""A function of scalars, as the physics is written, gives in a kernel what it gives under `vmap`."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxenv.kernels import Packed, pack
from jaxenv.kernels.targets import PLAIN_XLA_VARIABLE
from jaxenv.physics.kernel import as_floats, physics_kernel
from jaxenv.runtime.angles import sin_cos
from tests.helpers import close, equal, key

pytestmark = pytest.mark.every_jax


def arithmetic(x, y):
    flag = (x > y) | (x == 0.5) & ~(y <= -1)
    rounded = jnp.floor(x) + jnp.rint(y) + ((3 * x).astype(int) & 3) - flag
    smooth = sum(sin_cos(x)) + jnp.sqrt(x**2 + 0 * y) + jax.lax.rsqrt(jnp.abs(y) + 1) + jnp.abs(x) ** 1.5 / (y * y + 1)
    return ({"flag": flag, "bounded": jnp.minimum(jnp.maximum(x, -1), y), "rounded": rounded}, [smooth, -smooth])


def loops(x, y):
    def halvings(x):
        return jax.lax.while_loop(lambda pair: pair[0] > 0.1, lambda pair: (pair[0] / 2, pair[1] + 1), (x, 0))[1]

    def outer(pair):
        return pair[0] + 1, jax.lax.fori_loop(0, 3, lambda i, total: total + halvings(pair[0] * y + i), pair[1])

    return (jax.lax.while_loop(lambda pair: pair[0] < 3, outer, (x, 0)),)


def run(function, x, y):
    results = physics_kernel(function)(*as_floats((x, y)))
    return jax.tree.leaves([each.unpack() if isinstance(each, Packed) else each for each in results])


@pytest.mark.parametrize("plain", "01")
@pytest.mark.parametrize("function", [arithmetic, loops])
@pytest.mark.sampled
def test_matches_jax(function, plain, x64, monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, plain)
    x, y = 3 * jax.random.normal(key(), (2, 77))
    program = jax.jit(jax.vmap(lambda x, y: run(function, x, y))).lower(x, y)
    assert ("jaxenv_kernel" in program.as_text()) == (plain == "0")
    expected = [jnp.stack(each, axis=1) if isinstance(each, list) else each for each in jax.vmap(function)(x, y)]
    for actual, wanted in zip(program.compile()(x, y), jax.tree.leaves(expected), strict=True):
        close(actual, wanted, 1e-12 if x64 else 1e-5)


def test_an_instance_does_not_depend_on_its_batch():
    x, y = 3 * jax.random.normal(key(), (2, 70))
    rows = jax.vmap(lambda x, y: run(loops, x, y), (0, None))
    table = jax.vmap(rows, (None, 0))(x.at[5].set(jnp.nan), y[:3])
    for i, j in [(0, 0), (2, 69), (1, 6)]:
        chex.assert_trees_all_equal([each[i, j] for each in table], run(loops, x[j], y[i]))


def test_integers_and_flags_keep_their_types_and_lists_are_axes():
    def function(count, grid, pairs):
        return count + 1, [x > 2 for x in grid[1]], grid[::-1], [(b, a) for a, b in pairs], []

    grid, pairs = np.arange(6, dtype=np.float32).reshape(2, 3), pack((np.arange(2.0), True))
    found = physics_kernel(function)(np.int32(2**30 + 1), grid, pairs)
    expected = np.int32(2**30 + 2), grid[1] > 2, grid[::-1], pack((True, np.arange(2.0))), jnp.zeros(0)
    chex.assert_trees_all_equal(found, expected, strict=True)


def test_under_shard_map_and_with_sharded_inputs():
    mesh, x = jax.sharding.Mesh(np.array(jax.devices()), "i"), jnp.linspace(-3, 3, 64)
    rows = jax.vmap(lambda x: run(loops, x, 1.0)[1])
    equal(jax.shard_map(rows, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))(x), rows(x))
    equal(jax.jit(rows)(jax.device_put(x, jax.NamedSharding(mesh, jax.P("i")))), rows(x))


def test_no_instances_and_no_entries():
    assert jax.vmap(lambda x: run(loops, x, 1.0)[0])(jnp.zeros(0)).shape == (0,)
    equal(jax.vmap(lambda x: run(lambda x, none: (x + len(none),), x, jnp.zeros(0))[0])(jnp.ones(3)), np.ones(3))


@pytest.mark.parametrize("plain", "01")
def test_a_result_varies_between_devices_if_any_operand_does(plain, monkeypatch):
    monkeypatch.setenv(PLAIN_XLA_VARIABLE, plain)
    mesh, x = jax.sharding.Mesh(np.array(jax.devices()), "i"), jnp.linspace(-3, 3, 4)

    def three_steps(own):
        return jax.lax.scan(lambda y, _: (run(loops, 1.0, y)[1] / 9, None), own[0], length=3)[0][None]

    on_each = jax.jit(jax.shard_map(three_steps, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i")))
    close(on_each(x), jax.vmap(three_steps)(x[:, None])[:, 0])
