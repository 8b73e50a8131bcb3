"""How well chances of success predict what happened."""

import math
from typing import Any

import numpy as np

from rlapps.api import Booleans, Floats

_BINS = 10


def auc(probs: Floats, outcomes: Booleans) -> float:
    """The chance that a success was rated above a failure; a tie counts half. NaN without both."""
    wins, losses = np.sort(probs[outcomes]), np.sort(probs[~outcomes])
    if not (len(wins) and len(losses)):
        return math.nan
    below = losses.searchsorted(wins, "left").sum() + losses.searchsorted(wins, "right").sum()
    return float(below / (2 * len(wins) * len(losses)))


def accuracy(probs: Floats, outcomes: Booleans) -> dict[str, Any]:
    """`calibration_error` is the mean gap between predicted and observed, over ten equal bins."""
    bins = np.minimum(probs * _BINS, _BINS - 1).astype(np.int64)
    counts, predicted, observed = (np.bincount(bins, w, _BINS) for w in (None, probs, outcomes))
    given = np.where(outcomes, probs, 1 - probs)
    return {
        "auc": auc(probs, outcomes),
        "rmse": float(np.sqrt(np.mean((1 - given) ** 2))),
        "log_loss": float(-np.log(np.maximum(given, 1e-12)).mean()),
        "calibration_error": float(abs(predicted - observed).sum() / len(probs)),
        "calibration": [
            {
                "from": i / _BINS,
                "to": (i + 1) / _BINS,
                "count": int(counts[i]),
                "predicted": float(predicted[i] / counts[i]),
                "observed": float(observed[i] / counts[i]),
            }
            for i in np.flatnonzero(counts).tolist()
        ],
    }
