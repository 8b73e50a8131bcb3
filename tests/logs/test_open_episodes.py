"""Episodes that an export caught under way."""

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.policy.assembly import table_policy
from rlapps.spaces import Discrete
from rlapps.tasks.problem import Problem
from tests.harness import learn
from tests.logs.worlds import always, corridor, corridor_policy, corridor_value, read, saved

EPISODES = "logs/episodes"


@pytest.fixture
def file(tmp_path):
    return lambda frame: saved(frame, tmp_path / "log.parquet")


def plans(count=3000):
    """Plan 0 takes six steps and pays 0.9. Plan 1 takes two and pays 0.6."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(count):
        plan, watched = int(rng.integers(2)), rng.integers(1, 10)
        length, pay = ((6, 0.9), (2, 0.6))[plan]
        for step in range(min(length, watched)):
            last = step == length - 1
            state = step and 6 * plan + step
            rows.append(
                (episode, state, plan, 1 if step else 0.5, last * (rng.random() < pay), last)
            )
    return pd.DataFrame(
        rows, columns=["episode", "state", "action", "propensity", "reward", "done"]
    )


def test_the_logged_return_is_kaplan_and_meiers(file):
    """Of four who go on after a step, one is censored; then one of two. So 1 + 4/5 + 8/15."""
    lengths, ended = [1, 1, 2, 2, 3], [True, False, True, False, True]
    rows = [
        (i, 0, 0, 1.0, 1.0, end and step == n - 1)
        for i, (n, end) in enumerate(zip(lengths, ended, strict=True))
        for step in range(n)
    ]
    frame = pd.DataFrame(
        rows, columns=["episode", "state", "action", "propensity", "reward", "done"]
    )
    assert rlapps.estimate("uniform", file(frame)).logged.mean == pytest.approx(1 + 4 / 5 + 8 / 15)


def test_a_slow_plan_is_worth_what_it_pays(file):
    slow = np.array([[1.0, 0]] * 6 + [[0, 1]] * 2)
    policy = table_policy(Problem(Discrete(n=8), Discrete(n=2), None, 6), slow, "probabilities")
    result = rlapps.estimate(policy, file(plans()))
    for name, found in result.estimates.items():
        assert found.mean == pytest.approx(0.9, abs=0.06 if name == "ips" else 0.025), name
    assert result.logged.mean == pytest.approx(0.75, abs=0.025) and result.verdict == "better"


@pytest.mark.parametrize(("agent", "steps"), [("count-model", None), ("fitted-q", 900)])
def test_open_episodes_do_not_teach_that_endings_come_early(file, agent, steps):
    """Action 1 pays 0.3 at once. Action 0 pays 1, in one of two episodes, a step later."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(3000):
        action, going = int(rng.integers(2)), rng.random() < 0.5
        rows.append((episode, 0, action, 0.5, 0.3 * action, bool(action or not going)))
        if going and not action and rng.random() < 0.25:
            rows.append((episode, 1, 0, 1.0, 1.0, True))
    frame = pd.DataFrame(
        rows, columns=["episode", "state", "action", "propensity", "reward", "done"]
    )
    small = (
        {"net_arch": [16], "learning_rate": 0.01, "target_update_interval": 100} if steps else {}
    )
    assert learn(EPISODES, agent, steps, data=file(frame), **small).policy.act(0).action == 0


@pytest.mark.parametrize("regular", [True, False])
def test_customers_active_in_the_last_period_are_not_gone(home, file, regular):
    """Each month pays 10, and nine in ten stay, for up to a year. They join over 15 months."""
    rng = np.random.default_rng(0)
    lengths = np.minimum(rng.geometric(0.1, 4000), 12)
    who = np.repeat(np.arange(4000), lengths)
    frame = pd.DataFrame(
        {"customer_id": who, "action": rng.integers(2, size=len(who)), "reward": 10.0}
    )
    frame["tenure"], frame["propensity"] = frame.groupby("customer_id").cumcount(), 0.5
    if regular:
        month = rng.integers(15, size=4000)[who] + frame.tenure
        frame["date"] = np.array("2025-01", "datetime64[M]") + month.to_numpy()
    else:
        gaps = pd.Series(rng.exponential(1, len(who))).groupby(who).cumsum()
        month = rng.uniform(0, 15, 4000)[who] + gaps
        frame["date"] = pd.Timestamp("2025-01-01") + pd.to_timedelta((30 * month).round(2), "D")
    options = {"columns": {"episode": "customer_id"}}
    path, worth = file(frame[month < 15]), 100 * (1 - 0.9**12)
    assert rlapps.estimate("uniform", path, **options).logged.mean == pytest.approx(worth, rel=0.04)
    trained = rlapps.train(EPISODES, data=path, options=options)
    assert [trained.score.mean, trained.baselines["logged"].mean] == pytest.approx(
        [worth] * 2, rel=0.12
    )
    stated = rlapps.estimate("uniform", path, options=options | {"horizon": 3})
    assert stated.logged.mean == pytest.approx(27.1, rel=0.02)
    young = frame[(month < 15) & (month.groupby(who).transform("min") >= 12)]
    if regular:
        assert (
            "was made for 12"
            in rlapps.estimate(
                trained.policy,
                file(young.assign(reward=11.0, date=young.date + pd.Timedelta(days=900))),
            ).doubts[0]
        )


def test_an_episode_at_the_time_limit_is_complete(file):
    frame = corridor(400)
    frame = frame[frame.groupby("episode").cumcount() < 2]
    full = frame.groupby("episode").cumcount() == 1
    last = frame.episode != frame.episode.shift(-1)
    path = file(frame.assign(done=last & ~full, timeout=full))
    assert not read(path).censored.any()
    assert rlapps.estimate("uniform", path).logged.mean == pytest.approx(frame.reward.sum() / 400)


def test_with_neither_endings_nor_times_it_asks(file):
    with pytest.raises(UserError, match=r"endings.*--assume ended"):
        learn(EPISODES, data=file(plans(300).drop(columns="done")))
    path = file(corridor(2000))
    assert "--assume ended" in rlapps.estimate(corridor_policy(1), path).doubts[0]
    result = rlapps.estimate(corridor_policy(1), path, assume="ended")
    assert result.verdict == "better"
    assert result.logged.mean == pytest.approx(corridor_value(0.6), abs=0.03)


@pytest.mark.slow
def test_training_episodes_are_known_again_when_shuffled_or_numbered_anew(file):
    frame = plans(1000).assign(age=lambda f: f.episode * 37 % 61 + 0.5)
    policy = learn(EPISODES, steps=20, data=file(frame)).policy
    order = np.random.default_rng(0).permutation(1000)
    shuffled = frame.iloc[np.argsort(order[frame.episode], kind="stable")]
    assert [rlapps.estimate(policy, file(f)).evaluation.count for f in (frame, shuffled)] == [
        100
    ] * 2
    fewer = frame[frame.episode % 200 > 0]
    renumbered = fewer.assign(episode=pd.factorize(fewer.episode)[0])
    assert 80 <= rlapps.estimate(policy, file(renumbered)).evaluation.count <= 100


def test_with_no_episode_column_each_unit_has_its_own(file):
    frame = plans(200).rename(columns={"episode": "patient_id"})
    frame["step"] = frame.groupby("patient_id").cumcount()
    found = read(file(frame.sort_values("step", kind="stable")))
    assert found.lengths.tolist() == frame.groupby("patient_id").size().tolist()


def test_a_time_limit_that_is_marked_as_an_ending_is_no_hazard(file):
    """Each step pays 1, and four in five go on, for up to ten steps."""
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(6000), np.minimum(rng.geometric(0.2, 6000), 10))
    frame = pd.DataFrame({"episode": who, "state": 0, "action": rng.integers(2, size=len(who))})
    frame = frame.assign(reward=1, done=np.diff(who, append=-1) != 0)
    found = rlapps.estimate("uniform", file(frame)).estimates["dm"]
    assert found.mean == pytest.approx(5 * (1 - 0.8**10), abs=0.1)


def cashing_in(days, count=3000):
    """B pays 0.6 at once and ends the episode. A pays 0.9 on its third day."""
    rng, rows = np.random.default_rng(0), []
    for who in range(count):
        day, b = int(rng.integers(days)), rng.random() < 0.5
        for step in range(1 if b else min(3, days - day)):
            last = b or step == 2
            won = last and rng.random() < (0.6 if b else 0.9)
            when = pd.Timestamp("2026-03-01") + pd.Timedelta(days=day + step)
            rows.append((who, when, step / 3, "AB"[b], 1 if step else 0.5, 1.0 * won, last))
    names = ["episode", "time", "x", "action", "propensity", "reward", "terminated"]
    return pd.DataFrame(rows, columns=names)


@pytest.mark.parametrize("untimed", [[], ["time"]])
@pytest.mark.slow
def test_a_young_log_does_not_favour_the_policy_that_cashes_in(file, untimed):
    def judged(days, **options):
        log = file(cashing_in(days).drop(columns=untimed))
        return rlapps.estimate(always("B"), log, options=options)

    for days in (1, 2):
        assert judged(days).verdict == "inconclusive"
        assert f"horizon={days}" in judged(days).doubts[0]
    assert judged(2, horizon=2).verdict == "better"
    assert judged(8).verdict == "worse"
