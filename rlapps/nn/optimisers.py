"""Steps on a flat array of parameters, as kernels."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.compiled.jit import vector_kernel
from rlapps.spaces import Float32Array, Integers

f32 = np.float32
ADAM_BETAS = (0.9, 0.999)


class Adam(NamedTuple):
    parameters: Float32Array
    gradients: Float32Array
    first_moments: Float32Array
    second_moments: Float32Array
    updates: Integers


def new_adam(size: int) -> Adam:
    """Flat parameters, gradients and Adam's moments, all zero."""
    parameters, gradients, first, second = (np.zeros(size, f32) for _ in range(4))
    return Adam(parameters, gradients, first, second, np.zeros(1, np.int64))


@vector_kernel
def adam_step(adam: Adam, learning_rate: float, max_norm: float, epsilon: float) -> None:
    """Clip the gradient's norm, then take a step of Adam (Kingma and Ba, 2015), as torch does."""
    parameters, gradients, first, second, updates = adam
    squares = f32(0)
    for i in range(len(gradients)):
        squares += gradients[i] * gradients[i]
    shrink = f32(min(1.0, max_norm / (math.sqrt(squares) + 1e-6)))
    updates[0] += 1
    size = f32(learning_rate / (1 - ADAM_BETAS[0] ** updates[0]))
    unbias = f32(1 / math.sqrt(1 - ADAM_BETAS[1] ** updates[0]))
    for i in range(len(gradients)):
        gradient = gradients[i] * shrink
        mean = first[i] + f32(1 - ADAM_BETAS[0]) * (gradient - first[i])
        square = second[i] + f32(1 - ADAM_BETAS[1]) * (gradient * gradient - second[i])
        # A dead unit's moments would decay into subnormal numbers, which CPUs are slow on.
        first[i] = f32(0) if abs(mean) < f32(1e-30) else mean
        second[i] = f32(0) if square < f32(1e-30) else square
        parameters[i] -= size * mean / (np.sqrt(square) * unbias + f32(epsilon))


@vector_kernel
def polyak_update(target: Float32Array, source: Float32Array, tau: float) -> None:
    kept, taken = f32(1 - tau), f32(tau)
    for i in range(len(target)):
        target[i] = kept * target[i] + taken * source[i]
