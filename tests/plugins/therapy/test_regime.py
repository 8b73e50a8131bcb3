import csv
import shlex

import numpy as np
import pytest
from scipy.special import expit

from rlapps.api import UserError
from rlapps.api.commands import data_files
from rlapps.api.scoring import TEST, Sample
from rlapps.evaluation.scores import evaluation_of, measure
from rlapps.training.setup import set_up
from rlapps_therapy.regime import example
from rlapps_therapy.regime.columns import Headings
from rlapps_therapy.regime.fitting import FittedQ
from rlapps_therapy.regime.reader import read_trial
from rlapps_therapy.regime.study import design_for, laid_out, with_situations
from tests.harness import learn, runner_for, setup_of

SAMPLE = Sample(TEST, 0, 20_000)
ENTRY = {"stage": 1, "age": 40, "severity": 32, "anxiety": "no"}


@pytest.fixture
def write(tmp_path):
    def written(rows, name="trial.csv"):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows(
                [r.split(",") for r in rows.split()] if isinstance(rows, str) else rows
            )
        return tmp_path / name

    return written


@pytest.fixture(scope="module")
def run():
    return learn("therapy/regime", steps=200)


def test_the_plan_comes_within_two_percent_of_the_known_best(run):
    result = evaluation_of(run.setup.task, run.setup.problem, run.policy, SAMPLE)
    best = result.rivals["optimum"].score
    assert best.low < example.BEST_VALUE < best.high
    assert run.score > 0.98 * best.mean
    assert result.rivals["as-treated"].score.mean < result.rivals["best-fixed"].score.mean < 9


def test_it_offers_only_what_the_trial_offered_even_when_exploring(run):
    later = ENTRY | {"stage": 2, "treatment_1": "therapy", "adherence": 0.9}
    for history, options in (
        (ENTRY | {"anxiety": None}, {"medication", "therapy"}),
        (later | {"improvement": 9, "response": "yes"}, {"continue", "step down"}),
        (later | {"improvement": 2, "response": "no"}, {"augment", "switch"}),
    ):
        decisions = run.policy.act_batch(
            [history] * 400, explore=True, rng=np.random.default_rng(0)
        )
        assert {decision.action for decision in decisions} == options
    assert run.policy.act(ENTRY).action == "medication"
    assert run.policy.act(ENTRY | {"severity": 16}).action == "therapy"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stage": 3}, "from 1 to 2"),
        ({"stage": 2}, "From stage 2 on, treatment_1 must be one of"),
        ({"anxiety": "maybe"}, "anxiety must be one of 'no', 'yes'"),
        ({"severity": None}, "severity must be a number"),
        ({"severity": 3200}, "severity must be a number from"),
    ],
)
def test_a_history_that_it_knows_nothing_of_is_refused(changes, cause, run):
    with pytest.raises(UserError, match=cause):
        run.policy.act(ENTRY | changes)


def test_the_words_give_the_rule_with_intervals_around_the_true_effects(run):
    words = run.setup.problem.explain(run.policy)
    assert "Stage 1: therapy if its gain is above 0, or else medication." in words
    assert "Stage 2, if response is no: switch if its gain is above 0, or else augment." in words
    for term, true in (("x (severity", -0.45), ("x (adherence", -12)):
        line = next(line for line in words.splitlines() if term in line)
        low, high = map(float, line.rpartition("(")[2].rstrip(") *").split(" to "))
        assert line.endswith("*")
        assert 2 * true < low < true < high < true / 2
    assert "have no outcome" in run.setup.problem.notes[0]
    assert "Missing: anxiety for" in run.setup.problem.notes[1]


def test_fitted_q_is_two_least_squares_fits(write):
    rng = np.random.default_rng(0)
    (x1, x2, noise), (a1, a2) = rng.normal(size=(3, 300)), rng.integers(2, size=(2, 300))
    y = x1 * a1 + (x2 - 0.3) * a2 + noise
    y[:30] = np.nan
    path = write([["x1", "a1", "x2", "a2", "y"], *zip(x1, a1, x2, a2, y, strict=True)])
    trial, everyone = read_trial(path, Headings())[0], np.ones(300, bool)
    study = with_situations(laid_out(trial, design_for(trial)), everyone)
    weights = FittedQ(study, everyone, ["x1", "x2", "treatment_1"]).fit()[0]

    def fitted(history, others, given, target):
        terms, known = np.column_stack([np.ones(300), *history]), ~np.isnan(target)
        matrix = np.column_stack([terms * given[:, None], terms, *others])
        solution = np.linalg.lstsq(matrix[known], target[known])[0]
        gain = terms @ solution[: terms.shape[1]]
        regret = np.maximum(gain, 0) - given * gain
        return gain, np.where(known, target, matrix @ solution) + regret

    later, carried = fitted([x1, a1, x2], [x1 * a1], a2, y)
    for visit, own, gain in zip(
        study.visits, weights, (fitted([x1], [], a1, carried)[0], later), strict=True
    ):
        assert visit.terms @ own[:, 1] == pytest.approx(gain, abs=1e-5)


def test_the_estimate_from_held_out_participants_agrees_with_the_true_model(run, write):
    path = write(example.as_rows(example.example_trial(6000, 1)))
    problem = set_up(run.setup.task, {}, path, run.policy).problem
    estimated = evaluation_of(run.setup.task, problem, run.policy, SAMPLE)
    true = evaluation_of(run.setup.task, run.setup.problem, run.policy, SAMPLE)
    assert estimated.count == 6000
    assert estimated.measured.score.mean == pytest.approx(true.measured.score.mean, abs=0.25)
    for name, rival in estimated.rivals.items():
        assert rival.score.mean == pytest.approx(true.rivals[name].score.mean, abs=0.25)


@pytest.mark.parametrize("effect", [1, 0])
def test_a_small_trial_is_tailored_by_what_matters_and_nothing_else(write, effect):
    rng = np.random.default_rng(0)
    noise, adherent, arm = rng.normal(size=(10, 80)), *rng.choice([-1, 1], (2, 80))
    outcome = effect * arm * adherent + rng.normal(size=80)
    header = [*(f"x{i}" for i in range(10)), "adherent", "arm", "outcome"]
    trial = read_trial(write([header, *zip(*noise, adherent, arm, outcome)]), Headings())[0]  # noqa: B905
    study, everyone = laid_out(trial, design_for(trial)), np.ones(80, bool)
    weights = FittedQ(with_situations(study, everyone), everyone, header).fit()[0]
    used = [study.design.terms[i].variable.name for i in np.flatnonzero(weights[0, 1:].any(axis=1))]
    assert used == ["adherent"] * effect


def test_records_with_confounding_and_telling_dropout_give_the_right_plan_and_value(write):
    rng = np.random.default_rng(0)
    sick = rng.normal(size=8000)
    drug = rng.random(8000) < expit(1.5 * sick)  # So those on the drug look worse.
    pain = 5 + 2 * sick - drug + rng.normal(size=8000)
    pain[rng.random(8000) < expit(sick - 1.5)] = np.nan
    rows = [["Sick", "Drug", "Pain"], *zip(sick, np.where(drug, "on", "off"), pain, strict=True)]
    options = {"treatment": "drug", "outcome": "Pain", "lower_is_better": True}
    options["assume"] = "no-confounding,dropout-at-random"
    run = learn("therapy/regime", steps=1, data=write(rows), options=options, tailoring=[])
    result = evaluation_of(run.setup.task, run.setup.problem, run.policy, SAMPLE)
    assert np.nanmean(pain[drug]) > np.nanmean(pain[~drug])
    assert "Stage 1: on for everyone." in result.notes[0]
    assert (run.score, result.rivals["as-treated"].score.mean) == pytest.approx(
        (-4, -4.5), abs=0.15
    )
    assert any("anything unrecorded that guided it" in note for note in result.notes)


def test_a_small_trial_is_inconclusive_and_its_training_rows_never_count(write):
    rows = example.as_rows(example.example_trial(200, 0))
    for row in rows[1:20]:
        row[-3] = row[-3].replace("therapy", "herbs")
    run = learn("therapy/regime", steps=1, data=write(rows))
    assert "At stage 1, too few got herbs for it to be an option." in run.setup.problem.notes
    first = measure(run.setup.task, run.setup.problem, run.policy, SAMPLE)
    assert "it takes 30" in first.doubts[0]
    wider = [[*rows[0], "site"], *([*row, "north"] for row in rows[:0:-1])]
    resaved = set_up(run.setup.task, {}, write(wider, "again.csv"), run.policy)
    again = measure(resaved.task, resaved.problem, run.policy, SAMPLE)
    assert again.samples == pytest.approx(first.samples)
    redrawn = set_up(run.setup.task, {"split": 1}, run.setup.paths, run.policy)
    with pytest.raises(UserError, match="that the policy was trained on"):
        measure(redrawn.task, redrawn.problem, run.policy, SAMPLE)


def test_both_layouts_read_alike_and_nothing_is_known_before_its_time(write):
    long = "ID,Visit,age,pain,Arm,Outcome a,2,50,3,B,7 a,1,50,6,A,7 b,1,60,NA,b, c,1,70,4,A, c,2,70,1,,9 d,1,80,2,B,5"
    wide = "id,age,pain_1,A1,pain_2,A2,y,afterwards a,50,6,A,3,B,7,1 b,60,,B,,,,1 c,70,4,A,1,,9,1 d,80,2,B,,,5,1"
    for text in (long, wide):
        trial, notes = read_trial(write(text), Headings())
        assert {name: m.stage for name, m in trial.covariates.items()} == {
            "age": 1,
            "pain_1": 1,
            "pain_2": 2,
        }
        assert trial.treatments.tolist() == [["A", "B", "A", "B"], ["B", "", "none", ""]]
        np.testing.assert_array_equal(trial.outcomes, [7, np.nan, 9, 5])
        assert "At stage 2, 1 were seen but not treated" in notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,month4,a1,a2,y 1,2,A,B,3", "not in order of time"),
        ("x,a2,z,a1,y 1,A,2,B,3", "--column treatment=a1,a2"),
        ("id,stage,arm,y a,1,A,3 a,1,B,3", "line 3: this participant has an earlier row"),
        ("id,stage,arm,y a,1,A,3 a,2,B,4", "line 2: this participant's rows differ"),
        (
            "id,stage,arm,y a,1,A,3 b,2,B,4",
            "line 3: this participant has no treatment at the first",
        ),
        ("stage,arm,y 1,A,3", "no column for the participant"),
        ("ptid,week,arm,y 1,0,A,3 1,8,B,3", "line 3: this participant has an earlier row"),
        ("x,arm,propensity,y 1,A,50,3", "line 2: propensity must be above 0"),
        ("x,arm,y " + "1,A,3 " * 9 + "one,A,3", "line 11: x 'one' is not a number"),
        ("x,arm,y " + " ".join(f"name{i},A,3" for i in range(30)), "over 20 different texts"),
        ("x,drug,y 1,A,3", "--column treatment="),
        ("x,arm,y 1,A,3 2,B,4", "It needs 20"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(text, cause, write):
    with pytest.raises(UserError, match=cause):
        setup_of("therapy/regime", write(text))


LAST = "sex,baselineBMI,month4BMI,month12BMI,A1,A2 0,40,39,37,CD,MR 1,38,35,33,MR,CD"


def told(path, **columns):
    with data_files(path, columns) as (given,):
        return read_trial(given, Headings())


def stages(trial):
    return {name: measured.stage for name, measured in trial.covariates.items()}


@pytest.mark.parametrize("columns", [{}, {"outcome": "month12BMI"}])
def test_with_treatments_last_the_refusal_has_a_command_that_leaks_nothing(columns, write):
    with pytest.raises(UserError, match="That leaves out month4BMI") as refusal:
        told(path := write(LAST, "my trial.csv"), **columns)
    command = shlex.split(str(refusal.value).splitlines()[1])
    assert command[:5] == ["rlapps", "train", "therapy/regime", "--data", str(path)]
    columns = dict(flag.split("=") for flag in command[6::2])
    assert stages(told(path, **columns)[0]) == {"sex": 1, "baselinebmi": 1}
    trial, _ = told(path, **columns | {"before_2": "sex,A1,month4BMI"})
    assert stages(trial) == {"sex": 1, "baselinebmi": 1, "month4bmi": 2}
    assert (trial.treatments[:, 0].tolist(), trial.outcomes.tolist()) == (["CD", "MR"], [37, 33])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"before_2": "month12BMI"}, "'month12BMI' cannot be known before stage 2"),
        ({"before_1": "A1", "treatment": "A1,A2"}, "'A1' cannot be known before stage 1"),
        ({"before_3": "sex"}, "'sex' cannot be known before stage 3"),
        ({"before_1": "sex,A1"}, "'A1' looks like a treatment"),
        ({"before_1": "sex,bmi"}, "no column for before_1"),
    ],
)
def test_what_cannot_have_been_known_is_refused(columns, cause, write):
    with pytest.raises(UserError, match=cause):
        told(write(LAST), outcome="month12BMI", **columns)


def test_bands_flags_and_treatments_that_look_missing(write):
    rows = [[age, "none", ("NA", "none", "drug")[age % 3], "tf"[age % 2]] for age in range(30, 65)]
    trial, notes = told(write([["age", "illness", "arm", "y"], *rows, ["65+", "NA", "drug", "t"]]))
    assert trial.covariates["age"].values.tolist() == [*range(30, 66)]
    assert trial.covariates["illness"].values[-2:].tolist() == ["none", ""]
    assert trial.treatments[0, :3].tolist() == ["NA", "none", "drug"]
    assert trial.outcomes[:2].tolist() == [1, 0]
    assert "In age, a band such as 65+ counts as its bound." in notes


def test_among_codes_na_is_no_treatment(write):
    trial, _ = told(write("x,A1,R,A2,Y2 1,-1,0,1,3 2,1,1,NA,4"), outcome="Y2")
    assert trial.treatments.tolist() == [["-1", "1"], ["1", "none"]]


def test_the_printed_example_is_the_built_in_trial(cli, tmp_path):
    (tmp_path / "trial.csv").write_text(cli("therapy", "example", "trial").out)
    read, made = read_trial(tmp_path / "trial.csv", Headings())[0], example.example_trial(2000, 0)
    assert set(read.keys(made.covariates)) == set(made.keys(made.covariates))
    assert np.nanmean(read.outcomes) == pytest.approx(np.nanmean(made.outcomes))


def test_the_bootstrap_resumes_exactly(tmp_path):
    def runner():
        return runner_for("therapy/regime", steps=100, options={"participants": 300})

    with runner() as whole, runner() as first, runner() as second:
        whole.learner.advance(100)
        first.learner.advance(43)
        first.save(tmp_path / "checkpoint")
        second.restore(tmp_path / "checkpoint")
        second.learner.advance(57)
    assert "0.bounds" in whole.learner.policy().tensors
    assert second.learner.policy().to_bytes() == whole.learner.policy().to_bytes()


def test_with_no_ids_a_sorted_copy_still_leaves_the_training_participants_out(write):
    rng = np.random.default_rng(0)
    rows = [[rng.integers(20, 80), "AB"[rng.integers(2)], rng.integers(2)] for _ in range(300)]
    header = ["age", "arm", "y"]
    run = learn("therapy/regime", steps=1, data=write([header, *rows]))
    path, first = (
        write([header, *sorted(rows)], "sorted.csv"),
        run.setup.problem.judge(run.policy, SAMPLE),
    )
    again = set_up(run.setup.task, {}, path, run.policy).problem.judge(run.policy, SAMPLE)
    assert np.sort(again.samples) == pytest.approx(np.sort(first.samples))
    assert len(first.samples) == pytest.approx(90, abs=30)
    anew = learn("therapy/regime", steps=1, data=path)
    assert anew.score == pytest.approx(run.score)


def records(write, prob, propensity=None, lost=0.0, **more):
    """A drug that does nothing, for 3,000 people whose outcome follows how unusual they are."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    treated = rng.random(3000) < prob(x)
    outcomes = np.where(rng.random(3000) < lost, np.nan, x**2 + rng.normal(size=3000))
    columns = {"x": x, **more, "treatment": 1 * treated, "outcome": outcomes}
    if propensity:
        columns["propensity"] = np.where(treated, propensity(x), 1 - propensity(x))
    return write([list(columns), *zip(*columns.values(), strict=True)])


def doubts(path, **options):
    run = learn("therapy/regime", steps=1, data=path, options=options)
    return " ".join(run.setup.problem.judge(run.policy, SAMPLE).doubts)


def even(x):
    return 0.5 + 0 * x


def test_a_verdict_rests_on_no_assumption_that_was_not_stated(write):
    assert not doubts(records(write, expit, expit))
    assert "--assume randomised" in doubts(records(write, even))
    assert not doubts(records(write, even), assume="randomised")
    assert "--assume dropout-at-random" in doubts(records(write, even, even, lost=0.2))
    assert not doubts(records(write, even, even, lost=0.2), assume=["dropout-at-random"])
    assert "x predicts the treatment" in doubts(records(write, expit, even))
    assert "other frequencies" in doubts(records(write, lambda x: 0.8, even))
    for prob in (expit, lambda x: expit(x**2 - 1)):
        with pytest.raises(UserError, match="randomised does not fit"):
            doubts(records(write, prob), assume="randomised")


def test_confounding_that_is_not_linear_is_adjusted_for(write):
    path = records(write, lambda x: 0.15 + 0.7 * expit(2 * x**2 - 2))
    run = learn("therapy/regime", steps=1, data=path, options={"assume": "no-confounding"})
    assert run.score == pytest.approx(1, abs=0.25)  # The treated have a mean of 1.6.


def test_a_plan_holds_nothing_that_identifies_a_participant(write):
    more = {
        "contact": [f"doctor{i % 4}@example.org" for i in range(3000)],
        "name": [f"Invented Person {i % 7}" for i in range(3000)],
        "job": ["astronaut", *["baker", "cook"] * 1499, "cook"],
        "age": [107, *np.arange(2999) % 60 + 20],
    }
    run = learn("therapy/regime", steps=1, data=records(write, even, even, **more))
    text = run.policy.manifest.model_dump_json() + run.setup.problem.explain(run.policy)
    assert not [word for word in ("@", "Invented", "astronaut") if word in text]
    variables = {v["name"]: v for v in run.policy.manifest.facts["design"]["variables"]}
    assert variables["job"]["levels"] == ["baker", "cook", "(other)"]
    assert variables["age"]["bounds"] == [-200, 300]
    assert "could identify someone: contact, name." in " ".join(run.setup.problem.notes)


def test_one_treatments_propensity_score_is_not_taken_for_the_given_treatments(write):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    treated = rng.random(600) < expit(x)

    def records(probs):
        rows = zip(x, 1 * treated, probs, x + treated, strict=True)
        return write([["x", "treatment", "propensity", "outcome"], *rows])

    setup_of("therapy/regime", records(np.where(treated, expit(x), expit(-x))))
    with pytest.raises(UserError, match="the treatment that this participant got"):
        setup_of("therapy/regime", records(expit(x)))
