"""Telling episodes that ended from those that were still open when a log was exported."""

from typing import Literal

import numpy as np

from rlapps.spaces import Booleans, Floats
from rlapps.tasks.dataset import Dataset

Unclear = Literal["", "values", "outcomes"]

ASK = "Add a column terminated or time. Or, if every episode in it has ended, add --assume ended."


def in_last_period(times: Floats, ends: Booleans) -> Booleans:
    """Rows so late that a next step, had there been one, might not be in the log."""
    gaps = np.diff(times)[~ends[:-1]]
    if not (gaps := gaps[gaps > 0]).size:
        return np.zeros(len(times), bool)
    short, long = np.quantile(gaps, [0.05, 0.95])
    # Months differ in length, and the one before the last has had its sequel.
    period = 0.9 * short if long < 1.25 * short else min(long, np.ptp(times) / 4)
    result: Booleans = times > times.max() - period
    return result


def still_going(log: Dataset) -> Booleans:
    """The last rows of the episodes that may outlast the log's horizon."""
    if log.ends is None or log.terminated is None:
        marks = log.label("unfinished")
        return np.zeros(len(log), bool) if marks is None else marks > 0
    result: Booleans = log.steps == log.lengths.max() - 1
    if log.marks_endings:
        result &= ~log.terminated
    return result


def is_young(log: Dataset) -> bool:
    """Whether its horizon is only how long it has been kept, and no time limit of the episodes."""
    if not (going := still_going(log)).any() or log.ends is None:
        return bool(going.any())
    if (times := log.label("time")) is not None and np.ptp(times):
        return bool(in_last_period(times, log.ends)[going].mean() > 0.9)
    # Episodes pile up at a time limit.
    return bool(going.sum() < 2 * np.sum(log.censored & (log.steps == log.lengths.max() - 2)))


def unclear(log: Dataset) -> Unclear:
    """What would be wrong if short episodes, which all count as ended, were really open.

    Where rewards come only at the end, an open episode passes for a failure: its outcome is wrong.
    """
    if log.ends is None:
        return ""
    lasts, earlier = log.rewards[log.ends], log.rewards[~log.ends]
    like_any_step = (lasts >= earlier.min()) & (lasts <= earlier.max())
    if np.mean(like_any_step & (log.lengths < log.lengths.max())) <= 0.01:
        return ""
    return "outcomes" if not np.ptp(earlier) and not like_any_step.all() else "values"
