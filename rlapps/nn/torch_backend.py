"""The backend for images, memory, large networks and GPUs. Its weights stay on the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from rlapps.compiled.jit import compiled
from rlapps.errors import UserError
from rlapps.nn import torch_layers
from rlapps.nn.architecture import Architecture
from rlapps.nn.fused_backend import FusedOptimiser
from rlapps.nn.network import Epochs, Network, Optimiser
from rlapps.nn.optimisers import ADAM_BETAS
from rlapps.spaces import Float32Array


class TorchNetwork(Network):
    def run(self, inputs: Any, training: bool, *recurrence: Tensor) -> tuple[Float32Array, Any]:
        shape, given = self.shape, self.optimiser.asarray(inputs)
        self._flat = self.weights.detach().requires_grad_(training)
        if shape.extra:
            self._extra = given[:, shape.inputs :].float().requires_grad_(training)
            given = torch.cat([given[:, : shape.inputs].float(), self._extra], dim=1)
        self._outputs, lstm_state = torch_layers.run(shape, self._flat, given, *recurrence)
        return self.optimiser.numpy(self._outputs), lstm_state

    def forward(self, inputs: Any, training: bool = False) -> Float32Array:
        return self.run(inputs, training)[0]

    def recur(self, inputs: Any, lstm_state: Float32Array) -> tuple[Float32Array, Float32Array]:
        outputs, next_state = self.run(inputs, False, self.optimiser.asarray(lstm_state))
        return outputs, self.optimiser.numpy(next_state)

    def _gradient_at(self, tensor: Tensor, deltas: Any) -> Tensor:
        return torch.autograd.grad(self._outputs, tensor, self.optimiser.asarray(deltas).float())[0]

    def backward(self, deltas: Any) -> None:
        self.gradients[:] = self._gradient_at(self._flat, deltas)

    def input_gradient(self, deltas: Any) -> Float32Array:
        return self.optimiser.numpy(self._gradient_at(self._extra, deltas))

    def polyak_update(self, source: Network, tau: float = 1.0) -> None:
        self.means[:] = source.means if tau == 1 else self.means + tau * (source.means - self.means)

    def for_acting(self) -> Network:
        if not self.shape.is_plain:
            return self
        return FusedOptimiser(self.optimiser.numpy(self.weights), 0.0).network(self.shape)

    @contextmanager
    def threads(self) -> Iterator[None]:
        """A small LSTM is many tiny operations, on which threads only wait for each other."""
        usual, small = torch.get_num_threads(), not self.shape.image and self.shape.size < 200_000
        torch.set_num_threads(1 if small else usual)
        try:
            yield
        finally:
            torch.set_num_threads(usual)


class TorchOptimiser(Optimiser):
    def __init__(self, parameters: Float32Array, epsilon: float, device: str) -> None:
        self.device = torch.device(device)
        if self.device.type == "cuda" and (self.device.index or 0) >= torch.cuda.device_count():
            raise UserError(
                f"torch {torch.__version__} finds no GPU for --device {device}. "
                "Install a CUDA build of torch, or leave --device out."
            )
        super().__init__(parameters, epsilon)

    def asarray(self, array: Any) -> Any:
        return torch.as_tensor(array, device=self.device)

    def numpy(self, array: Any) -> Float32Array:
        result: Float32Array = array.detach().cpu().numpy()
        return result

    def network(self, shape: Architecture, start: int = 0, noisy: bool = False) -> Network:
        return TorchNetwork(shape, self, start, noisy)

    def step(self, learning_rate: float, max_norm: float) -> None:
        arrays: Any = self.trainable
        parameters, gradients, first, second, updates = arrays
        clipped = gradients * (max_norm / (gradients.norm() + 1e-6)).clamp(max=1.0)
        adam(
            [parameters], [clipped], [first], [second], [], [torch.tensor(float(updates[0]))],
            amsgrad=False, beta1=ADAM_BETAS[0], beta2=ADAM_BETAS[1], lr=learning_rate,
            weight_decay=0.0, eps=self.epsilon, maximize=False,
        )  # fmt: skip
        updates += 1

    def minimise(self, loss: Callable[..., None], targets: Any, pair: Any, epochs: Epochs) -> None:
        arrays = epochs.inputs, epochs.episode_starts, epochs.lstm_states
        (inputs, starts, lstm_states), (actor, critic) = map(self.asarray, arrays), pair
        first_rows = np.arange(0, len(inputs), lstm_states.shape[1])[:, None]
        end, recurrent = actor.shape.size + critic.shape.size, actor.shape.lstm_size
        cuts = range(epochs.batch_size, epochs.orders.shape[1], epochs.batch_size)
        with actor.threads():
            for chosen in (part for order in epochs.orders for part in np.split(order, cuts)):
                rows = (first_rows + chosen).ravel() if recurrent else chosen
                batch, outputs = inputs[index := self.asarray(rows)], []
                for network, states in zip(pair, lstm_states, strict=True):
                    recurrence = (states[chosen], starts[index]) if recurrent else ()
                    outputs.append(network.run(batch, True, *recurrence)[0])
                outputs.append(self.numpy(self.adam.parameters[end:]))
                deltas = tuple(map(np.empty_like, outputs))
                compiled(loss)(targets, rows, tuple(outputs), deltas)
                actor.backward(deltas[0])
                critic.backward(deltas[1])
                self.adam.gradients[end:] = self.asarray(deltas[2])
                self.step(epochs.learning_rate, epochs.max_norm)
