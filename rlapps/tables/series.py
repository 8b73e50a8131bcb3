"""Long tables that hold several series, of which the user must choose one."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import shown
from rlapps.tables.batches import read_batches
from rlapps.tables.numbers import encoded
from rlapps.tables.parts import as_text
from rlapps.tables.sifting import listing
from rlapps.tables.source import choices_of, source
from rlapps.tables.table import Table

_MOST_SERIES = 5000


def choosing(heading: str, values: list[str]) -> str:
    """The end of a message that asks for one of a column's values."""
    example = f"{heading}={values[0]}"
    quoted = f'"{example}"' if not example.replace("=", "").replace("_", "").isalnum() else example
    return f"{shown(heading)} has {listing(values)}. Choose one, as in --where {quoted}."


def choice_of_series(table: Table, keys: NDArray[Any]) -> str:
    """For rows that clash in their `keys`, such as times: how to choose among the series.

    It is empty unless a column that was not read tells those rows apart.
    """
    again = source(table.path, replace(choices_of(table.path), readings=[]))
    used = {*table.layout.positions.values()}.union(*table.layout.across.values())
    pieces: dict[int, list[Any]] = {}
    lines = []
    for batch in read_batches(again, list(table.columns.values()), rows=table.parsed):
        lines.append(batch.lines)
        for place, cells in enumerate(batch.cells):
            if place not in used:
                pieces.setdefault(place, []).append(as_text(cells))
    rows = np.searchsorted(np.concatenate(lines), table.lines)
    _, ranks = np.unique(keys, return_inverse=True)
    # A reading with few values tells rows apart too, but has more of them than a time has rows.
    clashes, usual = len(keys) - ranks.max() - 1, len(keys) / (ranks.max() + 1)
    options: dict[tuple[bool, bool, int, int], Any] = {}
    for place, cells in pieces.items():
        codes, values = encoded(cells)
        if 1 < len(values) <= min(_MOST_SERIES, len(codes) / 2):
            left = len(keys) - len(np.unique(ranks * len(values) + codes[rows]))
            if left <= clashes / 2:
                options[len(values) > 4 * usual, left > clashes / 50, len(values), place] = values
    if not options:
        return ""
    best = min(options)
    heading, names = table.layout.headings[best[-1]], sorted(options[best].to_pylist())
    return f" It holds several series: {choosing(heading, names)}"
