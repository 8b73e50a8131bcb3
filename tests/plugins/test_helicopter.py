import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import rlapps
from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.evaluation.episodes import play
from rlapps.policy.assembly import random_policy
from rlapps_robotics import flight, helicopter
from rlapps_robotics.flight_fit import fit_log
from rlapps_robotics.lqr import lqr
from tests.harness import learn, setup_of

HEADER = "time,u,v,w,p,q,r,roll,pitch,aileron,elevator,rudder,collective"


def test_flight_follows_the_published_equations(monkeypatch):
    controls, gusts, wind = (
        np.array([0.2, -0.1, 0.15, 0.3]),
        np.linspace(-1, 1, 6),
        np.array([2.0, -1, 0]),
    )

    def change(time, y):
        turn = y[9:].reshape(3, 3)
        force = -np.array([0.18, 0.43, 0.49]) * (turn.T @ (y[:3] - wind)) + [
            0,
            -0.54,
            -42.15 * controls[3],
        ]
        torque = -np.array([12.78, 10.12, 8.16]) * y[6:9] + [33.04, -33.32, 70.54] * controls[:3]
        turning = turn @ np.cross(np.eye(3), y[6:9])
        return [
            *turn @ (force + gusts[:3]) + [0, 0, 9.81],
            *y[:3],
            *torque + gusts[3:],
            *turning.ravel(),
        ]

    motion, attitude = np.linspace(0.5, -0.3, 9), Rotation.from_rotvec([0.1, -0.2, 0.3])
    expected = solve_ivp(change, (0, 0.5), [*motion, *attitude.as_matrix().ravel()], rtol=1e-9).y[
        :, -1
    ]
    state = np.append(motion, attitude.as_quat())
    monkeypatch.setattr(flight, "INTEGRATION_STEP_S", 1e-4)  # So that Euler's own error is small.
    flight.fly(flight.Airframe(), state, controls, gusts, tuple(wind), 0.5)
    assert [*state[:9], *Rotation.from_quat(state[9:]).as_matrix().ravel()] == pytest.approx(
        expected, abs=2e-3
    )


def test_lqr_hovers_at_its_known_cost_and_wind_makes_it_worse():
    calm = learn("robotics/helicopter", "lqr")
    assert 100 < calm.score < 125
    assert calm.metrics["beyond_limits"] == 0
    assert learn("robotics/helicopter", "lqr", options={"wind": 4}).score > calm.score + 20


def test_a_crash_costs_the_worst_error_for_every_step_left():
    problem = setup_of("robotics/helicopter").problem
    played = play(problem, random_policy(problem), seeds(20, 0))
    worst = 3 * (5**2 + 20**2 + (4 * np.pi) ** 2) + np.sin(np.radians(15)) ** 2
    assert played.measures["crashed"].all()
    assert played.measures["squared_error"] == pytest.approx(
        worst * (6001 - played.lengths), rel=1e-3
    )


@pytest.fixture(scope="module")
def flown():
    """Ten minutes of a pilot, who also stirs the sticks, on an airframe unlike the stock one."""
    problem, rng, rows = (
        setup_of("robotics/helicopter", randomisation=0.3).problem,
        np.random.default_rng(0),
        [],
    )
    pilot, env = lqr(problem), problem.env(1)
    frame = env.reset(seeds(1, 1))
    for step in range(5999):
        seen = frame.observations[0]
        controls = np.clip(pilot.act(seen).action + rng.normal(0, 0.04, 4), -1, 1)
        _, pitch, roll = Rotation.from_quat(flight.state_from(seen)[9:]).as_euler("ZYX")
        rows.append([step / 10, *seen[:3], *seen[6:9], roll, pitch, *controls])
        assert not env.step(controls[None]).terminated[0]
    return np.array(rows), env.world.states[0, helicopter.AIRFRAME : helicopter.STEPS]


def saved(path, rows, header=HEADER):
    np.savetxt(path, rows, delimiter=",", header=header, comments="")
    return path


@pytest.mark.slow
def test_the_fit_finds_the_airframe_and_the_gusts_and_training_uses_them(flown, tmp_path):
    rows, truth = flown
    fit = fit_log(saved(tmp_path / "flight.csv", rows))
    assert fit.craft == pytest.approx(truth, rel=0.03, abs=0.05)
    assert fit.gusts == pytest.approx(flight.GUSTS, rel=0.1)
    problem = setup_of("robotics/helicopter", tmp_path / "flight.csv").problem
    assert problem.make_env.parameters.inner.craft == fit.craft
    assert problem.findings["fit_r2_p"] > 0.95


def with_noise(rows, speeds, rates):
    sizes = [0, *[speeds] * 3, *[rates] * 3, 0.001, 0.001, 0, 0, 0, 0]
    return rows + np.random.default_rng(1).normal(0, sizes, rows.shape)


def test_noisy_sensors_are_taken_neither_for_drag_nor_for_gusts(flown, tmp_path):
    rows, truth = flown
    fit = fit_log(saved(tmp_path / "flight.csv", with_noise(rows, 0.015, 0.01)))
    assert fit.craft == pytest.approx(truth, rel=0.03, abs=0.2)
    assert fit.gusts == pytest.approx(flight.GUSTS, rel=0.15)
    with pytest.raises(UserError, match="u hardly varies beyond its sensor's noise"):
        fit_log(saved(tmp_path / "hover.csv", with_noise(rows[:1000], 0.05, 0.01)))


def test_units_gaps_and_row_order_do_not_change_the_fit(flown, tmp_path):
    rows = flown[0][:1500].copy()
    rows[700:, 0] += 60
    expected = fit_log(saved(tmp_path / "plain.csv", rows)).craft
    rows[:, 0], rows[:, 4:9] = rows[:, 0] * 1000, np.degrees(rows[:, 4:9])
    header = "Time (ms),U,V,W,p [deg/s],q [deg/s],Yaw rate [deg/s],Roll [deg],Pitch [deg],aileron,elevator,rudder,collective"
    assert fit_log(saved(tmp_path / "other.csv", rows[::-1], header)).craft == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize(
    ("columns", "factor", "cause"),
    [
        (slice(4, 9), 57.3, r"line \d+: p is too large.*p \[deg/s\]"),
        (slice(7, 9), 57.3, r"line \d+: roll is too large.*roll \[deg\]"),
        (0, 1000, r"time \[ms\]"),
        (12, 100, r"line \d+: collective must be from -1 to 1"),
        (11, 0, "rudder never moves"),
    ],
)
def test_a_log_that_cannot_be_fitted_gets_the_cause(flown, tmp_path, columns, factor, cause):
    rows = flown[0][:500].copy()
    rows[:, columns] *= factor
    with pytest.raises(UserError, match=cause):
        fit_log(saved(tmp_path / "flight.csv", rows))


def test_a_spike_costs_only_its_row(flown, tmp_path):
    rows = flown[0][:1500].copy()
    expected = fit_log(saved(tmp_path / "plain.csv", rows)).craft
    rows[300, 4], rows[600, 1], rows[900, 9], rows[1200, 2] = 999, 30, -32768, np.nan
    path = saved(tmp_path / "spikes.csv", rows)
    assert fit_log(path).craft == pytest.approx(expected, rel=0.02, abs=0.02)
    found = rlapps.inspect(path, "robotics/helicopter")
    assert found.files[0]["rows"] == 1496
    assert found.notes == ["It has 149.1 s of flight at 10 rows a second, with 4 gap(s)."]


def test_each_choice_of_rows_gets_its_own_fit(flown, tmp_path):
    rows = np.column_stack([flown[0][:1000], np.arange(1000) // 500])
    path = saved(tmp_path / "two.csv.gz", rows, HEADER.replace("time", "Zeit") + ",sortie")

    def craft(sortie):
        choices = {"columns": {"time": "Zeit"}, "where": {"sortie": f"{sortie:.18e}"}}
        return setup_of(
            "robotics/helicopter", path, **choices
        ).problem.make_env.parameters.inner.craft

    assert (
        craft(0)
        != craft(1)
        == craft(1)
        == fit_log(saved(tmp_path / "one.csv", rows[500:, :-1])).craft
    )


def test_a_table_is_no_model(flown, tmp_path):
    with pytest.raises(UserError, match="is no MuJoCo model"):
        rlapps.inspect(saved(tmp_path / "flight.csv", flown[0][:5]), "robotics/mjcf")


def test_a_control_in_microseconds_is_not_read_as_a_time(flown, tmp_path):
    with pytest.raises(UserError, match="aileron, which cannot be in 'us'"):
        fit_log(
            saved(
                tmp_path / "flight.csv", flown[0][:500], HEADER.replace("aileron", "aileron [us]")
            )
        )
