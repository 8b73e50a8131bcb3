"""Against scipy, and against sums done on paper."""

import numpy as np
import pytest
from scipy import stats

from rlapps.evaluation import across_seeds
from rlapps.evaluation.across_seeds import (
    Scored,
    gap,
    interquartile_mean,
    probability_of_improvement,
)
from rlapps.stats.intervals import exactly
from rlapps.tasks.scoring import measurement

RNG = np.random.default_rng(5)
OURS, THEIRS = RNG.normal(1, 1, 20), RNG.normal(0.5, 2, 13)


def exact(scores):
    return [Scored(score=exactly(score)) for score in scores]


def sampled(rows):
    return [Scored.of(measurement(np.array(row, float), {})) for row in rows]


def scipys(statistic, *samples):
    found = stats.bootstrap(samples, statistic, method="percentile", n_resamples=5000, rng=1)
    return statistic(*samples, axis=-1), *found.confidence_interval


def test_worked_examples():
    assert interquartile_mean(exact([100, 1, 2, 3, 4, 5, 9, -50])).mean == (2 + 3 + 4 + 5) / 4
    # Of six pairs, three are wins and one is a tie.
    assert probability_of_improvement(exact([1, 3, 5]), exact([3, 2]), True).mean == 3.5 / 6
    assert probability_of_improvement(exact([1, 3, 5]), exact([3, 2]), False).mean == pytest.approx(
        2.5 / 6
    )


def test_the_bootstrap_agrees_with_scipys():
    def middle(scores, axis):
        return stats.trim_mean(scores, 0.25, axis=axis)

    def wins(first, second, axis):
        return stats.mannwhitneyu(first, second, axis=axis, method="asymptotic").statistic / (
            20 * 13
        )

    expected = scipys(middle, OURS)
    assert interquartile_mean(exact(OURS)) == pytest.approx(expected, abs=0.04)
    assert across_seeds.episode_interquartile_mean(*sampled([OURS])) == pytest.approx(
        expected, abs=0.04
    )
    assert across_seeds.curve_with_band(np.c_[OURS, 2 * OURS])[:, 0] == pytest.approx(
        expected, abs=0.04
    )
    ours = probability_of_improvement(exact(OURS), exact(THEIRS), True)
    assert ours == pytest.approx(scipys(wins, OURS, THEIRS), abs=0.025)


def test_a_gap_is_welchs_over_seeds_and_paired_over_episodes():
    welch = stats.ttest_ind(OURS, THEIRS, equal_var=False).confidence_interval()
    assert gap(exact(OURS), exact(THEIRS))[1:] == pytest.approx(welch)
    paired = stats.ttest_rel(OURS[:13], THEIRS).confidence_interval()
    assert gap(sampled([OURS[:13]]), sampled([THEIRS]))[1:] == pytest.approx(paired)


def test_more_seeds_do_not_shrink_the_luck_of_the_episodes_that_they_share():
    alike, baseline = sampled([OURS] * 10), exact([OURS.mean() - 0.01])
    assert gap(alike)[1:] == pytest.approx(stats.ttest_1samp(OURS, 0).confidence_interval())
    assert interquartile_mean(alike) == pytest.approx(scipys(np.mean, OURS), abs=0.04)
    assert probability_of_improvement(alike, baseline, True) == (1, 0, 1)
    assert probability_of_improvement(sampled([OURS + 0.01] * 10), alike, True) == (1, 1, 1)


def test_equal_methods_are_told_apart_in_no_more_than_one_sweep_of_twenty():
    rng, told = np.random.default_rng(0), 0
    for _ in range(400):
        scores = rng.normal(size=(2, 5, 1)) + rng.normal(size=(2, 1, 8)) + 9 * rng.normal(size=8)
        difference = gap(*(sampled(side) for side in scores))
        told += not difference.low < 0 < difference.high
    assert 0.02 < told / 400 < 0.07


def test_a_large_test_is_stored_small_with_its_mean_and_its_interval():
    whole = measurement(np.random.default_rng(0).normal(100, 1, 25_001), {})
    stored = Scored.model_validate_json(Scored.of(whole).model_dump_json())
    assert (len(stored.samples), stored.pooled) == (10_000, True)
    assert gap([stored]) == pytest.approx(whole.score, abs=3e-4)
