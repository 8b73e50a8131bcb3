"""Today's practice in creative tests."""

import numpy as np

from rlapps.api import Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, Stage, assemble
from rlapps_ads.creative_test.operations import MAX_CREATIVES
from rlapps_ads.creative_test.options import Options
from rlapps_ads.creative_test.past_tests import Tests

_TRIALS = 20_000


def best_trial(tests: Tests, options: Options) -> int:
    """The impressions after which committing would have paid most in these tests."""
    rng = np.random.default_rng(0)
    rates = tests.rates[np.linspace(0, len(tests) - 1, _TRIALS).astype(int)]
    present, gains = np.isfinite(rates), rates - np.nanmean(rates, axis=1, keepdims=True)
    clicks, shown, lift_by_trial = np.zeros(rates.shape), np.zeros((len(rates), 1), int), {}
    kept, end = 1 - options.fatigue, options.impressions
    worth = kept ** (np.arange(options.batches) / options.batches)
    for batches in np.unique(np.geomspace(1, options.batches - 1, 40).round().astype(int)).tolist():
        trial = batches * options.batch
        more = trial // present.sum(axis=1, keepdims=True) - shown
        clicks += rng.binomial(more, np.nan_to_num(rates) * kept ** (trial / end))
        shown += more
        leaders = np.where(present, clicks, -1).argmax(axis=1, keepdims=True)
        lift_by_trial[trial] = np.take_along_axis(gains, leaders, 1).mean() * worth[batches:].sum()
    return int(max(lift_by_trial, key=lift_by_trial.__getitem__))


def _splitting(problem: Problem, split: Stage) -> Policy:
    return assemble(problem, [split], ContinuousHead(noise=(0.1,) * MAX_CREATIVES))


def test_then_commit(problem: Problem) -> Policy:
    return _splitting(problem, stage("ads-test-then-commit", trial=problem.offers["best trial"]()))


def thompson_sampling(problem: Problem) -> Policy:
    return _splitting(problem, stage("ads-thompson-split"))
