"""Logs whose shape is odd but plausible, and must not change the result in silence."""

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.sheets import Spaces
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.spec import stage
from rlapps.spaces import Box, Discrete
from rlapps.tables import delimited
from rlapps.tasks.problem import Problem
from rlapps.training.own_tasks import task_of
from rlapps.training.setup import set_up
from tests.harness import learn, setup_of
from tests.logs.worlds import clicks, corridor, corridor_policy, read, saved

ADS = "ads/targeting"


@pytest.fixture
def files(tmp_path):
    return lambda *frames: [saved(f, tmp_path / f"{i}.csv") for i, f in enumerate(frames)]


def together(paths):
    log = open_log(paths, JudgingOptions())
    return log.dataset(log.spaces(False), None)


def numbered(episodes):
    frame = corridor(episodes)
    last = frame.episode != frame.episode.shift(-1)
    return frame.assign(step=frame.groupby("episode").cumcount(), done=last)


def test_a_policy_remembers_the_columns_that_were_named(files):
    frame = clicks(500).assign(bought=lambda f: f.click * (f.index % 2))
    both, renamed = files(frame, frame.drop(columns="click").rename(columns={"bought": "reward"}))
    first = learn(ADS, data=both, options={"columns": {"reward": "bought"}}).policy
    second = learn(ADS, data=both, origin=first).policy
    for path in (both, renamed):
        assert rlapps.estimate(first, path).logged.mean == frame.bought[400:].mean()
        assert rlapps.estimate(second, path).logged.mean == frame.bought[480:].mean()
    scored = set_up(task_of(ADS), {"columns": {"reward": "bought"}}, renamed, first)
    assert "the first 400" in scored.problem.notes[-1]


def test_a_policy_is_scored_on_all_of_a_wholly_new_log(files):
    old, new = files(clicks(300), clicks(200, 1))
    result = rlapps.evaluate(learn(ADS, data=old).policy, data=new)
    assert result.evaluation.count == 200 and [*result.baselines] == ["logged", "even"]


def test_training_rows_are_known_again_after_late_rewards(files):
    frame = clicks(1000)
    early, late = files(frame, frame.assign(click=frame.click | (frame.index % 50 == 0)))
    assert rlapps.estimate(learn(ADS, data=early).policy, late).evaluation.count == 200


@pytest.mark.parametrize(
    "more",
    [
        {"stage": np.arange(60) % 4},
        {"stage": "cart"},
        {"t": np.arange(60)},
        {"step": np.arange(60)},
        {"reward_status": "received", "terminated": False, "truncated": False, "episode": None},
    ],
)
def test_single_decisions_are_not_strung_into_episodes(files, more):
    assert together(files(clicks(60).assign(**more))).ends is None


def test_the_order_comes_from_the_column_that_has_it(files, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 400)
    frame = clicks(60).drop(columns="timestamp").assign(click=np.arange(60))
    days = pd.date_range("2025-01-01", periods=60).date
    for log, named in (
        (frame.assign(round=frame.index)[::-1], {"time": "round"}),
        (frame.assign(date=days, time="09:30")[::-1], {}),
        (frame.assign(time=frame.index * 400), {}),
    ):
        assert read(*files(log), **named).rewards.tolist() == [*range(60)]


def test_an_episode_may_go_on_in_another_file(files):
    frame = numbered(40)
    lengths = frame.groupby("episode").size().tolist()
    early, late = frame[frame.step < 2], frame[frame.step >= 2]
    for dropped in ("step", "done"):
        split = files(early.drop(columns=dropped), late.drop(columns=dropped))
        assert together(split).lengths.tolist() == lengths
        assert together(files(*[frame.drop(columns=dropped)] * 2)).lengths.tolist() == lengths * 2
    with pytest.raises(UserError, match=r"1\.csv, line 2: its episode is in an earlier file"):
        together(files(*(part.drop(columns=["step", "done"]) for part in (early, late))))


def test_exports_that_overlap_count_each_decision_once(files):
    frame = clicks(60).assign(decision_id=lambda f: "d" + f.index.astype(str))
    older = frame[:40].assign(reward_status=["default"] * 30 + ["pending"] * 10)
    newer = frame[20:].assign(reward_status="received", click=1)
    expected = [*frame.click[:20], *[1] * 40]
    assert together(files(older, newer)).rewards.tolist() == expected


def test_files_may_spell_a_heading_differently(files):
    frame = clicks(60).assign(age=np.arange(60) % 7 + 0.5)
    log = together(files(frame[:30], frame[30:].rename(columns={"age": "Age "})))
    assert log.observations.names == ("age", "segment")


def test_options_reach_into_json_and_must_name_a_column(tmp_path):
    frame = clicks(60).assign(context=[{"zone": i % 3, "dwell": i / 7} for i in range(60)])
    path = saved(frame, tmp_path / "a.jsonl")
    seen = setup_of(ADS, path, ignore="dwell", categories="zone").problem.observations
    assert seen.names == seen.categories == ("zone",)
    with pytest.raises(UserError, match="Did you mean dwell"):
        setup_of(ADS, path, ignore="dwel")


@pytest.mark.parametrize("doses", [(1, 2), (0, 10)])
def test_no_action_is_made_up(files, doses):
    actions = read(*files(corridor(30).assign(action=lambda f: np.take(doses, f.action)))).actions
    assert [actions.decode([i]) for i in range(actions.n)] == [*doses]


def test_a_log_that_marks_only_time_limits_has_endings_too(files):
    frame = corridor(30)
    log = read(*files(frame.assign(timeout=frame.index == len(frame) - 1)))
    assert log.terminated[log.ends].tolist() == [True] * 29 + [False]


def test_open_episodes_do_not_make_the_logged_policy_beat_itself(files):
    frame = numbered(2000).drop(columns="propensity")
    (path,) = files(frame[(frame.episode < 1000) | (frame.step == 0)])
    result = rlapps.estimate(corridor_policy(0.6), path)
    assert result.estimates["dm"].mean == pytest.approx(result.logged.mean, abs=0.015)


def test_the_far_side_of_a_rule_was_never_tried(files):
    rng = np.random.default_rng(0)
    age = rng.uniform(-1, 1, 3000)
    frame = pd.DataFrame({"age": age, "reward": 1 * (rng.random(3000) < 0.3 - 0.2 * abs(age))})
    problem = Problem(Box(shape=(1,), names=("age",)), Discrete(n=2), None, 1)
    always = stage("mlp", activation="relu", weight0=np.zeros((1, 2)), bias0=np.array([0.0, 1]))
    policy = assemble(problem, [always], DiscreteHead(scores="values"))
    ruled, mixed = files(
        *(frame.assign(action=1 * (age > at)) for at in (0, rng.normal(size=3000)))
    )
    assert "never tried 5" in rlapps.estimate(policy, ruled, assume="no-confounding").doubts[0]
    assert not rlapps.estimate(policy, mixed, assume="no-confounding").evaluation.measured.doubts


def poles(seed, right=0.45):
    """The cart and pole of Barto, Sutton and Anderson (1983), pushed at random."""
    rng = np.random.default_rng(seed)
    state, ids, parts = rng.uniform(-0.05, 0.05, (200, 4)), np.arange(200), []
    while len(ids):
        action, (x, v, angle, spin) = 1 * (rng.random(len(ids)) < right), state.T
        seen = {"episode": ids, "x": x, "v": v, "angle": angle, "spin": spin, "action": action}
        parts.append(pd.DataFrame(seen | {"prob": np.where(action, right, 1 - right), "reward": 1}))
        push, cos = (20 * action - 10 + 0.05 * spin**2 * np.sin(angle)) / 1.1, np.cos(angle)
        turn = (9.8 * np.sin(angle) - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        state = state + 0.02 * np.stack([v, push - 0.05 * turn * cos / 1.1, spin, turn], axis=1)
        going = abs(state[:, 2]) < 0.2094
        state, ids = state[going], ids[going]
    return pd.concat(parts)


@pytest.mark.parametrize("seed", [5, 6, 22])
def test_a_fit_of_q_that_drifts_does_not_decide_the_verdict(tmp_path, seed):
    result = rlapps.estimate("uniform", saved(poles(seed), tmp_path / "a.parquet"))
    for method in ("dr", result.estimator):  # Pushed evenly, it stands for 22.3 steps.
        assert result.estimates[method].low < 22.3 < result.estimates[method].high < 40


def test_an_outcome_that_comes_at_the_time_limit_counts(files):
    rng, steps = np.random.default_rng(0), np.arange(1500) % 3
    frame = pd.DataFrame({"step": steps, "state": 0, "action": rng.integers(2, size=1500)})
    (path,) = files(frame.assign(reward=frame.action * (steps == 2), timeout=steps == 2))
    assert rlapps.estimate(corridor_policy(0.9), path).estimates["dm"].mean == pytest.approx(0.9)


def test_a_few_prices_with_propensities_are_choices(files):
    frame = clicks(300)
    prices = frame.ad_id.map({"boots": 4.99, "hats": 5.0, "tea": 7.5})
    named, priced = files(frame, frame.drop(columns="ad_id").assign(action=prices))
    assert read(priced).actions.values == ("4.99", "5", "7.5")
    ours, theirs = (rlapps.estimate("uniform", path).estimates for path in (priced, named))
    assert ours["ips"] == theirs["ips"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"impressions": 50, "reward": np.arange(40) % 4}, "totals over impressions"),
        ({"mask": "1 1 0"}, "mask must be a JSON array"),
        ({"action": None}, "is empty"),
        ({"reward": None}, "40 are without a reward"),
    ],
)
def test_what_cannot_be_read_names_its_cause(files, more, cause):
    with pytest.raises(UserError, match=cause):
        rlapps.estimate("uniform", files(corridor(40)[:40].assign(**more)))


def test_unbounded_actions_have_no_uniform_policy(files):
    spaces = Spaces(observations=Discrete(n=3), actions=Box(shape=(1,))).model_dump_json()
    with pytest.raises(UserError, match="no bounds"):
        rlapps.estimate("uniform", files(corridor(9).assign(spaces=spaces)))


def test_a_damped_fit_of_q_gives_no_verdict(tmp_path):
    """This rule never drops the pole, which is far beyond what random pushes show."""
    problem = Problem(Box(shape=(4,), names=("x", "v", "angle", "spin")), Discrete(n=2), None, 200)
    lean = np.array([[0, 0], [0, 0], [0, 1], [0, 0.3]])
    rule = stage("mlp", activation="relu", weight0=lean, bias0=np.zeros(2))
    policy = assemble(problem, [rule], DiscreteHead(scores="values"))
    result = rlapps.estimate(policy, saved(poles(0), tmp_path / "a.parquet"), assume="ended")
    assert "does not settle" in result.doubts[1]


def test_a_continued_policy_is_scored_again_on_the_rows_that_it_held_out(files):
    (path,) = files(clicks(1000).rename(columns={"click": "won"}))
    first = learn(ADS, data=path, options={"columns": {"reward": "won"}}).policy
    second = learn(ADS, data=path, origin=first)
    again = rlapps.evaluate(second.policy, data=path)
    assert (again.evaluation.count, again.score.mean) == (40, second.score)
