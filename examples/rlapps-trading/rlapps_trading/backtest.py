"""Trading a policy through held-out prices, one call a period, as an application would."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from rlapps.api import Floats, Policy
from rlapps.api.records import span_of
from rlapps.api.scoring import VALIDATION, Estimate, Measurement, Sample, measurement
from rlapps_trading.market import Market, settle
from rlapps_trading.prices import DAY_MS, periods_a_year, spelled
from rlapps_trading.sharpe import sharpe_samples


@dataclass(frozen=True, eq=False)
class Backtest:
    days: Floats  # One more than there are periods.
    exposures: Floats
    traded: Floats  # As shares of the account.
    returns: Floats
    excess: Floats  # Over cash.

    @property
    def equity(self) -> Floats:
        return np.append(1, np.cumprod(1 + self.returns))

    @property
    def drawdowns(self) -> Floats:
        return 1 - self.equity / np.maximum.accumulate(self.equity)

    def measured(self) -> Measurement:
        frequency = periods_a_year(self.days)
        metrics = {
            "annual_return": np.expm1(np.log1p(self.returns).mean() * frequency),
            "max_drawdown": self.drawdowns.max(),
            "turnover": self.traded.mean() * frequency,
            "volatility": self.returns.std() * frequency**0.5,
            "mean_exposure": self.exposures.mean(),
        }
        found = measurement(samples := sharpe_samples(self.excess, frequency), metrics)
        # Samples that are all 0 would be taken for wins and losses.
        return found if samples.any() else replace(found, score=Estimate(0.0, 0.0, 0.0))


@lru_cache(maxsize=4)  # The score, the words and the picture all need the same ones.
def backtest(market: Market, policy: Policy, first: int, end: int) -> Backtest:
    """It is shown every price from the file's start, and holds cash until period `first`."""
    asset, cash = market.asset_returns.tolist(), market.cash_returns.tolist()
    rows, states = market.observations[:end, None].copy(), policy.initial_states(1)
    held, periods = 0.0, []
    for period, row in enumerate(rows):
        row[0, -1] = held
        actions, _, states = policy.decide(row, None, states, None)
        if period >= first:
            exposure = float(actions[0, 0])
            earned, drifted = settle(held, exposure, asset[period], cash[period], market.cost)
            periods.append((exposure, abs(exposure - held), earned, earned - cash[period]))
            held = drifted
    return Backtest(market.prices.days[first : end + 1], *np.array(periods).T)


def on_test(market: Market, policy: Policy) -> Backtest:
    return backtest(market, policy, market.test, len(market.asset_returns))


def last_day_of(policy: Policy) -> float | None:
    """The last whose price it has learned from."""
    span = span_of(policy)
    return span[1] / DAY_MS if span else None


def judge(market: Market, policy: Policy, sample: Sample) -> Measurement:
    if sample.stream == VALIDATION:
        return backtest(market, policy, market.validation, market.test).measured()
    found, seen = on_test(market, policy).measured(), last_day_of(policy)
    if seen is None or seen <= market.prices.days[market.test]:
        return found
    doubt = f"the policy was fitted or chosen on prices up to {spelled(seen)}, inside this test"
    return replace(found, doubts=(doubt,))
