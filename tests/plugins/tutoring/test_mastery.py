from functools import cache

import numpy as np
import pytest

from rlapps.api import seeds
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scores import baseline_policies, difference, measure
from tests.harness import learn, setup_of

TASK = "tutoring/mastery"


def rivals(setup):
    return baseline_policies(setup.task, setup.problem)


def scored(setup, policy):
    return measure(setup.task, setup.problem, policy, Sample(TEST, 0, 20_000))


def replies(policy, steps, skill="addition"):
    decision, decisions = (
        policy.act({"skill": skill, "activity": "none", "correct": 0}, start=True),
        [],
    )
    for activity, correct in steps:
        decision = policy.act(
            {"skill": skill, "activity": activity, "correct": correct}, state=decision.state
        )
        decisions.append(decision)
    return decisions


@pytest.fixture(scope="module")
def planned():
    return learn(TASK)


def test_three_in_a_row_counts_only_unaided_answers_on_that_skill():
    policy = rivals(setup_of(TASK))["three-in-a-row"]
    right = ("problem", True)
    decisions = replies(
        policy, [right, right, ("hint", 1), right, ("problem", 0), right, right, right]
    )
    assert [d.action for d in decisions] == ["problem"] * 7 + ["stop"]
    other = policy.act(
        {"skill": "roots", "activity": "problem", "correct": 1}, state=decisions[-2].state
    )
    assert other.action == "problem"
    assert (
        policy.act(
            {"skill": "addition", "activity": "problem", "correct": 1}, state=other.state
        ).action
        == "stop"
    )


def test_a_hint_says_less_and_an_example_nothing():
    policy = rivals(setup_of(TASK, hint_teaching=2, example_teaching=1, hint_giveaway=0.5))[
        "threshold"
    ]
    for correct in (0, 1):
        assert replies(policy, [("example", correct)])[0].state[0] == pytest.approx(
            0.56 + 0.44 * 0.137
        )
    known = 0.56 * 0.87 / (0.56 * 0.87 + 0.44 * (0.39 + 0.87) / 2)
    assert replies(policy, [("hint", 1)])[0].state[0] == pytest.approx(1 - (1 - known) * 0.863**2)


def test_every_policy_gives_up_on_a_learner_who_gets_nowhere(planned):
    for policy in (planned.policy, *rivals(planned.setup).values()):
        actions = [decision.action for decision in replies(policy, [("problem", 0)] * 50)]
        assert actions[-1] == "give-up" and not {"stop", "give-up"} & set(actions[:-1])


def test_three_in_a_rows_score_agrees_with_a_recursion_over_the_hidden_state():
    prior, learn_rate, guess, slip = 0.56, 0.137, 0.39, 0.13

    @cache
    def ahead(known, streak, left):
        """Expected problems, and the chance of knowing the skill at the end."""
        if streak == 3 or not left:
            return np.array([0.0, known])
        right, knows = (1 - slip, 1) if known else (guess, learn_rate)
        outcomes = [(right, streak + 1), (1 - right, 0)]
        return np.array([1, 0]) + sum(
            prob * (knows * ahead(1, then, left - 1) + (1 - knows) * ahead(0, then, left - 1))
            for prob, then in outcomes
        )

    problems, mastered = prior * ahead(1, 0, 50) + (1 - prior) * ahead(0, 0, 50)
    setup = setup_of(TASK, skills="addition")
    measured = scored(setup, rivals(setup)["three-in-a-row"])
    assert measured.score.mean == pytest.approx(problems / 2, rel=0.015)
    assert measured.metrics["mastered"] == pytest.approx(mastered, abs=0.002)


def test_the_plan_masters_as_many_as_the_threshold_in_less_time(planned):
    setup = planned.setup
    ours, threshold, three = (scored(setup, p) for p in (planned.policy, *rivals(setup).values()))
    assert ours.metrics["mastered"] >= threshold.metrics["mastered"] > 0.95
    assert difference(ours, threshold).high < -0.1
    assert not limit_faults(setup.task, ours)
    assert "mastered_shortfall" in limit_faults(setup.task, three)[0]
    assert ours.metrics["shifted_mastered"] < ours.metrics["mastered"] - 0.03


def test_the_plan_stops_on_evidence_and_pairs_examples_with_practice(planned):
    pairs = set()
    for step in steps_of(planned.setup.problem, planned.policy, seeds(2000, 7)):
        pairs |= set(
            map(tuple, np.hstack([step.observations[:, 1:], step.decisions.actions]).tolist())
        )
    assert {action for *_, action in pairs} >= {0, 1, 2, 3}
    assert {(last, correct) for last, correct, action in pairs if action == 3} == {(0, 1)}
    assert not [pair for pair in pairs if pair[0] == pair[2] == 2]


def test_what_a_course_lacks_is_never_offered():
    run = learn(
        TASK, options={"hint_teaching": 0, "example_teaching": 0, "skills": "roots,squares"}
    )
    steps = steps_of(run.setup.problem, run.policy, seeds(500, 7))
    assert {action for step in steps for action in step.decisions.actions[:, 0]} == {0, 3}


def test_a_policy_for_one_skill_starts_without_an_observation():
    decision = rivals(setup_of(TASK, skills="roots"))["threshold"].act(start=True)
    assert (decision.action, decision.state) == ("problem", [0.28, 0, 0])
