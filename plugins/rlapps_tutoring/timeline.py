"""In which order a file's answers were given, and which of its rows are one answer."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlapps.api import Booleans, Floats, Integers, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import Table, Texts, Timestamps, timestamps, words
from rlapps_tutoring.rows import Hashes, Sifted

# These may follow something other than time, and count from 1 in each file or assignment.
POSITIONS = ("row", "order")
_EPOCH_FROM = 1e8  # A smaller number is no Unix time.
_SERIAL_DAYS = (36_526, 54_789)  # As a spreadsheet counts the years 2000 to 2049.


class Timeline(NamedTuple):
    """Of the rows that are used."""

    order: Integers
    clock: Floats | None
    identity: Hashes | None


def seconds_of(times: Timestamps) -> Floats:
    result: Floats = (times.utc - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return result


def _times(table: Table, used: Booleans) -> Floats:
    """Seconds; or plain numbers, from a clock that starts with the log or with each learner."""
    codes, values = table.texts["time"]
    with suppress(ValueError):
        counts = np.fromiter((float(v or "nan") for v in values), float, len(values))[codes]
        low, high = np.fmin.reduce(counts[used]), np.fmax.reduce(counts[used])
        is_dated = low >= _EPOCH_FROM or _SERIAL_DAYS[0] < low <= high < _SERIAL_DAYS[1]
        if not is_dated and not any(key.startswith("time.") for key in table.texts):
            table.describe("time", kind="number")
            return counts
    return seconds_of(timestamps(table, rows=None if used.all() else used))


def _one_answer_each(moments: Hashes, identity: Hashes) -> bool:
    """Whether rows of one moment are one answer. They are not, if their contents often differ."""
    if (distinct := len(pd.unique(moments))) == len(moments):
        return True
    clashes = len(pd.unique(identity)) - distinct
    return clashes <= max((len(moments) - distinct) / 20, len(moments) / 200)


def _by_time(times: Floats, moments: Hashes, grades: NDArray[np.int8]) -> Hashes | None:
    """Dates alone cannot tell answers apart, nor can the time at which a quiz was handed in."""
    identity = moments + grades.astype(np.uint64)
    exact = times.max() > _EPOCH_FROM and (times % 60).any()
    varied = exact and 2 * len(pd.unique(identity)) >= len(identity)
    return identity if varied and _one_answer_each(moments, identity) else None


def hashed(*columns: Texts | NDArray[Any]) -> Hashes:
    total: Any = np.uint64(0)
    for column in columns:
        if isinstance(column, Texts):
            hashes = pd.util.hash_array(np.array(column.values, object), categorize=False)
            part = hashes[column.codes]
        else:
            part = pd.util.hash_array(column)
        total = pd.util.hash_array(part ^ total)
    result: Hashes = total
    return result


def _usable_times(rows: Sifted) -> Floats | None:
    table, name = rows.table, rows.table.path.name
    if "time" not in table:
        return None
    try:
        times = _times(table, rows.used)
        lacking = rows.used & ~np.isfinite(times)
    except UserError:
        if "order" not in table or "time" in table.layout.named:
            raise
        lacking = rows.used
    if lacking.any() and "order" in table:
        instead = shown(table.heading("order"))
        table.notes.append(f"The times in {name} cannot all be read, so {instead} orders it.")
        table.discard("time")
        return None
    vague = "time" not in table.layout.named and words(table.heading("time")) == "time"
    if vague and not (times[rows.used] >= _EPOCH_FROM).any():
        table.notes.append(
            f"The time in {name} may be how long an answer took, so it does not order the rows. "
            "If it should, add --column time=time."
        )
        table.discard("time")
        return None
    rows.require("time", lacking)
    del table.texts["time"]  # It is most of the table's memory.
    return times


def timeline(rows: Sifted, grades: NDArray[np.int8]) -> Timeline:
    """It adds to the table's notes wherever it cannot take a column at its word."""
    table, used, identity = rows.table, rows.used, None
    name, numbers, notes = table.path.name, table.numbers.get("order"), table.notes
    if numbers is None and "time" not in table:
        notes.append(
            f"No time was found in {name}, so its rows count in order. "
            "If it has one, add --column time=NAME."
        )
    times = _usable_times(rows)
    if numbers is not None:
        rows.require("order", np.isnan(numbers))
    rows.require_answers()
    when: list[Any] = [table.texts["learner"], *([] if times is None else [times])]
    what = [table.texts[role] for role in ("problem", "step name") if role in table.texts]
    if times is not None:
        identity = _by_time(times[used], hashed(*when, *what)[used], grades[used])
    if numbers is not None and identity is None:
        identity = hashed(*when, numbers, *what, grades)[used]
        if not _one_answer_each(hashed(*when, numbers)[used], identity):
            identity = None
            if "order" not in table.layout.named:
                numbers, heading = None, shown(table.heading("order"))
                table.discard("order")
                notes.append(f"Different answers in {name} share one {heading}, so it is ignored.")
    keys = [column[used] for column in (numbers, times) if column is not None]
    order = np.arange(np.count_nonzero(used))
    if not keys:
        return Timeline(order, None, None)
    steps = np.diff(keys[-1])
    newest_first = np.count_nonzero(steps < 0) > 2 * np.count_nonzero(steps > 0)
    order = np.lexsort([-order if newest_first else order, *keys])
    local = times is None and words(table.heading("order")) in POSITIONS
    return Timeline(order, None if local else keys[-1], identity)
