"""An ONNX graph under construction. Its tensors have a first axis for the batch, which their shapes here leave out."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]  # Of one row.
    dtype: np.dtype[Any]


Value: TypeAlias = Tensor | np.ndarray  # A constant has no axis for the batch.


class Graph:
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = inputs
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._before_reshape: dict[str, Tensor] = {}
        self._numbers = itertools.count()

    def node(self, operator: str, *operands: Value | str | list[int], **attributes: Any) -> str:
        """Add a node, and give the name of its result. A list is a constant of int64, such as axes."""
        name = f"{operator}_{next(self._numbers)}"
        self._nodes.append(helper.make_node(operator, list(map(self._name, operands)), [name], name, **attributes))
        return name

    def cast(self, x: Value, dtype: Any) -> Value:
        if isinstance(x, np.ndarray):
            return x.astype(dtype)
        dtype = np.dtype(dtype)
        return x if x.dtype == dtype else Tensor(self.node("Cast", x, to=_element_type(dtype)), x.shape, dtype)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if isinstance(x, np.ndarray):
            return x.reshape(shape)
        if x.shape == tuple(shape) or (x := self._before_reshape.get(x.name, x)).shape == tuple(shape):
            return x
        self._before_reshape[name := self.node("Reshape", x, [-1, *shape])] = x
        return Tensor(name, tuple(shape), x.dtype)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if isinstance(x, np.ndarray):
            return x.transpose(order)
        shape, moved = tuple(x.shape[axis] for axis in order), [axis for axis in order if x.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshape(x, shape)
        return Tensor(self.node("Transpose", x, perm=[0, *(axis + 1 for axis in order)]), shape, x.dtype)

    def batched(self, x: Value) -> Tensor:
        """A constant is repeated for each row."""
        if isinstance(x, Tensor):
            return x
        if x.dtype.name == "bfloat16":  # onnxruntime cannot expand it.
            return cast(Tensor, self.cast(self.batched(x.astype(np.float32)), x.dtype))
        shape = self.node("Concat", self.node("Shape", self._inputs[0], end=1), [1] * x.ndim, axis=0)
        return Tensor(self.node("Expand", x[None], shape), x.shape, x.dtype)

    def finished(self, name: str, outputs: Mapping[str, Value]) -> onnx.GraphProto:
        """The graph with only what these outputs need."""
        for output, x in outputs.items():
            self._nodes.append(helper.make_node("Identity", [self.batched(x).name], [output], output))
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if node.name in needed:
                needed.update(node.input)
                nodes.append(node)
        return helper.make_graph(
            nodes[::-1],
            name,
            [_declared(x.name, x) for x in self._inputs],
            [_declared(output, x) for output, x in outputs.items()],
            [numpy_helper.from_array(x, constant) for constant, x in self._constants.items() if constant in needed],
        )

    def _name(self, x: Value | str | list[int]) -> str:
        if isinstance(x, str | Tensor):
            return x if isinstance(x, str) else x.name
        name = f"constant_{next(self._numbers)}"
        self._constants[name] = np.array(x, np.int64) if isinstance(x, list) else np.asarray(x)
        return name


def _declared(name: str, x: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(x.dtype), ["batch", *x.shape])


def _element_type(dtype: np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)
