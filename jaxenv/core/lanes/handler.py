"""The function that XLA calls. It gathers the rows that are wanted into lanes, runs them, and scatters the results.

The offsets are those of the structs in `xla/ffi/api/c_api.h` on a 64-bit machine, which its ABI fixes.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from jaxenv.core.lanes.widening import INDEX, Value, Widener, scalar_type

ENTRY = "handler"
_POINTER, _INT, _BYTE = ir.PointerType(), ir.IntType(32), ir.IntType(8)
_FRAME_EXTENSION, _FRAME_OPERANDS, _FRAME_RESULTS = 8, 72, 112
_BUFFER_DATA, _BUFFER_DIMENSIONS = 24, 40
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_REQUEST = 8, 24, 1
_METADATA_VERSION, _METADATA_TRAITS = 24, 32


class Signature(NamedTuple):
    """Every buffer is a matrix with a row for each instance. An operand may have one row, which all share."""

    input_sizes: Sequence[int]
    result_sizes: Sequence[int]
    masked: bool  # Whether the inputs are followed by a substitute for each result, and the mask.
    dtype: np.dtype[Any]
    lanes: int


def module_for(jaxpr: Any, signature: Signature, api_version: tuple[int, int]) -> ir.Module:
    module = ir.Module()
    _Handler(module, signature, _block_function(module, jaxpr, signature)).define(api_version)
    return module


def _block_function(module: ir.Module, jaxpr: Any, signature: Signature) -> ir.Function:
    """It takes vectors of inputs, room for vectors of results, and the number of lanes in use."""
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_POINTER, _POINTER, INDEX]), "block")
    inputs, results, count = function.args
    inputs.add_attribute("noalias")
    results.add_attribute("noalias")
    function.attributes.add("noinline")
    builder, lanes = ir.IRBuilder(function.append_basic_block()), signature.lanes
    vector, bits = ir.VectorType(scalar_type(signature.dtype), lanes), ir.IntType(lanes)
    in_use = builder.trunc(builder.lshr(INDEX(-1), builder.sub(INDEX(64), count)), bits)
    active = Value(builder.bitcast(in_use, ir.VectorType(ir.IntType(1), lanes)), np.dtype(bool))

    def place(base: Any, i: int) -> Any:
        return builder.gep(base, [INDEX(i)], source_etype=vector)

    arguments = [Value(builder.load(place(inputs, i), typ=vector), signature.dtype) for i in range(len(jaxpr.in_avals))]
    for i, result in enumerate(Widener(builder, lanes).call(jaxpr, arguments, active)):
        builder.store(result.vector, place(results, i))
    builder.ret_void()
    return function


class _Matrix(NamedTuple):
    data: Any
    num_rows: Any
    width: int


class _Handler:
    """Each method appends its instructions to the one function."""

    def __init__(self, module: ir.Module, signature: Signature, block: ir.Function) -> None:
        function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER]), ENTRY)
        self._signature, self._block, self._frame = signature, block, function.args[0]
        self._builder, self._scalar = ir.IRBuilder(function.append_basic_block()), scalar_type(signature.dtype)
        self._vector = ir.VectorType(self._scalar, signature.lanes)
        self._staged_inputs = self._builder.alloca(self._vector, sum(signature.input_sizes))
        self._staged_results = self._builder.alloca(self._vector, sum(signature.result_sizes))
        self._staged_inputs.type = self._staged_results.type = _POINTER  # Untyped: they are also read as scalars.
        self._row_of_lane, self._filled = self._builder.alloca(INDEX, signature.lanes), self._builder.alloca(INDEX)

    def define(self, api_version: tuple[int, int]) -> None:
        builder, (input_sizes, result_sizes, masked, _, lanes) = self._builder, self._signature
        self._answer_metadata_request(api_version)
        operands = self._matrices(_FRAME_OPERANDS, [*input_sizes, *([*result_sizes, 1] if masked else [])])
        inputs, substitutes = operands[: len(input_sizes)], operands[len(input_sizes) : -1]
        results = self._matrices(_FRAME_RESULTS, result_sizes)
        self._clear_lanes()
        with self._count_to(results[0].num_rows) as row:
            flag = self._load(self._row(operands[-1], row)) if masked else self._scalar(1)
            with builder.if_else(builder.fcmp_unordered("!=", flag, self._scalar(0))) as (wanted, unwanted):
                with wanted:
                    self._fill_lane(inputs, row)
                    self._run_if_filled(lanes, results)
                with unwanted:
                    for substitute, result in zip(substitutes, results, strict=masked):
                        self._copy_row(substitute, result, row)
        self._run_if_filled(1, results)
        builder.ret(_POINTER(None))

    def _clear_lanes(self) -> None:
        """Idle lanes compute too, and must not be slow at it."""
        builder = self._builder
        with self._count_to(INDEX(sum(self._signature.input_sizes))) as i:
            builder.store(self._vector(None), builder.gep(self._staged_inputs, [i], source_etype=self._vector))
        builder.store(INDEX(0), self._filled)

    def _fill_lane(self, inputs: Sequence[_Matrix], row: Any) -> None:
        builder, lane = self._builder, self._builder.load(self._filled)
        for entry, staged in self._pairs(inputs, row, self._staged_inputs, lane):
            builder.store(self._load(entry), staged)
        builder.store(row, builder.gep(self._row_of_lane, [lane]))
        builder.store(builder.add(lane, INDEX(1)), self._filled)

    def _run_if_filled(self, fewest_lanes: int, results: Sequence[_Matrix]) -> None:
        builder, filled = self._builder, self._builder.load(self._filled)
        with builder.if_then(builder.icmp_signed(">=", filled, INDEX(fewest_lanes))):
            builder.call(self._block, [self._staged_inputs, self._staged_results, filled])
            with self._count_to(filled) as lane:
                row = builder.load(builder.gep(self._row_of_lane, [lane]))
                for entry, staged in self._pairs(results, row, self._staged_results, lane):
                    builder.store(self._load(staged), entry)
            builder.store(INDEX(0), self._filled)

    def _answer_metadata_request(self, api_version: tuple[int, int]) -> None:
        """XLA's first call asks which version of the interface this speaks."""
        builder, extension = self._builder, self._field(self._frame, _FRAME_EXTENSION)
        with builder.if_then(builder.icmp_unsigned("!=", extension, _POINTER(None))):
            kind = self._field(extension, _EXTENSION_TYPE, _INT)
            with builder.if_then(builder.icmp_signed("==", kind, _INT(_METADATA_REQUEST))):
                metadata = self._field(extension, _EXTENSION_METADATA)
                offsets = (_METADATA_VERSION, _METADATA_VERSION + 4, _METADATA_TRAITS)
                for offset, value in zip(offsets, (*api_version, 0), strict=True):
                    builder.store(_INT(value), builder.gep(metadata, [INDEX(offset)], source_etype=_BYTE))
                builder.ret(_POINTER(None))

    def _matrices(self, offset: int, widths: Sequence[int]) -> list[_Matrix]:
        buffers = [self._field(self._field(self._frame, offset), 8 * i) for i in range(len(widths))]
        return [
            _Matrix(
                self._field(each, _BUFFER_DATA), self._field(self._field(each, _BUFFER_DIMENSIONS), 0, INDEX), width
            )
            for each, width in zip(buffers, widths, strict=True)
        ]

    def _pairs(self, matrices: Sequence[_Matrix], row: Any, staging: Any, lane: Any) -> Iterator[tuple[Any, Any]]:
        """Inside a loop for each matrix: the address of an entry of the row, and that of its place in the lane."""
        lanes, first = self._signature.lanes, self._at(staging, lane)
        for matrix in matrices:
            start = self._row(matrix, row)
            with self._count_to(INDEX(matrix.width)) as i:
                yield self._at(start, i), self._at(first, self._builder.mul(i, INDEX(lanes)))
            first = self._at(first, INDEX(matrix.width * lanes))

    def _copy_row(self, source: _Matrix, target: _Matrix, row: Any) -> None:
        whole, alignment = ir.VectorType(self._scalar, target.width), self._signature.dtype.itemsize
        values = self._builder.load(self._row(source, row), typ=whole, align=alignment)
        self._builder.store(values, self._row(target, row), align=alignment)

    def _row(self, matrix: _Matrix, row: Any) -> Any:
        row = self._builder.select(self._builder.icmp_signed("==", matrix.num_rows, INDEX(1)), INDEX(0), row)
        return self._at(matrix.data, self._builder.mul(row, INDEX(matrix.width)))

    def _at(self, base: Any, index: Any) -> Any:
        return self._builder.gep(base, [index], source_etype=self._scalar)

    def _load(self, address: Any) -> Any:
        return self._builder.load(address, typ=self._scalar)

    def _field(self, struct: Any, offset: int, kind: ir.Type = _POINTER) -> Any:
        return self._builder.load(self._builder.gep(struct, [INDEX(offset)], source_etype=_BYTE), typ=kind)

    @contextlib.contextmanager
    def _count_to(self, end: Any) -> Iterator[Any]:
        builder, before = self._builder, self._builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        i = builder.phi(INDEX)
        builder.cbranch(builder.icmp_signed("<", i, end), body, after)
        builder.position_at_end(body)
        yield i
        i.add_incoming(INDEX(0), before)
        i.add_incoming(builder.add(i, INDEX(1)), builder.block)
        builder.branch(head)
        builder.position_at_end(after)
