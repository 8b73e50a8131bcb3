"""The backend for small MLPs on a CPU: the kernels of `dense`, on numpy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlapps.compiled.jit import array_kernel, compiled
from rlapps.nn import dense
from rlapps.nn.architecture import Architecture
from rlapps.nn.dense import Dense, backward, forward, output_deltas
from rlapps.nn.network import Epochs, Network, Optimiser
from rlapps.nn.optimisers import Adam, adam_step, polyak_update
from rlapps.spaces import Float32Array, Integers


class FusedNetwork(Network):
    def __init__(self, shape: Architecture, optimiser: Optimiser, start: int, noisy: bool) -> None:
        super().__init__(shape, optimiser, start, noisy)
        self._forward, self._backward = compiled(forward), compiled(dense.backward_from)
        self._width, self._rows = shape.dense_sizes[0], 0

    def with_room(self, rows: int) -> Dense:
        if rows > self._rows:
            self._net = dense.new_dense(self.shape, self.weights, self.gradients, rows)
            self._rows = rows
        return self._net

    def forward(self, inputs: Any, training: bool = False) -> Float32Array:
        if inputs.shape[1] > self._width:
            inputs = inputs[:, : self._width]
        self._inputs = np.ascontiguousarray(inputs, np.float32)
        net = self._net if len(inputs) <= self._rows else self.with_room(len(inputs))
        outputs: Float32Array = self._forward(net, self._inputs)
        return outputs

    def backward(self, deltas: Any) -> None:
        self._backward(self._net, self._inputs, np.ascontiguousarray(deltas, np.float32), 0)

    def input_gradient(self, deltas: Any) -> Float32Array:
        given = np.ascontiguousarray(deltas, np.float32)
        gradient: Float32Array = self._backward(self._net, self._inputs, given, self.shape.extra)
        return gradient

    def polyak_update(self, source: Network, tau: float = 1.0) -> None:
        compiled(polyak_update)(self.means, source.means, tau)


@array_kernel
def _gather(inputs: Float32Array, rows: Integers, width: int) -> Float32Array:
    batch = np.empty((len(rows), width), np.float32)
    for i in range(len(rows)):
        for j in range(width):
            batch[i, j] = inputs[rows[i], j]
    return batch


@array_kernel
def _minimise(
    loss: Callable[..., None],
    targets: Any,
    actor: Dense,
    critic: Dense,
    rest: tuple[Float32Array, Float32Array],
    adam: Adam,
    epsilon: float,
    epochs: Epochs,
) -> None:
    """Compiled whole: on the smallest networks, calls from Python would add a third."""
    inputs, orders, batch_size = epochs.inputs, epochs.orders, epochs.batch_size
    for epoch in range(len(orders)):
        for start in range(0, orders.shape[1], batch_size):
            rows = orders[epoch, start : start + batch_size]
            actor_inputs = critic_inputs = _gather(inputs, rows, actor.sizes[0])
            if critic.sizes[0] > actor.sizes[0]:  # A central critic sees more than the actor.
                critic_inputs = _gather(inputs, rows, critic.sizes[0])
            outputs = forward(actor, actor_inputs), forward(critic, critic_inputs), rest[0]
            deltas = output_deltas(actor, len(rows)), output_deltas(critic, len(rows)), rest[1]
            loss(targets, rows, outputs, deltas)
            backward(actor, actor_inputs, 0)
            backward(critic, critic_inputs, 0)
            adam_step(adam, epochs.learning_rate, epochs.max_norm, epsilon)


class FusedOptimiser(Optimiser):
    def asarray(self, array: Any) -> Any:
        return array

    def numpy(self, array: Any) -> Float32Array:
        return np.asarray(array)

    def network(self, shape: Architecture, start: int = 0, noisy: bool = False) -> Network:
        return FusedNetwork(shape, self, start, noisy)

    def step(self, learning_rate: float, max_norm: float) -> None:
        compiled(adam_step)(self.trainable, learning_rate, max_norm, self.epsilon)

    def minimise(self, loss: Callable[..., None], targets: Any, pair: Any, epochs: Epochs) -> None:
        actor, critic = (network.with_room(epochs.batch_size) for network in pair)
        end = len(actor.parameters) + len(critic.parameters)
        rest = self.adam.parameters[end:], self.adam.gradients[end:]
        compiled(_minimise, loss)(
            targets, actor, critic, rest, self.trainable, self.epsilon, epochs
        )
