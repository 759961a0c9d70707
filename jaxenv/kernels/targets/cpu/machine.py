"""LLVM, for this processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm

_ENGINES: list[Any] = []  # They own the machine code, so they live as long as the process.


def register_width() -> int:
    """How many float32 a vector register holds. A narrower processor uses several for them."""
    return 16 if llvm.get_host_cpu_features().get("avx512f") else 8


def identity() -> tuple[object, ...]:
    return *_processor(), llvm.llvm_version_info


def compile_to_object(source: str) -> bytes:
    context = llvm.create_context()  # The global one would keep every constant for ever.
    machine, module = _target_machine(), llvm.parse_assembly(source, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()  # LLVM's usual passes take longer, and find nothing more.
    passes.add_sroa_pass()  # Puts scratch in registers.
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


def load(code: bytes) -> Callable[[str], int]:
    """Loads an object file. The result gives the address of one of its functions."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ENGINES.append(engine)
    return lambda function: int(engine.get_function_address(function))


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, *model = _processor()
    return llvm.Target.from_triple(triple).create_target_machine(*model, jit=True)


def _processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
