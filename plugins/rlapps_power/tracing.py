"""ONNX nodes for this plugin's operations, recorded by running their own numpy code on symbols.

An operation says in `width` how many columns its first input has. Of any other it reads only
columns that it names by number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rlapps.api.policies import Graph

_NODES = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.sin: "Sin",
    np.rint: "Round",
    np.maximum: "Max",
    np.minimum: "Min",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
}
_ANY_WIDTH = 100_000


class Symbol(NDArrayOperatorsMixin):
    """A node's output. `example` is a batch of one row, which keeps track of its shape."""

    def __init__(self, graph: Graph, name: str, example: Any) -> None:
        self.graph, self.name, self.example, self.shape = graph, name, example, example.shape

    def _node(self, kind: str, example: Any, *inputs: Any, **attributes: Any) -> "Symbol":
        names = (value.name if isinstance(value, Symbol) else value for value in inputs)
        return Symbol(self.graph, self.graph(kind, *names, **attributes), example)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **_: Any) -> "Symbol":
        example = function(*map(_example, inputs))
        return self._node(_NODES[function], example, *map(_operand, inputs))

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any
    ) -> "Symbol":
        example, axis = function(*map(_example, arguments), **keywords), keywords.get("axis")
        match function.__name__:
            case "where":
                return self._node("Where", example, *map(_operand, arguments))
            case "concatenate":
                return self._node("Concat", example, *arguments[0], axis=axis)
            case "cumsum":
                return self._node("CumSum", example, self, axis)
            case "argmin":
                return self._node("ArgMin", example, self, axis=axis, keepdims=1)
            case "take_along_axis":
                return self._node("GatherElements", example, *arguments, axis=axis)
            case "sort":
                ordered = self._node(
                    "TopK", example, self, [self.shape[axis]], axis=axis, largest=0
                )
                self.graph.nodes[-1].output.append(f"{ordered.name}_places")
                return ordered
        raise NotImplementedError(function.__name__)

    def __getitem__(self, parts: tuple[Any, ...]) -> "Symbol":
        result, axis = self, 0
        for part in parts:
            example = result.example[(slice(None),) * axis + (part,)]
            if part is None:
                result = self._node("Unsqueeze", example, result, [axis])
            elif not isinstance(part, slice):
                result = self._node("Gather", example, result, part, axis=axis)
            elif part != slice(None):
                start, stop, stride = part.indices(result.shape[axis])
                result = self._node("Slice", example, result, [start], [stop], [axis], [stride])
            axis += not isinstance(part, int)
        return result

    def reshape(self, *shape: int) -> "Symbol":
        return self._node("Reshape", self.example.reshape(shape), self, shape)

    def _reduced(self, kind: str, axis: int, keepdims: bool) -> "Symbol":
        example = self.example.sum(axis, keepdims=keepdims)
        return self._node(kind, example, self, axes=[axis], keepdims=int(keepdims))

    def mean(self, axis: int, keepdims: bool = False) -> "Symbol":
        return self._reduced("ReduceMean", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Symbol":
        return self._reduced("ReduceMax", axis, keepdims)

    def min(self, axis: int, keepdims: bool = False) -> "Symbol":
        return self._reduced("ReduceMin", axis, keepdims)

    def sum(self, axis: int, keepdims: bool = False) -> "Symbol":
        example = self.example.sum(axis, keepdims=keepdims)
        return self._node("ReduceSum", example, self, [axis], keepdims=int(keepdims))


def _example(value: Any) -> Any:
    if isinstance(value, list):
        return [_example(item) for item in value]
    return value.example if isinstance(value, Symbol) else value


def _operand(value: Any) -> Any:
    return value if isinstance(value, Symbol) else np.asarray(value, np.float64)


def nodes(graph: Graph, first: str, operation: Any, *others: str) -> str:
    symbols = [Symbol(graph, first, np.ones((1, operation.width)))]
    symbols += [Symbol(graph, name, np.ones((1, _ANY_WIDTH))) for name in others]
    with np.errstate(all="ignore"):
        return str(operation(*symbols).name)
