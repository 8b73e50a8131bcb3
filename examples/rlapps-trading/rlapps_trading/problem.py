"""trading/exposure: the problem that the prices make."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from rlapps.api import Box, Policy, Problem, UserError, with_view
from rlapps.api.records import LEARNED, Records, hashes, learned
from rlapps.api.scoring import Sample
from rlapps_trading import TRAIT
from rlapps_trading.backtest import judge, last_day_of
from rlapps_trading.baselines import buy_and_hold, volatility_target
from rlapps_trading.market import Market
from rlapps_trading.operations import DAY, DAYS, HELD, MAX_HELD, PRICES
from rlapps_trading.options import Options
from rlapps_trading.periods import LEAST_TO_FIT, own_start, require_test
from rlapps_trading.prices import DAY_MS, Prices, day_of, invented, periods_a_year, spelled, warm_up
from rlapps_trading.reading import read_prices
from rlapps_trading.simulator import episode_length, replaying
from rlapps_trading.summary import equity_picture, in_words

OBSERVATIONS = Box(
    shape=(3,),
    low=(DAYS[0], PRICES[0], -MAX_HELD),
    high=(DAYS[1], PRICES[1], MAX_HELD),
    names=("day", "price", "exposure"),
    units=("days since 1970-01-01", "", "share of the account"),
)


def _market(prices: Prices, options: Options, start: float, least_before: int) -> Market:
    return Market(prices, options, require_test(prices.days, start, least_before))


def _problem(market: Market, origin: Policy | None = None) -> Problem:
    days, options = market.prices.days, market.options
    low, high = (options.min_exposure,), (options.max_exposure,)
    terms = (
        f"The test runs from {spelled(days[market.test])} to {spelled(days[-1])}, with "
        f"{periods_a_year(days[market.test :]):.0f} periods a year, costs of "
        f"{options.cost_bp:g} bp, and cash at {options.cash_rate:.2%}."
    )
    # In whole minutes, so that its span is not rounded up past the test's start.
    records = Records(hashes(market.prices.closes), times=days * DAY_MS // 60_000 * 60_000)
    known = learned(records[: market.test + 1], records[market.test + 1 :], origin)
    problem = Problem(
        OBSERVATIONS,
        Box(shape=(1,), low=low, high=high, names=("exposure",), units=OBSERVATIONS.units[-1:]),
        replaying(market, market.observations, held_column=2),
        episode_length(market),
        offers={TRAIT: market, LEARNED: known},
        facts={"periods_a_year": market.frequency, **known.facts},
        example=(float(days[-1]), float(market.prices.closes[-1]), 0.0),
        notes=(terms, *market.prices.notes),
        judge=partial(judge, market),
    )
    rivals = {
        "buy-and-hold": buy_and_hold(problem),
        "volatility-target": volatility_target(problem),
    }

    def pictures(policy: Policy, sample: Sample) -> dict[str, Figure]:
        return {"equity": equity_picture(market, {"policy": policy} | rivals)}

    return with_view(
        replace(
            problem, pictures=pictures, explain=partial(in_words, market, rivals["buy-and-hold"])
        ),
        before=[market.signals(dated=False)],
        features=Box(shape=(DAY,)),
        # An episode then starts with the signals that all earlier prices have built up.
        make_env=lambda *arguments: replaying(market, market.features, HELD)(*arguments),
    )


def _prices(options: Options, data: Sequence[Path]) -> Prices:
    return read_prices(data[0], options) if data else invented()


def problem(options: Options, data: Sequence[Path]) -> Problem:
    prices = _prices(options, data)
    return _problem(_market(prices, options, own_start(prices, options), LEAST_TO_FIT))


def _after(prices: Prices, options: Options, policy: Policy, start: float, least: int) -> Market:
    """Assets move together, so the days that a policy has learned from are no test on any."""
    facts = policy.manifest.facts
    market = _market(prices, options, max(start, last_day_of(policy) or start), least)
    if not 0.6 < market.frequency / facts.get("periods_a_year", market.frequency) < 1.6:
        raise UserError(
            f"The policy was made for {facts['periods_a_year']:.0f} prices a year, and these "
            f"are {market.frequency:.0f} a year."
        )
    return market


def problem_from(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    prices = _prices(options, data)
    market = _after(prices, options, policy, own_start(prices, options), LEAST_TO_FIT)
    return _problem(market, policy)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    """Nothing is fitted, so the test starts as soon as the signals are warm."""
    prices = _prices(options, data)
    days = prices.days
    start = days[min(warm_up(periods_a_year(days)), len(days) - 1)]
    asked = day_of(options.test_start) if options.test_start else start
    return _problem(_after(prices, options, policy, max(start, asked), 0))
