import numpy as np
import pytest

from rlapps.evaluation.episodes import play
from rlapps.evaluation.scores import baseline_policies, evaluation_of
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, Sample
from rlapps_power.battery.accounts import run_policy
from tests.harness import runner_for, setup_of
from tests.plugins.power.exports import hours, household, plain

SAMPLE = Sample(TEST, 0, 100)
TARIFF = {"tariff": "16:00=0.5,21:00=0.2", "export_price": 0.05, "test_share": 0.3}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    times = hours("2024-01-01", 49)
    load, solar = household(times)
    path = plain(tmp_path_factory.mktemp("home") / "data.csv", times, load_kw=load, solar_kw=solar)
    with runner_for("power/home", "storage-front", options=TARIFF, data=[path], points=3) as runner:
        runner.learner.advance(100_000)
    runner.policy = runner.learner.policy()
    return runner


def test_dearer_wear_means_less_of_it_and_the_planner_is_the_rival(run):
    result = evaluation_of(run.setup.task, run.setup.problem, run.policy, SAMPLE)
    saving, wear = result.measured.front.points.T
    assert saving[0] > saving[1] > saving[2]
    assert wear[0] < wear[1] < wear[2] <= 0
    rival = result.rivals["steered-mpc"].front.hypervolume.mean
    assert result.measured.metrics["hypervolume"] > 0.8 * rival
    assert to_onnx(run.policy.with_options({"point": 1}))  # It is checked against the policy.


def test_weights_are_a_price_of_wear(run):
    task, problem = run.setup.task, run.setup.problem
    priced = setup_of(task.id, run.setup.paths, **TARIFF, wear_per_kwh=0.3).problem
    priced.facts["mpc"] = problem.facts["mpc"]
    steered = baseline_policies(task, problem)["steered-mpc"]
    steered = steered.with_options({"weights": {"bill_saving": 10, "wear_kwh": 3}})
    judge, fixed = problem.judge, baseline_policies(task, priced)["mpc"]
    timeline = judge.held_out(SAMPLE).timeline
    ours, theirs = (run_policy(judge.plant, timeline, policy).power for policy in (steered, fixed))
    assert ours == pytest.approx(theirs)
    played = play(priced, fixed, np.arange(2, dtype=np.uint64))
    weighed = played.measures["bill_saving"] + 0.3 * played.measures["wear_kwh"]
    assert played.returns == pytest.approx(weighed)
