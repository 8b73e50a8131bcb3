import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from rlapps.api import UserError, seeds
from rlapps.api.scoring import TEST, Sample
from rlapps.evaluation.scores import evaluation_of
from rlapps_therapy.titration.baselines import bayesian, nomogram
from rlapps_therapy.titration.drug_file import heparin_text, read_drug
from tests.harness import ROOT, learn, setup_of

ORAL = (ROOT / "examples/data/therapy/oral-drug.toml").read_text()
SPREADS = ("weight_cv", "clearance_cv", "volume_cv", "daily_drift_cv", "cv", "sd", "missed")


@pytest.fixture
def drug(tmp_path):
    def written(text, certain=False):
        kept = (f"{key} = 0" if certain and key in SPREADS else line for line in text.splitlines() for key in [line.partition(" ")[0]])  # fmt: skip
        (tmp_path / "drug.toml").write_text("\n".join(kept))
        return tmp_path / "drug.toml"

    return written


def course(path, orders, n_envs=1):
    env = setup_of("therapy/titration", path).problem.env(n_envs)
    frame = env.reset(seeds(n_envs, 7))
    return [(env.step(np.array(o)).measures.copy(), frame.observations.copy()) for o in orders]


def test_an_infusion_with_a_bolus_and_a_hold_follows_its_closed_form(drug):
    ((measures, seen),) = course(drug(heparin_text(), certain=True), [[18.0, 80, 1]])
    clearance, volume = 2.52 * (80 / 70) ** 0.75, 5.6

    def level(hours):
        k = clearance / volume
        infused = 18 * 80 / clearance * (1 - np.exp(-k * np.maximum(hours - 1, 0)))
        return (80 * 80 / volume * np.exp(-k * hours) + infused) / 1000

    levels = level(np.arange(1, 25) / 4)
    shares = [
        ((levels >= 0.3) & (levels <= 0.7)).mean(),
        0,
        (levels > 0.7).mean(),
        (levels > 1).mean(),
    ]
    assert measures[0] == pytest.approx([*shares, level(6)])
    assert seen[0] == pytest.approx([level(5), 1, 6, 80, 18, 80, 1])  # Drawn an hour before.


def test_a_tablet_with_two_compartments_matches_an_ode_solver(drug):
    steps = course(drug(ORAL, certain=True), [[45.0, 45], [45.0, 0], [60.0, 0]])
    size, amounts = 75 / 70, np.zeros(3)

    def rates(t, x):
        inner, outer = x[1] / (90 * size), x[2] / (200 * size)
        exchange = 20 * size**0.75 * (inner - outer)
        return [-1.1 * x[0], 1.1 * x[0] - 12 * size**0.75 * inner - exchange, exchange]

    for dose, (measures, _) in zip((90, 45, 60), steps, strict=True):
        amounts[0] += 0.7 * dose
        amounts = solve_ivp(rates, (0, 12), amounts, rtol=1e-9, atol=1e-12).y[:, -1]
        assert measures[0, 4] == pytest.approx(1000 * amounts[1] / (90 * size))
    # Blood is drawn at every second visit, and its result then ages.
    trough = steps[1][0][0, 4]
    assert np.array([s[0, :2] for _, s in steps]) == pytest.approx(np.array([[0, 12], [trough, 0], [trough, 12]]))  # fmt: skip


def test_results_are_noisy_and_sometimes_missed(drug):
    text = heparin_text().replace("turnaround_h = 1", "turnaround_h = 0").replace("sd = 0.02", "")
    ((measures, seen),) = course(drug(text), [[18.0, 0, 0]], n_envs=4000)
    fresh = seen[:, 1] == 0
    assert fresh.mean() == pytest.approx(0.9, abs=0.02)
    errors = seen[fresh, 0] / measures[fresh, 4]
    assert errors.std() / errors.mean() == pytest.approx(0.17, abs=0.01)


@pytest.mark.parametrize(
    ("chart", "orders"),
    [
        ({"hours_on_drug": 0, "level": 0, "level_age": 0, "last_rate": 0}, [18, 80, 0]),
        (
            {"hours_on_drug": 0, "level": 0, "last_rate": 0, "weight": 140},
            [1800 / 140, 1e4 / 140, 0],
        ),
        ({"level": 0.19}, [19.5, 80, 0]),
        ({"level": 0.29}, [19, 40, 0]),
        ({"level": 0.3}, [18, 0, 0]),
        ({"level": 0.7}, [18, 0, 0]),
        ({"level": 0.71}, [17, 0, 0]),
        ({"level": 0.99}, [16.5, 0, 0.5]),
        ({"level": 1.0}, [15, 0, 1]),
        ({"level": 0.1, "level_age": 7}, [18, 0, 0]),  # It was acted on at the last visit.
    ],
)
def test_the_nomogram_is_michigans(chart, orders):
    usual = {"level_age": 1, "hours_on_drug": 6, "weight": 80, "last_rate": 18}
    policy = nomogram(setup_of("therapy/titration").problem)
    given = policy.act(usual | {"last_bolus": 0, "last_hold": 0} | chart).action
    assert given == pytest.approx(orders)


@pytest.mark.parametrize(("text", "middle"), [(heparin_text(), 0.21**0.5), (ORAL, 20_000**0.5)])
def test_bayesian_dosing_brings_a_typical_patient_to_the_middle_of_the_range(text, middle, drug):
    problem = setup_of("therapy/titration", drug(text, certain=True)).problem
    (axes, _) = problem.pictures(bayesian(problem), Sample(TEST, 0, 2))["levels"].axes
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(middle, rel=0.01)


INJECTED = re.sub(r"(absorption_per_h|bioavailability|max_bolus|bolus) = .*", "", ORAL)


@pytest.mark.parametrize(
    "text",
    [heparin_text(), ORAL, INJECTED.replace('"oral"', '"injection"')],
    ids=["heparin", "oral", "injected"],
)
def test_a_short_run_keeps_more_time_in_range_than_the_nomogram(text, drug):
    run = learn("therapy/titration", steps=20_000, data=drug(text), population=256)
    result = evaluation_of(run.setup.task, run.setup.problem, run.policy, Sample(TEST, 0, 500))
    assert result.lead[0] == "nomogram"
    assert result.lead[1].low > 0


@pytest.mark.parametrize(
    ("dose", "level", "factor"),
    [("mg", "ng/mL", 1000), ("mcg/kg", "mg/dL", 1e-4), ("mmol", "\u00b5mol/l", 1000), ("units", "mIU/mL", 1)],
)  # fmt: skip
def test_units_convert(dose, level, factor):
    changed = read_drug(None).model_copy(update={"dose_unit": dose, "level_unit": level})
    assert changed.level_factor == pytest.approx(factor)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"IU/kg"', '"mg/kg"', "a dose in mass does not convert to a level in units"),
        ('"IU/kg"', '"MU/kg"', "dose_unit is 'MU/kg'"),
        ('"IU/mL"', '"IU/L"', "far from the target. Check the units"),
        ('"IU/mL"', '"seconds"', "level_unit is 'seconds'"),
        ("volume_l = 4.9", "volume_ml = 4900", "'model.volume_ml' is not a key"),
        ("volume_l = 4.9", 'volume_l = "4.9 L"', "model.volume_l cannot be '4.9 L'"),
        ("clearance_cv = 0.5", "clearance_cv = 50", "model.clearance_cv cannot be 50"),
        ("low = 0.3", "low = 0.9", r"in \[target\], low must be below high"),
        ("low = 0.3", "low = 0,3", "is not TOML: .* line 15"),
        pytest.param("max_rise = 6", "max_rise = " + "6" * 5000, "number too long", id="long"),
        pytest.param("max_rise = 6", "max_rise = " + "[" * 5000, "too deep", id="deep"),
        ("max_rise = 6", "", "limits.max_rise is missing"),
        ("max_bolus = 80", "max_bolus = 60", "a bolus above limits.max_bolus"),
        ("below = 0.805", "below = 0.5", "a higher `below`"),
        ("duration_h = 72", "duration_h = 1e8", "2 to 2,000 whole times"),
        ('"infusion"', '"oral"', "needs model.absorption_per_h"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_key(old, new, cause, drug):
    assert old in heparin_text()
    with pytest.raises(UserError, match=cause):
        read_drug(drug(heparin_text().replace(old, new)))


@pytest.mark.parametrize(
    ("text", "right", "slips", "named"),
    [
        (heparin_text(), "clearance_l_h = 2.52", (25.2, 0.252, 42), "model.clearance_l_h = "),
        (heparin_text(), "volume_l = 4.9", (49, 0.49, 4900), "model.volume_l = 4.9"),
        (heparin_text(), "start = 18", (1.8,), "nomogram.start = 18"),
        (heparin_text(), 'level_unit = "IU/mL"', ('"IU/dL"', '"mIU/mL"'), "a level_unit of"),
        (ORAL, "clearance_l_h = 12", (120, 1.2), "model.clearance_l_h = 12"),
        (ORAL, "bioavailability = 0.7", (0.07,), "model.bioavailability = 0.7"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_tenfold_slip_is_refused_with_the_likely_key(text, right, slips, named, drug):
    for slip in slips:
        slipped = text.replace(right, f"{right.partition(' = ')[0]} = {slip}")
        with pytest.raises(UserError, match=f"would fit with {named}"):
            read_drug(drug(slipped))
        assert read_drug(drug(f"units_checked = true\n{slipped}")).units_checked


@pytest.mark.parametrize("clearance", [1.0, 1.5, 5, 7])
def test_a_model_that_only_differs_from_the_nomogram_is_no_slip(clearance, drug):
    text = heparin_text().replace("clearance_l_h = 2.52", f"clearance_l_h = {clearance}")
    assert read_drug(drug(text)).model.clearance_l_h == clearance


def test_a_cautious_start_that_the_nomogram_soon_raises_is_no_slip(drug):
    text = heparin_text().replace("start = 18", "start = 3").replace("change = 1.5", "change = 4")
    assert read_drug(drug(text)).nomogram.start == 3


def test_a_dose_wrongly_given_per_kg_is_refused_for_a_trough_target_too(tmp_path):
    (tmp_path / "drug.toml").write_text(ORAL.replace('"mg"', '"mg/kg"'))
    with pytest.raises(UserError, match="Check the units"):
        read_drug(tmp_path / "drug.toml")
