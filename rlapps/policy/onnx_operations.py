"""The built-in operations as ONNX nodes. Each maps a batch of doubles to a batch of doubles."""

import numpy as np

from rlapps.policy.linear import RadialBasis, Table, Tiles
from rlapps.policy.onnx_graph import DOUBLE, FLOAT, INT64, Graph
from rlapps.policy.operations import Constant, Mlp, Normalise, OneHot


def one_hot(graph: Graph, rows: str, operation: OneHot) -> str:
    widths = np.diff(operation.starts, append=operation.width)
    sources = np.repeat(np.arange(len(widths)), widths)
    spread = graph("Gather", rows, sources, axis=1)
    choices = (np.arange(operation.width) - operation.starts[sources]).astype(float)
    flags = graph("Cast", graph("Equal", spread, choices), to=DOUBLE)
    return graph("Where", operation.discrete[sources], flags, spread)


def normalise(graph: Graph, rows: str, operation: Normalise) -> str:
    scaled = graph("Mul", graph("Sub", rows, operation.mean), operation.scale)
    return graph.clip(scaled, operation.low, operation.high)


def mlp(graph: Graph, rows: str, operation: Mlp) -> str:
    rows = graph("Cast", rows, to=FLOAT)
    for index, (weight, bias) in enumerate(operation.layers):
        if index:
            rows = graph(operation.activation.capitalize(), rows)
        rows = graph("Gemm", rows, weight.astype(np.float32), bias.astype(np.float32))
    return graph("Cast", rows, to=DOUBLE)


def constant(graph: Graph, rows: str, operation: Constant) -> str:
    zeros = graph("Mul", graph("Gather", rows, [0], axis=1), 0.0)
    return graph("Add", zeros, operation.values)


def table(graph: Graph, rows: str, operation: Table) -> str:
    index = graph("ReduceSum", graph("Mul", rows, operation.strides), [1], keepdims=0)
    return graph("Gather", operation.values, graph("Cast", index, to=INT64))


def tiles(graph: Graph, rows: str, operation: Tiles) -> str:
    scaled = graph(
        "Mul", graph("Sub", graph("Unsqueeze", rows, [1]), operation.low), operation.scale
    )
    # Casting rounds down, once the value is clipped to be at least 0.
    clipped = graph.clip(graph("Add", scaled, operation.offsets), 0.0, operation.counts - 1.0)
    along = graph("Mul", graph("Cast", clipped, to=INT64), operation.strides.astype(np.int64))
    index = graph("Add", graph("ReduceSum", along, [2], keepdims=0), operation.starts)
    return graph("ReduceSum", graph("Gather", operation.values, index), [1], keepdims=0)


def rbf(graph: Graph, rows: str, operation: RadialBasis) -> str:
    inside = graph("Unsqueeze", graph.clip(rows, operation.low, operation.high), [1])
    distances = graph("Mul", graph("Sub", inside, operation.centres), operation.sharpness)
    logs = graph("Mul", graph("ReduceSumSquare", distances, axes=[2], keepdims=0), -0.5)
    return graph("MatMul", graph("Softmax", logs, axis=1), operation.values)
