import random
from datetime import UTC, datetime, timedelta

import fsrs
import numpy as np
import pytest

from rlapps.api import UserError, seeds
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scores import baseline_policies, difference, measure
from tests.harness import learn, setup_of
from tests.plugins.tutoring import logs

TASK = "tutoring/review"
START = datetime(2024, 1, 1, tzinfo=UTC)


def rivals(setup):
    return baseline_policies(setup.task, setup.problem)


def scored(setup, policy):
    return measure(setup.task, setup.problem, policy, Sample(TEST, 0, 5000))


def intervals(policy, ratings):
    """For a learner who comes back on the day."""
    days, state = [0], None
    for rating in ratings:
        observation = {"rating": rating, "elapsed_days": days[-1]}
        action, _, state = policy.act(observation, state=state, start=state is None)
        days.append(action)
    return days[1:]


@pytest.mark.parametrize("retention", [0.8, 0.9, 0.95])
def test_the_served_fsrs_baseline_is_the_fsrs_package(retention):
    policy, rng = rivals(setup_of(TASK, retention=retention))["fsrs"], random.Random(0)
    scheduler = fsrs.Scheduler(
        desired_retention=retention, learning_steps=(), relearning_steps=(), enable_fuzzing=False
    )
    for _ in range(20):
        card, now, state = fsrs.Card(card_id=1), START, None
        for _ in range(10):
            rating, days = rng.randint(1, 4), rng.choice([0.01, 0.9, 1, 2.5, 30, 400])
            now += timedelta(days=days)
            card, _ = scheduler.review_card(card, fsrs.Rating(rating), now)
            observation = {"rating": rating, "elapsed_days": days}
            action, _, state = policy.act(observation, state=state, start=state is None)
            assert state[:2] == pytest.approx([card.stability, card.difficulty], rel=1e-9)
            assert action == (card.due - now).days


def test_sm_2_and_leitner_on_worked_examples():
    policies = rivals(setup_of(TASK))
    # The ease stays at 2.5 for good, falls by 0.14 for hard, and rises by 0.1 for easy.
    ratings = ["good", "good", "good", "hard", "easy", "again", "good", "good", "good"]
    assert intervals(policies["sm-2"], ratings) == [1, 6, 15, 36, 89, 1, 1, 6, 15]
    assert intervals(policies["leitner"], ratings) == [2, 4, 8, 16, 32, 1, 2, 4, 8]
    state = policies["sm-2"].act({"rating": "good", "elapsed_days": 0}, start=True).state
    assert policies["sm-2"].act({"rating": "good", "elapsed_days": 0.01}, state=state).action == 1


def test_intervals_stay_within_a_century():
    for policy in rivals(setup_of(TASK)).values():
        assert intervals(policy, ["easy"] * 60)[-1] == 36_500


@pytest.mark.parametrize(
    ("observation", "state", "message"),
    [
        ({"rating": 0, "elapsed_days": 1}, [1, 5, 0, 2.5, 1], "rating is 0"),
        ({"rating": 3, "elapsed_days": -1}, [1, 5, 0, 2.5, 1], "elapsed_days"),
        ({"rating": 3, "elapsed_days": 1}, [1, 50, 0, 2.5, 1], "state does not hold"),
    ],
)
def test_nonsense_is_refused(observation, state, message):
    with pytest.raises(UserError, match=message):
        rivals(setup_of(TASK))["fsrs"].act(observation, state=state)


def test_the_simulator_forgets_and_scores_as_the_fsrs_package_says():
    setup, scheduler = setup_of(TASK, days=60), fsrs.Scheduler(enable_fuzzing=False)
    count = 150
    cards, days = [fsrs.Card(card_id=i) for i in range(count)], np.zeros(count)
    ours, theirs, surprise, tests = np.zeros(count), np.zeros(count), 0.0, 0
    for step in steps_of(setup.problem, rivals(setup)["sm-2"], seeds(count, 7)):
        ours[step.episodes] += step.env.frame.measures[step.env_ids, 0]
        for i, (rating, elapsed), env_id in zip(
            step.episodes, step.observations, step.env_ids, strict=True
        ):
            days[i] += elapsed
            now = START + timedelta(days=days[i])
            if elapsed:
                surprise += (rating > 0) - scheduler.get_card_retrievability(cards[i], now)
                tests += 1
            cards[i], _ = scheduler.review_card(cards[i], fsrs.Rating(int(rating) + 1), now)
            frame = step.env.frame
            wait = int(60 - days[i] if frame.terminated[env_id] else frame.observations[env_id, 1])
            curve = [
                scheduler.get_card_retrievability(cards[i], now + timedelta(d))
                for d in range(wait + 1)
            ]
            theirs[i] += np.trapezoid(curve) / 60
    np.testing.assert_allclose(ours, theirs, atol=0.01)
    assert abs(surprise / tests) < 0.04


@pytest.mark.slow
def test_the_plan_recalls_more_than_fixed_retention_in_the_same_time():
    run = learn(TASK, steps=10, cards=5000)
    ours, fixed = (scored(run.setup, p) for p in (run.policy, rivals(run.setup)["fsrs"]))
    assert difference(ours, fixed).low > 0.008
    assert ours.metrics["seconds"] == pytest.approx(fixed.metrics["seconds"], rel=0.02)
    assert ours.metrics["shifted_recall"] < ours.score.mean - 0.01
    assert (
        "budget_used"
        in limit_faults(run.setup.task, scored(run.setup, rivals(run.setup)["leitner"]))[0]
    )


def test_a_budget_that_nothing_meets_is_said_to_be_so(caplog):
    run = learn(TASK, steps=2, cards=200, options={"budget_seconds": 5, "days": 30})
    assert "No plan keeps to 5 seconds" in caplog.text
    assert run.metrics["beyond_limits"] > 1


def test_each_task_names_the_task_for_the_other_kind_of_log(tmp_path):
    answers = logs.write(tmp_path / "a.csv", "user,skill,correct", logs.answers(5))
    with pytest.raises(UserError, match="tutoring/next-skill"):
        setup_of(TASK, [answers])
    with pytest.raises(UserError, match="tutoring/review"):
        setup_of(
            "tutoring/mastery", [logs.write(tmp_path / "r.csv", logs.ANKI, logs.reviews(2)[0])]
        )
