"""Compiling a handler for this processor, and registering it with XLA."""

import contextlib
import ctypes
import functools
import hashlib
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from llvmlite import binding as llvm

from jaxenv.core.lanes.handler import ENTRY, Signature, module_for

_ENGINES: dict[str, Any] = {}  # They own the machine code, so they live as long as the process.
_LOCK = threading.Lock()


def register(jaxpr: Any, input_sizes: Sequence[int], result_sizes: Sequence[int], masked: bool) -> str | None:
    """The name of the FFI target, or None if this XLA has an interface that the handler does not speak."""
    if (version := _api_version()) is None:
        return None
    # Two registers a value, so that the processor has other work while one waits for its operands.
    lanes = 32 if llvm.get_host_cpu_features().get("avx512f") else 16
    source = str(
        module_for(jaxpr, Signature(input_sizes, result_sizes, masked, jaxpr.in_avals[0].dtype, lanes), version)
    )
    name = f"jaxenv_lanes_{_digest(repr((source, _processor(), llvm.llvm_version_info)).encode()).hex()[:32]}"
    with _LOCK:
        if name not in _ENGINES:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(_cached_object(name, source)))
            engine.finalize_object()
            address = ctypes.c_void_p(engine.get_function_address(ENTRY))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(address), platform="cpu")
            _ENGINES[name] = engine
    return name


def _cached_object(name: str, source: str) -> bytes:
    """It is kept in JAX's compile cache, if that is a local folder, behind a checksum."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or "://" in folder or not jax.config.values["jax_enable_compilation_cache"]:
        return _compile(source)
    path = Path(folder, name)
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _digest(stored[32:]):
            return stored[32:]
    code = _compile(source)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_digest(code) + code)
    return code


def _compile(source: str) -> bytes:
    machine, module = _target_machine(), llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, *model = _processor()
    return llvm.Target.from_triple(triple).create_target_machine(*model, jit=True)


def _processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


@functools.cache
def _api_version() -> tuple[int, int] | None:
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    major, minor = (int(number) for number in re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    return (major, minor) if major == 0 else None
