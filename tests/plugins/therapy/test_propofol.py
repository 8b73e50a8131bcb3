import json
from pathlib import Path

import numpy as np
import pytest

from rlapps.api import seeds
from rlapps.api.scoring import TEST, Sample
from rlapps.evaluation.scores import measure
from rlapps_therapy import compartments
from rlapps_therapy.propofol import eleveld, simulator
from rlapps_therapy.propofol.baselines import pid
from rlapps_therapy.propofol.problem import summary
from tests.harness import runner_for, setup_of

FROZEN = json.loads((Path(__file__).parent / "frozen/propofol.json").read_text())


def infused(rates, n_envs=200, **options):
    """The environment, and its readings and true BIS by step and copy."""
    env = setup_of("therapy/propofol", **options).problem.env(n_envs)
    frame, seen = env.reset(seeds(n_envs, 7)), []
    for rate in rates:
        env.step(rate)
        seen.append([frame.observations[:, 0].copy(), frame.measures[:, 0].copy()])
    return env, *np.transpose(seen, (1, 0, 2))


@pytest.mark.parametrize(
    ("patient", "expected"), [*zip(FROZEN["patients"], FROZEN["mg_l"], strict=True)]
)
def test_concentrations_match_the_python_anesthesia_simulator(patient, expected):
    room, amounts, found = np.zeros(compartments.ROOM), np.zeros(4), []
    eleveld.write_rates(eleveld.typical(*patient), room)
    compartments.exponentiate(room, 1 / 6)
    for rate in FROZEN["mg_kg_h"]:
        compartments.advance(room, amounts, rate * patient[2] / 60)
        found.append(amounts[eleveld.EFFECT_SITE])
    assert found[5::6] == pytest.approx(expected, rel=0.005)  # It keeps more of the paper's digits.


def test_bis_follows_the_published_curve():
    assert eleveld.typical(35, 170, 70, True).ce50_mg_l == 3.08
    found = [eleveld.bis_at(level, 3.08) for level in (0, 1.54, 3.08, 6.16)]
    assert found == pytest.approx([93, 73.24, 46.5, 24.67], abs=0.01)


def test_the_monitor_lags_by_the_published_delay_plus_the_extra():
    env, shown, true = infused([12.0] * 50, n_envs=5, sensor_noise=0, extra_delay=25)
    times = 10.0 * np.arange(51)
    for env_id, age in enumerate(env.frame.observations[:, 2]):
        late = times[1:] - (15 + np.exp(0.0517 * age) + 25)
        assert shown[:, env_id] == pytest.approx(np.interp(late, times, [93, *true[:, env_id]]))


def test_patients_differ_as_published_and_surgery_lightens_them_from_the_tenth_minute():
    env, _, calm = infused([8.0] * 120, n_envs=2000, stimulus=0)
    ages, ce50 = env.frame.observations[:, 2], env.world.states[:, simulator.CE50]
    spread = np.log(ce50 / (3.08 * np.exp(-0.00635 * (ages - 35)))).std()
    assert spread == pytest.approx(0.9546 * 0.242**0.5, rel=0.05)  # A normal, cut at 2.5.
    raised = infused([8.0] * 120, n_envs=2000)[2] - calm
    assert not raised[:60].any()
    assert (raised[61] > 0).all()
    assert 15 < raised.max() <= 20


def test_the_pumps_top_speed_limits_a_heavy_patient():
    seen = infused([120.0], n_envs=500)[0].frame.observations
    assert seen[:, 1] == pytest.approx(np.minimum(120, 12_000 / seen[:, 3]))
    assert seen[:, 1].min() < 110


def test_the_metrics_of_a_worked_example():
    bis = np.array([[90.0] * 11 + [58] * 20 + [38] * 29 + [55] * 210 + [65] * 60 + [25] * 30])
    found = {k: v[0] for k, v in summary({"bis": bis, "delivered": np.full((1, 360), 6.0)}).items()}
    assert found == pytest.approx(
        {"time_in_range": 0.7, "overshoot": 7, "induction_minutes": 2, "median_error": 0.1}
        | {"median_bias": 0.1, "below_40": 0.1, "above_60": 0.2, "below_30": 0.1, "above_70": 0}
        | {"propofol_mg_kg": 6}
    )


def test_the_pid_holds_the_range_and_a_learner_starts_from_it():
    with runner_for("therapy/propofol", population=4) as runner:
        setup = runner.setup
        untrained = setup.problem.enclose(runner.learner.policy())
    ours, classic = (
        measure(setup.task, setup.problem, policy, Sample(TEST, 0, 100))
        for policy in (untrained, pid(setup.problem))
    )
    assert classic.score.mean > 0.8
    assert ours.score.mean == pytest.approx(classic.score.mean, abs=0.01)
    (axes, _) = setup.problem.pictures(untrained, Sample(TEST, 0, 20))["bis"].axes
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(50, abs=8)
