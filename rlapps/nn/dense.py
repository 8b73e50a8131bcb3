"""Small dense networks without torch: one flat float32 buffer, and fused loops.

On networks this small, torch spends most of an update on dispatch and on its graph.
"""

from typing import NamedTuple

import numpy as np

from rlapps.compiled.jit import array_kernel, vector_kernel
from rlapps.compiled.rows import copy_row
from rlapps.nn.architecture import Architecture
from rlapps.nn.matmul import matmul
from rlapps.spaces import Float32Array, Integers

f32 = np.float32


class Dense(NamedTuple):
    """Each layer's weights (inputs by outputs) and then its biases, with room to run a batch."""

    sizes: Integers
    relu: bool
    parameters: Float32Array
    gradients: Float32Array
    outputs: Float32Array  # By layer; each row holds a batch, flattened.
    deltas: Float32Array


def new_dense(
    shape: Architecture, parameters: Float32Array, gradients: Float32Array, rows: int
) -> Dense:
    """A network over those flat arrays, with room for a batch of so many `rows`."""
    sizes = shape.dense_sizes
    room = np.zeros((2, len(sizes) - 1, rows * max(sizes[1:])), f32)
    return Dense(np.array(sizes), shape.relu, parameters, gradients, room[0], room[1])


@vector_kernel
def _add_bias(values: Float32Array, bias: Float32Array) -> None:
    for row in range(values.shape[0]):
        for unit in range(values.shape[1]):
            values[row, unit] += bias[unit]


@vector_kernel
def activate(values: Float32Array, relu: bool) -> None:
    if relu:
        for i in range(len(values)):
            values[i] = f32(0) if values[i] < 0 else values[i]
        return
    for i in range(len(values)):
        # Lambert's continued fraction for tanh, to eleven terms: within 1e-6, and it vectorises.
        x = f32(7.6) if values[i] > f32(7.6) else values[i]
        x = f32(-7.6) if x < f32(-7.6) else x
        s = x * x
        top = (((s + f32(2145)) * s + f32(675675)) * s + f32(64324260)) * s + f32(1964187225)
        bottom = ((f32(66) * s + f32(45045)) * s + f32(7567560)) * s + f32(413513100)
        bottom = (bottom * s + f32(6547290750)) * s + f32(13749310575)
        values[i] = x * (top * s + f32(13749310575)) / bottom


@vector_kernel
def _through_activation(deltas: Float32Array, outputs: Float32Array, relu: bool) -> None:
    if relu:
        for i in range(len(deltas)):
            deltas[i] = deltas[i] if outputs[i] > 0 else f32(0)
    else:
        for i in range(len(deltas)):
            deltas[i] *= f32(1) - outputs[i] * outputs[i]


@vector_kernel
def _column_sums(values: Float32Array, sums: Float32Array) -> None:
    for unit in range(len(sums)):
        sums[unit] = 0
    for row in range(values.shape[0]):
        for unit in range(values.shape[1]):
            sums[unit] += values[row, unit]


@array_kernel
def _batch(room: Float32Array, sizes: Integers, layer: int, rows: int) -> Float32Array:
    return room[layer, : rows * sizes[layer + 1]].reshape(rows, sizes[layer + 1])


@array_kernel
def forward(net: Dense, inputs: Float32Array) -> Float32Array:
    """The outputs for a batch. They live in the network, until its next batch."""
    start, last = 0, len(net.sizes) - 2
    for layer in range(last + 1):
        fan_in, fan_out = net.sizes[layer], net.sizes[layer + 1]
        middle = start + fan_in * fan_out
        outputs = _batch(net.outputs, net.sizes, layer, len(inputs))
        matmul(inputs, net.parameters[start:middle].reshape(fan_in, fan_out), outputs)
        _add_bias(outputs, net.parameters[middle : middle + fan_out])
        if layer < last:
            activate(outputs.ravel(), net.relu)
        inputs, start = outputs, middle + fan_out
    return inputs


@array_kernel
def output_deltas(net: Dense, rows: int) -> Float32Array:
    """Where to write the loss's gradient at the outputs, before `backward`."""
    return _batch(net.deltas, net.sizes, len(net.sizes) - 2, rows)


@array_kernel
def backward(net: Dense, inputs: Float32Array, wanted: int) -> Float32Array:
    """For the batch that `forward` last saw, set the weights' gradients.

    If `wanted` is above 0, leave them alone, and return the gradient at so many last inputs.
    """
    end, rows = len(net.parameters), len(inputs)
    at_inputs = np.empty((rows, wanted), np.float32)
    for layer in range(len(net.sizes) - 2, -1, -1):
        fan_in, fan_out = net.sizes[layer], net.sizes[layer + 1]
        middle = end - fan_out
        start = middle - fan_in * fan_out
        weights = net.parameters[start:middle].reshape(fan_in, fan_out)
        deltas = _batch(net.deltas, net.sizes, layer, rows)
        below = _batch(net.outputs, net.sizes, layer - 1, rows) if layer else inputs
        if not wanted:
            matmul(below.T, deltas, net.gradients[start:middle].reshape(fan_in, fan_out))
            _column_sums(deltas, net.gradients[middle:end])
        if layer:
            earlier = _batch(net.deltas, net.sizes, layer - 1, rows)
            matmul(deltas, weights.T, earlier)
            _through_activation(earlier.ravel(), below.ravel(), net.relu)
        elif wanted:
            matmul(deltas, weights[fan_in - wanted :].T, at_inputs)
        end = start
    return at_inputs


@array_kernel
def backward_from(
    net: Dense, inputs: Float32Array, deltas: Float32Array, wanted: int
) -> Float32Array:
    """Backpropagate the loss's gradient at the outputs, after `forward` on the same inputs."""
    copy_row(deltas.ravel(), output_deltas(net, len(inputs)).ravel())
    return backward(net, inputs, wanted)
