import numpy as np
import pytest

from rlapps.api import UserError
from rlapps.api.scoring import TEST, Sample
from rlapps.evaluation.scores import baseline_policies, difference, measure
from rlapps.training.setup import set_up
from rlapps_tutoring import built_in
from tests.harness import ROOT, learn, setup_of
from tests.plugins.tutoring import logs

TASK = "tutoring/next-skill"
PREREQUISITES = ROOT / "examples/data/tutoring/prerequisites.csv"
RATES = dict(zip(built_in.SKILLS, np.array(built_in.RATES).T, strict=True))


def rivals(setup):
    return baseline_policies(setup.task, setup.problem)


def scored(setup, policy, episodes=4000):
    return measure(setup.task, setup.problem, policy, Sample(TEST, 0, episodes))


def suggestions(policy, count, correct=1):
    decision, skills = policy.act(start=True), []
    for _ in range(count):
        skills.append(decision.action)
        decision = policy.act({"skill": decision.action, "correct": correct}, state=decision.state)
    return skills


def test_an_answer_moves_the_belief_in_the_skill_that_was_really_practised():
    policy = rivals(setup_of(TASK))["greedy"]
    first = policy.act(start=True)
    assert first.action == "squares"  # 0.89 x 0.356 is the largest gain.
    after = policy.act({"skill": "addition", "correct": True}, state=first.state).state
    known = 0.56 * 0.87 / (0.56 * 0.87 + 0.44 * 0.39)
    assert after == pytest.approx([known + (1 - known) * 0.137, *first.state[1:-1], 1])
    assert policy.act({"skill": "none", "correct": 0}, state=after).state == after
    assert policy.act({"skill": "addition", "correct": 1}, start=True).state == after


def test_a_long_run_of_right_answers_can_still_be_undone():
    policy = rivals(setup_of(TASK))["lowest-belief"]
    state = policy.initial_state()
    for correct in [1] * 200 + [0] * 15:
        state = policy.act({"skill": "addition", "correct": correct}, state=state).state
    assert state[0] < 0.3


@pytest.mark.parametrize("wrong", [[2.0] + [0.5] * 11 + [0], [0.5] * 12 + [-1], [0.5] * 5])
def test_a_state_that_no_reply_held_is_refused(wrong):
    with pytest.raises(UserError, match="state"):
        rivals(setup_of(TASK))["greedy"].act({"skill": "roots", "correct": 1}, state=wrong)


def test_the_baselines_follow_their_rules():
    policies = rivals(setup_of(TASK, skills="roots,addition,Percentages"))
    assert suggestions(policies["round-robin"], 4) == ["roots", "addition", "percentages", "roots"]
    # Right answers take roots from 0.28 to 0.81 and 0.98, and addition to 0.78, 0.90 and 0.96.
    assert suggestions(policies["fixed-order"], 6) == ["roots"] * 2 + ["addition"] * 3 + [
        "percentages"
    ]
    assert suggestions(policies["lowest-belief"], 3) == ["roots", "percentages", "addition"]
    assert suggestions(policies["greedy"], 2) == ["percentages", "roots"]


def test_round_robins_score_has_a_closed_form():
    setup = setup_of(TASK, budget=36)
    expected = np.mean([1 - (1 - prior) * (1 - learn) ** 3 for prior, learn, *_ in RATES.values()])
    measured = scored(setup, rivals(setup)["round-robin"])
    assert measured.score.mean == pytest.approx(expected, abs=0.006)
    assert measured.metrics["shifted_learners"] < expected - 0.04


def test_forgetting_follows_its_markov_chain():
    setup, rates = setup_of(TASK, forgetting=True, budget=24), built_in.FORGETFUL_RATES
    known = rates.prior
    for step in range(24):
        known = (
            known * (1 - rates.forget) + (np.arange(12) == step % 12) * (1 - known) * rates.learn
        )
    assert scored(setup, rivals(setup)["round-robin"]).score.mean == pytest.approx(
        known.mean(), abs=0.006
    )


def test_a_pfa_learner_gains_by_its_factors():
    setup = setup_of(TASK, skills="roots", budget=1)
    prob = 1 / (1 + np.exp(1.01 - np.array([0, 1.10, -0.13])))
    mastery = (prob[1:] - 0.08) / (1 - 0.29 - 0.08)
    expected = prob[0] * mastery[0] + (1 - prob[0]) * mastery[1]
    metrics = scored(setup, rivals(setup)["greedy"]).metrics
    assert metrics["pfa_learners"] == pytest.approx(expected, abs=0.012)


def test_a_prerequisite_slows_learning_and_goes_first(tmp_path):
    path = logs.write(
        tmp_path / "needs.csv", "Skill,Requires", [("SQUARES", "roots; rounding"), ("roots", "")]
    )
    setup = setup_of(TASK, [path], skills="squares,roots", budget=2, unready=0.25)
    policy = rivals(setup)["round-robin"]
    assert suggestions(policy, 2) == ["roots", "squares"]
    roots = 0.28 + 0.72 * 0.132
    squares = 0.11 + 0.89 * 0.356 * (roots + 0.25 * (1 - roots))
    assert scored(setup, policy, 40_000).score.mean == pytest.approx(
        (roots + squares) / 2, abs=0.006
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("roots", "squares"), ("squares", "roots")], "circle: '(roots|squares)' needs '"),
        ([("roots", "roots")], "circle"),
        ([("roots", "squares"), ("", "addition")], "line 3: the skill is empty"),
        (
            [("roots", "squares"), ("roots", "adition")],
            "line 3: Unknown skill 'adition'. Did you mean addition",
        ),
    ],
)
def test_faulty_prerequisites_are_named(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        setup_of(TASK, [logs.write(tmp_path / "needs.csv", "skill,prerequisite", rows)])


@pytest.mark.parametrize("case", [{"data": [PREREQUISITES]}, {"options": {"forgetting": True}}])
@pytest.mark.slow
def test_training_beats_greedy_where_looking_ahead_pays(case):
    run = learn(TASK, steps=1_000_000, population=16, episodes=32, **case)
    ours, greedy = (scored(run.setup, p, 1000) for p in (run.policy, rivals(run.setup)["greedy"]))
    assert difference(ours, greedy).low > 0.03


def test_the_order_of_a_logged_course_is_the_order_in_which_learners_met_it(tmp_path):
    rows = [
        (who, skill, n % 2) for who in range(10) for n, skill in enumerate(["c", "none", "c", "a"])
    ]
    policy = rivals(setup_of(TASK, [logs.write(tmp_path / "a.csv", "user,skill,correct", rows)]))[
        "round-robin"
    ]
    assert policy.actions.values == ("a", "c", "none")
    assert suggestions(policy, 3) == ["c", "none", "a"]


def test_options_name_a_logs_columns_and_not_the_prerequisites(tmp_path):
    log = logs.write(tmp_path / "a.csv", "who,unit,correct", logs.answers(10))
    needs = logs.write(tmp_path / "needs.csv", "skill,needs", [("Carry", "Add"), ("Add", "none")])
    setup = setup_of(TASK, [needs, log], learner_column="who", skill_column="unit")
    assert setup.problem.facts["prerequisites"] == [["Carry", "Add"]]


def test_prerequisites_may_list_names_with_commas_and_need_a_known_heading(tmp_path):
    log = logs.write(tmp_path / "a.csv", "user,skill,correct", logs.answers(10))
    rows = [("Carry", "Add; Décimal, long")]
    setup = setup_of(TASK, [log, logs.write(tmp_path / "b.csv", "skill,prerequisite_skill", rows)])
    assert setup.problem.facts["prerequisites"] == [["Carry", "Add"], ["Carry", "Décimal, long"]]
    with pytest.raises(UserError, match="no column for prerequisite"):
        setup_of(TASK, [log, logs.write(tmp_path / "b.csv", "skill,parent", rows)])


def test_a_policy_is_scored_on_a_newer_log_that_has_more_skills(tmp_path):
    old = logs.write(tmp_path / "old.csv", "user,skill,correct", logs.answers(50))
    needs = logs.write(tmp_path / "needs.csv", "skill,needs", [("Carry", "Décimal, long")])
    more = logs.SKILLS | {"Borrow": (0.2, 0.2, 0.2, 0.1)}
    new = logs.write(
        tmp_path / "new.csv", "user,skill,correct", logs.answers(50, skills=more, seed=1)
    )
    run = learn(TASK, "greedy", data=[old, needs], options={"budget": 5})
    later = set_up(run.setup.task, {"budget": 5}, [new], run.policy).problem
    assert later.actions == run.policy.actions
    assert later.facts["prerequisites"] == [["Carry", "Décimal, long"]]
    assert later.findings != run.setup.problem.findings
    logs.write(new, "user,skill,correct", logs.answers(9, skills={"Add": more["Add"]}))
    with pytest.raises(UserError, match="no answers on 'Carry', 'Décimal, long', which"):
        set_up(run.setup.task, {}, [new], run.policy)
