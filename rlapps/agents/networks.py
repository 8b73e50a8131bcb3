"""A learner's networks by name, and the pair of critics that several agents have."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.agents.learner import require_memory
from rlapps.envs.state import State, nested, part
from rlapps.nn.architecture import Architecture
from rlapps.nn.backends import new_network
from rlapps.nn.network import Network
from rlapps.nn.sequences import paired
from rlapps.spaces import Float32Array, Floats


class Networks:
    """They learn from batches of so many `rows`. Their names are their keys in a checkpoint."""

    def __init__(self, rng: np.random.Generator, backend: str, device: str, rows: int) -> None:
        self.rng, self.backend, self.device, self.rows = rng, backend, device, rows
        self.named: dict[str, Network] = {}

    def add(self, name: str, shape: Architecture, noisy: bool = False, batches: int = 1) -> Network:
        """With an LSTM, it learns from `Sequences`."""
        rows = batches * self.rows
        size = 8 * shape.training_bytes(rows)  # An agent has up to six, and checkpoints them.
        require_memory(size, "The networks", "Lower net_arch or batch_size.")
        network = new_network(shape, self.rng, self.backend, self.device, rows, noisy)
        if shape.lstm_size:
            from rlapps.nn.torch_sequences import SequenceNetwork  # Importing torch takes a second.

            network = SequenceNetwork(shape, network.optimiser, 0, noisy)
        self.named[name] = network
        return network

    @property
    def untrained(self) -> bool:
        return not any(network.optimiser.adam.updates[0] for network in self.named.values())

    def state(self) -> State:
        state: State = {}
        for name, network in self.named.items():
            state |= nested(name, network.state())
        return state

    def restore(self, state: State) -> None:
        for name, network in self.named.items():
            network.restore(part(name, state))


class TwinCritics:
    """Two Q-networks, each with a target. The lower is trusted (Fujimoto et al., 2018)."""

    def __init__(
        self, networks: Networks, like: Architecture, width: int, batches: int = 1, outputs: int = 1
    ) -> None:
        shape = replace(like, outputs=outputs, extra=width)
        self.online = [networks.add(f"critic{i}", shape, batches=batches) for i in range(2)]
        self.targets = [networks.add(f"target{i}", shape) for i in range(2)]
        self.polyak_update(1.0)

    def polyak_update(self, tau: float) -> None:
        for target, critic in zip(self.targets, self.online, strict=True):
            target.polyak_update(critic, tau)

    def min_target(self, inputs: Any, actions: Any) -> Any:
        pairs = paired(inputs, actions)
        return np.minimum(*(target.forward(pairs)[:, 0] for target in self.targets))

    def loss_gradients(self, values: Float32Array, targets: Floats) -> tuple[Any, Floats]:
        """Of (Q - target)^2 / 2, at a critic's outputs; and its errors."""
        errors: Floats = values[:, 0] - targets
        return errors[:, None], errors

    def learn(
        self, inputs: Any, actions: Any, targets: Floats, weights: Floats, learning_rate: float
    ) -> Floats:
        """A step of each on the weighted sum of the rows' losses. It gives the last's errors."""
        pairs = paired(inputs, actions)
        for critic in self.online:
            gradients, errors = self.loss_gradients(critic.forward(pairs, training=True), targets)
            critic.learn(gradients * weights[:, None], learning_rate)
        return errors

    def action_gradient(self, inputs: Any, actions: Float32Array) -> Float32Array:
        """The gradient of the trusted value at the actions."""
        pairs, (first, second) = paired(inputs, actions), self.online
        lower = first.forward(pairs, training=True) <= second.forward(pairs, training=True)
        return first.input_gradient(lower) + second.input_gradient(~lower)

    def actor_deltas(self, inputs: Any, actions: Float32Array) -> Float32Array:
        """The gradient of -mean(Q1) at the outputs whose tanh is `actions`."""
        values = self.online[0].forward(paired(inputs, actions), training=True)
        by_action = self.online[0].input_gradient(np.ones_like(values))
        result: Float32Array = -by_action * (1 - actions**2) / len(inputs)
        return result
