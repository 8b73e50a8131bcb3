"""Checking what users give for each objective: weights, or a point."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlapps.errors import UserError, shown, unknown
from rlapps.spaces import LARGEST, Floats, numbers


def by_objective(given: Any, objectives: Sequence[str], option: str) -> Floats:
    """A finite number for each objective, from an object of names or an array in their order."""
    listed = ", ".join(objectives)
    if isinstance(given, Mapping):
        for name in given:
            if name not in objectives:
                raise unknown("objective", str(name), objectives)
        if absent := [name for name in objectives if name not in given]:
            raise UserError(f"The option {option} lacks {', '.join(absent)}.")
        given = [given[name] for name in objectives]
    try:
        row = numbers(given, (len(objectives),), option)
    except UserError:
        row = np.array([np.nan])
    if not (abs(row) <= LARGEST).all():
        raise UserError(
            f"The option {option} is {shown(given)}, but must have a finite number for each of "
            f"{listed}."
        )
    return row


def checked_weights(given: Any, objectives: Sequence[str], option: str) -> Floats:
    """A weight for each objective, from what the user gave for `option`."""
    weights = by_objective(given, objectives, option)
    if weights.min() < 0 or not weights.any():
        raise UserError(
            f"The option {option} is {shown(given)}, but no weight may be negative, and one must "
            "be above 0. More of every objective is better, so a cost already counts against."
        )
    return weights
