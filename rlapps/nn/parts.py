"""The parts of an observation that have layers of their own, before the dense ones."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Float32Array

# Filters, size and stride. The first is from Mnih et al. (2015).
_FOR_SCREENS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_FOR_BOARDS = ((16, 3, 1), (32, 3, 1))
_IMAGE_FEATURES, _ENTITY_FEATURES = 128, 64

Shapes = dict[str, tuple[int, ...]]


def _joining(own: int, rest: int, features: int) -> Shapes:
    """A layer that sees a part's own values together with the numbers that are in no part."""
    return {"weight": (features, own), "bias": (features,), "context": (features, rest)}


@dataclass(frozen=True)
class Image:
    frames: int
    height: int
    width: int
    channels: int
    channels_last: bool
    scale: float  # Brings pixels to about 1.

    features = _IMAGE_FEATURES  # Beside other parts.

    @property
    def shape(self) -> tuple[int, ...]:
        sides = (self.height, self.width)
        return (
            self.frames,
            *((*sides, self.channels) if self.channels_last else (self.channels, *sides)),
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def convolutions(self) -> tuple[tuple[int, int, int], ...]:
        return _FOR_SCREENS if min(self.height, self.width) >= 36 else _FOR_BOARDS

    @property
    def config(self) -> dict[str, Any]:
        config = {"shape": self.shape, "channels_last": self.channels_last, "scale": self.scale}
        return config | {"strides": [stride for _, _, stride in self.convolutions]}

    def convolved(self) -> tuple[Shapes, int]:
        """The arrays of its convolutions, and how many numbers those give."""
        shapes: Shapes = {}
        channels, sides = self.frames * self.channels, [self.height, self.width]
        for i, (filters, size, stride) in enumerate(self.convolutions):
            shapes |= {f"weight{i}": (filters, channels, size, size), f"bias{i}": (filters,)}
            channels, sides = filters, [(side - size) // stride + 1 for side in sides]
        return shapes, channels * math.prod(sides)

    def arrays(self, rest: int) -> Shapes:
        shapes, width = self.convolved()
        return shapes | _joining(width, rest, self.features)


@dataclass(frozen=True)
class EntitySet:
    """In each frame, `slots` of `width` columns: 1 if it is filled, and then an entity's."""

    frames: int
    slots: int
    width: int

    @property
    def size(self) -> int:
        return self.frames * self.slots * self.width

    @property
    def features(self) -> int:
        return self.frames * (2 * _ENTITY_FEATURES + 1)

    @property
    def config(self) -> dict[str, Any]:
        return {"shape": (self.frames, self.slots, self.width)}

    def arrays(self, rest: int) -> Shapes:
        second = {"weight0": (_ENTITY_FEATURES, _ENTITY_FEATURES), "bias0": (_ENTITY_FEATURES,)}
        return _joining(self.width - 1, rest, _ENTITY_FEATURES) | second


class Extractor(Protocol):
    """The user's own module. It has `size` weights, its buffers among them, in a flat array."""

    size: int
    features: int

    def first_weights(self, rng: np.random.Generator) -> Float32Array: ...

    def run(self, weights: Any, pixels: Any, numbers: Any) -> Any:
        """The features, in eval mode. All of these are torch's tensors."""

    def train(self, weights: Any, pixels: Any, numbers: Any, seed: int) -> tuple[Any, Any]:
        """The features in training mode; and pairs of a slice of the weights and its new values."""

    def stage(self, weights: Float32Array) -> Stage: ...

    def weights_of(self, policy: Policy) -> Float32Array:
        """Those of a policy that has the same module. It raises UserError for any other."""
