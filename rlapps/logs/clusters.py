"""Finding what was randomised, where a log's rows are not independent and it does not say so."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.logs import people
from rlapps.logs.balance import Balance
from rlapps.logs.choices import Choices
from rlapps.logs.gathering import Values
from rlapps.records import hashes
from rlapps.spaces import Floats
from rlapps.stats.chunks import by_chunks
from rlapps.tasks.dataset import MANY_VALUES, Coded

Columns = Mapping[str, tuple[Values, bool]]

MOSTLY, _OFTEN = 0.8, 0.7
_MANY_AMOUNTS = 8 * MANY_VALUES  # With fewer, a rule may have gone by them.


def _keeping(balance: Balance, values: Floats, least: int) -> float:
    distinct, groups = np.unique(values, return_inverse=True, equal_nan=False)
    return balance.repeats_within(groups) if len(distinct) > least else 0.0


def keeping_to_one(balance: Balance, column: Coded, least: int = 0) -> float:
    """How far each value keeps to one choice, from 0 to 1, if there are more than `least`."""
    return _keeping(balance, column.at(balance.choices.log.order[balance.rows]), least)


def unit_column(balance: Balance, columns: Columns) -> str:
    """One whose many values each keep to one choice."""
    for name, (column, named) in columns.items():
        least = MANY_VALUES if named else _MANY_AMOUNTS
        suits = column.is_whole and people.count_of(column) > least
        if suits and keeping_to_one(balance, column.coded, least) > MOSTLY:
            return name
    return ""


def _joined(columns: list[Coded], rows: NDArray[Any] | slice) -> Floats:
    total = hashes(np.zeros(len(columns[0].at(rows))))
    for column in columns:
        total = hashes(total, column.at(rows))
    return (total >> np.uint64(12)).astype(np.float64)


def _runs(choices: Choices, propensities: Floats, times: Floats) -> Floats | None:
    """Where choices were switched only now and then, each row's run of one choice."""
    later, same = times[1:] > times[:-1], choices.taken[1:] == choices.taken[:-1]
    if later.mean() < 0.5 or same[later].mean() < _OFTEN or (~same).sum() <= MANY_VALUES:
        return None
    terms = same[later] / propensities[1:][later] - 1.1
    clear = terms.sum() > 4 * np.sqrt(terms @ terms)
    return np.append(0, np.cumsum(~same, dtype=np.float64)) if clear else None


def clusters(balance: Balance, propensities: Floats, columns: Columns) -> tuple[str, Coded] | None:
    """Groups of rows that keep to one choice, in words and by stored row."""
    choices, rows = balance.choices, balance.rows
    log, features = choices.log, [column.coded for column, _ in columns.values()]
    time, stored = [log.labels["time"]] if "time" in log.labels else [], int(log.order.max()) + 1
    for words, parts, least in (
        ("rows with the same features", features, _MANY_AMOUNTS),
        ("rows with the same time", time, MANY_VALUES),
        ("rows that are repeated", features + time if time else [], _MANY_AMOUNTS),
    ):
        if parts and _keeping(balance, _joined(parts, log.order[rows]), least) > MOSTLY:
            return words, Coded(by_chunks(partial(_joined, parts), stored))
    if time and (runs := _runs(choices, propensities, time[0].at(log.order))) is not None:
        by_stored = np.zeros(stored)
        by_stored[log.order] = runs
        return "runs of one action", Coded(by_stored)
    return None
