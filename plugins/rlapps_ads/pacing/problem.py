"""ads/pacing: the market, the plan that policies pace against, and their score."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlapps.api import Box, Policy, Problem, UserError, play, seeds, stage, with_view
from rlapps.api.scoring import Estimate, Measurement, Sample, measurement
from rlapps_ads.pacing.baselines import Optimum, optimum
from rlapps_ads.pacing.market import MEASURES, Forecast, Options, dynamics, market_of
from rlapps_ads.pacing.operations import FEATURES, INTERVALS, OBSERVED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DAYS = 100_000
_SHARES_OF_MARKET = (0.001, 0.6)

_OBSERVATIONS = Box(
    shape=(len(OBSERVED),),
    low=(0,),
    high=(24, *[math.inf] * 5),
    names=OBSERVED,
    units=("h", "money", "money", "money per click", "auctions", "money"),
)
_ACTIONS = Box(shape=(2,), low=(0,), names=("bid", "spend_cap"), units=("money per click", "money"))
_CHOICES = Box(shape=(1,), low=(-1,), high=(1,), names=("log_bid_change",))


def problem(options: Options, data: Sequence[Path]) -> Problem:
    everything, (least, most) = options.auctions * options.cpm / 1000, _SHARES_OF_MARKET
    if not least <= options.budget / everything <= most:
        raise UserError(
            f"All of a day's auctions would cost {everything:,.6g}, and the budget must be from "
            f"{least:.1%} to {most:.0%} of that. Set budget, auctions and cpm together."
        )
    market = market_of(options)
    forecast = Forecast(market)
    lower, bid, higher = (forecast.bid_for(options.budget * k) for k in (2 / 3, 1, 3 / 2))
    plan = forecast.spending(bid)

    @cache
    def best(sample: Sample) -> Optimum:
        if sample.episodes > _MOST_DAYS:
            raise UserError(f"This task is scored on at most {_MOST_DAYS:,} days.")
        return optimum(whole, seeds(sample.episodes, sample.stream, sample.seed), bid)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        possible = best(sample)
        played = play(whole, policy, seeds(sample.episodes, sample.stream, sample.seed))
        used = played.measures["spend"] / possible.budgets
        metrics = {"expected_clicks": played.returns.mean(), "budget_used": used.mean()}
        metrics["overspent"] = np.mean(used > 1 + 1e-9)
        return measurement(played.returns / possible.clicks, metrics)

    def hindsight(sample: Sample) -> dict[str, Measurement]:
        clicks, budgets, spent = best(sample)
        metrics = {"expected_clicks": clicks.mean(), "budget_used": np.mean(spent / budgets)}
        plain = {name: float(value) for name, value in metrics.items()}
        return {"hindsight": Measurement(Estimate(1, 1, 1), plain, np.ones(len(clicks)))}

    def pictures(policy: Policy, sample: Sample) -> dict[str, "Figure"]:
        from rlapps_ads.pacing.pictures import days_picture

        return {"days": days_picture(whole, policy, sample)}

    limits = {"max_bid": options.max_bid or 5 * bid, "share": options.max_interval_share}
    whole = Problem(
        _OBSERVATIONS,
        _ACTIONS,
        dynamics(market),
        INTERVALS,
        measures=MEASURES,
        guards=(stage("ads-spend-cap", **limits),),
        notes=("The market is simulated. Set its options from your campaign's reports.",),
        example=(0, options.budget, options.budget, 0, 0, 0),
        judge=judge,
        hindsight=hindsight,
        pictures=pictures,
    )
    elasticity = math.log(higher / lower) / math.log(9 / 4)
    return with_view(
        whole,
        before=[stage("ads-pace", plan=plan / plan.sum(), auctions=market.traffic * market.weight)],
        features=Box(shape=(len(FEATURES),), names=FEATURES),
        choices=_CHOICES,
        after=[stage("ads-bid-step", bid=bid, budget=options.budget, elasticity=elasticity)],
    )
