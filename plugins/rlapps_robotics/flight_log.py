"""Reading a helicopter's flight log."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from rlapps.api import Column, Floats, Table, UserError, read_table
from rlapps_robotics import flight

LEAST_ROWS = 200
_MOTION, _CONTROLS = ("u", "v", "w", "p", "q", "r"), ("aileron", "elevator", "rudder", "collective")
_ALSO = {
    "time": ("t", "time s", "seconds"),
    "p": ("roll rate",),
    "q": ("pitch rate",),
    "r": ("yaw rate",),
}
_ALSO |= {"roll": ("phi",), "pitch": ("theta",), "rudder": ("pedal",)}
_ROLES = ("time", *_MOTION, "roll", "pitch", *_CONTROLS)
_ANGLE = {"rad": 1.0} | dict.fromkeys(["deg", "°", "degrees"], np.pi / 180)
_UNITS = {
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6},
    **{role: {"m/s": 1.0, "ft/s": 0.3048} for role in "uvw"},
    **{role: {f"{name}/s": scale for name, scale in _ANGLE.items()} | _ANGLE for role in "pqr"},
    **dict.fromkeys(("roll", "pitch"), _ANGLE),
    **{role: {"-": 1.0, "%": 0.01} for role in _CONTROLS},
}
_LARGEST = (
    dict.fromkeys("uvw", 60) | dict.fromkeys("pqr", 4 * np.pi) | {"roll": np.pi, "pitch": np.pi / 2}
)


class FlightLog(NamedTuple):
    """Heading and position change no force, so every state faces north at the origin."""

    states: Floats
    motion: Floats  # u, v, w, p, q and r.
    controls: Floats
    seconds: Floats  # Until the next row.


def _in_our_units(table: Table, role: str) -> Floats:
    unit = table.unit(role)
    scale = _UNITS[role].get(unit.lower().replace("sec", "s")) if unit else 1.0
    if scale is None:
        raise UserError(
            f"{table.path}: {role} cannot be in {unit!r}. Use: {', '.join(_UNITS[role])}."
        )
    values: Floats = table.numbers[role] * scale
    table.refuse(np.isnan(values), f"{role} is empty.")
    if role in _CONTROLS:
        table.refuse(abs(values) > 1.001, f"{role} must be from -1 to 1.")
        if values.std() < 1e-4:
            raise UserError(
                f"{table.path}: the {role} never moves, so its effect cannot be fitted."
            )
    elif role in _LARGEST:
        hint = "" if role in "uvw" else f" If it is in degrees, head the column {role} [deg]."
        table.refuse(abs(values) > _LARGEST[role], f"{role} is too large for a helicopter.{hint}")
    return values


def read_flight_log(path: Path) -> FlightLog:
    table = read_table(path, [Column(role, "number", _ALSO.get(role, ())) for role in _ROLES])
    if len(table) < LEAST_ROWS:
        raise UserError(f"{path} has {len(table)} rows, and a fit needs at least {LEAST_ROWS}.")
    columns = {role: _in_our_units(table, role) for role in _ROLES}
    if np.median(np.diff(columns["time"])) < 0:  # Newest first.
        columns = {role: values[::-1] for role, values in columns.items()}
    seconds = np.diff(columns["time"], append=np.inf)
    if not 0.001 <= (usual := np.median(seconds)) <= 0.25:
        raise UserError(
            f"{path} has a row every {usual:g} s, and a fit needs 4 to 1,000 a second. "
            "If its time is in milliseconds, head the column time [ms]."
        )
    motion, controls = (
        np.column_stack([columns[role] for role in roles]) for roles in (_MOTION, _CONTROLS)
    )
    attitude = Rotation.from_euler("xy", np.column_stack([columns["roll"], columns["pitch"]]))
    states = np.zeros((len(table), flight.MOTION_SIZE))
    states[:, : flight.POSITION] = attitude.apply(motion[:, :3])
    states[:, flight.RATES : flight.ATTITUDE], states[:, flight.ATTITUDE :] = (
        motion[:, 3:],
        attitude.as_quat(),
    )
    return FlightLog(states, motion, controls, seconds)
