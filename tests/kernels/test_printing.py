"""JAXENV_DUMP_KERNELS writes each kernel's program, and the source that its target compiles."""

import re

import jax
import numpy as np
import pytest
from jax import lax

import jaxenv
from jaxenv.kernels.targets import DUMP_VARIABLE
from jaxenv.kernels.targets.cpu import machine
from tests.kernels.targets import assemble

X = np.linspace(0, 9, 8, dtype=np.float32)
PROGRAM = """\
input m: float32[1]
result m: float32[1]

v: float32 = m[0]
m: float32[1] = [v]
loop:
    v: float32 = m[0]
    v: bool = lt(1.0, v)
    break unless v
    v: float32 = m[0]
    v: float32 = mul(v, 0.5)
    m[0] = v
v: float32 = m[0]
m[0] = v
"""


def halved(x):
    return lax.while_loop(lambda x: x > 1, lambda x: x * 0.5, x)


def lower(function, platform="cpu"):
    jax.jit(jax.vmap(jaxenv.kernel(function))).trace(X).lower(lowering_platforms=(platform,))


def test_a_kernel_that_is_cached_is_written_too(tmp_path, monkeypatch):
    lower(halved)
    monkeypatch.setenv(DUMP_VARIABLE, str(folder := tmp_path / "new" / "kernels"))
    for platform in ("cpu", "cuda"):
        lower(halved, platform)
    llvm, ptx, program = (path.read_text() for path in sorted(folder.glob("halved-*")))
    assert re.sub(r"\b([vm])\d+", r"\1", program) == PROGRAM
    assert machine.compile_to_object(llvm)
    assert "for 'sm_75'" in assemble(ptx, "sm_75")


def test_a_branch_is_indented(tmp_path, monkeypatch):
    monkeypatch.setenv(DUMP_VARIABLE, str(tmp_path))
    lower(lambda x: lax.cond(x > 3, halved, lambda x: x, x))
    (path,) = tmp_path.glob("*.txt")
    assert re.search(r"\nif v\d+:\n(    .*\n)*    loop:\n        v", path.read_text())


def test_a_folder_that_cannot_be_made(tmp_path, monkeypatch):
    (file := tmp_path / "file").touch()
    monkeypatch.setenv(DUMP_VARIABLE, str(file))
    with pytest.raises(ValueError, match=f"{DUMP_VARIABLE} must name a folder"):
        lower(halved)
