"""A network's input: one-hot discrete columns, and the rest by running mean and deviation."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.agents.deep.products import Singles
from rlapps.compiled.jit import kernel
from rlapps.policy.assembly import Stage, stage
from rlapps.policy.operations import OneHot, normalised
from rlapps.problems.spaces import Booleans, Floats, Space

kernel(normalised)

_CLIP = 10.0


class Moments(NamedTuple):
    """Running moments of some columns. One that is not `tracked` stays at mean 0 and scale 1."""

    tracked: Booleans
    seen: Floats
    mean: Floats
    squares: Floats
    scale: Floats


def new_moments(tracked: Booleans) -> Moments:
    zeros = np.zeros(len(tracked))
    return Moments(tracked, np.zeros(1), zeros, zeros.copy(), zeros + 1)


@kernel
def observe(moments: Moments, rows: Floats) -> None:
    """Welford's update (1962), which stays exact when the mean dwarfs the deviation."""
    seen = moments.seen[0]
    moments.seen[0] += len(rows)
    for column in range(len(moments.mean)):
        if moments.tracked[column]:
            mean, squares = moments.mean[column], moments.squares[column]
            for row in range(len(rows)):
                gap = rows[row, column] - mean
                mean += gap / (seen + row + 1)
                squares += gap * (rows[row, column] - mean)
            moments.mean[column], moments.squares[column] = mean, squares
            moments.scale[column] = 1 / math.sqrt(squares / moments.seen[0] + 1e-8)


@kernel
def standardise(moments: Moments, clip: float, rows: Floats, out: Singles) -> None:
    for row in range(len(rows)):
        for i in range(len(moments.mean)):
            out[row, i] = normalised(rows[row, i], moments.mean[i], moments.scale[i], -clip, clip)


class Inputs:
    def __init__(self, observations: Space, normalise: bool) -> None:
        self.sizes = observations.columns.sizes
        self._one_hot = OneHot(self.sizes) if self.sizes.any() else None
        tracked = np.repeat((self.sizes == 0) & normalise, np.maximum(self.sizes, 1))
        self.moments, self.width = new_moments(tracked), len(tracked)
        self.clip = _CLIP if tracked.any() else math.inf

    def spread(self, rows: Floats) -> Floats:
        return self._one_hot(rows) if self._one_hot else rows

    def stages(self) -> list[Stage]:
        stages = [stage("one-hot", sizes=self.sizes)] if self._one_hot else []
        if self.moments.tracked.any():
            mean, scale = self.moments.mean, self.moments.scale
            stages.append(stage("normalise", mean=mean, scale=scale, clip=self.clip))
        return stages
