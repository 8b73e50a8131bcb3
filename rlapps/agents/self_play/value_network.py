"""One hidden layer of ReLUs, made for boards: few features are set, and a move changes few."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.self_play.outcomes import sigmoid
from rlapps.compiled.jit import compiled, vector_kernel
from rlapps.envs.game_board import Board
from rlapps.nn.matmul import axpy
from rlapps.spaces import Float32Array, Floats, Integers

f32, u64 = np.float32, np.uint64

Places = NDArray[np.uint64]  # Unsigned, so that compiled code tests for no negative index.
Room = tuple[Float32Array, Float32Array, Places, Places, Float32Array]


@vector_kernel
def _output(sums: Float32Array, weights: Float32Array) -> Any:
    total = f32(0)
    for unit in range(len(sums)):
        total += (sums[unit] if sums[unit] > 0 else f32(0)) * weights[unit]
    return total


@vector_kernel
def _add_rows(
    sums: Float32Array, inner: Float32Array, rows: Places, factors: Float32Array, count: Any
) -> None:
    """Four at a time, which saves most of the reading and writing of the sums."""
    for i in range(count, count + 3):
        rows[i], factors[i] = 0, 0
    for i in range(0, count, 4):
        a, b, c, d = inner[rows[i]], inner[rows[i + 1]], inner[rows[i + 2]], inner[rows[i + 3]]
        fa, fb, fc, fd = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for unit in range(len(sums)):
            sums[unit] += fa * a[unit] + fb * b[unit] + fc * c[unit] + fd * d[unit]


@vector_kernel
def _predict(
    inner: Float32Array,
    inner_bias: Float32Array,
    outer: Float32Array,
    outer_bias: Float32Array,
    scale: float,
    features: NDArray[Any],
    words: NDArray[np.uint64],
    starts: Integers,
    room: Room,
    logits: Float32Array,
) -> None:
    """Each row's hidden sums follow from those of the row before, by the features that differ.

    They are listed without a branch, as the processor could not guess which they are.
    """
    sums, _, changed, places, factors = room
    per_word, one = u64(features.shape[1] // words.shape[1]), u64(1)
    for group in range(len(starts) - 1):
        for unit in range(len(sums)):
            sums[unit] = inner_bias[unit]
        for row in range(starts[group], starts[group + 1]):
            later, many, count = row > starts[group], u64(0), u64(0)
            now, before = features[row], features[row - later]
            new, old = words[row], words[row - later]
            for word in range(len(new)):
                changed[many] = word
                many += u64(new[word] != old[word] * u64(later))
            for word in changed[:many]:
                for i in range(word * per_word, (word + one) * per_word):
                    change = now[i] - before[i] * later
                    places[count], factors[count] = i, f32(change) * f32(scale)
                    count += u64(change != 0)
            _add_rows(sums, inner, places, factors, np.int64(count))
            for k in range(len(outer)):
                logits[row, k] = outer_bias[k] + _output(sums, outer[k])


@vector_kernel
def _descend(
    inner: Float32Array,
    inner_bias: Float32Array,
    outer: Float32Array,
    outer_bias: Float32Array,
    scale: float,
    links: Float32Array,
    features: NDArray[Any],
    targets: Floats,
    learning_rate: float,
    room: Room,
) -> None:
    sums, deltas, _, places, factors = room
    for row in range(len(features)):
        for unit in range(len(sums)):
            sums[unit], deltas[unit] = inner_bias[unit], 0
        count = 0
        for i in range(features.shape[1]):
            places[u64(count)], factors[u64(count)] = i, f32(features[row, i]) * f32(scale)
            count += features[row, i] != 0
        _add_rows(sums, inner, places, factors, count)
        for unit in range(len(sums)):
            sums[unit] = sums[unit] if sums[unit] > 0 else f32(0)
        for k in range(len(outer)):
            step = f32(
                learning_rate * (targets[row, k] - sigmoid(outer_bias[k] + _output(sums, outer[k])))
            )
            axpy(deltas, step, outer[k])
            axpy(outer[k], step, sums)
            outer_bias[k] += step
        for unit in range(len(sums)):
            deltas[unit] = deltas[unit] if sums[unit] > 0 else f32(0)
        axpy(inner_bias, f32(1), deltas)
        for i in range(count):
            factor, weights, linked = factors[i], inner[places[i]], links[places[i]]
            for unit in range(len(sums)):
                weights[unit] += factor * deltas[unit] * linked[unit]


class ValueNetwork:
    """`inner` is by feature and hidden unit, and `outer` by output and hidden unit."""

    def __init__(
        self,
        scale: float,
        inner: Float32Array,
        inner_bias: Float32Array,
        outer: Float32Array,
        outer_bias: Float32Array,
    ) -> None:
        self.scale = float(scale)
        self.arrays = {"inner": inner, "inner_bias": inner_bias}
        self.arrays |= {"outer": outer, "outer_bias": outer_bias}
        self.links = np.ones_like(inner)  # Which of the inner weights learn.

    def check(self, board: Board, outputs: int) -> None:
        hidden = len(self.arrays["inner_bias"])
        shapes = [(board.size, hidden), (hidden,), (outputs, hidden), (outputs,)]
        if [a.shape for a in self.arrays.values() if a.dtype == f32] != shapes:
            raise ValueError("its network does not fit its game")

    def _room(self) -> Room:
        size, hidden = self.links.shape
        lists = np.empty(size, u64), np.empty(size + 4, u64), np.empty(size + 4, f32)
        return np.empty(hidden, f32), np.empty(hidden, f32), *lists

    def __call__(self, features: NDArray[Any], starts: Integers) -> Float32Array:
        logits = np.empty((len(features), len(self.arrays["outer"])), f32)
        given = features, features.view(np.uint64), starts
        compiled(_predict)(*self.arrays.values(), self.scale, *given, self._room(), logits)
        return logits

    def learn(self, features: NDArray[Any], targets: Floats, learning_rate: float) -> None:
        given = self.links, features, targets, learning_rate
        compiled(_descend)(*self.arrays.values(), self.scale, *given, self._room())


def region_links(board: Board, units: int) -> Float32Array:
    """A structured network (van den Dries and Wiering, 2012): a unit sees one line or region.

    Every unit sees the extras.
    """
    areas = board.areas()
    seen = np.zeros((board.cells, len(areas)), f32)
    for column, area in enumerate(areas):
        seen[list(area), column] = 1
    rest = np.ones((board.size - board.cells * board.planes, len(areas)), f32)
    return np.vstack([seen.repeat(board.planes, axis=0), rest]).repeat(units, axis=1)


def new_value_network(
    board: Board, links: Float32Array, outputs: int, rng: np.random.Generator
) -> ValueNetwork:
    hidden = links.shape[1]
    inner = links * rng.standard_normal(links.shape, f32) * np.sqrt(2 / links.sum(axis=0))
    outer = rng.standard_normal((outputs, hidden), f32) * f32(hidden**-0.5)
    network = ValueNetwork(board.scale, inner, np.zeros(hidden, f32), outer, np.zeros(outputs, f32))
    network.links = links
    return network
