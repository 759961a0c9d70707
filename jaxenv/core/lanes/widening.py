"""From a jaxpr on scalars to LLVM instructions on vectors, with an instance in each lane."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Var
from llvmlite import ir

_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_ON_INTEGERS = {"add": "add", "sub": "sub", "mul": "mul", "neg": "neg", "and": "and_", "or": "or_", "not": "not_"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INTRINSICS = {"abs": "fabs", **{name: name for name in ("cos", "floor", "pow", "sin", "sqrt")}}
INDEX = ir.IntType(64)


class Value(NamedTuple):
    vector: Any
    dtype: np.dtype[Any]
    number: Any = None  # If it is a constant.


def scalar_type(dtype: np.dtype[Any]) -> ir.Type:
    if dtype.kind == "f":
        return {4: ir.FloatType(), 8: ir.DoubleType()}[dtype.itemsize]
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


class Widener:
    """Appends to `builder`. Loops go on while any lane needs them, and the other lanes keep their values."""

    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self._builder, self._lanes = builder, lanes

    def call(self, jaxpr: Any, arguments: Sequence[Value], active: Value) -> list[Value]:
        """`active` is false in the lanes whose results nobody will read."""
        constants = [self.constant(x, np.asarray(x).dtype) for x in getattr(jaxpr, "consts", ())]
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(atom: Any) -> Value:
            return values[atom] if isinstance(atom, Var) else self.constant(atom.val, atom.aval.dtype)

        for equation in jaxpr.eqns:
            results = self._equation(equation, [*map(read, equation.invars)], active)
            values.update(zip(equation.outvars, results, strict=True))
        return [*map(read, jaxpr.outvars)]

    def constant(self, number: Any, dtype: np.dtype[Any]) -> Value:
        number = np.asarray(number).astype(dtype).item()
        return Value(_splat(number, dtype, self._lanes), dtype, number)

    def _equation(self, equation: Any, operands: list[Value], active: Value) -> list[Value]:
        name, params = equation.primitive.name, equation.params
        match name:
            case "jit" | "closed_call" | "custom_jvp_call":
                return self.call(params.get("jaxpr") or params["call_jaxpr"], operands, active)
            case "platform_index":
                index = next(i for i, names in enumerate(params["platforms"]) if names is None or "cpu" in names)
                return [self.constant(index, np.dtype(np.int32))]
            case "cond" if operands[0].number is not None:
                return self.call(params["branches"][operands[0].number], operands[1:], active)
            case "while":
                return self._while(operands, active, **params)
            case "scan" if not any(x.aval.shape for x in equation.outvars):
                return self._repeat(params["jaxpr"], params["length"], operands, active)
            case "integer_pow" | "square" if params.get("y", 2) == 2:
                name, operands = "mul", operands * 2
        result = equation.outvars[0].aval
        if result.shape:
            raise TypeError(f"A lanewise function must work on scalars, but {name} gives a {result}.")
        return [self._simplified(name, result.dtype, operands) or self._apply(name, result.dtype, operands)]

    def _simplified(self, name: str, dtype: np.dtype[Any], operands: Sequence[Value]) -> Value | None:
        """Models are full of zeros, which a compiler that honours NaN must multiply by."""
        match name, [x.number for x in operands]:
            case "convert_element_type", [number] if number is not None:
                return self.constant(number, dtype)
            case "convert_element_type" | "stop_gradient", _ if operands[0].dtype == dtype:
                return operands[0]
            case ("add" | "sub", [_, 0]) | ("mul", [0, _]) | ("neg", [0]):
                return operands[0]
            case ("add", [0, _]) | ("mul", [_, 0]):
                return operands[1]
        return None

    def _apply(self, name: str, dtype: np.dtype[Any], operands: Sequence[Value]) -> Value:
        builder, source, vectors = self._builder, operands[-1].dtype, [x.vector for x in operands]
        if name == "select_n" and operands[0].dtype == bool:
            result = builder.select(vectors[0], vectors[2], vectors[1])
        elif name in ("min", "max"):  # One instruction, not five, but only a NaN in the first operand comes through.
            result = builder.select(self._compare(">" if name == "min" else "<", source, vectors), *vectors[::-1])
        elif name in _COMPARISONS:
            result = self._compare(_COMPARISONS[name], source, vectors)
        elif name == "convert_element_type":
            result = self._convert(operands[0], dtype)
        elif name == "rsqrt":
            result = builder.fdiv(self.constant(1, dtype).vector, self._intrinsic("sqrt", dtype, vectors))
        elif name == "round":  # JAX's round and rint both take ties to the even number.
            result = self._intrinsic("rint", dtype, vectors)
        elif source.kind == "f" and name in _INTRINSICS:
            result = self._intrinsic(_INTRINSICS[name], dtype, vectors)
        elif source.kind == "f" and name in _ON_FLOATS:
            result = getattr(builder, _ON_FLOATS[name])(*vectors, flags=["contract"])
        elif source.kind != "f" and name in _ON_INTEGERS:
            result = getattr(builder, _ON_INTEGERS[name])(*vectors)
        else:
            raise NotImplementedError(f"lanewise has no rule for {name} on {source}.")
        return Value(result, dtype)

    def _compare(self, sign: str, dtype: np.dtype[Any], vectors: Sequence[Any]) -> Any:
        if dtype.kind == "f":
            return (self._builder.fcmp_unordered if sign == "!=" else self._builder.fcmp_ordered)(sign, *vectors)
        return (self._builder.icmp_signed if dtype.kind == "i" else self._builder.icmp_unsigned)(sign, *vectors)

    def _convert(self, value: Value, dtype: np.dtype[Any]) -> Any:
        target, grows = ir.VectorType(scalar_type(dtype), self._lanes), dtype.itemsize > value.dtype.itemsize
        if dtype.kind == "b":
            return self._compare("!=", value.dtype, [value.vector, self.constant(0, value.dtype).vector])
        if (value.dtype.kind, dtype.kind) == ("f", "i"):  # A NaN must give some number, not undefined behaviour.
            return self._instruction("freeze", self._builder.fptosi(value.vector, target))
        method = {
            ("b", "f"): "uitofp",
            ("b", "i"): "zext",
            ("i", "f"): "sitofp",
            ("i", "i"): "sext" if grows else "trunc",
            ("f", "f"): "fpext" if grows else "fptrunc",
        }[value.dtype.kind, dtype.kind]
        return getattr(self._builder, method)(value.vector, target)

    def _instruction(self, name: str, operand: Any) -> Any:
        """One that the builder has no method for."""
        instruction = ir.Instruction(self._builder.block, operand.type, name, [operand])
        self._builder.block.instructions.append(instruction)
        self._builder.position_at_end(self._builder.block)
        return instruction

    def _intrinsic(self, name: str, dtype: np.dtype[Any], vectors: Sequence[Any]) -> Any:
        full_name, module = f"llvm.{name}.v{self._lanes}f{8 * dtype.itemsize}", self._builder.module
        signature = ir.FunctionType(vectors[0].type, [x.type for x in vectors])
        return self._builder.call(module.globals.get(full_name) or ir.Function(module, signature, full_name), vectors)

    def _repeat(self, jaxpr: Any, length: int, operands: list[Value], active: Value) -> list[Value]:
        split = len(operands) - len(jaxpr.out_avals)

        def step(carries: list[Value]) -> list[Value]:
            count = carries[0]._replace(vector=self._builder.add(carries[0].vector, INDEX(1)))
            return [count, *self.call(jaxpr, operands[:split] + carries[1:], active)]

        initial = [Value(INDEX(0), np.dtype(np.int64)), *operands[split:]]
        return self._loop(initial, lambda count: self._builder.icmp_signed("<", count, INDEX(length)), step)[1:]

    def _while(
        self,
        operands: list[Value],
        active: Value,
        cond_jaxpr: Any,
        cond_nconsts: int,
        body_jaxpr: Any,
        body_nconsts: int,
    ) -> list[Value]:
        split = cond_nconsts + body_nconsts

        def with_flag(going: Value, values: list[Value]) -> list[Value]:
            (wanted,) = self.call(cond_jaxpr, operands[:cond_nconsts] + values, going)
            return [self._apply("and", going.dtype, [going, wanted]), *values]

        def step(carries: list[Value]) -> list[Value]:
            going, *old = carries
            new = self.call(body_jaxpr, operands[cond_nconsts:split] + old, going)
            return with_flag(
                going, [self._apply("select_n", a.dtype, [going, a, b]) for a, b in zip(old, new, strict=True)]
            )

        def any_lane(flags: Any) -> Any:
            bits = ir.IntType(self._lanes)
            return self._builder.icmp_unsigned("!=", self._builder.bitcast(flags, bits), bits(0))

        return self._loop(with_flag(active, operands[split:]), any_lane, step)[1:]

    def _loop(
        self, initial: list[Value], goes_on: Callable[[Any], Any], step: Callable[[list[Value]], list[Value]]
    ) -> list[Value]:
        """`goes_on` tests the first carry."""
        builder, before = self._builder, self._builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        carries = [Value(builder.phi(x.vector.type), x.dtype) for x in initial]
        builder.cbranch(goes_on(carries[0].vector), body, after)
        builder.position_at_end(body)
        for carry, first, updated in zip(carries, initial, step(carries), strict=True):
            carry.vector.add_incoming(first.vector, before)
            carry.vector.add_incoming(updated.vector, builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        return carries


class _Splat(ir.Constant):
    """A vector with one number in every lane, written once instead of for each."""

    def __init__(self, kind: ir.Type, element: ir.Constant) -> None:
        self.type, self.constant = kind, element

    def _get_reference(self) -> str:
        return f"splat ({self.constant})"


@functools.lru_cache(maxsize=4096)
def _splat(number: Any, dtype: np.dtype[Any], lanes: int) -> Any:
    element = scalar_type(dtype)
    return _Splat(ir.VectorType(element, lanes), element(number))
