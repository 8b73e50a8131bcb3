"""Readings that no meter or market gave."""

import numpy as np

from rlapps.api.tables import Table

_NO_READING = (-999, -999.9, -9999, -9999.9, -99999, -999999, 9999, 99999, 999999, 9999999)
_LEAST_TO_COMPARE, _MOST_SPIKES = 20, 0.005


def drop_outliers(table: Table, role: str, factor: float, is_price: bool) -> None:
    """Loggers' codes for no reading, and a few values that stand far above all the others.

    Markets do reach -999 and 9,999, and may jump a hundredfold.
    """
    numbers = table.numbers[role]
    codes = [code for code in _NO_READING if not is_price or code == -9999 or abs(code) > 10_000]
    coded = np.isin((numbers / factor).round(3), codes)
    others = numbers[~coded & ~np.isnan(numbers)]
    sizes = np.sort(abs(others[others != 0]))
    limit = 1e5 if is_price else 1e9
    if len(sizes) >= _LEAST_TO_COMPARE:
        top = sizes[-2 - int(_MOST_SPIKES * len(sizes)) :]
        leaps = top[1:] > top[:-1] * (1000 if is_price else 100)
        limit = min(limit, top[leaps.argmax()]) if leaps.any() else limit
    others = others[abs(others) <= limit]
    coded &= (numbers < 2 * others.min(initial=0)) | (numbers > 2 * others.max(initial=0))
    table.leave_out(coded, f"with a code in place of the {role}")
    numbers[coded] = np.nan
    table.drop_impossible(role, abs(numbers) > limit)
