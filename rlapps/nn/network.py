"""A network with its optimiser, on either backend, behind numpy arrays.

An off-policy agent works out its loss's gradient at the outputs, and hands it to `backward`. So
each agent is written once, for the fused backend and for torch.
"""

import math
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from rlapps.compiled.jit import compiled
from rlapps.envs.state import State
from rlapps.errors import UserError
from rlapps.nn import dense
from rlapps.nn.architecture import Architecture
from rlapps.nn.representation import take_representation
from rlapps.policy.runtime import Policy
from rlapps.spaces import Float32Array

# Above this many multiplications a batch, torch's threads gain more than its overhead costs.
_FUSED_LIMIT = 200_000_000
_NOISE_START = 0.5


def is_fused(choice: str, device: str, shape: Architecture, rows: int) -> bool:
    possible = device == "cpu" and shape.is_plain
    if choice == "fused" and not possible:
        raise UserError("update=fused is only for an MLP on a CPU. Leave it out.")
    return choice == "fused" or (
        choice == "auto" and possible and shape.size * rows <= _FUSED_LIMIT
    )


class Network(ABC):
    """If `noisy`, its dense layers have learned noise (Fortunato et al., 2018)."""

    def __init__(self, shape: Architecture, rng: np.random.Generator, noisy: bool) -> None:
        self.shape, self.size = shape, shape.size
        self.frozen = 0  # How many of the first weights never change.
        layers = shape.shapes["mlp"].values()
        self.noisy_size = sum(map(math.prod, layers)) if noisy else 0
        start = dense.new_adam(self.size + self.noisy_size)
        shape.initialise(start.parameters[: self.size], rng, None)
        if noisy:
            fans = np.repeat(shape.dense_sizes[:-1], 2)
            start.parameters[self.size :] = np.repeat(
                _NOISE_START / np.sqrt(fans), [math.prod(s) for s in layers]
            )
        self.adam: Any = dense.Adam._make([*map(self._own, start[:4]), start.updates])
        self.noise = self._own(np.zeros(self.noisy_size, np.float32))
        self.means = self.adam.parameters[: self.size]
        # What `forward` uses: the means, plus any noise.
        self.weights: Any = self._own(start.parameters[: self.size].copy()) if noisy else self.means

    @abstractmethod
    def _own(self, array: Any) -> Any:
        """The backend's array for a numpy one."""

    @abstractmethod
    def numpy(self, array: Any) -> Float32Array: ...

    @abstractmethod
    def forward(self, inputs: Any, learning: bool = False) -> Float32Array:
        """The outputs, which hold only until the next call."""

    @abstractmethod
    def backward(self, deltas: Any) -> None:
        """Set the gradients, given the loss's gradient at the last outputs."""

    @abstractmethod
    def extra_gradient(self, deltas: Any) -> Float32Array:
        """The loss's gradient at the `extra` inputs instead."""

    @abstractmethod
    def _adam_step(self, rate: float, max_norm: float) -> None: ...

    def learn(self, deltas: Any, rate: float, max_norm: float = math.inf) -> None:
        self.backward(deltas)
        if self.frozen:
            self.adam.gradients[: self.frozen] = 0
        if self.noisy_size:
            gradients = self.adam.gradients
            gradients[self.size :] = gradients[self.size - self.noisy_size : self.size] * self.noise
        self._adam_step(rate, max_norm)

    def shake(self, rng: np.random.Generator) -> None:
        """Draw new noise: one number for each input and output of a layer, and their products."""
        pieces, sizes = [], self.shape.dense_sizes
        for fan_in, fan_out in pairwise(sizes):
            draws = rng.standard_normal(fan_in + fan_out, np.float32)
            draws = np.sign(draws) * np.sqrt(abs(draws))
            pieces += [np.outer(draws[:fan_in], draws[fan_in:]).ravel(), draws[fan_in:]]
        self.noise[:] = self._own(np.concatenate(pieces))
        self._add_noise()

    def _add_noise(self) -> None:
        if self.noisy_size:
            self.weights[:] = self.means
            self.weights[self.size - self.noisy_size :] += (
                self.adam.parameters[self.size :] * self.noise
            )

    def follow(self, other: "Network", share: float = 1.0) -> None:
        """Move a share of the way to another network's means."""
        if share == 1:
            self.means[:] = other.means
        else:
            self.means += share * (other.means - self.means)

    def load(self, policy: Policy) -> None:
        """Take the weights of a policy that has this same network."""
        flat = np.zeros(self.size, np.float32)
        self.shape.load(flat, policy)
        self.means[:] = self._own(flat)
        self._add_noise()

    def freeze(self, policy: Policy) -> None:
        """Take a policy's hidden layers for good. They get no noise either."""
        flat = self.numpy(self.means).copy()
        self.frozen = take_representation(self.shape, flat, policy)
        self.means[:] = self._own(flat)
        if self.noisy_size:
            self.adam.parameters[self.size : self.frozen + self.noisy_size] = 0
        self._add_noise()

    def _kept(self) -> dict[str, Any]:
        names = ("parameters", "first_moments", "second_moments")
        return {name: getattr(self.adam, name) for name in names} | {"noise": self.noise}

    def state(self) -> State:
        return {name: self.numpy(v) for name, v in self._kept().items()} | {
            "updates": self.adam.updates
        }

    def restore(self, state: State) -> None:
        for name, array in self._kept().items():
            array[:] = self._own(state[name])
        self.adam.updates[:] = state["updates"]
        self._add_noise()


class FusedNetwork(Network):
    def __init__(
        self, shape: Architecture, rng: np.random.Generator, noisy: bool, rows: int
    ) -> None:
        super().__init__(shape, rng, noisy)
        self.net = dense.new_dense(shape, self.weights, self.adam.gradients[: self.size], rows)
        self._forward, self._backward = compiled(dense.forward), compiled(dense.backward_from)

    def _own(self, array: Any) -> Any:
        return array

    def numpy(self, array: Any) -> Float32Array:
        return np.asarray(array)

    def forward(self, inputs: Any, learning: bool = False) -> Float32Array:
        self._inputs = np.ascontiguousarray(inputs, np.float32)
        outputs: Float32Array = self._forward(self.net, self._inputs)
        return outputs

    def backward(self, deltas: Any) -> None:
        self._backward(self.net, self._inputs, np.ascontiguousarray(deltas, np.float32), 0)

    def extra_gradient(self, deltas: Any) -> Float32Array:
        given = np.ascontiguousarray(deltas, np.float32)
        gradient: Float32Array = self._backward(self.net, self._inputs, given, self.shape.extra)
        return gradient

    def _adam_step(self, rate: float, max_norm: float) -> None:
        compiled(dense.adam_step)(self.adam, rate, max_norm, 1e-8)

    def follow(self, other: Network, share: float = 1.0) -> None:
        compiled(dense.blend)(self.means, other.means, share)


def new_network(
    shape: Architecture,
    rng: np.random.Generator,
    choice: str,
    device: str,
    rows: int,
    noisy: bool = False,
) -> Network:
    if is_fused(choice, device, shape, rows):
        return FusedNetwork(shape, rng, noisy, rows)
    from rlapps.nn.torch_network import TorchNetwork

    return TorchNetwork(shape, rng, noisy, device)
