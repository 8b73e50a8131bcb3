"""Prices with the terms of trade, and what one period does to an account."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlapps.api import Floats, kernel, stage
from rlapps.api.policies import Stage
from rlapps_trading.operations import MAX_HELD, Signals
from rlapps_trading.options import Options
from rlapps_trading.prices import DAYS_A_YEAR, Prices, periods_a_year, warm_up

RUINED = 1e-9  # What is left of an account that has lost everything.


@kernel
def settle(
    held: float, exposure: float, asset: float, cash: float, cost: float
) -> tuple[float, float]:
    """Trade from `held` to `exposure`, and wait. The account's return, and where it drifts to."""
    gross = max(1 + cash + exposure * (asset - cash), RUINED)
    kept = max(1 - cost * abs(exposure - held), RUINED)
    return kept * gross - 1, min(max(exposure * (1 + asset) / gross, -MAX_HELD), MAX_HELD)


@dataclass(frozen=True, eq=False)
class Market:
    """Period i runs from price i to price i + 1. The test starts at period `test`."""

    prices: Prices
    options: Options
    test: int

    @cached_property
    def frequency(self) -> float:
        """Periods a year, as far as a policy may know."""
        return periods_a_year(self.prices.days[: self.test + 1])

    @property
    def warm_up(self) -> int:
        """Periods until the signals mean something. Nothing is fitted or scored on them."""
        return warm_up(self.frequency)

    @property
    def validation(self) -> int:
        """It starts here, and ends where the test starts."""
        return self.test - (self.test - self.warm_up) // 4

    @property
    def cost(self) -> float:
        return self.options.cost_bp / 1e4

    @property
    def limits(self) -> dict[str, float]:
        return {"low": self.options.min_exposure, "high": self.options.max_exposure}

    @cached_property
    def asset_returns(self) -> Floats:
        return self.prices.closes[1:] / self.prices.closes[:-1] - 1

    @cached_property
    def cash_returns(self) -> Floats:
        return (1 + self.options.cash_rate) ** (np.diff(self.prices.days) / DAYS_A_YEAR) - 1

    @cached_property
    def observations(self) -> Floats:
        """For each price, with no exposure."""
        return np.column_stack([self.prices.days, self.prices.closes, 0 * self.prices.days])

    def signals(self, dated: bool) -> Stage:
        return stage("trading-signals", periods_a_year=self.frequency, dated=dated)

    @cached_property
    def features(self) -> Floats:
        """What a policy derives from those observations, one after the other."""
        operation, rows = Signals(self.frequency, dated=False), []
        state = operation.initial_state[None]
        for observation in self.observations:
            row, state = operation.step(observation[None], state)
            rows.append(row)
        return np.concatenate(rows)
