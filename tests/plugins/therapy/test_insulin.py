from pathlib import Path

import numpy as np
import pytest

from rlapps.api import UserError, kernel, seeds
from rlapps.api.kernels import compiled
from rlapps.api.scoring import TEST, VALIDATION, Sample
from rlapps.evaluation.scores import evaluation_of, measure
from rlapps_therapy.insulin import baselines
from rlapps_therapy.insulin.diary import menus_to_train
from rlapps_therapy.insulin.patients import names, virtual_patients
from rlapps_therapy.insulin.physiology import glucose_mg_dl, live_a_minute
from rlapps_therapy.insulin.problem import Options, Study
from tests.harness import learn, setup_of

FROZEN = np.load(Path(__file__).parent / "frozen/simglucose.npz")


def lived(steps, n_envs=300, dose=None, **options):
    """Observations and measures by step and copy, on the basal rate unless there is a dose."""
    env = setup_of("therapy/insulin", **options).problem.env(n_envs)
    frame, seen = env.reset(seeds(n_envs, 7)), []
    for _ in range(steps):
        env.step(frame.observations[:, 4:5] / 12 if dose is None else dose)
        seen.append(np.hstack([frame.observations, frame.measures]))
    return np.array(seen)


@kernel
def replay(patient, state, grams, units, glucose):
    for minute in range(len(grams)):
        live_a_minute(patient, state, grams[minute], units[minute // 5] / 5)
        glucose[minute // 5] = glucose_mg_dl(patient, state)


def test_all_30_patients_stay_within_a_tenth_of_simglucoses_traces():
    grams, glucose = np.zeros(1440), np.zeros((30, 288))
    grams[FROZEN["meals"][:, 0].astype(int)] = FROZEN["meals"][:, 1]
    for i, patient in enumerate(virtual_patients(names())):
        state = np.append(patient["at_rest"], np.zeros(3))
        compiled(replay)(patient, state, grams, FROZEN["units"][i].astype(float), glucose[i])
    assert FROZEN["glucose"].min() < 70 < 500 < FROZEN["glucose"].max()
    assert abs(glucose - FROZEN["glucose"]).max() < 0.1


def test_the_sensors_error_has_simglucoses_spread_and_memory():
    steps = lived(280, meal_scale=0)
    error = steps[:, :, 0] - steps[:, :, 10]
    found = np.percentile(error, [5, 25, 50, 75, 95])
    assert found == pytest.approx(FROZEN["noise_percentiles"], abs=0.9)
    memory = [np.corrcoef(error[:-n].ravel(), error[n:].ravel())[0, 1] for n in (1, 3, 12)]
    assert memory == pytest.approx(FROZEN["noise_correlations"], abs=0.025)


def test_meals_come_at_simglucoses_hours_and_in_its_sizes():
    steps = lived(287, n_envs=1000, announced=True)
    hours = ((steps[:, :, 3] - 1 / 60) % 24).astype(int)
    by_hour = np.bincount(hours.ravel(), steps[:, :, 2].ravel(), 24) / 1000
    assert by_hour == pytest.approx(FROZEN["grams_by_hour"], abs=3)
    assert by_hour.sum() == pytest.approx(0.95 * 195 + 0.3 * 30, rel=0.02)


def test_counting_errors_and_silence_change_what_is_told_and_not_what_is_eaten():
    exact, rough, silent = (
        lived(200, **options)
        for options in ({"announced": True}, {"announced": True, "carb_error": 0.3}, {})
    )
    assert (exact[:, :, 10] == rough[:, :, 10]).all()
    assert (exact[:, :, 10] == silent[:, :, 10]).all()
    assert not silent[:, :, 2].any()
    meals = exact[:, :, 2] > 0
    assert np.log(rough[meals, 2] / exact[meals, 2]).std() == pytest.approx(0.3, abs=0.03)


def test_the_pump_gives_whole_pulses_and_reports_them():
    delivered = lived(10, n_envs=1, dose=0.02)[:, 0, 1]
    assert delivered == pytest.approx([0, 0, 0.05, 0, 0.05] * 2)
    assert lived(1, n_envs=1, dose=1000)[0, 0, 1] == 30


def test_basal_bolus_follows_simglucoses_rule():
    policy = baselines.basal_bolus(setup_of("therapy/insulin", announced=True).problem)
    chart = {"basal_rate": 1.2, "carb_ratio": 10, "correction_factor": 20, "daily_insulin": 50}
    chart |= {"weight": 80, "age": 40, "time_of_day": 12, "delivered": 0.1}
    for glucose, carbs, units in ((200, 0, 0.1), (150, 60, 6.1), (200, 60, 9.1), (69, 60, 0)):
        decision = policy.act(chart | {"glucose": glucose, "carbs": carbs})
        assert decision.action == pytest.approx([units])
    with pytest.raises(UserError, match=r"glucose\) is 7.5, outside its range of 39 to 600 mg/dL"):
        policy.act(chart | {"glucose": 7.5, "carbs": 0})


def test_each_patient_gets_the_pd_gains_that_were_tuned_for_them():
    problem = setup_of("therapy/insulin").problem
    rule = baselines.pd(problem).operations[0]
    charts = problem.env(30).reset(np.arange(30, dtype=np.uint64)).observations
    assert rule.gains_for(charts) == pytest.approx(rule.gains)
    assert len(np.unique(rule.gains, axis=0)) == 30


def test_scores_weigh_patients_equally_and_show_basal_bolus_with_its_meals():
    setup = setup_of("therapy/insulin", days=1)
    sample = Sample(TEST, 0, 50)
    result = evaluation_of(setup.task, setup.problem, baselines.pd(setup.problem), sample).as_json()
    each = {name: its["time_in_range"] for name, its in result["patients"].items()}
    assert (result["episodes"], list(each)) == (60, names())
    assert result["score"]["mean"] == pytest.approx(np.mean(list(each.values())))
    assert result["metrics"]["worst_patient"] == each[result["worst_patient"]] == min(each.values())
    assert result["metrics"]["adult_in_range"] == pytest.approx(np.mean(list(each.values())[10:20]))
    told = setup_of("therapy/insulin", days=1, announced=True)
    same = measure(told.task, told.problem, baselines.basal_bolus(told.problem), sample)
    assert result["baselines"]["basal-bolus"]["mean"] == same.score.mean
    assert same.metrics["adult_in_range"] > 0.88 > 0.75 > same.metrics["child_in_range"]


def test_held_out_patients_reach_neither_training_nor_the_choice_of_a_checkpoint():
    study = Study(Options(cohort="child", hold_out=[9, 10]), menus_to_train(()))
    assert study.patients(TEST) == ["child#009", "child#010"]
    assert study.patients(VALIDATION) == names()[20:28]
    weights = set(lived(1, cohort="child", hold_out=[9, 10])[0, :, 8])
    assert len(weights) == 8
    assert not weights & {35.534, 35.213}
    assert set(lived(1, patient="Adult-1")[0, :, 8]) == {102.32}
    with pytest.raises(UserError, match="that the policy was trained on"):
        study.judge(baselines.pd(setup_of("therapy/insulin").problem), Sample(TEST, 0, 1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"patient": "adult#11"}, "as in adult#001"),
        ({"patient": "adult#1", "cohort": "child"}, "not in the cohort"),
        ({"hold_out": list(range(1, 11))}, "no patient to train on"),
    ],
)
def test_impossible_choices_of_patient_are_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        setup_of("therapy/insulin", **options)


@pytest.mark.slow
def test_a_short_run_learns_to_meet_unannounced_meals():
    options = {"cohort": "adult", "days": 1}
    run = learn("therapy/insulin", steps=600_000, options=options, population=128, net_arch=8)
    basal_alone = lived(288, **options)[:, :, 10]
    assert run.score > ((basal_alone >= 70) & (basal_alone <= 180)).mean() + 0.15
    (axes, _) = run.setup.problem.pictures(run.policy, Sample(TEST, 0, 10))["glucose_profile"].axes
    assert 70 < np.median(axes.lines[0].get_ydata()) < 180
