import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxenv.kernels import targets
from jaxenv.kernels.matmul import matmul_on_one_thread
from jaxenv.kernels.targets import cpu
from tests.helpers import close


def matrices(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def with_gradients(matmul):
    def results(a, b, weights):
        product, pull_back = jax.vjp(matmul, a, b)
        return product, *pull_back(weights)

    return results


@pytest.mark.every_jax
@pytest.mark.parametrize("lanes", [8, 16])
@pytest.mark.parametrize(("height", "depth", "width"), [(1, 1, 1), (13, 5, 6), (24, 17, 64), (7, 70, 131)])
def test_a_product_is_numpys_whatever_is_left_over_from_the_tiles(height, depth, width, lanes, monkeypatch):
    """The compiled functions are called here as XLA calls them, since a process can register each name only once."""
    monkeypatch.setattr(cpu.machine, "register_width", lambda: lanes)
    a, b = matrices((2, height, depth), (2, depth, width))
    for transposed in (False, True):
        source = cpu.products.render(cpu.products.Shape(2, height, depth, width, transposed), (0, 3))
        address = cpu.machine.load(cpu.machine.compile_to_object(source))(cpu.rows.ENTRY)
        guarded = np.full(2 * height * width + 32, 7, np.float32)
        buffers = np.ascontiguousarray(a.mT if transposed else a), b, guarded[16:-16]
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)((ctypes.c_void_p * 3)(*(x.ctypes.data for x in buffers)))
        close(guarded, [*[7] * 16, *(a @ b).ravel(), *[7] * 16], 1e-4)


@pytest.mark.every_jax
def test_it_can_be_differentiated_and_mapped():
    arguments = matrices((9, 3, 5), (5, 20), (3, 9, 20))
    ours, theirs = (jax.jit(jax.vmap(with_gradients(f), (1, None, 0))) for f in (matmul_on_one_thread, jnp.matmul))
    assert ours.lower(*arguments).as_text().count("custom_call @jaxenv_product") == 3
    jax.tree.map(close, ours(*arguments), theirs(*arguments))


def test_elsewhere_it_is_xlas_own(monkeypatch):
    a, b = matrices((4, 3), (3, 2))
    for platform in ("cpu", "cuda", "tpu"):
        assert (
            "custom_call"
            not in jax.export.export(jax.jit(matmul_on_one_thread), platforms=[platform])(a, b).mlir_module()
        )
    monkeypatch.setenv(targets.PLAIN_XLA_VARIABLE, "1")
    plain = jax.jit(with_gradients(matmul_on_one_thread))
    assert "custom_call" not in plain.lower(a, b, a @ b).as_text()
    jax.tree.map(close, plain(a, b, a @ b), with_gradients(jnp.matmul)(a, b, a @ b))
