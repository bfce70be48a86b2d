"""An ONNX graph whose values behave like NumPy arrays, as far as kernels and codings need."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastsmo._matrix import as_dense
from fastsmo.io._steps import import_extra

OPERATORS: dict[Any, str] = {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul"}
OPERATORS |= {np.floor_divide: "Div", np.matmul: "MatMul", np.power: "Pow", np.negative: "Neg"}
OPERATORS |= {np.exp: "Exp", np.tanh: "Tanh", np.sqrt: "Sqrt", np.absolute: "Abs"}
OPERATORS |= {np.maximum: "Max", np.minimum: "Min", np.divide: "Div"}
COMPARISONS: dict[Any, str] = {np.greater: "Greater", np.equal: "Equal", np.less: "Less"}
COMPARISONS |= {np.greater_equal: "GreaterOrEqual", np.less_equal: "LessOrEqual"}
REWRITTEN: dict[Any, Any] = {np.exp2: lambda x: np.exp(x * np.log(2)), np.square: lambda x: x * x}
OPSET, IR_VERSION = 17, 8  # from 2022, so that older runtimes open the model too


class Graph:
    """`prefix` starts all of its names, so that it can be part of another graph."""

    def __init__(self, prefix: str = "") -> None:
        self.onnx, self.prefix = import_extra("onnx", "onnx", "Exporting"), prefix
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.opsets = {"": OPSET}
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"{self.prefix}value{next(self._numbers)}"

    def input(self, name: str, dtype: Any, shape: tuple) -> "Value":
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(self.onnx.helper.make_tensor_value_info(name, kind, ["N", *shape]))
        return Value(self, name, np.dtype(dtype))

    def name(self, value: "Value", name: str) -> None:
        self.nodes.append(
            self.onnx.helper.make_node("Identity", [value.name], [name], self.new_name())
        )

    def include(self, model: Any, inputs: dict[str, "Value"]) -> "Value":
        """The first output of another model, whose inputs have these names and values."""
        graph = self.onnx.compose.add_prefix(model, prefix := f"{self.new_name()}_").graph
        for name, value in inputs.items():
            self.name(value, prefix + name)
        self.nodes += graph.node
        self.constants += graph.initializer
        self.opsets = {own.domain: own.version for own in model.opset_import} | self.opsets
        kind = graph.output[0].type.tensor_type.elem_type
        return Value(self, graph.output[0].name, self.onnx.helper.tensor_dtype_to_np_dtype(kind))

    def constant(self, value: Any) -> "Value":
        array, name = np.asarray(value), f"{self.prefix}constant{len(self.constants)}"
        array = np.array(array.tolist()) if array.dtype == object else array
        if array.dtype.kind not in "biufU":
            raise ValueError(f"ONNX cannot hold values of type {array.dtype}.")
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype)

    def finish(self, title: str, outputs: dict[str, "Value"]) -> Any:
        helper = self.onnx.helper
        for name, value in outputs.items():
            self.name(value, name)
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        model = helper.make_model(
            helper.make_graph(self.nodes, title, self.inputs, ends, self.constants),
            opset_imports=[helper.make_opsetid(*own) for own in self.opsets.items()],
            ir_version=IR_VERSION,
            producer_name="fastsmo",
        )
        return self.onnx.shape_inference.infer_shapes(model, strict_mode=True)


@dataclass(frozen=True, eq=False)
class Value(NDArrayOperatorsMixin):
    graph: Graph
    name: str
    dtype: np.dtype

    def apply(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        graph, name = self.graph, self.graph.new_name()
        inputs = [(v if isinstance(v, Value) else graph.constant(v)).name for v in (self, *others)]
        graph.nodes.append(
            graph.onnx.helper.make_node(operator, inputs, [name], name, **attributes)
        )
        return Value(graph, name, np.dtype(dtype or self.dtype))

    def astype(self, dtype: Any) -> "Value":
        kind = self.graph.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=kind)

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.apply("Gather", indices, axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def argmax(self, axis: int) -> "Value":
        return self.apply("ArgMax", dtype=np.int64, axis=axis, keepdims=0)

    def map_rows(self, function: Any) -> "Value":
        """The function's value for each row, from a loop in the graph."""
        graph, helper, first = self.graph, self.graph.onnx.helper, len(self.graph.nodes)
        row = Value(graph, graph.new_name(), self.dtype)
        result, kind = function(row), graph.onnx.TensorProto.DOUBLE
        ends = ([helper.make_tensor_value_info(own.name, kind, [None])] for own in (row, result))
        body = helper.make_graph(graph.nodes[first:], row.name, *ends)
        del graph.nodes[first:]
        return self.apply("Scan", body=body, num_scan_inputs=1)

    def copy(self) -> "Value":
        return self

    @property
    def T(self) -> "Value":
        return self.apply("Transpose")

    def __getitem__(self, index: int | None) -> "Value":
        return self.apply("Unsqueeze", [0]) if index is None else self.take(index)

    def __rmatmul__(self, matrix: Any) -> "Value":  # type: ignore[override]
        return np.matmul(as_dense(matrix), self)  # type: ignore[call-overload]

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **_: Any) -> "Value":
        if function in REWRITTEN:
            return REWRITTEN[function](*inputs)
        dtype = np.result_type(np.int64, *(getattr(one, "dtype", one) for one in inputs))
        values = (v if isinstance(v, Value) else self.graph.constant(v) for v in inputs)
        first, *rest = (value.astype(dtype) for value in values)
        if function in COMPARISONS:
            return first.apply(COMPARISONS[function], *rest, dtype=bool)
        if function is np.add and dtype.kind == "f":  # onnxruntime drops an Add of a tiny constant
            return first.apply("Sum", *rest)
        return first.apply(OPERATORS[function], *rest)

    def __array_function__(self, function: Any, _: Any, arguments: tuple, __: Any) -> "Value":
        if function is np.take_along_axis:
            return arguments[0].apply("GatherElements", arguments[1], axis=arguments[2])
        return NotImplemented
