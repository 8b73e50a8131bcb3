"""An ONNX value that takes numpy's arithmetic, so that a formula is written once for both."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import TensorProto

from rlapps.api.policies import Graph

_NODES = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "matmul": "MatMul",
    "minimum": "Min",
    "maximum": "Max",
    "exp": "Exp",
    "log": "Log",
    "ceil": "Ceil",
}
_TESTS = {"less": "Less", "greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}


class Value(NDArrayOperatorsMixin):
    """A batch of rows of doubles. A comparison gives 0 or 1, and an index picks columns."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        given = [v.name if isinstance(v, Value) else np.asarray(v, np.float64) for v in inputs]
        return Value(self.graph, self.graph(kind, *given, **attributes))

    def call(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.node(kind, self, *others, **attributes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if ufunc is np.expm1:
            return self.call("Exp") - 1
        if ufunc.__name__ in _TESTS:
            return self.node(_TESTS[ufunc.__name__], *inputs).call("Cast", to=TensorProto.DOUBLE)
        return self.node(_NODES[ufunc.__name__], *inputs)

    def __getitem__(self, columns: int | slice) -> "Value":
        span = columns if isinstance(columns, slice) else slice(columns, columns + 1)
        return Value(self.graph, self.graph.columns(self.name, *span.indices(2**62)[:2]))

    def at_least(self, bound: float) -> "Value":
        return self.call("Max", bound)

    def at_most(self, bound: float) -> "Value":
        return self.call("Min", bound)

    def total(self) -> "Value":
        return Value(self.graph, self.graph("ReduceSum", self.name, [1]))

    def look_up(self, table: Any) -> "Value":
        """The rows of `table` that this column numbers."""
        places = self.graph("Squeeze", self.call("Cast", to=TensorProto.INT64).name, [1])
        return Value(self.graph, self.graph("Gather", np.asarray(table, np.float64), places))


def where(condition: Value, yes: Any, no: Any) -> Value:
    return condition.call("Cast", to=TensorProto.BOOL).call("Where", yes, no)


def joined(*values: Value) -> Value:
    return values[0].node("Concat", *values, axis=1)


def one_hot(column: Value, count: int) -> Value:
    result: Value = column == np.arange(count)
    return result
