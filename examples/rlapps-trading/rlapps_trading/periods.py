"""Where the test starts, and how many prices it needs on each side."""

import numpy as np

from rlapps.api import Floats, UserError
from rlapps_trading.options import Options
from rlapps_trading.prices import Prices, day_of, periods_a_year, spelled, warm_up

LEAST_TO_FIT, _LEAST_TO_TEST = 80, 30  # Periods.


def own_start(prices: Prices, options: Options) -> float:
    middle = prices.days[len(prices.days) // 2]
    return float(day_of(options.test_start) if options.test_start else middle)


def require_test(days: Floats, start: float, least_before: int) -> int:
    """The place of its first day."""
    needed = warm_up(periods_a_year(days)) + least_before
    test = int(np.searchsorted(days, start))
    if test < needed or len(days) - 1 - test < _LEAST_TO_TEST:
        raise UserError(
            f"The test starts on {spelled(start)}, with {test:,} prices before it and "
            f"{max(len(days) - 1 - test, 0):,} after. It needs {needed} before and "
            f"{_LEAST_TO_TEST} after. Give more prices, or move the option test_start."
        )
    return test
