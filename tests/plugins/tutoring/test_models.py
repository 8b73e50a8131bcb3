"""The learner models, against worked examples, known truths and independent packages."""

import itertools

import fsrs
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import mannwhitneyu
from sklearn.linear_model import LogisticRegression

from rlapps_tutoring.accuracy import accuracy
from rlapps_tutoring.answer_log import every_fifth_learner, read_answers
from rlapps_tutoring.bkt import fit_bkt, predict_bkt
from rlapps_tutoring.memory import DEFAULT_WEIGHTS, HIGHEST, LOWEST
from rlapps_tutoring.memory_fit import fit_fsrs, loss_and_gradient, predict_fsrs
from rlapps_tutoring.pfa import fit_pfa, predict_pfa
from rlapps_tutoring.reports import answers_report, reviews_report
from rlapps_tutoring.review_log import read_reviews
from rlapps_tutoring.tracing import Rates
from tests.plugins.tutoring import logs


@pytest.fixture
def log_of(tmp_path):
    path = tmp_path / "a.csv"
    return lambda rows: read_answers([logs.write(path, "user,skill,correct", rows)])[0]


@pytest.fixture
def reviews_of(tmp_path):
    return lambda rows: read_reviews([logs.write(tmp_path / "r.csv", logs.ANKI, rows)])


def test_accuracy_on_a_worked_example():
    scores = accuracy(np.array([0.15, 0.45, 0.45, 0.85]), np.array([False, False, True, True]))
    assert scores["auc"] == 3.5 / 4
    assert scores["rmse"] == pytest.approx(((2 * 0.15**2 + 0.45**2 + 0.55**2) / 4) ** 0.5)
    assert scores["calibration_error"] == pytest.approx((0.15 + 0.1 + 0.15) / 4)
    assert [(row["count"], row["observed"]) for row in scores["calibration"]] == [
        (1, 0),
        (2, 0.5),
        (1, 1),
    ]


def test_auc_is_the_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    probs = rng.random(500).round(1)
    won = rng.random(500) < probs
    expected = mannwhitneyu(probs[won], probs[~won]).statistic / won.sum() / (~won).sum()
    assert accuracy(probs, won)["auc"] == pytest.approx(expected)


def test_tracing_agrees_with_a_sum_over_every_hidden_path(log_of):
    prior, learn, guess, slip, forget = 0.3, 0.2, 0.25, 0.1, 0.05
    rows = [
        ("a", "x", 0),
        ("a", "x", 1),
        ("a", "y", 1),
        ("a", "y", 0),
        ("a", "x", 1),
        ("a", "x", 0),
    ]

    def likelihood(count):
        total = 0.0
        for path in itertools.product([0, 1], repeat=count + 1):
            prob = prior if path[0] else 1 - prior
            for (_, skill, correct), known, then in zip(rows, path, path[1:], strict=False):
                right = 1 - slip if known else guess
                prob *= 1 if skill != "x" else right if correct else 1 - right
                knows = 1 - forget if known else learn * (skill == "x")
                prob *= knows if then else 1 - knows
            total += prob
        return total

    rates = Rates(*np.repeat([[prior], [learn], [guess], [slip], [forget]], 2, axis=1))
    probs = predict_bkt(rates, log_of(rows))
    for i in (0, 1, 4, 5):
        given = likelihood(i + 1) / likelihood(i)
        assert probs[i] == pytest.approx(given if rows[i][2] else 1 - given)


@pytest.mark.parametrize("forget", [0.0, 0.03])
def test_a_fit_finds_the_true_rates(log_of, forget):
    rates = fit_bkt(log_of(logs.answers(2000, 30, forget)), forgetting=forget > 0)
    truth = np.array(list(logs.SKILLS.values()))
    truth[:, 0] /= 3 - 2 * (1 - forget)  # What is left of the prior by the first attempt.
    np.testing.assert_allclose(np.array(rates[:4]).T, truth, atol=0.035)
    np.testing.assert_allclose(rates.forget, forget, rtol=0.15)


def test_bounds_keep_guess_and_slip_meaningful(log_of):
    log = log_of(
        logs.answers(skills={"lucky": (0.3, 0.1, 0.8, 0.02), "sloppy": (0.5, 0.3, 0.05, 0.6)})
    )
    rates = fit_bkt(log)
    assert (rates.guess[0], rates.slip[1]) == (0.5, 0.3)
    tighter = fit_bkt(log, max_guess=0.3, max_slip=0.1)
    assert (tighter.guess[0], tighter.slip[1]) == (0.3, 0.1)


def test_pfa_is_scikit_learns_logistic_regression(log_of):
    rng, names = np.random.default_rng(0), list(logs.SKILLS)
    rows = [(who, f"{s}~~Add" if rng.random() < 0.3 else s, ok) for who, s, ok in logs.answers(100)]
    features, counts = np.zeros((len(rows), 3, 3)), {}
    for row, (who, cell, correct) in enumerate(rows):
        for skill in set(cell.split("~~")):
            seen = counts.setdefault((who, skill), [0, 0])
            features[row, names.index(skill)] = np.array([1, *seen]) * [2, 0.5, 0.5]  # The priors.
            seen[1 - correct] += 1
    flat = features.reshape(len(rows), -1)
    referee = LogisticRegression(fit_intercept=False, tol=1e-9, max_iter=2000)
    expected = referee.fit(flat, [row[2] for row in rows]).predict_proba(flat)[:, 1]
    log = log_of(rows)
    np.testing.assert_allclose(predict_pfa(fit_pfa(log), log), expected, atol=1e-4)


def test_held_out_learners_do_not_shape_their_own_predictions(log_of):
    rows = logs.answers(100, 1, skills={"x": (0.5, 0.1, 0.2, 0.1)})
    held = {row[0] for row in rows[::5]}
    log = log_of([(who, skill, int(who in held)) for who, skill, _ in rows])
    assert (every_fifth_learner(log) == log.correct).all()
    for scores in answers_report(log, None, "bkt")["models"].values():
        assert scores["rmse"] > 0.9  # It saw only wrong answers, and was asked about right ones.


def test_an_answer_with_two_skills_cannot_predict_itself(log_of):
    rng = np.random.default_rng(0)
    log = log_of([(who, "x~~y", rng.integers(2)) for who in range(400) for _ in range(10)])
    report = answers_report(log, None, "bkt")
    assert report["held_out"]["answers"] == 800
    assert abs(report["auc"] - 0.5) < 0.06


def test_skills_with_too_little_data_are_flagged(log_of):
    rows = logs.answers(100) + [(f"p{i}", "rare", 1) for i in range(3)]
    rows += [(f"p{i % 50}", "trivial", 1) for i in range(200)]
    flags = {
        s["skill"]: s["too_little_data"]
        for s in answers_report(log_of(rows), None, "bkt")["skills"]
    }
    assert flags == dict.fromkeys(logs.SKILLS) | {
        "rare": "under 25 learners",
        "trivial": "under 10 wrong answers",
    }


def random_weights(seed):
    shifts = np.random.default_rng(seed).normal(0, 0.4 * bool(seed), 21)
    return np.clip(DEFAULT_WEIGHTS * np.exp(shifts), LOWEST + 1e-3 * bool(seed), HIGHEST)


@pytest.mark.parametrize("seed", range(4))
def test_fsrs_agrees_with_the_fsrs_package(reviews_of, seed):
    weights = random_weights(seed)
    rows, expected = logs.reviews(40, 12, weights.tolist(), seed)
    log = reviews_of(rows)
    order = np.argsort([row[2] for row in rows], kind="stable")
    ours = predict_fsrs(weights, log)[np.argsort(log.times, kind="stable")]
    np.testing.assert_allclose(ours, np.array(expected, float)[order], atol=1e-9)


def test_the_defaults_and_bounds_are_the_fsrs_packages():
    theirs = fsrs.scheduler
    assert tuple(DEFAULT_WEIGHTS) == theirs.DEFAULT_PARAMETERS
    assert (tuple(LOWEST), tuple(HIGHEST)) == (
        theirs.LOWER_BOUNDS_PARAMETERS,
        theirs.UPPER_BOUNDS_PARAMETERS,
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_gradient_is_the_slope_of_the_predictions_log_loss(reviews_of, seed):
    log, weights = reviews_of(logs.reviews(60, 10, seed=seed)[0]), random_weights(seed)
    tests, worth = log.reviews.days >= 1, np.random.default_rng(0).random(len(log.times))

    def loss(w):
        probs = predict_fsrs(w, log)[tests]
        return -worth[tests] @ np.log(np.where(log.reviews.ratings[tests] > 1, probs, 1 - probs))

    total, gradient = loss_and_gradient(weights, log.reviews, worth)
    assert total == pytest.approx(loss(weights))
    np.testing.assert_allclose(gradient, approx_fprime(weights, loss, 1e-7), rtol=1e-3, atol=1e-3)


def test_fitting_beats_the_defaults_on_later_reviews(reviews_of):
    truth = DEFAULT_WEIGHTS.copy()
    truth[[8, 20]] = 1.0, 0.6
    models = reviews_report(reviews_of(logs.reviews(600, 8, truth.tolist())[0]))["models"]
    assert models["fsrs"]["log_loss"] < models["fsrs defaults"]["log_loss"] - 0.005


def test_later_reviews_do_not_reach_the_fit(reviews_of):
    log = reviews_of(logs.reviews()[0])
    before = fit_fsrs(log, ~log.later)
    log.reviews.ratings[log.later] = 1
    assert (fit_fsrs(log, ~log.later) == before).all()
    assert (fit_fsrs(log) != before).any()
