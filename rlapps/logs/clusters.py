"""Finding what was randomised, in a log that names no unit and whose rows are not independent."""

from collections.abc import Mapping

import numpy as np

from rlapps.logs import people
from rlapps.logs.balance import Balance
from rlapps.logs.choices import Choices
from rlapps.logs.gathering import Values
from rlapps.problems.dataset import MANY_VALUES, Coded, Dataset
from rlapps.problems.spaces import Floats, Integers
from rlapps.records import hashes

Columns = Mapping[str, tuple[Values, bool]]

_MOSTLY, _OFTEN = 0.9, 0.7
_MANY_AMOUNTS = 8 * MANY_VALUES  # With fewer, a rule may have gone by them.


def _keeps_to_one(balance: Balance, values: Floats, least: int) -> bool:
    distinct, groups = np.unique(values, return_inverse=True, equal_nan=False)
    return len(distinct) > least and balance.repeats_within(groups) > _MOSTLY


def unit_column(log: Dataset, rows: Integers, columns: Columns, balance: Balance) -> str:
    """One whose many values each keep to one choice, in the balance's `rows`."""
    for name, (column, named) in columns.items():
        least = MANY_VALUES if named else _MANY_AMOUNTS
        suits = column.is_whole and people.count_of(column) > least
        if suits and _keeps_to_one(balance, column.coded.at(log.order[rows]), least):
            return name
    return ""


def _joined(columns: list[Coded], rows: Integers) -> Floats:
    total = hashes(np.zeros(len(rows)))
    for column in columns:
        total = hashes(total, column.at(rows))
    return (total >> np.uint64(12)).astype(np.float64)


def _runs(choices: Choices, propensities: Floats, times: Floats) -> Floats | None:
    """Where choices were switched only now and then, each row's run of one choice."""
    later, same = np.diff(times) > 0, np.diff(choices.taken) == 0
    if later.mean() < 0.5 or same[later].mean() < _OFTEN or (~same).sum() <= MANY_VALUES:
        return None
    terms = same[later] / propensities[1:][later] - 1.1
    clear = terms.sum() > 4 * np.sqrt(terms @ terms)
    return np.append(0, np.cumsum(~same, dtype=np.float64)) if clear else None


def clusters(
    choices: Choices, propensities: Floats, rows: Integers, columns: Columns, balance: Balance
) -> tuple[str, Coded] | None:
    """Groups of rows that keep to one choice, in words and by stored row."""
    log, features = choices.log, [column.coded for column, _ in columns.values()]
    time, stored = (
        [log.labels["time"]] if "time" in log.labels else [],
        np.arange(log.order.max() + 1),
    )
    for words, parts, least in (
        ("rows with the same features", features, _MANY_AMOUNTS),
        ("rows with the same time", time, MANY_VALUES),
        ("rows that are repeated", time and features + time, _MANY_AMOUNTS),
    ):
        if parts and _keeps_to_one(balance, _joined(parts, log.order[rows]), least):
            return words, Coded(_joined(parts, stored))
    if time and (runs := _runs(choices, propensities, time[0].at(log.order))) is not None:
        by_stored = np.zeros(len(stored))
        by_stored[log.order] = runs
        return "runs of one action", Coded(by_stored)
    return None
