import numpy as np
import pytest

from rlapps.evaluation.scores import difference
from rlapps.stats import off_policy
from rlapps.stats.anytime import confidence_sequence, plausible_range
from rlapps.stats.intervals import Estimate
from rlapps.stats.off_policy import Outcomes, Weighted, e_value
from rlapps.tasks.scoring import measurement


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_the_true_mean_is_hardly_ever_ruled_out_at_any_look(rate):
    missed = np.zeros(2)
    for draws in np.random.default_rng(0).random((60, 4096)) < rate:
        looks = [confidence_sequence(1.0 * draws[: 2**n], 0, 1) for n in range(3, 13)]
        missed += any(e.low > rate for e in looks), any(e.high < rate for e in looks)
    assert missed.max() <= 3


def test_it_is_about_three_standard_errors_wide_and_ignores_order_and_unit():
    draws = 1.0 * (np.random.default_rng(0).random(20_000) < 0.1)
    found = confidence_sequence(draws, 0, 1)
    assert 2.7 < (found.mean - found.low) / np.sqrt(0.09 / 20_000) < 3.2
    scaled = confidence_sequence(1e6 * np.sort(draws) + 5, 5, 1e6 + 5)
    assert (np.array(scaled) - 5) / 1e6 == pytest.approx(found)


def test_samples_that_all_agree_leave_room_for_a_rare_other():
    # At a rate of 0.003, a thousand misses in a row have a probability of 5%.
    assert 0.003 < confidence_sequence(np.zeros(1000), 0, 1).high < 0.02


def test_only_a_long_tail_reaches_beyond_the_largest_so_far():
    rng = np.random.default_rng(0)
    assert plausible_range(1.0 * (rng.random(1000) < 0.1), 0) == (0, 1)
    orders = rng.lognormal(0, 2, 300)
    assert plausible_range(orders, 0)[1] > np.exp(2 * 3.4)  # One in 3,000 is larger.


def test_the_e_value_is_that_of_vanderweele_and_ding():
    """Their example: a risk ratio of 3.9 has an E-value of 7.26."""
    outcomes = Outcomes(np.zeros(2))
    ours, theirs = (
        Weighted(outcomes, np.zeros(2), 1.0, exposed=0.39),
        Weighted(outcomes, np.zeros(2), 1.0),
    )
    assert e_value(Estimate(0.3, 0.29, 0.31), ours, theirs) == pytest.approx(7.26, abs=0.01)


def test_a_rival_with_rare_large_returns_is_not_beaten_by_their_absence():
    """Both earn 1 on average. Student's interval alone says otherwise in a fifth of samples."""
    rivals = np.random.default_rng(0).lognormal(-2, 2, (300, 100))
    gaps = [difference(measurement(np.ones(100), {}), measurement(its, {})) for its in rivals]
    assert np.mean([gap.low > 0 for gap in gaps]) <= 0.05


def test_a_tail_with_no_finite_variance_is_hardly_ever_taken_for_a_loss():
    """Both arms pay 20 on average, on one row in twenty. The rival's is a Pareto distribution."""
    wrong = 0
    for rng in map(np.random.default_rng, range(100)):
        ours = rng.random(6000) < 0.5
        orders = np.where(ours, rng.uniform(10, 30, 6000), 4 + 4 * rng.pareto(1.25, 6000))
        outcomes = Outcomes(rewards := orders * (rng.random(6000) < 0.05))
        sides = (
            Weighted(outcomes, weights * rewards, weights) for weights in (2 * ours, 2 * ~ours)
        )
        wrong += off_policy.difference(*sides).low > 0
    assert wrong <= 5
