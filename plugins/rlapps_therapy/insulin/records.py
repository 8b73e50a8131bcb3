"""What a sensor's export and a meal diary share: they are one person's, and each row has a time."""

from pathlib import Path

import numpy as np

from rlapps.api import Booleans, Column, UserError, read_table
from rlapps.api.tables import Table, Timestamps, require_single, timestamps, words

_PEOPLE = (
    r"(subj(ect)?|patient|participant|person|user)( ?(id|number|no|name))?|(p|pt|usubj) ?id",
    "id",
)
_COLUMNS = (
    Column("time", "time", unless=r"transmi\w+"),  # Dexcom's transmitter counts its own seconds.
    Column("person", patterns=_PEOPLE, required=False, many=True),
)
_MOST_YEARS = 30


def read_log(path: Path, *columns: Column) -> Table:
    table = read_table(path, [*columns, *_COLUMNS])
    for key in table.groups.get("person", ()):
        # A bare id may number the rows, or the meals, and then few rows share each.
        is_bare = words(table.heading(key)) == "id" and "person" not in table.layout.named
        if is_bare and 10 * len(table.texts[key].values) > len(table):
            table.discard(key)
        else:
            require_single(table, key)
    return table


def times_of(table: Table, rows: Booleans) -> tuple[Booleans, Timestamps]:
    """Those of the `rows` that have a possible time, and the times. Others may hold anything."""
    times = timestamps(table, rows=rows)
    timed = ~np.isnat(times.clock)
    cause = "the time is missing. Fill it in, or choose other rows with --where COLUMN=VALUE."
    table.leave_out_few(rows & ~timed, "with no time", cause, "time")
    if not len(clock := np.sort(times.clock[timed])):
        raise table.fault(int(rows.argmax()), cause, "time")
    if len(clock) > 1 and (clock == clock.astype("datetime64[D]")).all():
        raise UserError(
            f"{table.path} has dates, but no times of day. Name those with --column clock=NAME."
        )
    far = abs(times.clock - clock[len(clock) // 2]) / np.timedelta64(365, "D") > _MOST_YEARS
    cause = f"its date is over {_MOST_YEARS} years from the others."
    table.leave_out_few(far, "with an impossible date", cause, "time")
    return timed & ~far, timestamps(table, rows=timed & ~far) if far.any() else times
