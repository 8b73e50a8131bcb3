"""Logs whose truth is known, and that once got a verdict against it."""

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from tests.harness import learn
from tests.logs.worlds import always, days, saved, trial

ADS = "ads/targeting"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def file(tmp_path):
    return lambda frame, name="log": saved(frame, tmp_path / f"{name}.parquet")


@pytest.fixture
def judged(file):
    return lambda frame, action="B", **said: rlapps.estimate(always(action), file(frame), **said)


def even(rng, rows, of_a=0.1, of_b=0.12, prob=0.5, **more):
    b = rng.random(rows) < 0.5
    return trial(b, rng.random(rows) < np.where(b, of_b, of_a), prob, **more)


def targeted(rng, rows=12_000):
    """B costs everyone 0.04, and goes mostly to those who buy most."""
    x = rng.random(rows).round(3)
    keen = np.exp(-(((x - 0.5) / 0.2) ** 2))
    b = rng.random(rows) < 0.1 + 0.8 * keen
    return trial(b, rng.random(rows) < 0.1 + 0.3 * keen - 0.04 * b, None, x=x)


@pytest.fixture
def candidate(home, file, rng):
    """Registered, and sure that B is best."""
    return rlapps.train(ADS, data=file(even(rng, 1000, 0.1, 0.9), "first"), name="p").policy


def test_with_no_propensities_only_the_users_word_gives_a_verdict(candidate, file, rng, cli):
    path = file(even(rng, 6000, 0.1, 0.2, None))
    assert cli("estimate", candidate, "--log", path, "--json").json["verdict"] == "inconclusive"
    assert "--assume" in cli("promote", candidate, "--to", "live", "--log", path, ok=False).err
    assert "Inconclusive" in cli("train", ADS, "--data", path).out
    assert "Better than logged" in cli("train", ADS, "--data", path, "--assume", "randomised").out
    cli("promote", candidate, "--to", "live", "--log", path, "--assume", "randomized")
    assert "randomised" in cli("estimate", "uniform", "--log", path, "--assume", "x", ok=False).err


def test_an_assumption_is_about_one_log(home, file, rng):
    trained = rlapps.train(ADS, data=file(even(rng, 3000, 0.1, 0.4, None)), assume="randomised")
    other = file(even(rng, 3000, 0.1, 0.4, None), "other")
    assert not rlapps.evaluate(trained.policy).evaluation.measured.doubts
    for evidence in ({"log": other}, {"data": other}):
        with pytest.raises(UserError, match="no propensities"):
            rlapps.promote(trained.policy, "live", **evidence)


def test_randomised_is_refused_where_anything_predicts_the_action(judged, rng):
    rows = 6000
    u, v = rng.random((2, rows))
    logs = {
        "from x": targeted(rng),
        "from time": trial(u < np.linspace(0.3, 0.7, rows), v < 0.1, None, time=days(rows, 30)),
        "from age": trial(rng.random(rows) < 0.3 + 0.4 * u, v < 0.1, None, age=u),
        "together": trial(
            (u < 0.5) ^ (v < 0.5) ^ (rng.random(rows) < 0.2), u < 0.1, None, u=u, v=v
        ),
    }
    for cause, frame in logs.items():
        with pytest.raises(UserError, match=f"does not fit.*{cause}"):
            judged(frame, assume="randomised")


def test_frequencies_go_by_what_was_on_offer(file, rng):
    """C is offered half of the time. Even rotation earns 0.2 then, and 0.1 otherwise."""
    three = rng.random(6000) < 0.5
    action = np.array(["A", "B", "C"])[rng.integers(2 + three)]
    offers = np.where(three, '["A","B","C"]', '["A","B"]')
    reward = 1 * (rng.random(6000) < np.where(action == "C", 0.4, 0.1))
    frame = pd.DataFrame(
        {"x": rng.random(6000), "candidates": offers, "action": action, "reward": reward}
    )
    result = rlapps.estimate("uniform", file(frame), assume="randomised")
    assert result.estimates["ips"].mean == pytest.approx(0.15, abs=0.012)
    assert result.effective_sample_size > 5950


def test_no_confounding_adjusts_for_a_bump_and_says_what_would_overturn_it(judged, rng):
    frame = targeted(rng, 40_000)
    result = judged(frame, "A", assume="no-confounding")
    assert result.verdict == "better"
    assert result.difference.mean == pytest.approx(0.04 * np.mean(frame.action == "B"), abs=0.007)
    assert 1 < result.as_json()["e_value"] < 2 and "hidden confounder" in result.evaluation.notes[0]


def by_user(rng, heading, users=600):
    who = rng.permutation(np.repeat(np.arange(users), rng.geometric(0.1, users)))
    b, rate = (rng.random(users) < 0.5)[who], rng.beta(0.3, 1.5, users)[who]
    return trial(b, rng.random(len(who)) < rate, **{heading: [f"u{i}" for i in who]})


@pytest.mark.parametrize("heading", ["user_id", "Customer ID", "patient", "outlet"])
def test_an_a_a_test_by_user_has_the_spread_of_its_users(judged, rng, heading):
    results = [judged(by_user(rng, heading)) for _ in range(12)]
    assert {result.verdict for result in results} == {"inconclusive"}
    gaps = np.array([result.difference for result in results])
    assert 2 < np.mean(gaps[:, 0] - gaps[:, 1]) / gaps[:, 0].std() < 8
    assert f"The unit is {heading}" in " ".join(results[0].evaluation.notes)


def test_users_who_keep_to_one_arm_are_held_out_whole(home, file, rng):
    """Each has a shop of their own to be recognised by, and clicks always or never."""
    who = rng.permutation(np.repeat(np.arange(600), 20))
    b, keen = rng.random((2, 600))[:, who] < 0.5
    frame = trial(b, keen, user_id=who, time=days(len(who), 20)).assign(x=who)
    frame = frame.rename(columns={"x": "state"})
    result = rlapps.train("logs/episodes", data=file(frame[:9000]), options={"one_step": True})
    assert abs(result.evaluation.lead[1].mean) < 0.1
    others = frame.assign(
        user_id=rng.permutation(600)[who], time=frame.time + pd.Timedelta(days=99)
    )
    assert rlapps.estimate(result.policy, file(others, "later")).evaluation.count == len(frame)
    for later in (frame, frame[9000:]):
        estimated = rlapps.estimate(result.policy, file(later, "later"))
        assert estimated.evaluation.count < 0.15 * len(later) and estimated.verdict != "better"


def orders(rng, rows, sigma_of_a, mean_of_b=20):
    b = rng.random(rows) < 0.5
    sigma = np.where(b, 0.5, sigma_of_a)
    amounts = np.where(b, mean_of_b, 20) * rng.lognormal(-(sigma**2) / 2, sigma)
    return trial(b, (rng.random(rows) < 0.05) * amounts)


def test_rare_big_orders_in_the_other_arm_give_no_verdict(judged, rng):
    assert [judged(orders(rng, 5000, 2.5)).verdict for _ in range(40)].count("better") <= 2


def test_a_cap_settles_what_one_reward_dominates(judged, rng):
    frame = orders(rng, 20_000, 0.5, 40)
    frame.loc[(frame.action == "A").idxmax(), "reward"] = 99_999
    assert "--cap" in judged(frame).doubts[0]
    capped = judged(frame, cap=200)
    assert capped.verdict == "better" and capped.logged.mean == pytest.approx(
        frame.reward.clip(0, 200).mean()
    )


def test_a_small_lift_is_found_and_a_short_log_says_what_it_needs(judged, rng):
    assert [judged(even(rng, 20_000)).verdict for _ in range(10)].count("better") >= 8
    result = judged(even(rng, 2000, 0.11, 0.11, time=days(2000, 4)))
    power = result.as_json()["power"]
    # The difference has a standard error of 0.007, and takes about 3.8 of those to detect.
    assert power["detectable_lift"] == pytest.approx(0.027, abs=0.004)
    assert power["more_samples"] / power["more_days"] == pytest.approx(500, rel=0.25)
    assert "can detect" in result.evaluation.notes[0]


def test_no_margin_promotes_a_shown_loss(candidate, file, rng, cli):
    loss, tie = file(even(rng, 20_000, 0.12, 0.1), "loss"), file(even(rng, 2000, 0.1, 0.1), "tie")
    promote = ("promote", candidate, "--to", "live", "--log")
    assert "worse than logged" in cli(*promote, loss, "--margin", "50%", ok=False).err
    assert "more decisions" in cli(*promote, tie, ok=False).err
    assert "0.002 or as 2%" in cli(*promote, tie, "--margin", "-1", ok=False).err
    assert cli(*promote, tie, "--margin", 0.05, "--json").json["evidence"]["margin"] == 0.05


def test_the_latest_part_of_a_log_can_veto(candidate, file, rng):
    frame = pd.concat([even(rng, 20_000, 0.06, 0.12), even(rng, 3000, 0.08, 0.02)])
    path = file(frame.assign(time=days(23_000, 115)).sample(frac=1, random_state=0))
    result = rlapps.estimate(candidate, path)
    assert result.difference.low > 0 and result.verdict == "inconclusive"
    with pytest.raises(UserError, match=r"latest 2,875 decisions it is worse"):
        rlapps.promote(candidate, "live", log=path)


def test_a_column_from_after_the_choice_is_left_out_and_named(home, file, rng):
    frame = even(rng, 20_000, 0.1, 0.08)
    frame["scrolled"] = rng.exponential(20, 20_000) + 30 * frame.reward + 15 * (frame.action == "B")
    result = rlapps.train(ADS, data=file(frame))
    assert rlapps.load_policy(result.policy).observations.names == ("x",)
    assert result.score.low < 0.1 and "scrolled" in " ".join(result.evaluation.notes)
    kept = rlapps.train(ADS, data=file(frame), options={"keep": "scrolled"})
    assert "propensities seem wrong" in kept.evaluation.measured.doubts[0]


def test_a_step_on_the_way_to_the_reward_is_no_cause_to_refuse_a_trial(file, rng):
    b = rng.random(30_000) < 0.5
    came = rng.random(30_000) < np.where(b, 0.3, 0.1)
    frame = trial(b, came & (rng.random(30_000) < 0.2), None, came=1 * came)
    trained = learn(ADS, data=file(frame), options={"assume": "randomised"})
    assert trained.policy.observations.names == ("x",)
    assert trained.score == pytest.approx(0.06, abs=0.01)


def test_what_gives_the_reward_away_waits_for_the_user(home, file, rng):
    frame = even(rng, 4000, 0.3, 0.3)
    path = file(frame.assign(score=frame.reward + rng.normal(0, 0.2, 4000)))
    result = rlapps.train(ADS, data=path)
    assert "score gives the reward away" in result.evaluation.measured.doubts[0]
    assert "score" in rlapps.load_policy(result.policy).observations.names
    kept = rlapps.train(ADS, data=path, options={"keep": "score"}).policy
    assert not rlapps.estimate(kept, path).evaluation.measured.doubts


def test_propensities_must_fit_the_frequencies(judged, rng):
    frame = even(rng, 20_000, 0.1, 0.1)
    lost = frame[(frame.action == "A") | (frame.reward > 0) | (rng.random(20_000) < 0.85)]
    assert "propensities seem wrong" in judged(lost).doubts[0]
    x = rng.random(20_000).round(3)
    steered = trial(rng.random(20_000) < 0.05 + 0.9 * x, x > 2, 0.05 + 0.9 * x, x=x)
    assert not judged(steered.assign(reward=frame.reward)).evaluation.measured.doubts


@pytest.mark.parametrize(
    ("task", "agent", "more"),
    [(ADS, None, {}), ("logs/episodes", "iql", {"options": {"one_step": True}, "steps": 400})],
)
def test_an_absurd_value_costs_next_to_nothing(file, rng, task, agent, more):
    x, b = rng.uniform(0, 100, 4000).round(2), rng.random(4000) < 0.5
    frame = trial(b, rng.random(4000) < 0.1 + 0.6 * (b == (x > 50)), x=np.append(999_999, x[1:]))
    trained = learn(task, agent, data=file(frame), **more)
    assert [trained.policy.act({"x": v}, explore=False).action for v in (25, 75)] == ["A", "B"]
    assert "x has 1 absurd value(s), such as 999999" in " ".join(trained.setup.problem.notes)


@pytest.mark.parametrize(("unit", "offset"), [(1e-7, 0), (1e7, 1.7e9)])
@pytest.mark.parametrize("agent", ["squarecb", "linear-thompson"])
def test_a_bandit_ignores_the_rewards_unit_and_a_features_offset(file, rng, agent, unit, offset):
    x, b = rng.uniform(0, 30, 2000).round(), rng.random(2000) < 0.5
    frame = trial(b, rng.random(2000) < 0.1 + 0.1 * (b == (x > 15)), x=x)
    other = frame.assign(reward=unit * frame.reward, x=x + offset)
    plain, scaled = (learn(ADS, agent, data=file(f)).score for f in (frame, other))
    assert scaled / unit == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("kept", [slice(None), slice(2000, None)])
def test_going_on_takes_late_rewards_and_keeps_what_has_gone(home, file, rng, kept):
    frame = even(rng, 6000, 0.05, 0.15, time=days(6000, 6))
    early = frame[:5000].assign(reward=lambda f: f.reward * (f.action == "A"))
    first = rlapps.train(ADS, data=file(early), options={"reward_window": 7})
    second = rlapps.load_policy(
        rlapps.train(ADS, data=file(frame[kept]), start_from=first.policy).policy
    )
    expected = pd.concat([early[: kept.start or 0], frame[kept]])[:5600]
    sums = second.arrays_of("hybrid-linear")
    assert (sums["shared"][0, 0], sums["shared_rewards"][0]) == pytest.approx(
        (5600, expected.reward.sum())
    )
    assert second.act({"x": 0.5}, explore=False).action == "B"
    assert second.manifest.reward_window_seconds == 7


def test_other_outcomes_are_estimated_and_guarded(candidate, file, rng, cli):
    frame = even(rng, 10_000, 0.1, 0.2)
    path = file(
        frame.assign(Refunds=1 * (rng.random(10_000) < np.where(frame.action == "B", 0.06, 0.02)))
    )
    found = cli("estimate", candidate, "--log", path, "--metric", "refunds", "--json").json
    assert found["metrics"]["refunds"]["mean"] == pytest.approx(0.06, abs=0.008)
    assert found["metrics"]["refunds"]["logged"] == pytest.approx(0.04, abs=0.006)
    promote = ("promote", candidate, "--to", "live", "--log", path, "--limit")
    assert "breaks the limit" in cli(*promote, "refunds<=0.04", ok=False).err
    assert (
        "may be"
        in cli(*promote, f"refunds<={found['metrics']['refunds']['mean'] + 0.001}", ok=False).err
    )
    assert "Did you mean Refunds" in cli(*promote, "refund<=1", ok=False).err
    assert "NAME<=NUMBER" in cli(*promote, "refunds", ok=False).err
    cli(*promote, "refunds<=10%")

    promised = rlapps.train(ADS, data=path, limits=["refunds<=0.04"], name="q").policy
    assert rlapps.load_policy(promised).observations.names == ("x",)
    for evidence in ({}, {"log": path}):
        with pytest.raises(UserError, match=r"refunds .*breaks the limit"):
            rlapps.promote(promised, "live", **evidence)


@pytest.mark.parametrize("kind", ["same features", "repeated", "same time", "runs"])
def test_rows_that_were_drawn_together_count_as_one(judged, rng, kind):
    """400 draws, of ten equal rows each."""
    group = np.repeat(np.arange(400), 10)
    b, won = rng.random((2, 400))[:, group] < 0.5
    time, x = days(4000, 400), rng.integers(3, size=4000) / 3
    more = {
        "same features": {"x": rng.random(400)[group]},
        "repeated": {"x": group % 40 / 40, "time": time[400 * (group // 40)]},
        "same time": {"x": x, "time": time.normalize()},
        "runs": {"x": x, "time": time},
    }[kind]
    result = judged(trial(b, won, **more))
    assert kind in " ".join(result.evaluation.notes)
    assert result.difference.mean - result.difference.low > 2.5 * 0.5 / np.sqrt(400)


def confounded(rng, keen, prob, **more):
    """B costs everyone 0.03, and goes to the `keen` with this chance."""
    b = rng.random(len(keen)) < np.where(keen, prob, 1 - prob)
    return trial(b, rng.random(len(keen)) < 0.1 + 0.2 * keen - 0.03 * b, None, **more)


def test_a_confounder_counts_even_where_it_can_be_no_feature(judged, rng):
    doctor = rng.integers(12, size=8000)
    names, keen = [f"D{i}" for i in doctor], doctor % 2
    by_doctor = confounded(rng, keen, 0.8, physician=names)
    with pytest.raises(UserError, match="predicted from physician"):
        judged(by_doctor, assume="randomised")
    assert judged(by_doctor, assume="no-confounding").difference.mean < 0
    by_rule = confounded(rng, keen, 1.0, segment=np.where(keen, "gold", "new"))
    assert "one value of segment" in judged(by_rule, assume="no-confounding").doubts[0]
    shop = rng.integers(1500, size=8000)
    with pytest.raises(UserError, match="predicted from shop"):
        judged(confounded(rng, shop % 2, 0.8, shop=[f"s{i}" for i in shop]), assume="randomised")


def test_wrong_propensities_do_not_pass_for_a_column_from_after_the_choice(judged, rng):
    city = rng.integers(20, size=8000)
    logs = {
        "segment": confounded(rng, city % 2, 0.7, segment=np.where(city % 2, "gold", "new")),
        "outlet": confounded(rng, city % 2, 1.0, outlet=city),
    }
    for name, frame in logs.items():
        assert f"wrong: {name} predicts" in judged(frame.assign(propensity=0.5)).doubts[0]
    frame = even(rng, 8000).assign(side=city % 2)
    frame["moved"] = ((frame.action == "B") ^ (city % 2 == 1)) + rng.normal(size=8000)
    assert "side together with moved" in judged(frame).doubts[0]


def test_what_was_drawn_may_be_larger_than_the_unit(judged, rng):
    who = rng.integers(3000, size=9000)
    b, rate = rng.random((2, 60))[:, who % 60]
    frame = trial(b < 0.5, rng.random(9000) < rate, user_id=who, town=[f"t{i}" for i in who % 60])
    assert "The unit is town. Intervals go by those 60." in judged(frame).evaluation.notes


@pytest.mark.parametrize("by", ["action", "reward"])
def test_a_sorted_log_is_held_out_by_lot(file, rng, by):
    trained = learn(ADS, data=file(even(rng, 6000, 0.1, 0.3).sort_values(by)))
    assert trained.score == pytest.approx(0.3, abs=0.05)


def test_training_rows_stay_out_of_overlapping_exports_and_rounded_ones(file, rng):
    timed = even(rng, 4000, 0.5, 0.5, time=days(4000, 8))
    monday, friday = file(timed[:2500], "monday"), file(timed, "friday")
    assert (
        rlapps.estimate(learn(ADS, data=monday).policy, [monday, friday]).evaluation.count == 2500
    )
    frame = timed.drop(columns="time")
    policy = learn(ADS, data=file(frame)).policy
    assert rlapps.estimate(policy, file(frame.assign(x=frame.x.round(1)))).evaluation.count == 800
