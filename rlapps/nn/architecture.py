"""The shape of a network: optional convolutions, an optional LSTM, then dense layers.

All of its weights lie in one flat buffer, in that order.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Float32Array

# Filters, size and stride. The first is from Mnih et al. (2015).
_FOR_SCREENS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_FOR_BOARDS = ((16, 3, 1), (32, 3, 1))
_TOWER_OUTPUTS = 8  # Planes that a residual tower hands to the dense layers.


@dataclass(frozen=True)
class Image:
    frames: int
    height: int
    width: int
    channels: int
    channels_last: bool
    scale: float  # Brings pixels to about 1.

    @property
    def shape(self) -> tuple[int, ...]:
        sides = (self.height, self.width)
        return (
            self.frames,
            *((*sides, self.channels) if self.channels_last else (self.channels, *sides)),
        )


@dataclass(frozen=True)
class Tower:
    """Residual convolutions over a board whose planes come last. Inputs after it pass by."""

    height: int
    width: int
    planes: int
    blocks: int
    filters: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.planes

    @property
    def layers(self) -> list[tuple[int, int, int, int]]:
        inner = [(self.filters, self.filters, 3, 3)] * (2 * self.blocks)
        return [(self.filters, self.planes, 3, 3), *inner, (_TOWER_OUTPUTS, self.filters, 1, 1)]


@dataclass(frozen=True)
class Architecture:
    """A network's sizes, and where each layer lies in its flat parameters."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    relu: bool
    image: Image | None = None
    lstm_size: int = 0
    extra: int = 0  # Further inputs, such as a critic's action, for the dense layers alone.
    tower: Tower | None = None

    @property
    def is_plain(self) -> bool:
        return self.image is None and self.tower is None and not self.lstm_size

    @property
    def convolutions(self) -> tuple[tuple[int, int, int], ...]:
        if self.image is None:
            return ()
        return _FOR_SCREENS if min(self.image.height, self.image.width) >= 36 else _FOR_BOARDS

    @cached_property
    def shapes(self) -> dict[str, dict[str, tuple[int, ...]]]:
        """By operation, and by the name of its array."""
        shapes: dict[str, dict[str, tuple[int, ...]]] = {}
        width = self.inputs
        if image := self.image:
            shapes["cnn"], sides = {}, [image.height, image.width]
            channels = image.frames * image.channels
            for i, (filters, size, stride) in enumerate(self.convolutions):
                shapes["cnn"] |= {
                    f"weight{i}": (filters, channels, size, size),
                    f"bias{i}": (filters,),
                }
                channels, sides = filters, [(side - size) // stride + 1 for side in sides]
            width = channels * math.prod(sides)
        if tower := self.tower:
            shapes["residual-tower"] = {}
            for i, layer in enumerate(tower.layers):
                shapes["residual-tower"] |= {f"weight{i}": layer, f"bias{i}": layer[:1]}
            width += tower.height * tower.width * (_TOWER_OUTPUTS - tower.planes)
        if self.lstm_size:
            gates = 4 * self.lstm_size
            shapes["lstm"] = {
                "weight": (gates, width),
                "recurrent": (gates, self.lstm_size),
                "bias": (gates,),
            }
            width = self.lstm_size
        shapes["mlp"] = {}
        for i, pair in enumerate(pairwise([width + self.extra, *self.hidden, self.outputs])):
            shapes["mlp"] |= {f"weight{i}": pair, f"bias{i}": pair[1:]}
        return shapes

    @property
    def dense_sizes(self) -> list[int]:
        return [self.shapes["mlp"]["weight0"][0], *self.hidden, self.outputs]

    @cached_property
    def lengths(self) -> list[int]:
        return [math.prod(shape) for arrays in self.shapes.values() for shape in arrays.values()]

    @property
    def size(self) -> int:
        return sum(self.lengths)

    def training_bytes(self, rows: int) -> int:
        """About what its weights, Adam's arrays and a batch of so many rows take."""
        return 16 * self.size + 8 * rows * max(self.dense_sizes[1:]) * len(self.dense_sizes)

    def named(self, pieces: Any) -> dict[str, dict[str, Any]]:
        """The pieces of a flat array or tensor, split by `lengths`, in their shapes."""
        rest = iter(pieces)
        return {
            operation: {name: next(rest).reshape(shape) for name, shape in arrays.items()}
            for operation, arrays in self.shapes.items()
        }

    def unflatten(self, flat: Float32Array) -> dict[str, dict[str, Float32Array]]:
        return self.named(np.split(flat, np.cumsum(self.lengths)))

    def initialise(
        self, flat: Float32Array, rng: np.random.Generator, last_gain: float | None
    ) -> None:
        """Orthogonal (Saxe et al., 2014) with that gain at the end, or else as torch does it."""
        for operation, arrays in self.unflatten(flat).items():
            fan_in = 1
            for name, array in arrays.items():
                if array.ndim > 1:
                    fan_in = len(array) if operation == "mlp" else array[0].size
                if last_gain is None:
                    array[:] = rng.uniform(-1, 1, array.shape) / math.sqrt(fan_in)
                elif array.ndim > 1:
                    is_last = (operation, name) == ("mlp", f"weight{len(self.hidden)}")
                    gain = last_gain if is_last else 1.0 if operation == "lstm" else math.sqrt(2)
                    array[:] = gain * _orthogonal(len(array), array[0].size, rng).reshape(
                        array.shape
                    )
            if operation == "lstm":
                # Cells start out remembering for 2 to 100 steps (Tallec and Ollivier, 2018).
                entry, forget = arrays["bias"].reshape(4, -1)[:2]
                forget[:] = np.log(rng.uniform(1, 100, self.lstm_size))
                entry[:] = -forget / 2

    def stages(self, flat: Float32Array) -> list[Stage]:
        config: dict[str, dict[str, Any]] = {"mlp": {"activation": "relu" if self.relu else "tanh"}}
        if image := self.image:
            config["cnn"] = {"shape": image.shape, "channels_last": image.channels_last}
            config["cnn"] |= {"scale": image.scale, "strides": [c[2] for c in self.convolutions]}
        if self.tower:
            config["residual-tower"] = {"shape": self.tower.shape}
        layers = self.unflatten(flat)
        return [stage(id, **config.get(id, {}), **arrays) for id, arrays in layers.items()]

    def load(self, flat: Float32Array, policy: Policy) -> None:
        """Take the weights of a policy that has this same network."""
        for operation, arrays in self.unflatten(flat).items():
            theirs = policy.arrays_of(operation)
            shapes = {name: array.shape for name, array in theirs.items()}
            if shapes != self.shapes[operation]:
                raise UserError(
                    f"Cannot start from {policy.name}: its {operation} has the weights "
                    f"{_listed(shapes)}, and this agent's has {_listed(self.shapes[operation])}."
                )
            for name, array in arrays.items():
                array[:] = theirs[name]
        call = next(call for call in policy.manifest.operations if call.id == "mlp")
        if self.hidden and (call.config["activation"] == "relu") != self.relu:
            raise UserError(f"Cannot start from {policy.name}: its activation is another.")


def _listed(shapes: dict[str, tuple[int, ...]]) -> str:
    return (
        ", ".join("x".join(map(str, s)) for _, s in sorted(shapes.items()) if len(s) > 1) or "none"
    )


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> Any:
    basis, triangle = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    basis *= np.sign(np.diag(triangle))
    return basis if rows >= columns else basis.T
