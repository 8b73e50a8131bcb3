"""Operations whose memory lives in the policy's state. Both start from zeros."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.spaces import Floats, Space
from rlapps.spaces.columns import checked_width


class FrameStack:
    """The latest observations, oldest first. Before an episode's start, its first one repeats.

    The state is 1 once an episode has begun, then the earlier frames.
    """

    def __init__(self, frames: int, width: int) -> None:
        self.frames, self.width = frames, width
        self.initial_state = np.zeros(1 + checked_width((frames - 1) * checked_width(width)))

    def check(self, state: Floats, observations: Space) -> None:
        earlier = state[1:].reshape(-1, self.width)
        low, high = observations.columns.accepted
        if state[0] not in (0, 1) or (state[0] and ((earlier < low) | (earlier > high)).any()):
            raise UserError("state does not hold earlier frames. Send back the last reply's state.")

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        earlier = np.where(states[:, :1], states[:, 1:], np.tile(rows, self.frames - 1))
        stacked = np.hstack([earlier, rows])
        return stacked, np.hstack([np.ones((len(rows), 1)), stacked[:, self.width :]])

    def remember(self, states: Floats, actions: Floats) -> None:
        """Actions are not among its inputs."""


class Lstm:
    """Gates in torch's order: input, forget, candidate, output. The state is output, then cell."""

    def __init__(self, weight: NDArray[Any], recurrent: NDArray[Any], bias: NDArray[Any]) -> None:
        if not weight.shape[:1] == bias.shape == recurrent.shape[:1] == (4 * recurrent.shape[1],):
            raise ValueError("the LSTM's arrays do not have four gates of one size")
        self.weight, self.recurrent = weight.T.astype(np.float64), recurrent.T.astype(np.float64)
        self.bias, self.size = bias.astype(np.float64), recurrent.shape[1]
        self.initial_state = np.zeros(2 * self.size)

    def check(self, state: Floats, observations: Space) -> None:
        if abs(state[: self.size]).max() > 1:
            raise UserError(
                "state does not hold an LSTM's memory. Send back the last reply's state."
            )

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        output, cell = states[:, : self.size], states[:, self.size :]
        sums = (rows.dot(self.weight) + output.dot(self.recurrent) + self.bias).reshape(
            -1, 4, self.size
        )
        gates = 0.5 + 0.5 * np.tanh(sums / 2)  # The logistic function, with no overflow.
        cell = gates[:, 1] * cell + gates[:, 0] * np.tanh(sums[:, 2])
        output = gates[:, 3] * np.tanh(cell)
        return output, np.hstack([output, cell])

    def remember(self, states: Floats, actions: Floats) -> None:
        """Actions are not among its inputs."""
