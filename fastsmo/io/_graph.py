"""Just enough of a builder to write an ONNX graph as arithmetic."""

from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

OPSET, IR_VERSION = 17, 8  # from 2022, so that older runtimes open the model too


class Graph:
    def __init__(self, n_features: int) -> None:
        try:
            import onnx
        except ImportError:
            raise ImportError("Exporting needs the onnx package: pip install onnx") from None
        self.onnx, self.n_features = onnx, n_features
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.rows = Value(self, "X").cast(float)

    def constant(self, value: Any) -> "Value":
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        array = np.array(array.tolist()) if array.dtype == object else array
        if array.dtype.kind not in "biufU":
            raise ValueError(f"ONNX cannot hold values of type {array.dtype}.")
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return Value(self, name)

    def finish(self, title: str, outputs: dict[str, "Value"]) -> Any:
        helper = self.onnx.helper
        self.nodes += [
            helper.make_node("Identity", [v.name], [name]) for name, v in outputs.items()
        ]
        rows = helper.make_tensor_value_info(
            "X", self.onnx.TensorProto.FLOAT, ["N", self.n_features]
        )
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        model = helper.make_model(
            helper.make_graph(self.nodes, title, [rows], ends, self.constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="fastsmo",
        )
        return self.onnx.shape_inference.infer_shapes(model, strict_mode=True)


@dataclass(frozen=True)
class Value:
    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        graph, name = self.graph, f"value{len(self.graph.nodes)}"
        inputs = [(v if isinstance(v, Value) else graph.constant(v)).name for v in (self, *others)]
        graph.nodes.append(graph.onnx.helper.make_node(operator, inputs, [name], **attributes))
        return Value(graph, name)

    def cast(self, dtype: type) -> "Value":
        return self.apply(
            "Cast", to=self.graph.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.apply("Gather", indices, axis=axis)

    def column(self, index: int) -> "Value":
        return self.take(index, axis=1)

    def sum(self, axis: int) -> "Value":
        return self.apply("ReduceSum", [axis])

    def argmax(self) -> "Value":
        return self.apply("ArgMax", axis=1, keepdims=0)

    above = partialmethod(apply, "Greater")
    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")
    __matmul__ = partialmethod(apply, "MatMul")
