"""Today's practice in pacing, and the most that any bidder could get."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Floats, Policy, Problem, play, seeds, stage
from rlapps.api.agents import search
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_ads.pacing.operations import BUDGET, FEATURES, INTERVALS

_TUNING_STREAM, _TUNING_DAYS, _GENERATIONS = 7, 200, 15
_HALVINGS, _NO_CAP = 12, 1e6


def _controller(problem: Problem, gains: Sequence[float]) -> Policy:
    """The integral, proportional and derivative gains, for the log of the bid."""
    weights = np.zeros((len(FEATURES), 1))
    weights[: len(gains), 0] = gains
    linear = stage("mlp", activation="relu", weight0=weights, bias0=np.zeros(1))
    inner = assemble(problem.viewed, [linear], ContinuousHead(noise=(0.05,)))
    return problem.enclose(inner)


def fixed_bid(problem: Problem) -> Policy:
    return _controller(problem, ())


def pid(problem: Problem) -> Policy:
    """Tuned on days of its own, for up to as many steps as the default agent gets."""
    days = seeds(_TUNING_DAYS, _TUNING_STREAM)

    def fitness(members: Floats, rng: np.random.Generator) -> Floats:
        played = (play(problem, _controller(problem, gains), days) for gains in members.tolist())
        # As in the score, each day counts alike.
        return np.array([np.log(each.returns + 1e-12).mean() for each in played])

    gains = search(fitness, [0.2, 0, 0], 0.1, pairs=5, generations=_GENERATIONS, adaptation=0.5)
    return _controller(problem, gains.tolist())


class Optimum(NamedTuple):
    clicks: Floats
    budgets: Floats
    spent: Floats


def optimum(problem: Problem, days: NDArray[np.uint64], usual_bid: float) -> Optimum:
    """The value of each day's fractional knapsack, found through its dual.

    With no cap, a constant bid b wins the clicks c(b) for s(b). No bidder gets more than
    c(b) + (budget - s(b)) / b, and the bound is tight for the bid that just spends the budget.
    """
    low, high = (np.full(len(days), np.log(usual_bid) + reach) for reach in (-7, 7))
    best, most = np.full(len(days), np.inf), np.zeros(len(days))
    with closing(problem.env(len(days))) as env:
        budgets = env.reset(days).observations[:, BUDGET].copy()
        for _ in range(_HALVINGS):
            env.reset(days)
            middle, (clicks, spent) = (low + high) / 2, np.zeros((2, len(days)))
            actions = np.column_stack([np.exp(middle), _NO_CAP * budgets])
            for _ in range(INTERVALS):
                frame = env.step(actions)
                clicks, spent = clicks + frame.rewards, spent + frame.measures[:, 0]
            bound = clicks + (budgets - spent) / actions[:, 0]
            best, most = np.minimum(best, bound), np.maximum(most, spent)
            low, high = np.where(spent > budgets, [low, middle], [middle, high])
    return Optimum(best, budgets, np.minimum(most, budgets))
