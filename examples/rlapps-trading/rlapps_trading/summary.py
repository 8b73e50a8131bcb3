"""A test in words and in a picture."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from rlapps.api import Policy
from rlapps.api.scoring import measurement
from rlapps_trading import NOTICE
from rlapps_trading.backtest import on_test
from rlapps_trading.fitting import BUY_AND_HOLD
from rlapps_trading.market import Market
from rlapps_trading.prices import DAYS_A_YEAR, periods_a_year, spelled
from rlapps_trading.sharpe import sharpe_samples


def _verdict(market: Market, policy: Policy, holding: Policy) -> str:
    ours, theirs = on_test(market, policy), on_test(market, holding)
    if np.allclose(ours.exposures, theirs.exposures):
        return "Throughout the test, the policy is buy-and-hold."
    frequency, years = periods_a_year(ours.days), np.ptp(ours.days) / DAYS_A_YEAR
    gaps = sharpe_samples(ours.excess, frequency) - sharpe_samples(theirs.excess, frequency)
    gap = measurement(gaps, {}).score
    if not gap.low <= 0 <= gap.high:
        return ""
    return (
        f"These {years:.1f} years cannot tell the policy from buy-and-hold: the Sharpe ratios "
        f"differ by {abs(gap.mean):.2f}, and chance alone can give {gap.high - gap.mean:.2f}."
    )


def _folds(market: Market, policy: Policy) -> str:
    folds, days = policy.arrays_of("trading-folds"), market.prices.days
    if not folds or len(folds["starts"]) < 2:
        return ""
    starts, fitted = folds["starts"], (folds["models"] != BUY_AND_HOLD).any(axis=1)
    used = np.unique(np.searchsorted(starts, days[market.test : -1], side="right") - 1)
    newest = "a fitted model" if fitted[-1] else "buy-and-hold, which no model has clearly beaten"
    return (
        f"A fitted model traded {fitted[used].sum()} of the test's {len(used)} fold(s), and "
        f"buy-and-hold the rest. From {spelled(starts[-1])} on, the policy is {newest}."
    )


def in_words(market: Market, holding: Policy, policy: Policy) -> str:
    return " ".join(filter(None, (_verdict(market, policy, holding), _folds(market, policy))))


def equity_picture(market: Market, policies: Mapping[str, Policy]) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    equity, drawdown, exposure = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
    for (name, policy), colour in zip(policies.items(), ("C0", "0.2", "C1"), strict=True):
        test, own = on_test(market, policy), name == "policy"
        dates = test.days.astype(np.int64).astype("datetime64[D]")
        equity.plot(dates, test.equity, color=colour, lw=2 if own else 0.8, label=name)
        drawdown.plot(dates, -test.drawdowns, color=colour, lw=1.6 if own else 0.7)
        exposure.plot(dates[:-1], test.exposures, color=colour, lw=0.7)
    equity.set(title="The test, after costs", ylabel="value of 1 invested")
    if np.divide(*equity.dataLim.intervaly) < 0.2:
        equity.set_yscale("log")
        equity.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        equity.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        equity.yaxis.set_minor_formatter(NullFormatter())
    equity.legend()
    for axes, label in ((drawdown, "drawdown"), (exposure, "exposure")):
        axes.set_ylabel(label)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    figure.supxlabel(NOTICE, fontsize="small")
    return figure
