"""The residual tower of a game's network, for its policy."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rlapps.spaces import Floats


class ResidualTower:
    """A convolution, blocks of two with a shortcut (He et al., 2016), and one that narrows.

    A row holds a board of `shape`, with its planes last. Any further columns pass by.
    """

    def __init__(self, shape: list[int], **arrays: NDArray[Any]) -> None:
        self.shape = shape
        self.layers = [(arrays[f"weight{i}"], arrays[f"bias{i}"]) for i in range(len(arrays) // 2)]

    def _convolved(self, layer: int, values: Any) -> Any:
        weight, bias = self.layers[layer]
        margin = weight.shape[2] // 2
        padded = np.pad(values, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        windows = sliding_window_view(padded, weight.shape[2:], (1, 2))
        return np.tensordot(windows, weight, ((4, 5, 3), (2, 3, 1))) + bias

    def __call__(self, rows: Floats) -> Floats:
        size, last = int(np.prod(self.shape)), len(self.layers) - 1
        values = rows[:, :size].reshape(-1, *self.shape).astype(np.float32)
        values = np.maximum(self._convolved(0, values), 0)
        for layer in range(1, last, 2):
            inner = np.maximum(self._convolved(layer, values), 0)
            values = np.maximum(values + self._convolved(layer + 1, inner), 0)
        values = np.maximum(self._convolved(last, values), 0).transpose(0, 3, 1, 2)
        return np.hstack([values.reshape(len(rows), -1), rows[:, size:]])
