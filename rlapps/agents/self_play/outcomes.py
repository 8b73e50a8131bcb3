"""What TD learning predicts: the probability of winning, then of winning and losing 2, 3... points.

With stakes of 3 these are those of gammons and backgammons. A draw is half a win.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import kernel
from rlapps.envs.game import OVER
from rlapps.envs.game_board import Board
from rlapps.spaces import Float32Array, Floats, Integers


class Predictor(Protocol):
    """An operation that gives the logits of those probabilities, for the side to move."""

    arrays: dict[str, NDArray[Any]]

    def check(self, board: Board, outputs: int) -> None:
        """Raise ValueError unless it fits: its kernels check no bounds."""

    def __call__(self, features: NDArray[Any], starts: Integers) -> Float32Array:
        """The rows from each of the `starts` to the next are alike, which may save work."""

    def learn(self, features: NDArray[Any], targets: Floats, learning_rate: float) -> None:
        """A step down the cross-entropy for each row in turn."""


def width(stakes: int) -> int:
    return 2 * stakes - 1


@kernel
def sigmoid(logit: float) -> float:
    return float(1 / (1 + np.exp(-logit)))


@kernel
def turn_over(probs: Floats) -> None:
    """From one side's view to the other's, in place."""
    more = len(probs) // 2
    probs[0] = 1 - probs[0]
    for k in range(1, more + 1):
        probs[k], probs[k + more] = probs[k + more], probs[k]


@kernel
def for_side_0(
    logits: Float32Array, phases: Integers, sides: Integers, outcomes: Floats, probs: Floats
) -> None:
    """Write the probabilities of side 0. Where the game is over they are certain."""
    more = probs.shape[1] // 2
    for i in range(len(probs)):
        if phases[i] == OVER:
            probs[i, 0] = (1 + min(max(outcomes[i], -1), 1)) / 2
            for k in range(1, more + 1):
                probs[i, k], probs[i, k + more] = outcomes[i] >= k + 1, -outcomes[i] >= k + 1
        else:
            for k in range(probs.shape[1]):
                probs[i, k] = sigmoid(logits[i, k])
            if sides[i]:
                turn_over(probs[i])


def points(probs: Floats) -> Floats:
    """The points to expect."""
    more = probs.shape[1] // 2
    result: Floats = probs.dot([2.0] + [1.0] * more + [-1.0] * more) - 1
    return result
