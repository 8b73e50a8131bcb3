"""The agents' contracts, the commands, the registry and the server."""

import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from rlapps.api import seeds
from rlapps.api.scoring import steps_of
from rlapps.evaluation.scores import baseline_policies
from rlapps.policy.onnx_export import to_onnx
from rlapps.serving.openapi import example_request
from tests.harness import ROOT, learn, runner_for, serving, setup_of
from tests.plugins.tutoring import logs

PREREQUISITES = ROOT / "examples/data/tutoring/prerequisites.csv"
SMALL = {
    "tutoring/next-skill": {
        "steps": 4000,
        "population": 4,
        "episodes": 8,
        "data": [PREREQUISITES],
        "options": {"budget": 20, "forgetting": True},
    },
    "tutoring/mastery": {
        "steps": 6,
        "options": {"skills": "addition,roots", "most_activities": 12},
    },
    "tutoring/review": {"steps": 4, "cards": 200, "options": {"days": 60}},
}


def finished(runner):
    for _ in runner.slices():
        pass
    return runner.best_file


@pytest.mark.parametrize("task", SMALL)
def test_a_resumed_run_is_the_uninterrupted_one(task, tmp_path):
    with runner_for(task, **SMALL[task]) as whole, runner_for(task, **SMALL[task]) as first:
        expected, slices = finished(whole), first.slices()
        next(slices), next(slices)
        first.save(tmp_path / "checkpoint")
    with runner_for(task, **SMALL[task]) as second:
        second.restore(tmp_path / "checkpoint")
        assert not second.standing.finished
        assert finished(second) == expected


@pytest.mark.parametrize("task", SMALL)
def test_onnx_teaches_as_the_policy_does(task):
    with runner_for(task, **SMALL[task]) as runner:
        runner.learner.advance(runner.job.steps)
        problem = runner.setup.problem
        trained = problem.enclose(runner.learner.policy())
    for policy in (trained, *baseline_policies(runner.setup.task, problem).values()):
        session = onnxruntime.InferenceSession(to_onnx(policy))
        states, agreed = policy.initial_states(50).astype(np.float32), []
        for step in steps_of(problem, policy, seeds(50, 7)):
            rows = step.observations + np.array([1, 0]) if "review" in task else step.observations
            feed = {"observation": rows.astype(np.float32), "state": states[step.episodes]}
            actions, valid, states[step.episodes] = session.run(None, feed)
            assert valid.all()
            np.testing.assert_allclose(
                states[step.episodes], step.decisions.states, rtol=1e-3, atol=1e-4
            )
            agreed += (actions.ravel() == step.decisions.actions.ravel()).tolist()
        assert np.mean(agreed) > 0.995  # The state is float32 between steps.


@pytest.mark.slow
def test_a_general_agent_trains_on_beliefs_and_is_served_raw_answers():
    options = SMALL["tutoring/mastery"]["options"]
    policy = learn("tutoring/mastery", "genetic", 200, options=options, population=4).policy
    decision = policy.act({"skill": "roots", "activity": "example", "correct": 0}, start=True)
    assert decision.action in ("problem", "hint", "example", "stop")
    assert decision.state[1] == pytest.approx(1 - 0.72 * 0.868**0.8)


def test_fit_prints_each_skill_and_its_accuracy(cli, tmp_path):
    rows = [*logs.answers(200), ("z", "Rare\x1b[2J", 1)]
    path = logs.write(tmp_path / "a.tsv", "who,skill,correct", rows, "\t")
    assert "--column learner=NAME" in cli("tutoring", "fit", path, ok=False).err
    fit = ("tutoring", "fit", path, "--column", "learner=who")
    out, report = cli(*fit).out, cli(*fit, "--json").json
    assert (
        re.search(r"Décimal, long +200 ", out) and "under 25 learners" in out and "\x1b" not in out
    )
    assert f"{report['auc']:.4f}  {report['rmse']:.4f}" in out
    assert report["auc"] > report["models"]["skill average"]["auc"] + 0.1
    pfa = cli(*fit, "--model", "pfa", "--json").json
    assert pfa["auc"] == report["models"]["pfa"]["auc"] and pfa["skills"][0]["success"] > 0
    assert "forget" in cli(*fit, "--forgetting").out
    assert "Did you mean learner" in cli(*fit, "--column", "lerner=x", ok=False).err


def test_fit_scores_a_test_file_and_keeps_its_learners_out(cli, tmp_path):
    rows = logs.answers(30, 10)
    train, test = (
        logs.write(tmp_path / n, "user,skill,correct", r)
        for n, r in (("a", rows[:195]), ("b", rows[195:]))
    )
    report = cli("tutoring", "fit", train, "--test", test, "--json").json
    assert report["held_out"] == {"learners": 11, "answers": 110}
    assert report["notes"][-1].startswith("1 learner(s) of the --test file have other answers")
    assert "none is left to fit" in cli("tutoring", "fit", train, "--test", train, ok=False).err


def test_fit_recognises_reviews(cli, tmp_path):
    path = logs.write(tmp_path / "r.csv", logs.ANKI, logs.reviews()[0])
    report = cli("tutoring", "fit", path, "--json").json
    assert (report["model"], len(report["weights"]), report["cards"]) == ("fsrs", 21, 150)
    assert f"{report['auc']:.4f}  {report['rmse']:.4f}" in cli("tutoring", "fit", path).out


@pytest.mark.slow
def test_no_learner_id_reaches_the_registry_or_a_policy(cli, home, tmp_path):
    rows = logs.answers(60)
    answers = logs.write(tmp_path / "a.csv", "user,skill,correct", rows)
    broken = logs.write(
        tmp_path / "b.csv", "user,skill,correct", [*rows, *[("a", "Add", rows[0][0])] * 99]
    )
    cards = [(*row, f"pupil-{len(row[0])}-qzx") for row in logs.reviews()[0]]
    reviews = logs.write(tmp_path / "r.csv", logs.ANKI + ",user_id", cards)
    assert "qzx" in cli("train", "tutoring/mastery", "--data", broken, ok=False).err
    runs = [
        ("next-skill", answers, "--steps", 1000, "--option", "budget=5", "pfa_learners"),
        ("mastery", answers, "--steps", 4, "pfa_mastered"),
        (
            "review",
            reviews,
            "--steps",
            2,
            "--set",
            "cards=100",
            "--option",
            "days=7",
            "half_life_recall",
        ),
    ]
    for task, *arguments, unlike in runs:
        result = cli("train", f"tutoring/{task}", "--data", *arguments, "--json").json
        assert all(unlike in metrics for metrics in result["baseline_metrics"].values())
        assert {"auc", "rmse", unlike} <= set(result["metrics"])
        assert unlike in cli("evaluate", f"tutoring-{task}", "--episodes", 50).out
        cli("promote", f"tutoring-{task}", "--to", "live", "--episodes", 50, "--force")
    assert "qzx" in cli("evaluate", "tutoring-mastery", "--data", broken, ok=False).err
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"Carry" in stored and b"qzx" not in stored


@pytest.mark.slow
def test_the_quiz_teaches_through_a_real_server(tmp_path):
    files = []
    for task, baseline in (("next-skill", "round-robin"), ("review", "sm-2")):
        setup = setup_of(f"tutoring/{task}")
        files.append(tmp_path / f"tutoring-{task}.safetensors")
        baseline_policies(setup.task, setup.problem)[baseline].save(files[-1])
    with serving(*files) as client:
        typed = "?\nmaybe\nroots\n-1\nq\n"
        command = [sys.executable, ROOT / "examples/quiz.py", str(client.base_url)]
        out = subprocess.run(
            command, input=typed, text=True, capture_output=True, check=True
        ).stdout
        assert re.findall(r"\[(\w+)\]", out) == [
            "addition",
            "subtraction",
            "subtraction",
            "roots",
            "multiplication",
        ]
        assert "0 of 2 right" in out
        request = {"observation": {"rating": "good", "elapsed_days": 0}, "start": True}
        state = client.post("/v1/policies/tutoring-review/act", json=request).json()["state"]
        request = {"observation": {"rating": 3, "elapsed_days": 1.2}, "state": state}
        assert '"action":6,' in client.post("/v1/policies/tutoring-review/act", json=request).text


@pytest.mark.parametrize(
    ("task", "observation"),
    [
        ("mastery", {"skill": "addition", "activity": "none", "correct": 0}),
        ("review", {"rating": "good", "elapsed_days": 0}),
    ],
)
def test_the_example_request_is_a_true_first_request(task, observation):
    setup = setup_of(f"tutoring/{task}")
    policy = next(iter(baseline_policies(setup.task, setup.problem).values()))
    assert example_request(policy) == {"observation": observation, "start": True}


def test_serving_needs_neither_numba_nor_pandas():
    modules = ", ".join(
        f"rlapps_tutoring.{name}_operations" for name in ("skill", "mastery", "review")
    )
    code = (
        f"import sys, {modules}; print(sorted({{'numba', 'pandas', 'scipy'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_log_with_one_skill_and_no_wrong_answer_still_works(cli, tmp_path):
    path = logs.write(tmp_path / "a.csv", "user,skill,correct", [(n % 2, 7, 1) for n in range(6)])
    report = cli("tutoring", "fit", path, "--json").json
    assert report["auc"] is None and report["skills"][0]["too_little_data"]
    for task, more in (("next-skill", {"options": {"budget": 1}}), ("mastery", {})):
        run = learn(f"tutoring/{task}", steps=2, data=[path], **more)
        assert "too little data to trust their rates: '7'" in " ".join(run.setup.problem.notes)
        assert np.isfinite(run.score)
