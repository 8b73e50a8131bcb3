"""Dominance and the exact hypervolume, where more of every objective is better."""

import numpy as np

from rlapps.errors import UserError
from rlapps.spaces import Floats, Integers

_MOST_BOXES = 2_000_000


def undominated(points: Floats) -> Integers:
    """The places of the points that no other matches or beats, in rising order of their values.

    Of equal points, the first stays.
    """
    distinct, firsts = np.unique(points, axis=0, return_index=True)
    covers = (distinct[:, None] >= distinct[None]).all(axis=2)
    result: Integers = firsts[covers.sum(axis=0) == 1]
    return result


def _faces(points: Floats) -> Floats:
    """Of each point's box from the origin, the part of the top that no higher box covers.

    It sweeps down the last axis, and keeps what is still uncovered as disjoint boxes.
    """
    areas, bases = np.zeros(len(points)), points[:, :-1]
    lows, highs = np.zeros((1, bases.shape[1])), bases.max(axis=0, keepdims=True)
    for i in np.argsort(-points[:, -1], kind="stable"):
        corner = bases[i]
        hit = (lows < corner).all(axis=1)
        low, high, left = lows[hit], highs[hit], [(lows[~hit], highs[~hit])]
        areas[i] = (np.minimum(high, corner) - low).prod(axis=1).sum()
        for axis, edge in enumerate(corner):
            beyond = high[:, axis] > edge
            left.append((low[beyond], high[beyond]))
            left[-1][0][:, axis] = high[beyond, axis] = edge
        lows, highs = (np.vstack(ends) for ends in zip(*left, strict=True))
        if len(lows) > _MOST_BOXES:
            raise UserError(
                f"The exact hypervolume of {len(points)} points in {points.shape[1]} objectives "
                "would take too long. Lower the agent's setting points."
            )
    return areas


def hypervolume(points: Floats, reference: Floats) -> float:
    """The volume that the points dominate. One that is not above the reference adds nothing."""
    above = np.maximum(points - reference, 0.0)
    return float(_faces(above) @ above[:, -1])


def hypervolume_samples(outcomes: Floats, reference: Floats) -> Floats:
    """From totals by episode, point and objective, a number for each episode.

    Their mean is the hypervolume of the mean points, and their spread is the delta method's.
    """
    steady = (outcomes == outcomes[0]).all(axis=0)
    means = np.where(steady, outcomes[0], outcomes.mean(axis=0))
    samples, above = np.full(len(outcomes), hypervolume(means, reference)), means - reference
    inside = (above > 0).all(axis=1)
    for axis in np.flatnonzero(~steady[inside].all(axis=0)):
        slopes = _faces(np.roll(above[inside], -1 - axis, axis=1))
        samples += (outcomes - means)[:, inside, axis] @ slopes
    return samples
