"""ONNX nodes from an operation's own numpy code, so that an export cannot drift from the policy.

An operation may use arithmetic, comparisons, `@`, slices of columns and the functions named here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rlapps.api.policies import Graph

_KINDS: dict[Callable[..., Any], str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.negative: "Neg",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.floor: "Floor",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.where: "Where",
}


class Traced(NDArrayOperatorsMixin):
    """Stands for a batch of rows, and adds a node for whatever is done with it."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def _node(self, kind: str, *inputs: Any, **attributes: Any) -> "Traced":
        given = [x.name if isinstance(x, Traced) else np.asarray(x, np.float64) for x in inputs]
        return Traced(self.graph, self.graph(kind, *given, **attributes))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Traced":
        return self._node(_KINDS[ufunc], *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, _: Any) -> "Traced":
        if function is np.hstack:
            return self._node("Concat", *arguments[0], axis=1)
        return self._node(_KINDS[function], *arguments)

    def __getitem__(self, key: tuple[Any, slice]) -> "Traced":
        first, last, _ = key[1].indices(2**31)
        return Traced(self.graph, self.graph.columns(self.name, first, last))

    def min(self, axis: int, keepdims: bool) -> "Traced":
        return self._node("ReduceMin", self, axes=[axis], keepdims=int(keepdims))


def plain(graph: Graph, rows: str, operation: Any, *others: str) -> str:
    """For an operation with no memory. A finishing one also takes observations and features."""
    result: Traced = operation(*(Traced(graph, name) for name in (rows, *others)))
    return result.name


def remembering(graph: Graph, rows: str, operation: Any, states: str) -> tuple[str, str]:
    outputs, memory = operation.step(Traced(graph, rows), Traced(graph, states))
    return outputs.name, memory.name
