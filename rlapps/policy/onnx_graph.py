"""A small builder for ONNX graphs, in which each call adds a node and returns its output's name."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

DOUBLE, FLOAT, INT64 = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.INT64


class Graph:
    """An ONNX graph as it is built. Calling it adds a node, and gives that node's name."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is another node's name, or an array that becomes a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)

    def columns(self, rows: str, first: int, last: int = 2**62) -> str:
        return self("Slice", rows, [first], [last], [1])

    def every(self, flags: str) -> str:
        """Whether all of a row's flags are true, as a column."""
        return self(
            "Greater", self("ReduceMin", self("Cast", flags, to=FLOAT), axes=[1]), np.float32(0)
        )

    def some(self, flags: str) -> str:
        return self("Not", self.every(self("Not", flags)))

    def name(self, value: str, output: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [output]))
