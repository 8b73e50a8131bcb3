"""What was understood of a table, as plain data."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.tables.columns import FLAGS, MISSING, Column, has_word, is_number
from rlapps.tables.formats import parts_of
from rlapps.tables.reader import read_table
from rlapps.tables.source import Reading, Use
from rlapps.tables.time_columns import TIME_WORDS, holding
from rlapps.tables.timestamps import timestamps

_MOST_GAPS = 10


def _spelled(moment: np.datetime64) -> str:
    return str(moment.astype("datetime64[s]")).replace("T", " ")


def _span(times: NDArray[np.datetime64], offset_minutes: Any) -> dict[str, Any] | None:
    """Where rows come at a steady step, any missed step is a gap. Events need a long silence."""
    known = ~np.isnat(times)
    utc = times - np.nan_to_num(offset_minutes).astype("timedelta64[m]")
    utc, rows = np.unique(utc[known], return_index=True)
    if not len(moments := times[known][rows]):
        return None
    seconds = np.diff(utc) / np.timedelta64(1, "s")
    usual = float(np.median(seconds)) if len(seconds) else 0.0
    is_steady = len(seconds) > 1 and np.mean(abs(seconds - usual) <= 0.2 * usual) > 0.6
    # The longest of n waits for events that come at random is about log(n) times their mean.
    least = 1.5 * usual if is_steady else 1.5 * usual * (np.log(len(seconds) + 1) + 5)
    gaps, days = np.flatnonzero(seconds > least), moments.astype("datetime64[D]")
    if is_steady and usual == 86_400 and np.is_busday(days).all():  # A weekend is then no gap.
        gaps = gaps[np.busday_count(days[gaps], days[gaps + 1]) > 1]
    longest = np.sort(gaps[np.argsort(-seconds[gaps], kind="stable")[:_MOST_GAPS]])
    return {
        "first": _spelled(moments[0]),
        "last": _spelled(moments[-1]),
        "step_seconds": usual if is_steady else None,
        "gap_count": len(gaps),
        "gaps": [
            {
                "after": _spelled(moments[i]),
                "until": _spelled(moments[i + 1]),
                "seconds": float(seconds[i]),
            }
            for i in longest.tolist()
        ],
    }


def kind_of(cells: list[str]) -> str:
    """Of a column that nobody declared, by its first cells."""
    filled = [cell for cell in cells if cell and cell.lower() not in MISSING]
    if not filled:
        return "empty"
    if holding(filled, numbers_too=False) in ("moment", "date", "clock"):
        return "time"
    if sum(map(is_number, filled)) >= 0.8 * len(filled):
        return "number"
    return "flag" if all(cell.lower() in FLAGS for cell in filled) else "text"


def summary(reading: Reading) -> dict[str, Any]:
    def column(place: int, heading: str) -> dict[str, Any]:
        use = reading.uses.get(place, Use("", ""))
        kind = use.kind or kind_of(reading.sample(place))
        return {
            "heading": heading,
            "role": use.role or None,
            "kind": kind,
            "unit": use.unit or None,
        }

    left_out = {why: count for why, count in reading.left_out.items() if count}
    return {
        "path": str(reading.path),
        "rows": reading.rows - sum(left_out.values()),
        "left_out": left_out,
        "columns": [
            column(place, heading)
            for place, heading in enumerate(reading.headings)
            if heading or place in reading.uses
        ],
        "time": None if reading.times is None else _span(reading.times, reading.offset_minutes),
        "notes": list(reading.notes),
    }


def _widest_of_words(path: Path) -> list[str]:
    """With no role to look for, the header is the first of the rows that have most words."""
    best: list[str] = []
    for part in parts_of(path):
        for header in part.headers():
            words = [h for h in header.headings if h and kind_of([h]) in ("text", "flag")]
            if header.separator != " " and len(words) > len(best):
                best = words
        break
    return best


def survey(path: Path) -> None:
    """Read a table that suits no task, for the record of its reading."""
    if not (names := _widest_of_words(path)):
        raise UserError(f"No task can read {path}, and it has no row of headings.")
    untimed = [name for name in names if not has_word(name, TIME_WORDS)] or names
    named = [Column(f"_{i}", heading=name, occurrence=0) for i, name in enumerate(untimed[:5])]
    table = read_table(path, [Column("time", "time", required=False), *named])
    table.reading.uses = {i: Use("", "", use.unit) for i, use in table.reading.uses.items()}
    if "time" in table:
        with suppress(UserError):
            timestamps(table)
