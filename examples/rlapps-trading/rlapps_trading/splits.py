"""Telling a split that the prices lack from a real jump."""

import numpy as np

from rlapps.api import Booleans, Floats, Integers
from rlapps.api.tables import Table, parse_numbers
from rlapps_trading.options import NO_SPLITS, declared_splits
from rlapps_trading.prices import day_of, spelled

_LOG_SPLITS = np.log([1.5, 2, 2.5, *range(3, 11)])  # Any larger jump is near some whole ratio.
_NEAR = 0.07
_USUAL_DAYS, _PANIC = 20, 5


def _tick(closes: Floats) -> float:
    """The last decimal that the prices are given to."""
    return next((10.0**-n for n in range(9) if (closes.round(n) == closes).all()), 0.0)


def _like_splits(closes: Floats) -> Booleans:
    sizes = abs(np.diff(np.log(closes)))
    suspect: Booleans = abs(sizes[:, None] - _LOG_SPLITS).min(axis=1) < _NEAR
    suspect |= sizes > _LOG_SPLITS[-1]
    # Where prices often move this much, as a young coin's do, a jump says nothing.
    suspect &= sizes > min(10 * np.median(sizes), _LOG_SPLITS[1] - _NEAR)
    # Nor does one that rounding could make of a small move, as from 0.1 to 0.2.
    return suspect & (abs(np.diff(closes)) > 1.5 * _tick(closes))


def _numbers(table: Table, role: str, rows: Integers) -> Floats:
    """They are only evidence, so a cell that holds no number refuses nothing."""
    if role not in table.texts:
        return np.full(len(rows), np.nan)
    codes, values = table.texts[role]
    return np.array(parse_numbers(values, table.layout.separator), float)[codes[rows]]


def _was_traded(table: Table, rows: Integers, closes: Floats, jumps: Integers) -> Booleans:
    """A split comes overnight, and changes little in the money that is traded."""
    opens, money = _numbers(table, "open", rows), _numbers(table, "volume", rows) * closes
    before, after = closes[jumps], closes[jumps + 1]
    by_day = abs(opens[jumps + 1] - before) < 0.2 * np.minimum(abs(after - before), before)
    usual = np.array([np.median(money[max(i + 1 - _USUAL_DAYS, 0) : i + 1]) for i in jumps])
    crashed = (after < before) & (usual > 0) & (money[jumps + 1] > _PANIC * usual)
    real: Booleans = by_day | crashed
    return real


def split_factors(
    table: Table, rows: Integers, days: Floats, closes: Floats, splits: str, adjusted: bool
) -> Floats:
    """How many of the last day's shares one share of each day has become."""
    moves, shares = np.diff(np.log(closes)), np.ones(len(days))
    suspect = _like_splits(closes) & (not adjusted and splits != NO_SPLITS)
    for when, ratio in declared_splits(splits).items():
        if 0 <= (i := int(np.searchsorted(days, day_of(when))) - 1) < len(moves):
            if abs(moves[i] + np.log(ratio)) > abs(moves[i]) + _NEAR:
                cause = f"the price shows no split of {ratio:g} on {when}. Mend --option splits."
                raise table.fault(rows[i + 1], cause, "price")
            shares[i], suspect[i] = ratio, False
    # The open of a week or a month may come before a split within it.
    if len(jumps := np.flatnonzero(suspect)) and np.median(np.diff(days)) < 3:
        real = jumps[_was_traded(table, rows, closes, jumps)]
        suspect[real] = False
        if len(real):
            table.notes.append(
                f"By the day's open or volume, {len(real)} large jump(s) are real moves and no "
                f"splits, the first on {spelled(days[real[0] + 1])}."
            )
    for i in np.flatnonzero(suspect).tolist():
        day, jump = spelled(days[i + 1]), np.exp(abs(moves[i]))
        ratio = round(2 * jump) / 2 if jump < 2.75 else round(jump)
        listed = ",".join(filter(None, (splits, day)))
        real_move = f"this move is real, add --option splits={listed}:1"
        way = real_move if splits else "the prices have no splits, add --option splits=none"
        raise table.fault(
            rows[i + 1],
            f"the price goes from {closes[i]:g} to {closes[i + 1]:g} on {day}, as in a split. "
            f"Export adjusted prices, or add --option splits={listed}:"
            f"{'1/' * bool(moves[i] > 0)}{ratio:g}. If {way}.",
            "price",
        )
    return np.cumprod(shares[::-1], dtype=np.float64)[::-1]
