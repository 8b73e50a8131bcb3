"""The torch backend of a Network. Its weights stay on the device."""

from typing import Any

import numpy as np
import torch

from rlapps.nn import torch_layers
from rlapps.nn.architecture import Architecture
from rlapps.nn.network import Network
from rlapps.spaces import Float32Array


class TorchNetwork(Network):
    def __init__(
        self, shape: Architecture, rng: np.random.Generator, noisy: bool, device: str
    ) -> None:
        self.device = torch_layers.torch_device(device)
        super().__init__(shape, rng, noisy)

    def _own(self, array: Any) -> Any:
        return torch.as_tensor(array, device=self.device)

    def numpy(self, array: Any) -> Float32Array:
        result: Float32Array = array.detach().cpu().numpy()
        return result

    def forward(self, inputs: Any, learning: bool = False) -> Float32Array:
        self._flat, given = self.weights.detach().requires_grad_(learning), self._own(inputs)
        self._extra = given[:, self.shape.inputs :].float().requires_grad_(learning)
        if self.shape.extra:
            given = torch.cat([given[:, : self.shape.inputs].float(), self._extra], dim=1)
        self._outputs, _ = torch_layers.run(self.shape, self._flat, given)
        return self.numpy(self._outputs)

    def _gradient_at(self, tensor: torch.Tensor, deltas: Any) -> torch.Tensor:
        return torch.autograd.grad(self._outputs, tensor, self._own(deltas).float())[0]

    def backward(self, deltas: Any) -> None:
        self.adam.gradients[: self.size] = self._gradient_at(self._flat, deltas)

    def extra_gradient(self, deltas: Any) -> Float32Array:
        return self.numpy(self._gradient_at(self._extra, deltas))

    def _adam_step(self, rate: float, max_norm: float) -> None:
        parameters, gradients, first, second, updates = self.adam
        torch_layers.adam_step(
            parameters, gradients, (first, second), updates[0], rate, max_norm, 1e-8
        )
        updates += 1
