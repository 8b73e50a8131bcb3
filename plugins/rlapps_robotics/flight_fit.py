"""Fitting the flight model to a log, and checking it on flight that it did not see."""

import logging
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from rlapps.api import Floats, Integers, UserError, kernel
from rlapps.api.kernels import compiled
from rlapps_robotics import flight
from rlapps_robotics.flight import MOTION, Airframe, fly, rotated, triple
from rlapps_robotics.flight_log import LEAST_ROWS, FlightLog, read_flight_log

log = logging.getLogger("rlapps.robotics")

_HELD_OUT, _MOST_ROWS = 0.2, 200_000
_MOST_NOISE, _MOST_DRAG = 1 / 3, 5.0  # As a share of a channel's deviation; in 1/s.
_NOISE_RANGE = 10.0  # In powers of e, to either side of the gusts.


class Fit(NamedTuple):
    craft: Airframe
    gusts: Floats
    findings: dict[str, float]


# By what was read. Scoring under stress builds the problem many times.
_latest: dict[tuple[bytes, ...], Fit] = {}


@kernel
def _predict(
    craft: Airframe, flown: FlightLog, rows: Integers, gusts: Floats, state: Floats, out: Floats
) -> None:
    for i, row in enumerate(rows):
        for column in range(len(state)):
            state[column] = flown.states[row, column]
        fly(craft, state, flown.controls[row], gusts, (0.0, 0.0, 0.0), flown.seconds[row])
        out[i, 0], out[i, 1], out[i, 2] = rotated(state, triple(state, flight.VELOCITY), -1.0)
        out[i, 3], out[i, 4], out[i, 5] = triple(state, flight.RATES)


def _misses(craft: Airframe, flown: FlightLog, rows: Integers, gust: float = 0.0) -> Floats:
    """The logged motion one row later, less the model's."""
    predicted = np.empty((len(rows), 6))
    compiled(_predict)(
        craft, flown, rows, np.full(6, gust), np.empty(flight.MOTION_SIZE), predicted
    )
    misses: Floats = flown.motion[rows + 1] - predicted
    return misses


def _whitening(memory: float, decay: float, noise: float) -> tuple[Floats, float]:
    """The steady Kalman filter of one channel, as a polynomial in the lag.

    A surprise is a new gust, plus the sensor's errors in three rows, which are `noise` times as
    large. Also gives the gust's deviation, as a share of that of what the filter leaves.
    """
    errors = noise * np.poly([memory, decay])
    covariances = np.correlate(errors, errors, "full") + np.eye(5)[2]
    lags = np.poly(sorted(np.roots(covariances), key=abs)[:2]).real.astype(np.float64)
    return lags, float(np.sqrt(lags @ lags / covariances[2]))


def _fit(flown: FlightLog, rows: Integers, seconds: float) -> tuple[Airframe, Floats, Floats]:
    """The airframe, the gusts and the sensors' noise, by the prediction-error method."""
    memory, count = flight.GUST_MEMORY ** (seconds / flight.CONTROL_STEP_S), len(Airframe())

    @lru_cache(count + 1)
    def surprises(craft: Airframe) -> Floats:
        # A pilot reacts to a gust that is still blowing, which would bias a plain fit. What is new
        # in a gust, the pilot cannot have known.
        new: Floats = _misses(craft, flown, rows) - memory * _misses(craft, flown, rows - 1)
        return new

    def filters(values: Floats) -> list[tuple[Floats, float]]:
        decays, noises = np.exp(-values[:6] * seconds), np.exp(values[count:])
        return [_whitening(memory, *channel) for channel in zip(decays, noises, strict=True)]

    def innovations(values: Floats, scales: Floats) -> Floats:
        channels = zip(
            filters(values), surprises(Airframe(*values[:count].tolist())).T, strict=True
        )
        left: Floats = np.array([lfilter([1.0], lags, each) for (lags, _), each in channels]).T
        return (left / scales).ravel()

    values = np.append(Airframe(), np.zeros(6))  # Then the logarithm of each sensor's `noise`.
    reach = np.append(np.full(count, np.inf), np.full(6, _NOISE_RANGE))
    sizes = np.append(abs(np.array(Airframe())), np.ones(6))
    scales = innovations(values, np.ones(6)).reshape(-1, 6).std(axis=0).clip(1e-9)
    for _ in range(2):  # Each pass weighs a channel by what the one before left of it.
        result = least_squares(
            innovations, values, bounds=(-reach, reach), x_scale=sizes, ftol=1e-7, args=(scales,)
        )
        values, scales = result.x, (result.fun.reshape(-1, 6).std(axis=0) * scales).clip(1e-9)
    craft = Airframe(*values[:count].tolist())
    response = (_misses(craft, flown, rows[:100]) - _misses(craft, flown, rows[:100], 1.0)).mean(
        axis=0
    )
    new_gusts = scales * [share for _, share in filters(values)]
    steady = new_gusts / abs(response) / np.sqrt(1 - memory**2)
    gusts = steady * np.sqrt((1 + flight.GUST_MEMORY) / (1 - flight.GUST_MEMORY))
    return craft, gusts, new_gusts * np.exp(values[count:])


def _checked_fit(path: Path, flown: FlightLog) -> Fit:
    usual, regular = float(np.median(flown.seconds)), flown.regular
    rows = 1 + np.flatnonzero(regular[1:] & regular[:-1])
    if len(rows) < LEAST_ROWS // 2:
        raise UserError(f"{path} has too few rows that follow each other evenly in time.")
    fitted_on, held_out = np.split(rows, [round(len(rows) * (1 - _HELD_OUT))])
    fitted_on = fitted_on[-_MOST_ROWS:]
    craft, gusts, noise = _fit(flown, fitted_on, usual)
    # Where noise swamps a speed altogether, the fit takes it for gusts that a huge drag stops.
    swamped = noise > _MOST_NOISE * flown.motion[fitted_on].std(axis=0)
    swamped[:3] |= np.array(craft[:3]) > _MOST_DRAG
    if swamped.any():
        raise UserError(
            f"In {path}, {MOTION[swamped.argmax()]} hardly varies beyond its sensor's noise, so "
            "its drag cannot be fitted. Log a flight with larger movements."
        )
    if abs(craft.collective_gain) < flight.GRAVITY_M_S2:
        raise UserError(
            f"The model fitted to {path} cannot hover. Check its units, and that w points down."
        )

    changes = (flown.motion[held_out + 1] - flown.motion[held_out]).var(axis=0).clip(1e-18)
    fitted, stock = (
        1 - np.square(_misses(c, flown, held_out)).mean(axis=0) / changes
        for c in (craft, Airframe())
    )
    lines = [f"Fitted {path.name}. R² of each row's change, on its last {len(held_out):,} rows:"]
    lines += [f"  {'':14}" + "".join(f"{name:>8}" for name in MOTION)]
    lines += [
        f"  {name:14}" + "".join(f"{x:8.3f}" for x in r2)
        for name, r2 in (("fitted", fitted), ("stock model", stock))
    ]
    log.info(
        "\n".join([*lines, "  " + ", ".join(f"{k} {v:.3g}" for k, v in craft._asdict().items())])
    )
    if fitted.min() < 0:
        log.warning(
            "The fit predicts %s worse than a constant would. Do not trust it.",
            MOTION[fitted.argmin()],
        )
    return Fit(
        craft, gusts, {f"r2_{name}": float(r2) for name, r2 in zip(MOTION, fitted, strict=True)}
    )


def fit_log(path: Path) -> Fit:
    flown, _ = read_flight_log(path)
    key = tuple(sha256(part.tobytes()).digest() for part in flown)
    if key not in _latest:
        _latest.clear()
        _latest[key] = _checked_fit(path, flown)
    return _latest[key]
