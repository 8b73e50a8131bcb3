"""The median stopping rule (Golovin et al., 2017).

The medians go out with the trial's request, so a worker prunes on its own, wherever it is.
"""

from collections.abc import Sequence
from statistics import median_low

from rlapps.plugin.descriptors import Score
from rlapps.sweeps.records import Merit
from rlapps.training.runner import VALIDATIONS, Point, merit

# Before 30% of the budget, an agent that explores more looks worse than it will be.
_MARKS = range(VALIDATIONS * 3 // 10, VALIDATIONS)
_LEAST_RIVALS = 3


def best_by_mark(score: Score, curve: Sequence[Point], budget: int) -> dict[int, Merit]:
    """The best so far, at each twentieth of the budget that the curve has reached."""
    merits = [(point.steps * VALIDATIONS // budget, merit(score, point.metrics)) for point in curve]
    return {
        mark: max(value for at, value in merits if at <= mark)
        for mark in _MARKS
        if merits and merits[0][0] <= mark <= merits[-1][0]
    }


def median_curve(score: Score, curves: Sequence[Sequence[Point]], budget: int) -> dict[int, Merit]:
    """From the curves of the trials that have finished."""
    bests = [best_by_mark(score, curve, budget) for curve in curves]
    rivals = {mark: [best[mark] for best in bests if mark in best] for mark in _MARKS}
    return {mark: median_low(its) for mark, its in rivals.items() if len(its) >= _LEAST_RIVALS}


def is_behind(score: Score, curve: Sequence[Point], budget: int, medians: dict[int, Merit]) -> bool:
    best = best_by_mark(score, curve, budget)
    return any(best[mark] < medians[mark] for mark in best.keys() & medians.keys())
