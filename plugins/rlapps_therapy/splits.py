"""Which real patients are held out. It depends on neither their order nor who else is in a file."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Floats

LEAST_SHARING = 5  # A policy's file shows nothing that fewer patients have in common.
NOT_HELD_OUT = (
    "This holds out patients that the policy was trained on. Score it with the split that it was "
    "trained with, or on newer records, or train it again with this split."
)


def _digest(record: object) -> str:
    return hashlib.sha256(repr(record).encode()).hexdigest()[:10]


def repeats(keys: NDArray[Any]) -> Booleans:
    """The rows whose key an earlier row has."""
    repeated = np.ones(len(keys), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    return repeated


def lots(records: Iterable[object], split: int) -> Floats:
    """For each, a number from 0 to 1 that the `split` draws anew."""
    return np.array([int(_digest((split, _digest(record))), 16) / 16**10 for record in records])
