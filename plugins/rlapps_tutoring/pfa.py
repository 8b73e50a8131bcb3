"""Performance factors analysis (Pavlik, Cen and Koedinger, 2009).

The log odds of an answer add up, over its skills, an easiness and a weight for each earlier success
and for each earlier failure.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit

from rlapps.api import Floats
from rlapps_tutoring.answer_log import AnswerLog

# Normal priors about 0, with deviations of 2 and 0.5, keep a skill with few answers finite.
_PRECISIONS = (0.25, 4.0, 4.0)
_ROWS_AT_ONCE = 500_000


class Factors(NamedTuple):
    """By skill, in log odds."""

    easiness: Floats
    success: Floats
    failure: Floats


def _design(log: AnswerLog) -> Any:
    """A row for each answer, and three columns for each skill."""
    right, places = log.correct[log.tagged], np.arange(len(log.tagged), dtype=np.int32)
    began = np.maximum.accumulate(np.where(log.firsts, places, 0))
    earlier = right.cumsum(dtype=np.int32) - right
    successes = earlier - earlier[began]
    order = np.argsort(log.tagged, kind="stable")
    values = np.ones((len(order), 3))
    values[:, 1], values[:, 2] = successes[order], (places - began - successes)[order]
    columns = 3 * log.tag_skills[order, None] + np.arange(3, dtype=np.int32)
    starts = np.append(0, 3 * np.bincount(log.tagged).cumsum()).astype(np.int32)
    shape = (len(log.correct), 3 * len(log.skills))
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape)


def fit_pfa(log: AnswerLog) -> Factors:
    """Newton's method, with steps halved until they gain."""
    design, precisions = _design(log), np.tile(_PRECISIONS, len(log.skills))
    signs = np.where(log.correct, -1.0, 1.0)

    def loss(weights: Floats) -> float:
        misses = np.logaddexp(0, signs * (design @ weights)).sum()
        return float(misses + precisions @ weights**2 / 2)

    weights = np.zeros(len(precisions))
    reached = loss(weights)
    for _ in range(50):
        gradient, curvature = precisions * weights, sparse.diags_array(precisions).tocsr()
        for first in range(0, len(signs), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            part = design[rows]
            probs = expit(part @ weights)
            gradient += (probs - log.correct[rows]) @ part
            curvature += part.T @ (sparse.diags_array(probs * (1 - probs)) @ part)
        scaling = sparse.diags_array(1 / curvature.diagonal())
        step = cg(curvature, gradient, rtol=1e-8, maxiter=1000, M=scaling)[0]
        if step @ gradient < 1e-7 * len(signs):
            weights -= step
            break
        while (tried := loss(weights - step)) > reached:
            step /= 2
        weights, reached = weights - step, tried
    return Factors(*weights.reshape(-1, 3).T.copy())


def predict_pfa(factors: Factors, log: AnswerLog) -> Floats:
    result: Floats = expit(_design(log) @ np.column_stack(factors).ravel())
    return result
