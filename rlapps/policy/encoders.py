"""The stages that read an observation of several parts: images, lists of entities, and numbers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.policy.operations import Cnn
from rlapps.spaces import Floats


class Gather:
    """These columns of each row, in this order. One may come more than once."""

    def __init__(self, columns: NDArray[Any]) -> None:
        self.columns = columns

    def __call__(self, rows: Floats) -> Floats:
        return rows[..., self.columns]


class _Encoder:
    """Its layer `weight`, `context`, `bias` joins its own values with the rest of the row."""

    def __init__(self, shape: list[int], arrays: dict[str, NDArray[Any]]) -> None:
        self.shape, self.width = shape, math.prod(shape)
        self.weight, self.context = arrays.pop("weight").T, arrays.pop("context").T
        self.bias = arrays.pop("bias")


class ImageEncoder(_Encoder):
    """Convolutions, and then that layer."""

    def __init__(self, arrays: dict[str, NDArray[Any]], **config: Any) -> None:
        super().__init__(config["shape"], arrays)
        self.cnn = Cnn(**dict[str, Any](config, **arrays))

    def __call__(self, rows: Floats, rest: Floats) -> Floats:
        sums = self.cnn(rows).dot(self.weight) + rest.dot(self.context) + self.bias
        result: Floats = np.maximum(sums, 0)
        return result


class SetEncoder(_Encoder):
    """That layer and one more for each entity. `shape` is frames, slots, and a slot's columns.

    A slot begins with 1 if it is filled. For each frame it gives the maximum and the mean over the
    entities, and log(1 + their count) (Zaheer et al., 2017; Qi et al., 2017).
    """

    def __init__(self, arrays: dict[str, NDArray[Any]], shape: list[int]) -> None:
        super().__init__(shape, arrays)
        self.weight0, self.bias0 = arrays["weight0"].T, arrays["bias0"]

    def __call__(self, rows: Floats, rest: Floats) -> Floats:
        slots = rows.reshape(len(rows), *self.shape)
        slots = slots[:, :, slots[..., 0].any(axis=(0, 1))]
        filled, shared = slots[..., :1], rest.dot(self.context) + self.bias
        values = np.maximum(slots[..., 1:] @ self.weight + shared[:, None, None], 0)
        values = np.maximum(values @ self.weight0 + self.bias0, 0) * filled
        count = filled.sum(axis=2)
        pooled = values.max(axis=2, initial=0), values.sum(axis=2) / np.maximum(count, 1)
        return np.concatenate([*pooled, np.log1p(count)], axis=2).reshape(len(rows), -1)


class Encoders:
    """Each of the `parts` turns the next columns into features, and the rest pass by after those.

    Part i has the arrays "i_NAME". An image's configuration is that of a `Cnn`.
    """

    def __init__(self, parts: list[dict[str, Any]], **arrays: NDArray[Any]) -> None:
        self.parts: list[tuple[ImageEncoder | SetEncoder, slice]] = []
        self.end = 0
        for i, config in enumerate(parts):
            own = {k.partition("_")[2]: v for k, v in arrays.items() if k.startswith(f"{i}_")}
            part = (ImageEncoder if "strides" in config else SetEncoder)(own, **config)
            self.parts.append((part, slice(self.end, self.end + part.width)))
            self.end += part.width

    def __call__(self, rows: Floats) -> Floats:
        batch = rows.reshape(-1, rows.shape[-1])
        rest = batch[:, self.end :]
        features = [part(batch[:, place], rest) for part, place in self.parts]
        return np.hstack([*features, rest]).reshape(*rows.shape[:-1], -1)
