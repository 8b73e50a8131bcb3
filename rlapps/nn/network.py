"""What agents see of a network and its optimiser: numpy arrays, whatever the backend.

An agent works out its loss's gradient at a network's outputs, its `deltas`, and hands that over.
So each agent is written once, for the fused backend and for torch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rlapps.envs.state import State
from rlapps.nn.architecture import Architecture
from rlapps.nn.optimisers import Adam, new_adam
from rlapps.nn.representation import take_representation
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Booleans, Float32Array, Integers


class Epochs(NamedTuple):
    """Passes over some inputs, which go by step and then by environment.

    An epoch is an order of rows. For an LSTM it is of environments, each with all of its steps.
    """

    inputs: Any
    orders: Integers
    batch_size: int
    episode_starts: Booleans
    lstm_states: Float32Array  # Before the first step, by network and environment.
    learning_rate: float
    max_norm: float


class Optimiser(ABC):
    """Adam on one flat array. Networks that lie in it share one clipping of the gradient."""

    def __init__(self, parameters: Float32Array, epsilon: float) -> None:
        zeros, self.epsilon = new_adam(len(parameters)), epsilon
        self.adam = Adam._make([*map(self.asarray, (parameters, *zeros[1:4])), zeros.updates])
        self.trainable = self.adam

    @abstractmethod
    def asarray(self, array: Any) -> Any:
        """The backend's array for a numpy one."""

    @abstractmethod
    def numpy(self, array: Any) -> Float32Array: ...

    @abstractmethod
    def network(self, shape: Architecture, start: int = 0, noisy: bool = False) -> "Network":
        """The network whose weights begin at `start`."""

    @abstractmethod
    def step(self, learning_rate: float, max_norm: float) -> None: ...

    @abstractmethod
    def minimise(self, loss: Callable[..., None], targets: Any, pair: Any, epochs: Epochs) -> None:
        """A step for each minibatch, on the joint loss of a `pair`: an actor and a critic.

        The kernel `loss(targets, rows, outputs, deltas)` sets the deltas. Both are triples: the
        actor's, the critic's, and those of any parameters that lie after the two.
        """

    def freeze(self, count: int) -> None:
        """Never change so many of the first parameters."""
        self.trainable = Adam._make([*(a[count:] for a in self.adam[:4]), self.adam.updates])

    def state(self) -> State:
        names = ("parameters", "first_moments", "second_moments")
        arrays = {name: self.numpy(getattr(self.adam, name)) for name in names}
        return arrays | {"updates": self.adam.updates}

    def restore(self, state: State) -> None:
        for name in ("parameters", "first_moments", "second_moments"):
            getattr(self.adam, name)[:] = self.asarray(state[name])
        self.adam.updates[:] = state["updates"]


class Network(ABC):
    """If `noisy`, its dense layers have learned noise (Fortunato et al., 2018).

    The scales of that noise are then the rest of its optimiser's parameters.
    """

    def __init__(self, shape: Architecture, optimiser: Optimiser, start: int, noisy: bool) -> None:
        self.shape, self.optimiser, end = shape, optimiser, start + shape.size
        self.means: Any = optimiser.adam.parameters[start:end]
        self.gradients: Any = optimiser.adam.gradients[start:end]
        self.scales: Any = optimiser.adam.parameters[end : None if noisy else end]
        self.noise = optimiser.asarray(np.zeros(len(self.scales), np.float32))
        self.noisy, self.frozen = noisy, 0
        # What `forward` uses: the means, plus any noise.
        self.weights: Any = optimiser.asarray(self.numpy_means().copy()) if noisy else self.means

    @abstractmethod
    def forward(self, inputs: Any, training: bool = False) -> Float32Array:
        """The outputs, which hold only until the next call. Surplus columns are ignored."""

    def recur(self, inputs: Any, lstm_state: Float32Array) -> tuple[Float32Array, Float32Array]:
        """The outputs for one step, and the LSTM's next state, which has no columns without one."""
        return self.forward(inputs), lstm_state

    @abstractmethod
    def backward(self, deltas: Any) -> None:
        """Set the gradients, given the loss's gradient at the last outputs."""

    @abstractmethod
    def input_gradient(self, deltas: Any) -> Float32Array:
        """The loss's gradient at the `extra` inputs instead."""

    @abstractmethod
    def polyak_update(self, source: "Network", tau: float = 1.0) -> None:
        """Move a share `tau` of the way to another network's means."""

    def with_head(self, shape: Architecture) -> "Network":
        """Other layers on its torso, whose weights follow its own."""
        raise NotImplementedError

    def for_acting(self) -> "Network":
        """The same function until the weights change, in the form that is quickest on few rows."""
        return self

    def threads(self) -> AbstractContextManager[object]:
        """Inside this, the backend uses as many threads as suit the network."""
        return nullcontext()

    def learn(self, deltas: Any, learning_rate: float, max_norm: float = math.inf) -> None:
        self.backward(deltas)
        if self.noisy:
            self.gradients[: self.frozen] = 0
            of_scales = self.gradients[-len(self.noise) :] * self.noise
            self.optimiser.adam.gradients[-len(self.noise) :] = of_scales
        self.optimiser.step(learning_rate, max_norm)

    def reset_noise(self, rng: np.random.Generator) -> None:
        """Factorised noise: one number for each input and output of a layer, and their products."""
        pieces = []
        for fan_in, fan_out in pairwise(self.shape.dense_sizes):
            draws = rng.standard_normal(fan_in + fan_out, np.float32)
            draws = np.sign(draws) * np.sqrt(abs(draws))
            pieces += [np.outer(draws[:fan_in], draws[fan_in:]).ravel(), draws[fan_in:]]
        self.noise[:] = self.optimiser.asarray(np.concatenate(pieces))
        self._add_noise()

    def _add_noise(self) -> None:
        if self.noisy:
            self.weights[:] = self.means
            self.weights[-len(self.noise) :] += self.scales * self.noise

    def numpy_means(self) -> Float32Array:
        return self.optimiser.numpy(self.means)

    def stages(self) -> list[Stage]:
        """The network in a policy, with no noise."""
        return self.shape.stages(self.numpy_means())

    def load(self, policy: Policy) -> None:
        """Take the weights of a policy that has this same network."""
        flat = np.zeros(self.shape.size, np.float32)
        self.shape.load(flat, policy)
        self.means[:] = self.optimiser.asarray(flat)
        self._add_noise()

    def freeze(self, policy: Policy) -> None:
        """Take a policy's hidden layers for good, with no noise. It must start its optimiser."""
        flat = self.numpy_means().copy()
        self.frozen = take_representation(self.shape, flat, policy)
        self.means[:] = self.optimiser.asarray(flat)
        self.optimiser.freeze(self.frozen)
        self.scales[: max(self.frozen + len(self.scales) - len(flat), 0)] = 0
        self._add_noise()

    def state(self) -> State:
        return self.optimiser.state() | {"noise": self.optimiser.numpy(self.noise)}

    def restore(self, state: State) -> None:
        self.optimiser.restore(state)
        self.noise[:] = self.optimiser.asarray(state["noise"])
        self._add_noise()
