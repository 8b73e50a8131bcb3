import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.api import UserError, seeds
from rlapps.api.scoring import TEST, VALIDATION, Sample
from rlapps.evaluation.scores import evaluation_of, measure
from rlapps.policy.assembly import random_policy
from rlapps.policy.onnx_export import to_onnx
from rlapps.training.setup import set_up
from rlapps_therapy.warfarin import baselines
from rlapps_therapy.warfarin.cohort import Units, read_cohort
from rlapps_therapy.warfarin.operations import OBSERVATIONS
from rlapps_therapy.warfarin.problem import _common
from tests.harness import learn, setup_of
from tests.plugins.therapy.files import IWPC_HEADER, warfarin_table

PATIENT = {"age": 65, "height": 170, "weight": 80, "race": "white", "vkorc1": "G/G"}
PATIENT |= {"cyp2c9": "*1/*1", "enzyme_inducer": 0, "amiodarone": 0}


@pytest.fixture
def write(tmp_path):
    def written(text, name="patients.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


@pytest.mark.parametrize(
    ("changes", "clinical", "genetic"),
    [
        ({}, 5.588, 6.539),
        ({"race": "asian", "vkorc1": "A/A", "amiodarone": 1}, 4.3433, 4.1821),
        ({"race": "black", "cyp2c9": "*2/*3", "enzyme_inducer": 1}, 7.2739, 5.524),
        ({"race": "unknown", "vkorc1": "unknown", "cyp2c9": "unknown", "age": 104}, 4.8685, 4.9474),
        ({"vkorc1": "A/G", "cyp2c9": "*1/*3", "age": 29.9}, 6.6064, 5.7812),
    ],
)
def test_both_formulas_give_the_roots_worked_out_on_paper(changes, clinical, genetic, write):
    problem = setup_of("therapy/warfarin", write(warfarin_table(120))).problem
    row = OBSERVATIONS.encode(PATIENT | changes)[None]
    for formula, root in ((baselines.iwpc_clinical, clinical), (baselines.iwpc_genetic, genetic)):
        assert formula(problem).scores(row)[0][0] == pytest.approx([21**0.5 - root, 0, root - 7])
    assert baselines.fixed(problem).act(PATIENT | changes).action == "medium"


def test_the_iwpcs_own_spellings_and_gaps(write):
    rows = [
        "a,Han,Asian,90+,160,55,NO,1,1,14,2,*3/*1,NA,T/T",
        "b,,Black or African American,40 - 49,180,90,1.0,,,56,2,*1/*5,,C/C",
        "c,,White,40 - 49,,90,,,1,35,2,*1/*1,G/A,",
        "d,,White,40 - 49,180,90,,,0,35,2,*1/*1,G/A,",
        "e,,White,40 - 49,180,90,,,1,NA,2,*1/*1,G/A,",
    ]
    cohort = read_cohort(write("\n".join([IWPC_HEADER, *rows])), None)
    assert [
        [np.asarray(v).item() for v in OBSERVATIONS.decode(c).values()] for c in cohort.charts
    ] == [
        [95, 160, 55, "asian", "A/A", "*1/*3", 1, 0],
        [45, 180, 90, "black", "unknown", "unknown", 0, 1],
    ]
    assert cohort.mg_week.tolist() == [14, 56]
    assert "2 have no stable dose and 1 lack age, height or weight" in cohort.notes[0]


def test_the_published_workbook_is_read_from_its_sheet_of_subjects(write, tmp_path):
    frame = pd.read_csv(path := write(warfarin_table(40)))
    with pd.ExcelWriter(tmp_path / "iwpc.xlsx") as book:
        pd.DataFrame({"Column": frame.columns, "Meaning": "As recorded"}).to_excel(
            book, sheet_name="Metadata", index=False
        )
        frame.to_excel(book, sheet_name="Subject Data", index=False, na_rep="NA")
    assert read_cohort(tmp_path / "iwpc.xlsx").keys == read_cohort(path).keys


def test_an_impossible_height_dose_or_age_costs_only_its_row(write):
    rows = ["60,17,80,5", "60,170,80,5000", "600,170,80,5", *["60,170,80,5"] * 5]
    path = write("\n".join(["Alter,height,weight,dose", *rows]))
    units = {"dose_unit": "mg/day", "height_unit": "cm", "weight_unit": "kg"}
    found = rlapps.inspect(path, "therapy/warfarin", options=units, columns={"age": "Alter"}).files[
        0
    ]
    assert found["rows"] == 5
    assert found["left_out"] == {
        f"with an impossible {role}": 1 for role in ("height", "dose", "age")
    }
    assert [column["unit"] for column in found["columns"]] == ["years", "cm", "kg", "mg/day"]


def test_a_variant_that_is_named_in_brackets_is_not_taken_for_another(write):
    header = "age,height (cm),weight (kg),weekly dose,VKORC1 (3730 G>A),VKORC1 (1173),amiodarone"
    charts = read_cohort(write(f"{header}\n65-74,170,80,35,A/A,C/T,t\n")).charts
    assert charts[0, [0, 4, 7]].tolist() == [70, 1, 1]


def test_a_clinics_own_table_converts_the_units_that_it_states(write):
    cohort = read_cohort(
        write("Age;Height (in);weight_lb;Daily dose;VKORC1\n67;70;200;4,5;ct\n"), None
    )
    assert cohort.charts[0, [0, 1, 2, 4]] == pytest.approx([67, 177.8, 90.718, 1], abs=1e-3)
    assert cohort.mg_week.tolist() == [31.5]


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        ("age,height (cm),weight (kg),dose\n60,170,80,5", None, "'dose' has no unit"),
        ("age,height (cm),weight (kg),dose\n60,170,80,5", "mg/week", "unlikely in mg/week"),
        ("age,height (cm),weight (kg),dose (mg/day)\n60,170,80,5", "mg/week", "that is not 'mg/week'"),
        ("age,height (cm),weight,dose (mg/day)\n60,170,80,5", None, "'weight' needs its unit"),
        ("age,height (cm),weight (kg),dose (mg/day)\n60,1.7,80,5", None, "line 2: height 1.7 cm is impossible"),
        ("age,height (cm),weight (kg),dose (mg/day)\n60,170,80,-5", None, "line 2: dose -5 mg/day is imp"),
        ("age,height (cm),weight (kg),dose (mg/day)\n10-19-2024,170,80,5", None, "line 2: age is"),
        ("age,height (cm),weight (kg),weekly dose,cyp2c9\n60,170,80,35,poor", None, "like \\*1/\\*2"),
        ("id,age,height (cm),weight (kg),weekly dose\n1,60,170,80,35\n1,60,170,80,30", None, "line 3: this patient has an earlier row"),
        ("age,height (cm),weight (kg),daily dose 1,daily dose 2\n60,170,80,5,4", None, "could each be the dose"),
        ("age,height (cm),weight (kg)\n60,170,80", None, "no column for dose"),
    ],
)  # fmt: skip
def test_a_doubtful_table_is_refused_with_its_cause(text, unit, cause, write):
    with pytest.raises(UserError, match=cause):
        read_cohort(write(text), Units(dose_unit=unit))


def test_training_validation_and_test_share_no_patient_in_any_order_of_rows(write):
    header, *rows = warfarin_table(300).splitlines()
    rows = [row.replace(",170,", f",{150 + i / 10},") for i, row in enumerate(rows)]

    def heights(table):
        setup, seen = setup_of("therapy/warfarin", write("\n".join([header, *table]))), []
        policy = baselines.fixed(setup.problem)
        policy.operations.insert(0, lambda rows: seen.append(set(rows[:, 1])) or rows)
        for stream in (VALIDATION, TEST):
            measure(setup.task, setup.problem, policy, Sample(stream, 0, 1))
        return set(setup.problem.env(5000).reset(seeds(5000, 1)).observations[:, 1]), *seen

    parts = heights(rows)
    assert sum(map(len, parts)) == len(set().union(*parts)) == 300
    assert heights(rows[::-1]) == parts


@pytest.mark.slow
def test_the_bandit_beats_the_fixed_dose_and_is_scored_only_on_patients_that_it_never_saw(write):
    run = learn("therapy/warfarin", steps=6000, data=write(warfarin_table(600)))
    task, sample = run.setup.task, Sample(TEST, 0, 1)
    result = evaluation_of(task, run.setup.problem, run.policy, sample)
    assert result.measured.score.mean > 0.75 > 0.65 > result.rivals["fixed"].score.mean
    assert to_onnx(run.policy)  # It is checked against the policy.
    redrawn = set_up(task, {"split": 1}, run.setup.paths, run.policy).problem
    with pytest.raises(UserError, match="that the policy was trained on"):
        measure(task, redrawn, run.policy, sample)
    more = set_up(task, {}, write(warfarin_table(700), "more.csv"), run.policy).problem
    assert len(measure(task, more, run.policy, sample).samples) == result.count + 100


def test_training_patients_are_known_again_though_the_file_does_not_name_them(write):
    header, *rows = warfarin_table(600).splitlines()
    setup = setup_of("therapy/warfarin", write(warfarin_table(600)))
    policy, sample = random_policy(setup.problem), Sample(TEST, 0, 1)
    assert policy.manifest.facts.keys() == {"learned"}

    def scored(problem):
        return len(problem.judge(policy, sample).samples)

    edited = write("\n".join([header, *rows[::-1]]), "sorted.csv")
    assert scored(set_up(setup.task, {}, edited, policy).problem) == scored(setup.problem)
    heir = set_up(setup.task, {"split": 1}, setup.paths, origin=policy).problem
    assert scored(heir) == pytest.approx(600 * 0.3 * 0.3, abs=20)


def test_the_only_patient_with_a_genotype_is_not_trained_on():
    charts = np.zeros((40, 8))
    charts[0, 5], charts[:5, 3], charts[10:15, 4] = 5, 1, 2  # Without the first, four share a race.
    assert np.flatnonzero(~_common(charts, np.ones(40, bool))).tolist() == [0, 1, 2, 3, 4]


def test_races_are_read_as_charts_spell_them_and_codes_are_refused(write):
    races = {"White/Caucasian": 0, "Non-Hispanic White": 0, "East Asian": 1, "Asian American": 1}
    races |= {"Black or African-American": 2, "Black/African American": 2}
    races |= {"American Indian": 3, "White/Asian": 3, "Non-white": 3}
    text = "race,age,height (cm),weight (kg),dose (mg/day)\n"
    cohort = read_cohort(write(text + "".join(f"{race},60,170,80,5\n" for race in races)), None)
    assert cohort.charts[:, 3].tolist() == [*races.values()]
    assert "For 3, a race such as 'American Indian' counts as unknown" in cohort.notes[0]
    with pytest.raises(UserError, match="line 2: race is '2', but must be in words"):
        read_cohort(write(text + "2,60,170,80,5\n"), None)


def test_a_dose_in_tablets_is_not_taken_for_mg(write):
    with pytest.raises(UserError, match="is not in mg"):
        read_cohort(write("age,height (cm),weight (kg),dose (tablets/day)\n60,170,80,2\n"), None)
