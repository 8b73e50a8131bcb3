"""Stages that only models from other libraries need."""

import numpy as np

from rlapps.spaces import Floats, Space
from rlapps.spaces.columns import checked_width


class PaddedStack:
    """The latest rows, oldest first, with zeros before an episode's start, as in VecFrameStack."""

    def __init__(self, frames: int, width: int) -> None:
        self.width = checked_width(width)
        self.initial_state = np.zeros(checked_width((frames - 1) * width))

    def check(self, state: Floats, observations: Space) -> None:
        """Its rows may have been normalised, so any finite state will do."""

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        stacked = np.hstack([states, rows])
        return stacked, stacked[:, self.width :].copy()

    def remember(self, states: Floats, actions: Floats) -> None:
        """Actions are not among its inputs."""


class Clip:
    def __init__(self, limit: float) -> None:
        self.limit = limit

    def __call__(self, rows: Floats) -> Floats:
        return np.minimum(np.maximum(rows, -self.limit), self.limit)
