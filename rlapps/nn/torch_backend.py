"""The backend for images, memory, large networks and GPUs. Its weights stay on the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast
from zlib import crc32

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
from rlapps.nn.parts import Image
from rlapps.spaces import Float32Array


class TorchNetwork(Network):
    def __init__(self, shape: Architecture, optimiser: Optimiser, start: int, noisy: bool) -> None:
        super().__init__(shape, optimiser, start, noisy)
        self._end, self._first_extra = start + shape.size, shape.inputs
        self._buffers: list[tuple[slice, Tensor]] = []  # Such as a batch norm's new statistics.
        # For a head on its torso: the last inputs, the count of updates then, and the features.
        self.latest: tuple[Any, int, Tensor] | None = None

    def _features(self, inputs: Any, weights: torch_layers.Weights, training: bool) -> Tensor:
        shape, given = self.shape, self.optimiser.asarray(inputs)
        updates = int(self.optimiser.adam.updates[0])
        if shape.extractor and training and not self.frozen:
            # From what a checkpoint holds, and other for each network of an agent.
            seed = crc32(self.optimiser.numpy(self.means[-8:]).tobytes(), updates)
            features, self._buffers = shape.extractor.train(
                weights["onnx"]["weights"], *torch_layers.unpacked(shape, given), seed
            )
        else:
            features = torch_layers.torso(shape, weights, given)
        self.latest = inputs, updates, features
        return cast(Tensor, features)

    def run(self, inputs: Any, training: bool, *recurrence: Tensor) -> tuple[Float32Array, Any]:
        shape, first = self.shape, self._first_extra
        self._flat = self.weights.detach().requires_grad_(training)
        weights = shape.named(self._flat.split(shape.lengths))
        extra = self.optimiser.asarray(inputs[:, first : first + shape.extra])
        self._extra = extra.float().requires_grad_(training and bool(shape.extra))
        self._outputs, lstm_state = torch_layers.head(
            shape, weights, self._features(inputs, weights, training), self._extra, *recurrence
        )
        return self.optimiser.numpy(self._outputs), lstm_state

    def forward(self, inputs: Any, training: bool = False) -> Float32Array:
        return self.run(inputs, training)[0]

    def recur(self, inputs: Any, lstm_state: Float32Array) -> tuple[Float32Array, Float32Array]:
        outputs, next_state = self.run(inputs, False, self.optimiser.asarray(lstm_state))
        return outputs, self.optimiser.numpy(next_state)

    def backward(self, deltas: Any) -> None:
        self.backward_together([self], [deltas])

    @staticmethod
    def backward_together(networks: Sequence["TorchNetwork"], deltas: Sequence[Any]) -> None:
        """In one pass, so that a shared torso gets the sum of its heads' gradients."""
        outputs, flats = zip(*((each._outputs, each._flat) for each in networks), strict=True)
        given = [networks[0].optimiser.asarray(each).float() for each in deltas]
        gradients = torch.autograd.grad(outputs, flats, given)
        for network, gradient in zip(networks, gradients, strict=True):
            network.gradients[:] = gradient
            for place, values in network._buffers:
                network.means[place] = values

    def input_gradient(self, deltas: Any) -> Float32Array:
        given = self.optimiser.asarray(deltas).float()
        return self.optimiser.numpy(torch.autograd.grad(self._outputs, self._extra, given)[0])

    def with_head(self, shape: Architecture) -> Network:
        return _Head(shape, self)

    def polyak_update(self, source: Network, tau: float = 1.0) -> None:
        self.means[:] = source.means if tau == 1 else self.means + tau * (source.means - self.means)

    def for_acting(self) -> Network:
        if not self.shape.is_plain:
            return self
        return FusedOptimiser(self.optimiser.numpy(self.weights), 0.0).network(self.shape)

    @contextmanager
    def threads(self) -> Iterator[None]:
        """A small LSTM is many tiny operations, on which threads only wait for each other."""
        shape, usual = self.shape, torch.get_num_threads()
        images = shape.image or shape.pixels or any(isinstance(p, Image) for p in shape.parts)
        small = not images and shape.size < 200_000
        torch.set_num_threads(1 if small else usual)
        try:
            yield
        finally:
            torch.set_num_threads(usual)


class _Head(TorchNetwork):
    """Layers on another network's torso. By themselves they learn without changing that."""

    def __init__(self, shape: Architecture, owner: TorchNetwork) -> None:
        super().__init__(shape, owner.optimiser, owner._end, False)
        self.owner, self._first_extra = owner, owner.shape.inputs

    def _features(self, inputs: Any, weights: torch_layers.Weights, training: bool) -> Tensor:
        """The owner's own, if it has just run on these same inputs."""
        owner, updates = self.owner, self.optimiser.adam.updates[0]
        latest, owner.latest = owner.latest, None
        if latest and latest[0] is inputs and latest[1] == updates:
            return latest[2]
        theirs = owner.shape.named(owner.weights.split(owner.shape.lengths))
        return torch_layers.torso(owner.shape, theirs, self.optimiser.asarray(inputs))

    def for_acting(self) -> Network:
        return self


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
                TorchNetwork.backward_together(pair, deltas[:2])
                self.adam.gradients[end:] = self.asarray(deltas[2])
                self.step(epochs.learning_rate, epochs.max_norm)
