"""N-tuple networks (Lucas, 2008): a weight for each way in which a few cells can be filled."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.learner import require_memory
from rlapps.agents.self_play.outcomes import sigmoid
from rlapps.compiled.jit import array_kernel, compiled, kernel
from rlapps.envs.game_board import Board, Region
from rlapps.spaces import Float32Array, Floats, Integers

Indices = NDArray[np.uint32]  # Unsigned, so that compiled code tests for no negative index.

_MOST_PATTERNS = 20_000


@array_kernel
def _entries(tuples: Indices, contents: NDArray[np.uint8], kinds: int) -> Indices:
    """By tuple and position, from `contents` by cell and position, so that the loops vectorise."""
    entries = np.empty((len(tuples), contents.shape[1]), np.uint32)
    for at in range(len(tuples)):
        entry, place = entries[at], np.uint32(1)
        entry[:] = tuples[at, 0]
        for cell in tuples[at, 1:]:
            kind = contents[cell]
            for row in range(len(entry)):
                entry[row] += place * kind[row]
            place = np.uint32(place * kinds)
    return entries


@kernel
def _add_weights(entries: Indices, table: Float32Array, logits: Float32Array) -> None:
    for k in range(table.shape[1]):
        for at in range(len(entries)):
            for row in range(len(logits)):
                logits[row, k] += table[entries[at, row], k]


@kernel
def _descend(
    entries: Indices,
    distinct: int,
    table: Float32Array,
    rest: Float32Array,
    linear: Float32Array,
    targets: Floats,
    learning_rate: float,
) -> None:
    for row in range(len(targets)):
        for k in range(table.shape[1]):
            logit, squares = 0.0, 0.0
            for at in range(distinct):
                logit += table[entries[at, row], k]
            for i in range(len(linear)):
                logit += linear[i, k] * rest[row, i]
                squares += rest[row, i] ** 2
            step = learning_rate * (targets[row, k] - sigmoid(logit))
            for at in range(len(entries)):
                table[entries[at, row], k] += step
            # The other features move the logit as far as all of the tuples do, or they would lag.
            for i in range(len(linear)):
                linear[i, k] += step * distinct * rest[row, i] / max(squares, 1.0)


class NTuples:
    """A row of `tuples` is where its weights start in `table`, and then its cells.

    The first `distinct` rows make a prediction. The others are the same cells in a mirrored order,
    which only learn, so that the weights stay symmetric. The features after the cells are `linear`.
    """

    def __init__(
        self,
        cells: int,
        planes: int,
        pieces: int,
        distinct: int,
        scale: float,
        tuples: Indices,
        table: Float32Array,
        linear: Float32Array,
    ) -> None:
        self.cells, self.scale, self.sizes = cells, float(scale), (planes, pieces, int(distinct))
        self.arrays: dict[str, NDArray[Any]] = {"tuples": tuples, "table": table, "linear": linear}

    def check(self, board: Board, outputs: int) -> None:
        tuples, table, linear = self.arrays.values()
        places = float(board.pieces + 1) ** np.arange(tuples.shape[1] - 1)
        highest = tuples[:, 0] + ((tuples[:, 1:] < board.cells) * board.pieces).dot(places)
        if not (
            (self.cells, *self.sizes[:2]) == (board.cells, board.planes, board.pieces)
            and [a.dtype.name for a in self.arrays.values()] == ["uint32", "float32", "float32"]
            and self.sizes[2] <= len(tuples)
            and tuples[:, 1:].max() <= board.cells
            and highest.max() < len(table)
            and table.shape[1:] == (outputs,)
            and linear.shape == (board.size - board.cells * board.planes, outputs)
        ):
            raise ValueError("its n-tuples do not fit its game")

    def _seen(self, features: NDArray[Any], tuples: Indices) -> tuple[Indices, Float32Array]:
        """The entries of the table that the positions pick, and their other features."""
        planes, pieces, _ = self.sizes
        size = self.cells * planes
        # The last cell pads short tuples.
        contents = np.zeros((self.cells + 1, len(features)), np.uint8)
        for plane in range(pieces):
            filled = (features[:, plane:size:planes].T != 0) * np.uint8(plane + 1)
            np.maximum(contents[:-1], filled, out=contents[:-1])
        rest = np.multiply(features[:, size:], self.scale, dtype=np.float32)
        return compiled(_entries)(tuples, contents, pieces + 1), rest

    def __call__(self, features: NDArray[Any], starts: Integers) -> Float32Array:
        tuples, table, linear = self.arrays.values()
        entries, rest = self._seen(features, tuples[: self.sizes[2]])
        logits: Float32Array = rest.dot(linear)
        compiled(_add_weights)(entries, table, logits)
        return logits

    def learn(self, features: NDArray[Any], targets: Floats, learning_rate: float) -> None:
        tuples, table, linear = self.arrays.values()
        entries, rest = self._seen(features, tuples)
        compiled(_descend)(entries, self.sizes[2], table, rest, linear, targets, learning_rate)


def new_n_tuples(board: Board, outputs: int) -> NTuples:
    """One for each line and region, or several if it is long. Images share their weights."""
    longest = max(1, int(math.log(_MOST_PATTERNS, board.pieces + 1)))
    areas = [a[i : i + longest] for a in board.areas() for i in range(max(len(a) - longest, 0) + 1)]
    longest = max(map(len, areas))
    orders = [symmetry.cells for symmetry in board.symmetries] or [np.arange(board.cells)]
    distinct: dict[frozenset[int], Region] = {}
    mirrored, size = [], 0
    for area in areas:
        if frozenset(area) not in distinct:
            for image in dict.fromkeys(tuple(order[list(area)].tolist()) for order in orders):
                row = (size, *image, *[board.cells] * (longest - len(image)))
                if distinct.setdefault(frozenset(image), row) is not row:
                    mirrored.append(row)
            size += (board.pieces + 1) ** len(area)
    require_memory(16 * size * outputs, "The n-tuples", "Use network=mlp.")
    tuples = np.array([*distinct.values(), *mirrored], np.uint32)
    table = np.zeros((size, outputs), np.float32)
    linear = np.zeros((board.size - board.cells * board.planes, outputs), np.float32)
    sizes = board.cells, board.planes, board.pieces, len(distinct)
    return NTuples(*sizes, board.scale, tuples, table, linear)
