from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.api import UserError, play, seeds, stage
from rlapps.api.commands import data_files
from rlapps.api.policies import ContinuousHead, assemble
from rlapps.api.scoring import TEST, Sample
from rlapps.evaluation.scores import baseline_policies, evaluation_of, measure
from rlapps.training.setup import set_up
from rlapps_ads.creative_test import TASK, past_tests, simulator
from rlapps_ads.creative_test.options import Options
from rlapps_ads.creative_test.past_tests import read_tests
from tests.harness import ROOT, learn, setup_of

EXAMPLE = ROOT / "examples/data/ads/tests.csv"
SHORT = {"impressions": 20_000, "batch": 1000}


@pytest.fixture(scope="module")
def trained():
    return learn(TASK.id, steps=60_000, data=[EXAMPLE], options=SHORT)


@pytest.fixture(scope="module")
def policies(trained):
    return {"trained": trained.policy, **baseline_policies(TASK, trained.setup.problem)}


def shares(policy, impressions, clicks, state=None):
    observation = {"impressions": impressions, "clicks": clicks}
    return policy.act(observation, state=state, start=state is None).action


def known(*rates):
    return past_tests.Tests(np.array(rates), np.full(np.shape(rates), np.inf))


@given(st.lists(st.tuples(st.integers(0, 10**9), st.floats(0, 1)), min_size=1, max_size=32))
def test_any_counts_get_a_share_for_each_creative_whatever_their_order(policies, creatives):
    impressions, clicks = [n for n, _ in creatives], [int(n * rate) for n, rate in creatives]
    for policy in policies.values():
        split = shares(policy, impressions, clicks)
        assert (len(split), split.min() >= 0, split.sum()) == (len(clicks), True, pytest.approx(1))
    split = shares(policies["trained"], impressions, clicks)
    assert split.min() >= 0.01 / len(clicks) - 1e-12
    assert shares(policies["trained"], impressions[::-1], clicks[::-1]) == pytest.approx(
        split[::-1]
    )


def test_it_starts_even_favours_a_clear_leader_and_tries_a_newcomer(policies):
    policy = policies["trained"]
    assert shares(policy, [0, 0, 0, 0], [0, 0, 0, 0]) == pytest.approx([0.25] * 4)
    assert shares(policy, [3000, 3000], [30, 70])[1] > 0.95
    assert shares(policy, [3000, 3000, 0], [40, 42, 0])[2] > 0.2


@pytest.mark.parametrize(
    ("impressions", "clicks", "cause"),
    [
        ([10, 10], [1, 11], r"clicks\[1\] is more than"),
        ([10, 10], [1], "a count for every creative"),
        ([10], [1, 1], "a count for every creative"),
        ([10, -1, 10], [1, -1, 1], "a count for every creative"),
        ([-1], [-1], "a count for every creative"),
        ([1] * 33, [0] * 33, "1 to 32"),
        ([], [], "1 to 32"),
    ],
)
def test_impossible_counts_are_refused(policies, impressions, clicks, cause):
    for policy in policies.values():
        with pytest.raises(UserError, match=cause):
            shares(policy, impressions, clicks)


@pytest.mark.parametrize(
    ("impressions", "clicks"),
    [([25, 50, 100], [0, 0, 2]), ([900, 4000, 300, 70], [9, 60, 5, 0]), ([40, 60], [22, 29])],
)
def test_thompson_shares_match_draws_from_the_posteriors(policies, impressions, clicks):
    n, c = np.array(impressions), np.array(clicks)
    winners = np.random.default_rng(0).beta(1 + c, 1 + n - c, (200_000, len(n))).argmax(axis=1)
    split = shares(policies["thompson-sampling"], impressions, clicks)
    assert split == pytest.approx(np.bincount(winners) / len(winners), abs=0.015)


def test_test_then_commit_never_changes_its_mind(policies):
    policy = policies["test-then-commit"]
    assert shares(policy, [10, 10], [0, 5]) == pytest.approx([0.5, 0.5])
    state = policy.act({"impressions": [9000, 9000], "clicks": [90, 91]}, start=True).state
    assert shares(policy, [9000, 19_000], [90, 91], state) == pytest.approx([0, 1])


def fixed_split(problem, *split):
    values = np.pad(split, (0, 32 - len(split)))
    return assemble(problem, [stage("constant", values=values)], ContinuousHead(noise=(0,) * 32))


@pytest.mark.parametrize("fatigue", [0, 0.5])
def test_clicks_are_binomial_and_the_rewards_add_up_to_the_lift(trained, fatigue):
    options = Options(impressions=1050, batch=100, fatigue=fatigue)
    dynamics = simulator.dynamics(known([0.1, 0.3]), options)
    problem = replace(trained.setup.problem, make_env=dynamics, max_steps=11)
    env = problem.env(4000)
    env.reset(seeds(4000, 0))
    for _ in range(11):
        frame = env.step(np.pad([0.2, 0.8], (0, 30)))
    assert frame.terminated.all()
    assert (frame.final_observations[:, :2] == [210, 840]).all()
    rates = np.array([0.1, 0.3]) * (0.5 / np.log(2) if fatigue else 1)  # The mean of 0.5 ** t.
    clicks = frame.final_observations[:, 32:34]
    assert clicks.mean(axis=0) == pytest.approx([210, 840] * rates, rel=0.01)
    assert clicks.var(axis=0) == pytest.approx([210, 840] * rates * (1 - rates), rel=0.08)
    lift = play(problem, fixed_split(problem, 0.2, 0.8), seeds(2, 0)).returns
    assert lift == pytest.approx((0.2 * 0.1 + 0.8 * 0.3) / 0.2 - 1)


def test_the_score_is_the_lift_in_all_clicks_together(tmp_path):
    rows = "".join(f"{i},100,{a}\n{i},100,{b}\n" for i, (a, b) in enumerate([(1, 3), (20, 10)] * 5))
    (tmp_path / "a.csv").write_text("test,impressions,clicks\n" + rows)
    problem = setup_of(TASK.id, [tmp_path / "a.csv"], **SHORT).problem
    found = measure(TASK, problem, fixed_split(problem, 1, 0), Sample(TEST, 0, 6))
    assert found.metrics["replayed_lift"] == pytest.approx((1 + 20) / (2 + 15) - 1)
    assert 0 < found.score.mean < found.metrics["replayed_lift"]  # Some of that was luck.


def test_the_prior_and_denoising_see_through_sampling_noise():
    rng = np.random.default_rng(0)
    true = rng.gamma(4, 0.02 / 4, (4000, 1)) * rng.gamma(25, 1 / 25, (4000, 4))
    tests = past_tests.Tests(rng.binomial(2000, true) / 2000, np.full(true.shape, 2000.0))
    tests = tests[tests.means[:, 0] > 0]
    assert tests.prior() == pytest.approx((0.02, 0.5, 0.2), rel=0.06)
    real, seen, denoised = (
        (rates.max(axis=1) / rates.mean(axis=1)).mean() - 1
        for rates in (true, tests.rates, tests.denoised().rates)
    )
    assert seen > 1.25 * real
    assert denoised == pytest.approx(real, rel=0.08)


def test_it_beats_both_baselines_on_new_tests_and_stays_under_hindsight(trained):
    problem = setup_of(TASK.id, **SHORT).problem
    result = evaluation_of(TASK, problem, trained.policy, Sample(TEST, 0, 1000))
    lifts = [rival.score.mean for rival in result.rivals.values()]
    assert 0.1 < min(lifts) <= max(lifts[:2]) < result.measured.score.mean < lifts[2]


def test_the_latest_tests_are_scored_and_never_shape_the_policy(trained, tmp_path):
    rows = pd.read_csv(EXAMPLE)
    latest = rows["test"] > "T128"
    rates = (rows["clicks"] / rows["impressions"])[latest].groupby(rows["test"])
    best = trained.setup.problem.hindsight(Sample(TEST, 0, 1))["hindsight"]
    observed = rates.max().sum() / rates.mean().sum() - 1
    assert best.metrics["replayed_lift"] == pytest.approx(observed)

    rows.loc[latest, "clicks"] *= 3
    rows.sort_values("date", ascending=False, kind="stable").to_csv(tmp_path / "a.csv", index=False)
    other = learn(TASK.id, steps=60_000, data=[tmp_path / "a.csv"], options=SHORT).policy
    assert other.manifest.calls == trained.policy.manifest.calls
    assert all((other.tensors[k] == v).all() for k, v in trained.policy.tensors.items())

    problem = set_up(TASK, SHORT, [tmp_path / "a.csv"], trained.policy).problem
    assert len(measure(TASK, problem, trained.policy, Sample(TEST, 0, 1)).samples) == 32
    rows[~latest].to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(UserError, match="did not learn from"):
        set_up(TASK, SHORT, [tmp_path / "b.csv"], trained.policy)


def test_holding_out_more_than_in_training_gives_no_verdict(trained):
    def doubts(**options):
        problem = set_up(TASK, SHORT | options, [EXAMPLE], trained.policy).problem
        return measure(TASK, problem, trained.policy, Sample(TEST, 0, 1)).doubts

    usual = len(read_tests(EXAMPLE)[0]) // 5
    assert not doubts() and f"learned from 7 of the {usual + 7}" in doubts(held_out=usual + 7)[0]


@pytest.mark.parametrize("edit", ["erased", "renamed", "undated"])
def test_tests_that_were_learned_from_stay_out_of_an_edited_file(trained, tmp_path, edit):
    rows = pd.read_csv(EXAMPLE).sample(frac=1, random_state=0)
    rows = {
        "erased": rows.drop(rows[rows.groupby("test")["test"].transform("size") > 4].index[:15]),
        "renamed": rows.assign(test="old " + rows["test"]),
        "undated": rows.assign(test="old " + rows["test"]).drop(columns="date"),
    }[edit]
    rows.to_csv(tmp_path / "a.csv", index=False)
    problem = set_up(TASK, SHORT, [tmp_path / "a.csv"], trained.policy).problem
    assert len(measure(TASK, problem, trained.policy, Sample(TEST, 0, 1)).samples) == 32


def test_creatives_that_differ_only_by_luck_give_no_verdict(trained, tmp_path):
    rows = pd.read_csv(EXAMPLE)
    rows["clicks"] = np.random.default_rng(0).binomial(rows["impressions"], 0.02)
    rows.to_csv(tmp_path / "a.csv", index=False)
    problem = set_up(TASK, SHORT, [tmp_path / "a.csv"], trained.policy).problem
    measured = measure(TASK, problem, trained.policy, Sample(TEST, 0, 1))
    assert len(measured.samples) == 160 and "chance alone" in measured.doubts[0]


def read(tmp_path, text, encoding="utf-8", **columns):
    (tmp_path / "tests.csv").write_text(text, encoding)
    with data_files(tmp_path / "tests.csv", columns) as (path,):
        return read_tests(path)


@pytest.mark.parametrize("count", ['"4,500"', "4.500", "4500.000"])
def test_counts_may_have_marks_between_thousands(tmp_path, count):
    tests, _ = read(tmp_path, f"test,impressions,clicks\na,{count},45\na,100,2\n")
    assert tests.rates.tolist() == [[0.01, 0.02]]


def test_daily_rows_add_up_and_tests_with_nothing_to_compare_are_left_out(tmp_path):
    text = """Report\nAd set name;Day;Ad name;Impr.;Link clicks
late;14.01.2025;A;100;1\nlate;14.01.2025;B;100;2\nlate;14.01.2025;C;0;0
early;02.01.2025;A;100;3\nearly;02.01.2025;B;50;1\nearly;20.01.2025;A;300;5
alone;03.01.2025;A;100;3\nquiet;04.01.2025;A;9;0\nquiet;04.01.2025;B;9;0\n"""
    tests, notes = read(tmp_path, text)
    assert tests.rates.tolist() == [[0.02, 0.02], [0.01, 0.02]]
    assert notes == [
        "Left out 3 row(s) of tests.csv for 2 test(s) with no click, or only one creative shown, "
        "first on line 9."
    ]


@pytest.mark.parametrize("weeks", [("201501", "201452"), ("2014-W10", "2014-W9"), ("10", "9")])
def test_weeks_order_the_tests_and_equal_headlines_stay_apart(tmp_path, weeks):
    rows = "".join(f'{w},{w},"a,\nb",10,{i + 1}\n' * 2 for i, w in enumerate(weeks))
    text = "clickability_test_id,test_week,headline,impressions,clicks\n" + rows
    assert read(tmp_path, text)[0].rates.tolist() == [[0.2, 0.2], [0.1, 0.1]]
    assert not len(read(tmp_path, text, creative="headline")[0])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,10,11", "line 2.*more clicks than"),
        ("a,10,1\na,10,", "line 3.*clicks is empty"),
        ("a,10,0.5", "whole number"),
        ("a,-10,0", "whole number"),
        (",10,1", "test is empty"),
        ("a,10,1\n" * 33, "33 creatives, and the limit is 32"),
        ("a,10,1\na,10,2", "1 usable tests"),
        ("a,10,0", "0 usable tests"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, rows, cause):
    (tmp_path / "tests.csv").write_text("test,impressions,clicks\n" + rows)
    with pytest.raises(UserError, match=cause):
        setup_of(TASK.id, [tmp_path / "tests.csv"])


REPORTS = {
    "google": """Ad report
"1 March 2025 - 31 March 2025"
Ad status|Ad group|Ad group ID|Ad ID|Clicks|Impr.|CTR|Conversions
Enabled|none|1|7|"8,746"|"1,380,000"|0.63%|1.50
Enabled|none|1|8|690|"69,000"|1.00%|0.00
Paused|none|2|9|30|"1,000"|3.00%|0.00
Paused|none|2|10|0|500|0.00%|0.00
Total: Ads| --| --| --|"9,466"|"1,450,500"|0.65%|1.50
Total: Account| --| --| --|"19,466"|"2,450,500"|0.79%|1.50
""".replace("|", "\t"),
    "meta": """Reporting starts,Reporting ends,Ad name,Ad set name,Reach,Impressions,Link clicks
2025-03-01,2025-03-31,,,9,1450500,9466
2025-03-01,2025-03-31,NA,[US] Spring,9,1380000,8746
2025-03-01,2025-03-31,null,[US] Spring,9,69000,690
2025-03-01,2025-03-31,1.10,NA,9,1000,30
2025-03-01,2025-03-31,1.1,NA,9,500,
""",
    "a dashboard": """Experiment,Variant,Views,Clicks
1.10,A,1.38M,"8,746"
1.10,B,69K,690
1.1,A,1K,30
1.1,B,500,0
Total,,1.45M,"9,466"
""",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", REPORTS)
def test_a_platforms_report_reads_as_it_was_downloaded(tmp_path, name, encoding):
    tests, _ = read(tmp_path, REPORTS[name], encoding)
    assert tests.impressions.tolist() == [[1_380_000, 69_000], [1000, 500]]
    assert tests.rates.tolist() == [[8746 / 1_380_000, 0.01], [0.03, 0]]


@pytest.mark.parametrize("row", ["7,10,11", "7,10,", "7,-10,0", ",10,1"])
def test_one_impossible_row_is_left_out_and_many_are_refused(tmp_path, row):
    rows = "".join(f"{i // 2},100,{i}\n" for i in range(40))
    tests, notes = read(tmp_path, f"test,impressions,clicks\n{row}\n{rows}")
    assert tests.rates.ravel().tolist() == [i / 100 for i in range(40)]
    assert notes[0].startswith("Left out 1 row(s)") and notes[0].endswith("line 2.")
    with pytest.raises(UserError, match=r"tests\.csv, line 2: .*--column.*3 such rows"):
        read(tmp_path, "test,impressions,clicks\n" + f"{row}\n" * 3 + rows)
