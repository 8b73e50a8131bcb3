import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.logs import estimates
from rlapps.logs.one_step import OneStep
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import ContinuousHead
from rlapps.policy.spec import stage
from rlapps.spaces import Box
from rlapps.tasks.problem import Problem
from tests.harness import learn
from tests.logs.worlds import (
    RATES,
    ad_policy,
    clicks,
    corridor,
    corridor_policy,
    corridor_value,
    read,
    saved,
)

BEST = [[0, 1, 0], [1, 0, 0]]


def test_the_estimators_on_a_worked_example():
    rewards, weights, direct, fitted = np.array([[1, 0], [2, 0.5], [0.6, 0.4], [0.5, 0.2]])
    samples = {k: v.copy() for k, v in estimates.one_step_samples(rewards, weights, direct, fitted)}
    means = {name: values.mean() for name, values in samples.items()}
    assert means == pytest.approx(
        {"ips": 1, "snips": 0.8, "dm": 0.5, "dr": (0.6 + 1 + 0.4 - 0.1) / 2}
    )
    assert estimates.sample_size(weights) == pytest.approx(2.5**2 / 4.25)
    assert estimates.interval(samples["snips"], 1.47, (0, 1)) == pytest.approx((0.8, 0, 1))


def test_weighted_per_decision_sampling_on_a_worked_example(tmp_path):
    rows = [(0, 0, 1, 0.5, 1), (0, 1, 1, 0.25, 2), (1, 0, 0, 0.5, 4)]
    path = saved(pd.DataFrame(rows, columns=corridor(1).columns), tmp_path / "a.csv")
    found = rlapps.estimate(corridor_policy(0.75), path, discount=0.5).estimates
    # The weights are 1.5 and then 4.5 in the first episode, and 0.5 for good in the second.
    assert found["ips"].mean == pytest.approx((1.5 * 1 + 0.5 * 4.5 * 2 + 0.5 * 4) / 2)
    assert found["snips"].mean == pytest.approx((1.5 + 2) / 2 + 0.5 * 9 / 5)


@pytest.mark.parametrize(
    ("world", "policy", "truth"),
    [
        (lambda seed: clicks(600, seed), ad_policy(BEST), 0.275),
        (lambda seed: corridor(300, seed), corridor_policy(0.9), corridor_value(0.9)),
    ],
)
def test_intervals_cover_the_truth_and_are_not_idly_wide(tmp_path, world, policy, truth):
    trials = [
        rlapps.estimate(policy, saved(world(seed), tmp_path / "a.parquet")).estimates
        for seed in range(30)
    ]
    for method in ("ips", "snips", "dm", "dr"):
        mean, low, high = np.array([trial[method] for trial in trials]).T
        assert ((low <= truth) & (truth <= high)).sum() >= 26, method
        assert abs(mean.mean() - truth) < 0.025 and (high - low).mean() < 7 * mean.std(), method


def test_no_rows_reward_reaches_its_own_prediction(tmp_path):
    frame = clicks(200)
    models = [
        OneStep(read(saved(f, tmp_path / "a.csv"))).models
        for f in (frame, frame.assign(click=np.where(frame.index % 5, frame.click, 1)))
    ]
    same = [np.allclose(a.beta, b.beta, 0, 1e-12) for (a, _), (b, _) in zip(*models, strict=True)]
    assert same == [True, False, False, False, False]


def test_verdicts(tmp_path, cli):
    path = saved(clicks(4000), tmp_path / "a.csv")
    assert rlapps.estimate(ad_policy(BEST), path).verdict == "better"
    assert rlapps.estimate(ad_policy([[1, 0, 0], [0, 1, 0]]), path).verdict == "worse"
    assert (
        "sample size"
        in rlapps.estimate(ad_policy(BEST), saved(clicks(200), tmp_path / "b.csv")).doubts[0]
    )
    result = cli("estimate", "uniform", "--log", path, "--json").json
    assert (
        list(result["estimates"]) == ["ips", "snips", "dm", "dr"]
        and result["effective_sample_size"] > 3000
    )
    assert result["estimates"]["dr"]["low"] < RATES.mean() < result["estimates"]["dr"]["high"]
    assert "inconclusive" in cli("estimate", "uniform", "--log", tmp_path / "b.csv").out


@pytest.mark.parametrize(
    "logging", [[[0.5, 0, 0.5], [0.5, 0, 0.5]], [[0.5, 0, 0.5], [0.4, 0.3, 0.3]]]
)
def test_what_the_log_never_tried_is_inconclusive(tmp_path, logging):
    result = rlapps.estimate(
        ad_policy(BEST), saved(clicks(4000, logging=np.array(logging)), tmp_path / "a.csv")
    )
    assert result.verdict == "inconclusive" and "never tried" in result.doubts[0]


def test_episodes_that_never_tried_it_are_inconclusive(tmp_path):
    log = corridor(500, onward=0).drop(columns="propensity")
    path, assume = saved(log, tmp_path / "a.csv"), "no-confounding,ended"
    assert "never tried" in rlapps.estimate(corridor_policy(1), path, assume=assume).doubts[0]


@pytest.mark.parametrize(
    ("log", "policy", "truth"),
    [(clicks(4000), ad_policy(BEST), 0.275), (corridor(2000), corridor_policy(1), 0.512)],
)
def test_with_no_propensities_only_the_model_speaks(tmp_path, log, policy, truth):
    result = rlapps.estimate(policy, saved(log.drop(columns="propensity"), tmp_path / "a.csv"))
    assert list(result.estimates) == ["dm"] and "no propensities" in result.doubts[0]
    assert result.estimates["dm"].low < truth < result.estimates["dm"].high < truth + 0.1


def test_fitted_q_evaluation_with_continuous_states_and_actions(tmp_path):
    """x moves by the action for three steps, and each costs x squared. Halving x is the policy."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(1500):
        x = rng.uniform(-1, 1)
        for action in rng.uniform(-1, 1, 3):
            rows.append((episode, x, action, -(x**2)))
            x += action
    path = saved(
        pd.DataFrame(rows, columns=["episode", "x", "action", "reward"]), tmp_path / "a.csv"
    )
    problem = Problem(Box(shape=(1,), names=("x",)), Box(shape=(1,), low=(-1,), high=(1,)), None, 3)
    halve = stage("mlp", activation="relu", weight0=np.full((1, 1), -0.5), bias0=np.zeros(1))
    policy = assemble(problem, [halve], ContinuousHead(noise=(0,)))
    assert rlapps.estimate(policy, path).verdict == "inconclusive"
    result = rlapps.estimate(policy, path, assume="no-confounding")
    assert result.estimates["dm"].mean == pytest.approx(-(1 + 1 / 4 + 1 / 16) / 3, abs=0.05)
    assert result.verdict == "better"


def test_a_policy_is_never_estimated_on_rows_that_it_learned_from(tmp_path):
    frame = clicks(3000)
    policy = learn("ads/targeting", data=saved(frame[:2000], tmp_path / "a.csv")).policy
    for rows, unseen in (
        (frame, 1400),
        (frame[900:], 1400),
        (frame[1600:], 1400),
        (clicks(500, 1), 500),
    ):
        assert (
            rlapps.estimate(policy, saved(rows, tmp_path / "b.parquet")).evaluation.count == unseen
        )
    with pytest.raises(UserError, match="already learned from all"):
        rlapps.estimate(policy, saved(frame[:1000], tmp_path / "b.parquet"))


def test_promotion_gates_on_a_log(tmp_path, home, cli):
    large, small = (
        saved(clicks(rows, seed), tmp_path / f"{rows}.csv") for seed, rows in enumerate((6000, 150))
    )
    cli("train", "ads/targeting", "--data", large, "--name", "ads")
    cli("train", "ads/targeting", "--data", large, "--name", "ads", "--agent", "even")
    assert "inconclusive" in cli("promote", "ads:1", "--to", "live", "--log", small, ok=False).err
    evidence = cli("promote", "ads:1", "--to", "live", "--log", large, "--json").json["evidence"]
    assert (list(evidence["baselines"]), evidence["episodes"]) == (["logged"], 1200)
    assert (
        "worse than ads:1" in cli("promote", "ads:2", "--to", "live", "--log", large, ok=False).err
    )


def test_a_sharp_edge_in_the_state_does_not_pass_for_an_effect_of_the_dose(tmp_path):
    """Patients in a narrow band get more, and do better whatever they get."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((10_000, 3)), columns=["x", "y", "z"])
    band = 1.0 * (abs(frame.x - 0.5) < 0.1)
    frame["action"] = (band + rng.normal(0, 0.6, 10_000)).clip(-2, 3)
    frame["reward"] = band + rng.normal(0, 0.3, 10_000)
    doses = Box(shape=(1,), low=(-2,), high=(3,))
    problem = Problem(Box(shape=(3,), names=("x", "y", "z")), doses, None, 1)
    one = stage("mlp", activation="relu", weight0=np.zeros((3, 1)), bias0=np.full(1, 0.2))
    policy = assemble(problem, [one], ContinuousHead(noise=(0,)))
    gap = rlapps.estimate(
        policy, saved(frame, tmp_path / "a.parquet"), assume="no-confounding"
    ).difference
    assert gap.low < 0 < gap.high and abs(gap.mean) < 0.05
