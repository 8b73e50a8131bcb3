"""Reading a helicopter's flight log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from rlapps.api import Booleans, Column, Floats, Settings, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import MISSING, Table, Unit, choice_of_series
from rlapps_robotics import flight
from rlapps_robotics.flight import CONTROLS, MOTION

LEAST_ROWS = 200
_SECOND, _DEGREE = "s|sec|seconds?", "deg|°|degrees"
_PER_SECOND = "([/ ](s|sec))?"
_TIMES = {_SECOND: Unit("s"), "ms|msec": Unit("ms", 1e-3), "[uµμ]s(ec)?": Unit("us", 1e-6)}
_SPEEDS = {"m[/ ]s(ec)?|mps": Unit("m/s"), "ft[/ ]s(ec)?|fps": Unit("ft/s", 0.3048)}
_RATES = {
    f"rad{_PER_SECOND}": Unit("rad/s"),
    f"({_DEGREE}){_PER_SECOND}": Unit("deg/s", np.pi / 180),
}
_ANGLES = {"rad": Unit("rad"), _DEGREE: Unit("deg", np.pi / 180)}
_SHARES = {"^-$": Unit("-"), "%": Unit("%", 0.01)}


class _Channel(NamedTuple):
    names: str  # A pattern for its heading, less the unit.
    units: Mapping[str, Unit]  # The first is ours.
    largest: float


_CHANNELS = {
    "time": _Channel("time|t|seconds", _TIMES, np.inf),
    **{role: _Channel(role, _SPEEDS, 60) for role in "uvw"},
    "p": _Channel("p|roll ?rate", _RATES, 4 * np.pi),
    "q": _Channel("q|pitch ?rate", _RATES, 4 * np.pi),
    "r": _Channel("r|yaw ?rate", _RATES, 4 * np.pi),
    "roll": _Channel("roll|phi", _ANGLES, np.pi),
    "pitch": _Channel("pitch|theta", _ANGLES, np.pi / 2),
    **{role: _Channel(role, _SHARES, 1.001) for role in CONTROLS},
    "rudder": _Channel("rudder|pedal", _SHARES, 1.001),
}
_COLUMNS = [
    Column(
        role,
        "number",
        patterns=(role, names, rf"({names}) ({'|'.join(units)})"),
        missing=MISSING,
        units=units,
        only_units=True,
        within=(-np.inf, np.inf),
    )
    for role, (names, units, _) in _CHANNELS.items()
]


class FlightLog(NamedTuple):
    """Heading and position change no force, so every state faces north at the origin."""

    states: Floats
    motion: Floats  # u, v, w, p, q and r.
    controls: Floats
    seconds: Floats  # Until the next row.

    @property
    def regular(self) -> Booleans:
        """Whether the next row follows as usual. A gap or a jump back starts another flight."""
        usual = np.median(self.seconds)
        result: Booleans = abs(self.seconds - usual) < usual / 2
        return result


def _drop_spikes(table: Table, role: str) -> None:
    """A spike leaps from its neighbours. A signal that drifts out of range is in another unit."""
    values, (_, units, largest) = table.numbers[role], _CHANNELS[role]
    ours, *others = units.values()
    if role not in table.units:
        table.describe(role, ours.name)
    table.leave_out_few(np.isnan(values), f"with no {role}", f"{role} is empty.", role)
    if role == "time":
        return
    read, leaps = ~np.isnan(values), np.zeros(len(values))
    leaps[read] = abs(values[read] - median_filter(values[read], 7, mode="mirror"))
    advice = f"If it is in {others[0].name}, head the column {role} [{others[0].name}]."
    wrong = abs(values) > largest
    size = "must be from -1 to 1" if role in CONTROLS else "is too large for a helicopter"
    table.refuse(wrong & (leaps < largest / 2), f"{role} {size}. {advice}", role)
    low, high = np.quantile(values[read], [0.01, 0.99])
    if role not in CONTROLS and high > low:  # A stick may be kicked for a single row.
        wrong |= leaps > 3 * (high - low)
    table.drop_impossible(role, wrong, advice)
    if role in CONTROLS and np.nanstd(values) < 1e-4:
        raise UserError(
            f"In {table.path}, the {role} never moves, so its effect cannot be fitted. If that is "
            f"not {shown(table.heading(role))}, give --column {role}=NAME."
        )


def read_flight_log(path: Path) -> tuple[FlightLog, list[str]]:
    """The log, and sentences on what was left out. A row that is left out leaves a gap in time."""
    table = read_table(path, _COLUMNS)
    if len(table) < LEAST_ROWS:
        raise UserError(f"{path} has {len(table)} rows, and a fit needs at least {LEAST_ROWS}.")
    for role in _CHANNELS:
        _drop_spikes(table, role)
    whole = ~np.isnan([table.numbers[role] for role in _CHANNELS]).any(axis=0)
    columns = {role: table.numbers[role][whole] for role in _CHANNELS}
    if np.median(np.diff(columns["time"])) < 0:  # Newest first.
        columns = {role: values[::-1] for role, values in columns.items()}
    seconds = np.diff(columns["time"], append=np.inf)
    if not 0.001 <= (usual := np.median(seconds)) <= 0.25:
        way = choice_of_series(table, table.numbers["time"]) if usual == 0 else ""
        way = way or " If its time is in milliseconds, head the column time [ms]."
        raise UserError(
            f"{path} has a row every {usual:g} s, and a fit needs 4 to 1,000 a second.{way}"
        )
    motion, controls = (
        np.column_stack([columns[role] for role in roles]) for roles in (MOTION, CONTROLS)
    )
    attitude = Rotation.from_euler("xy", np.column_stack([columns["roll"], columns["pitch"]]))
    states = np.zeros((len(motion), flight.MOTION_SIZE))
    states[:, : flight.POSITION] = attitude.apply(motion[:, :3])
    states[:, flight.RATES : flight.ATTITUDE] = motion[:, 3:]
    states[:, flight.ATTITUDE :] = attitude.as_quat()
    return FlightLog(states, motion, controls, seconds), table.notes


def describe(options: Settings, data: Sequence[Path]) -> list[str]:
    flown, notes = read_flight_log(data[0])
    regular = flown.regular
    flying, gaps = flown.seconds[regular].sum(), (~regular[:-1]).sum()
    rate = regular.sum() / flying
    return [
        f"It has {flying:,.1f} s of flight at {rate:.4g} rows a second, with {gaps:,} gap(s).",
        *notes,
    ]
