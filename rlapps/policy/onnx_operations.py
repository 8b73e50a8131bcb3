"""The built-in operations as ONNX nodes. Each maps a batch of doubles to a batch of doubles."""

import numpy as np

from rlapps.policy.linear import RadialBasis, SparseTable, Table, Tiles
from rlapps.policy.onnx_graph import DOUBLE, FLOAT, INT64, Graph
from rlapps.policy.operations import ActionValues, Cnn, Constant, Mlp, Normalise, OneHot, Squash
from rlapps.policy.recurrent import FrameStack, Lstm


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


def action_values(graph: Graph, rows: str, operation: ActionValues) -> str:
    values = graph(
        "ReduceMean", graph("Reshape", rows, [0, -1, operation.quantiles]), axes=[2], keepdims=0
    )
    values = graph("Mul", values, float(operation.unit))
    if not operation.dueling:
        return values
    advantages = graph.columns(values, 0, -1)
    level = graph("Sub", graph.columns(values, -1), graph("ReduceMean", advantages, axes=[1]))
    return graph("Add", advantages, level)


def squash(graph: Graph, rows: str, operation: Squash) -> str:
    return graph("Tanh", graph.columns(rows, 0, operation.width))


# An operation with memory also takes its part of the state, and returns the next.


def frame_stack(graph: Graph, rows: str, operation: FrameStack, states: str) -> tuple[str, str]:
    flag = graph.columns(states, 0, 1)
    repeated = graph("Tile", rows, [1, operation.frames - 1])
    earlier = graph("Where", graph("Greater", flag, 0.0), graph.columns(states, 1), repeated)
    stacked = graph("Concat", earlier, rows, axis=1)
    return stacked, graph(
        "Concat", graph("Max", flag, 1.0), graph.columns(stacked, operation.width), axis=1
    )


def lstm(graph: Graph, rows: str, operation: Lstm, states: str) -> tuple[str, str]:
    size = operation.size
    both = graph("Concat", rows, graph.columns(states, 0, size), axis=1)
    sums = graph("Gemm", both, np.vstack([operation.weight, operation.recurrent]), operation.bias)
    entry, forget, candidate, leave = (
        graph("Tanh" if i == 2 else "Sigmoid", graph.columns(sums, i * size, (i + 1) * size))
        for i in range(4)
    )
    cell = graph(
        "Add", graph("Mul", forget, graph.columns(states, size)), graph("Mul", entry, candidate)
    )
    output = graph("Mul", leave, graph("Tanh", cell))
    return output, graph("Concat", output, cell, axis=1)
