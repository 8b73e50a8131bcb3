"""The built-in operations that are not traced. Each maps a batch of doubles to another.

Networks run in float32, on the runtime's own kernels. A sparse table's rows vary in length.
"""

import numpy as np

from rlapps.policy.encoders import Encoders, ImageEncoder, SetEncoder
from rlapps.policy.linear import SparseTable
from rlapps.policy.onnx_graph import DOUBLE, FLOAT, INT64, Graph
from rlapps.policy.operations import Cnn, Mlp


def mlp(graph: Graph, rows: str, operation: Mlp) -> str:
    rows = graph("Cast", rows, to=FLOAT)
    for index, (weight, bias) in enumerate(operation.layers):
        if index:
            rows = graph(operation.activation.capitalize(), rows)
        rows = graph("Gemm", rows, weight.astype(np.float32), bias.astype(np.float32))
    return graph("Cast", rows, to=DOUBLE)


def sparse_table(graph: Graph, rows: str, operation: SparseTable) -> str:
    """Each row reads a window of pairs, and puts those of other states in a column to spare."""
    pairs = operation.pairs
    state = graph("Cast", rows, to=INT64)
    places = graph(
        "Add", graph("Gather", pairs.offsets, state), np.arange(np.diff(pairs.offsets).max())
    )
    own = graph("Less", places, graph("Gather", pairs.offsets[1:], state))
    places = graph("Where", own, places, len(pairs.actions))
    actions = graph("Gather", np.append(pairs.actions, pairs.action_count), places)
    values = graph("Gather", np.append(operation.values, 0.0), places)
    zeros = graph("Mul", rows, np.zeros(pairs.action_count + 1))
    return graph.columns(graph("ScatterElements", zeros, actions, values, axis=1), 0, -1)


def cnn(graph: Graph, rows: str, operation: Cnn) -> str:
    values = graph(
        "Reshape",
        graph("Cast", graph("Mul", rows, operation.scale), to=FLOAT),
        [-1, *operation.shape],
    )
    sides = operation.shape[1:3] if operation.channels_last else operation.shape[2:]
    if operation.channels_last:
        values = graph("Transpose", values, perm=[0, 1, 4, 2, 3])
    values = graph("Reshape", values, [0, -1, *sides])
    for weight, bias, stride in operation.layers:
        values = graph("Relu", graph("Conv", values, weight, bias, strides=[stride, stride]))
    return graph("Cast", graph("Flatten", values), to=DOUBLE)


def encoders(graph: Graph, rows: str, operation: Encoders) -> str:
    rest, features = graph.columns(rows, operation.end), []
    for part, place in operation.parts:
        own, shared = graph.columns(rows, place.start, place.stop), graph.constant(part.bias[None])
        if len(part.context):
            shared = graph("Gemm", graph("Cast", rest, to=FLOAT), part.context, shared)
        if isinstance(part, ImageEncoder):
            values = graph("Cast", cnn(graph, own, part.cnn), to=FLOAT)
            values = graph("Relu", graph("Gemm", values, part.weight, shared))
        else:
            values = _pooled(graph, graph("Cast", own, to=FLOAT), shared, part)
        features.append(graph("Cast", values, to=DOUBLE))
    return graph("Concat", *features, rest, axis=1)


def _pooled(graph: Graph, rows: str, shared: str, part: SetEncoder) -> str:
    slots, one = graph("Reshape", rows, [-1, *part.shape]), np.float32(1)
    filled, values = graph("Slice", slots, [0], [1], [3]), graph("Slice", slots, [1], [2**62], [3])
    values = graph("Add", graph("MatMul", values, part.weight), graph("Unsqueeze", shared, [1, 2]))
    values = graph("Add", graph("MatMul", graph("Relu", values), part.weight0), part.bias0)
    values = graph("Mul", graph("Relu", values), filled)
    count, total = (graph("ReduceSum", each, [2], keepdims=0) for each in (filled, values))
    most = graph("ReduceMax", values, axes=[2], keepdims=0)
    mean = graph("Div", total, graph("Max", count, one))
    pooled = graph("Concat", most, mean, graph("Log", graph("Add", count, one)), axis=2)
    return graph("Flatten", pooled)
