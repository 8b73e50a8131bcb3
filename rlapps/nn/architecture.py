"""The shape of a network: an optional torso, an optional LSTM, then dense layers.

A torso is convolutions, an encoder for each part of the observation, or the user's own module. All
of a network's weights lie in one flat buffer, in that order.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.nn.parts import EntitySet, Extractor, Image, Shapes
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Float32Array

_TOWER_OUTPUTS = 8  # Planes that a residual tower hands to the dense layers.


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
    parts: tuple[Image | EntitySet, ...] = ()  # They take the first inputs, in turn.
    extractor: Extractor | None = None
    # So many of the first inputs are bytes. Each four inputs after those spell one float32.
    pixels: int = 0
    shares_torso: bool = False  # An actor's, with its critic.

    @property
    def is_plain(self) -> bool:
        return not (self.image or self.tower or self.parts or self.extractor or self.lstm_size)

    @property
    def rest(self) -> int:
        """How many numbers of the input are in none of the `parts`."""
        numbers = self.pixels + (self.inputs - self.pixels) // 4 if self.pixels else self.inputs
        return numbers - sum(part.size for part in self.parts)

    @property
    def convolutions(self) -> tuple[tuple[int, int, int], ...]:
        return self.image.convolutions if self.image else ()

    @cached_property
    def torso(self) -> tuple[dict[str, Shapes], int]:
        """Its share of the `shapes`, and how many features it gives."""
        if self.image:
            arrays, width = self.image.convolved()
            return {"cnn": arrays}, width
        if self.extractor:
            return {"onnx": {"weights": (self.extractor.size,)}}, self.extractor.features
        arrays = {}
        if tower := self.tower:
            for i, layer in enumerate(tower.layers):
                arrays |= {f"weight{i}": layer, f"bias{i}": layer[:1]}
            gained = tower.height * tower.width * (_TOWER_OUTPUTS - tower.planes)
            return {"residual-tower": arrays}, self.inputs + gained
        for i, part in enumerate(self.parts):
            arrays |= {f"{i}_{name}": shape for name, shape in part.arrays(self.rest).items()}
        width = self.rest + sum(part.features for part in self.parts)
        return {"encoders": arrays} if arrays else {}, width

    def without_torso(self) -> "Architecture":
        """The layers that take the torso's features."""
        sizes = self.torso[1], self.hidden, self.outputs
        return Architecture(*sizes, self.relu, lstm_size=self.lstm_size, extra=self.extra)

    @cached_property
    def shapes(self) -> dict[str, Shapes]:
        """By operation, and by the name of its array."""
        shapes, width = dict(self.torso[0]), self.torso[1]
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
            if self.extractor and operation == "onnx":
                arrays["weights"][:] = self.extractor.first_weights(rng)
                continue
            fan_in = 1
            for name, array in arrays.items():
                if array.ndim > 1:
                    fan_in = len(array) if operation == "mlp" else array[0].size
                if not array.size:
                    continue
                if last_gain is None:
                    array[:] = rng.uniform(-1, 1, array.shape) / math.sqrt(fan_in)
                elif array.ndim > 1:
                    is_last = (operation, name) == ("mlp", f"weight{len(self.hidden)}")
                    gain = last_gain if is_last else 1.0 if operation == "lstm" else math.sqrt(2)
                    if operation == "encoders":  # A few inputs must still move many units.
                        gain *= math.sqrt(max(len(array) / fan_in, 1))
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
        if self.image:
            config["cnn"] = self.image.config
        config["encoders"] = {"parts": [part.config for part in self.parts]}
        if self.tower:
            config["residual-tower"] = {"shape": self.tower.shape}
        layers = self.unflatten(flat)
        first = [self.extractor.stage(layers.pop("onnx")["weights"])] if self.extractor else []
        return first + [stage(id, **config.get(id, {}), **arrays) for id, arrays in layers.items()]

    def arrays_in(self, policy: Policy, operation: str) -> dict[str, Any]:
        """A policy's arrays for an operation, by the names that they have in `shapes`."""
        if self.extractor and operation == "onnx":
            return {"weights": self.extractor.weights_of(policy)}
        return policy.arrays_of(operation)

    def load(self, flat: Float32Array, policy: Policy) -> None:
        """Take the weights of a policy that has this same network."""
        if policy.arrays_of("onnx") and not self.extractor:
            raise UserError(
                f"Cannot start from {policy.name}: its network is an ONNX graph. Name the module "
                "that it came from, with --set network=FILE.py:Class."
            )
        for operation, arrays in self.unflatten(flat).items():
            theirs = self.arrays_in(policy, operation)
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


def _listed(shapes: Shapes) -> str:
    return (
        ", ".join("x".join(map(str, s)) for _, s in sorted(shapes.items()) if len(s) > 1) or "none"
    )


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> Any:
    basis, triangle = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    basis *= np.sign(np.diag(triangle))
    return basis if rows >= columns else basis.T
