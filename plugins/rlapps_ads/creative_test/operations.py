"""From each creative's counts to the next batch's traffic shares.

A row holds the impressions of every creative and then their clicks, with ABSENT in unused places.
"""

from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Booleans, Floats, UserError
from rlapps.api.policies import probability_of_being_best

MAX_CREATIVES = 32
ABSENT = -1.0


class Counts(NamedTuple):
    """Only as wide as the largest test in the batch."""

    present: Booleans
    impressions: Floats
    clicks: Floats


def counts_of(rows: Floats) -> Counts:
    places = rows.shape[1] // 2
    width = np.flatnonzero(rows[:, :places].max(axis=0) >= 0).max(initial=0) + 1
    # Along columns, numpy's sums over a few creatives are several times faster.
    impressions, clicks = (np.asfortranarray(rows[:, at : at + width]) for at in (0, places))
    present, impressions = impressions >= 0, np.maximum(impressions, 0)
    present[:, 0] = True  # Counts that make no sense are for TrafficShares to refuse.
    return Counts(present, impressions, np.minimum(np.maximum(clicks, 0), impressions))


def _total(values: Floats | Booleans) -> Floats:
    result: Floats = values.sum(axis=1, keepdims=True)
    return result


def _widened(shares: Floats, rows: Floats) -> Floats:
    wide = np.full((len(rows), rows.shape[1] // 2), ABSENT)
    wide[:, : shares.shape[1]] = shares
    return wide


class Prior(NamedTuple):
    """Gamma distributions, each with its deviation as a share of its mean."""

    rate: float  # The mean click rate of a test.
    between_tests: float
    within_test: float

    def level(self, counts: Counts) -> Floats:
        """The mean rate of a test's creatives.

        Pooled counts would lean towards the leader, which gets most of the traffic. So each
        creative is weighed by the inverse of its whole variance, as in a random-effects model.
        """
        strength = self.between_tests**-2
        clicks, impressions = counts.clicks, counts.impressions
        pooled = (_total(clicks) + strength) / (_total(impressions) + strength / self.rate)
        weights = 1 / (1 + impressions * (pooled * self.within_test**2))
        return (_total(weights * clicks) + strength) / (
            _total(weights * impressions) + strength / self.rate
        )


class Progress:
    """How far a test has come, in terms that do not depend on the creatives' order."""

    def __init__(self, planned: float, rate: float) -> None:
        self.planned, self.rate = planned, rate

    def __call__(self, rows: Floats) -> Floats:
        present, impressions, clicks = counts_of(rows)
        used = _total(impressions)
        rate = (_total(clicks) + 3) / (used + 3 / self.rate)
        # A test that overruns its plan is taken to have a while yet to go.
        left = np.maximum(self.planned - used, 0.1 * used)
        return np.hstack([used / (used + left), np.log(left * rate), np.log(_total(present))])


class OptimisticSplit:
    """Traffic goes to the creatives with the highest upper bounds on their click rates.

    The choices are how many deviations the bound adds, and the log of how softly it decides.
    """

    def __init__(self, prior: list[float], floor: float) -> None:
        self.prior, self.floor = Prior(*prior), floor

    def __call__(self, choices: Floats, rows: Floats, features: Floats) -> Floats:
        present, impressions, clicks = counts = counts_of(rows)
        strength = self.prior.within_test**-2
        evidence = impressions + strength / self.prior.level(counts)
        means = (clicks + strength) / evidence
        deviations = np.sqrt(means * np.maximum(1 - means, 0.01) / evidence)
        even = present / _total(present)
        softness = np.exp(choices[:, 1:]) * _total(deviations * even)
        bounds = (means + choices[:, :1] * deviations) * present / softness
        weights = np.exp(np.maximum(bounds - bounds.max(axis=1, keepdims=True), -50)) * present
        return _widened((1 - self.floor) * weights / _total(weights) + self.floor * even, rows)


class ThompsonSplit:
    """Each creative's chance of being the best, with a Beta(1, 1) prior for its click rate.

    It is good to about 0.01, and to 0.03 beside a creative that has had no impressions.
    """

    def __call__(self, rows: Floats) -> Floats:
        present, impressions, clicks = counts_of(rows)
        means = (clicks + 1) / (impressions + 2)
        variation = (1 - means) / (means * (impressions + 3))
        # A rate's cube root is close to normal (Wilson and Hilferty, 1931), and keeps the order.
        roots = np.where(present, np.cbrt(means) * (1 - variation / 9), -np.inf)
        return _widened(
            probability_of_being_best(roots, np.cbrt(means) * np.sqrt(variation) / 3), rows
        )


class TestThenCommit:
    """The state is the winner's place, or ABSENT while the split is still even."""

    def __init__(self, trial: float) -> None:
        self.trial, self.initial_state = trial, np.array([ABSENT])

    def check(self, state: Floats, observations: Any) -> None:
        if state[0] not in range(-1, len(observations.columns.sizes) // 2):
            raise UserError("state does not hold a creative. Send back the last reply's state.")

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        present, impressions, clicks = counts_of(rows)
        leaders = np.where(present, clicks / np.maximum(impressions, 1), -1).argmax(axis=1)
        due = (states == ABSENT) & (_total(impressions) >= self.trial)
        winners = np.where(due, leaders[:, None], states)
        chosen = (winners == ABSENT) | (winners == np.arange(present.shape[1]))
        return _widened(chosen * 1.0, rows), winners

    def remember(self, states: Floats, actions: Floats) -> None:
        """Its state does not depend on the action."""


class TrafficShares:
    """The guard: it refuses impossible counts, and gives the creatives shares that add up to 1."""

    def __call__(self, actions: Floats, rows: Floats, features: Floats) -> Floats:
        impressions, clicks = np.hsplit(rows, 2)
        present = impressions >= 0
        gaps = present[:, 1:] > present[:, :-1]
        if (present != (clicks >= 0)).any() or gaps.any() or not present[:, 0].all():
            raise UserError("impressions and clicks must each hold a count for every creative.")
        if (clicks > impressions).any():
            place = (clicks > impressions).any(axis=0).argmax()
            raise UserError(f"clicks[{place}] is more than impressions[{place}].")
        weights = np.maximum(actions, 1e-300) * present
        return np.where(present, weights / _total(weights), ABSENT)
