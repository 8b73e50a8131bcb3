"""The stages of a network policy. Each takes one float64 row, or a batch of rows."""

from typing import Any, Literal, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rlapps.spaces import Floats
from rlapps.spaces.columns import checked_width

Number = TypeVar("Number", float, Floats)


def normalised(value: Number, mean: Number, scale: Number, low: Number, high: Number) -> Any:
    """Written for scalars and arrays alike, because training compiles this same function."""
    return np.minimum(np.maximum((value - mean) * scale, low), high)


class OneHot:
    """Spreads each discrete column over `size` columns. A size of 0 passes the column through."""

    def __init__(self, sizes: NDArray[Any]) -> None:
        self.discrete = sizes > 0
        widths = np.maximum(sizes, 1)
        self.starts, self.width = np.cumsum(widths) - widths, checked_width(sum(widths.tolist()))

    def __call__(self, rows: Floats) -> Floats:
        features = np.zeros((*rows.shape[:-1], self.width))
        places = self.starts + np.where(self.discrete, rows, 0).astype(np.int64)
        np.put_along_axis(features, places, np.where(self.discrete, 1.0, rows), axis=-1)
        return features


class Normalise:
    def __init__(self, mean: Floats, scale: Floats, clip: float | Floats) -> None:
        self.mean, self.scale = mean, scale
        self.low, self.high = np.full(mean.shape, -clip), np.full(mean.shape, clip)

    def __call__(self, rows: Floats) -> Floats:
        result: Floats = normalised(rows, self.mean, self.scale, self.low, self.high)
        return result


def _relu(values: Floats, out: Floats) -> Floats:
    return np.maximum(values, 0.0, out=out)


class Mlp:
    """Dense layers `weight0`, `bias0`, `weight1`..., with the activation between them."""

    def __init__(self, activation: Literal["tanh", "relu"], **arrays: NDArray[Any]) -> None:
        self.activation = activation
        self.layers = [
            (arrays[f"weight{i}"].astype(np.float64), arrays[f"bias{i}"].astype(np.float64))
            for i in range(len(arrays) // 2)
        ]
        self._hidden, self._last = self.layers[:-1], self.layers[-1]
        self._activate: Any = {"tanh": np.tanh, "relu": _relu}[activation]

    def __call__(self, rows: Floats) -> Floats:
        for weight, bias in self._hidden:
            rows = rows.dot(weight)
            rows += bias
            self._activate(rows, rows)
        rows = rows.dot(self._last[0])
        rows += self._last[1]
        result: Floats = rows
        return result


class Constant:
    """The same scores whatever the observation."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def __call__(self, rows: Floats) -> Floats:
        return np.broadcast_to(self.values, (*rows.shape[:-1], len(self.values)))


class Offered:
    """Equal scores for the candidates. A row has `observed` columns, then `each` for each slot."""

    def __init__(self, observed: int, each: int) -> None:
        self.ids = slice(observed, None, each)

    def __call__(self, rows: Floats) -> Floats:
        return np.where(rows[..., self.ids] > 0, 0.0, -np.inf)


class Cnn:
    """Convolutions, each followed by ReLU. `shape` is frames, then the image's own axes."""

    def __init__(
        self,
        shape: list[int],
        channels_last: bool,
        scale: float,
        strides: list[int],
        **arrays: NDArray[Any],
    ) -> None:
        self.shape, self.channels_last, self.scale = shape, channels_last, scale
        self.layers = [(arrays[f"weight{i}"], arrays[f"bias{i}"], s) for i, s in enumerate(strides)]

    def __call__(self, rows: Floats) -> Floats:
        values = (rows * self.scale).reshape(-1, *self.shape)
        values = values.transpose(0, 1, 4, 2, 3) if self.channels_last else values
        values = values.reshape(len(values), -1, *values.shape[3:])
        for weight, bias, stride in self.layers:
            windows = sliding_window_view(values, weight.shape[2:], (2, 3))[
                :, :, ::stride, ::stride
            ]
            sums = np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))) + bias
            values = np.maximum(sums, 0).transpose(0, 3, 1, 2)
        return values.reshape(*rows.shape[:-1], -1)


class ActionValues:
    """The mean of each action's quantiles. If `dueling`: advantages, then a state value.

    The network counts in a `unit` of so much reward.
    """

    def __init__(self, dueling: bool, quantiles: int, unit: float = 1.0) -> None:
        self.dueling, self.quantiles, self.unit = dueling, quantiles, unit

    def __call__(self, rows: Floats) -> Floats:
        values: Floats = rows.reshape(*rows.shape[:-1], -1, self.quantiles).mean(axis=-1)
        if self.dueling:
            advantages = values[..., :-1]
            values = advantages + values[..., -1:] - advantages.mean(axis=-1, keepdims=True)
        return values * self.unit


class Squash:
    """The tanh of the first `width` columns. Any others served only for exploring in training."""

    def __init__(self, width: int) -> None:
        self.width = width

    def __call__(self, rows: Floats) -> Floats:
        return np.tanh(rows[..., : self.width])
