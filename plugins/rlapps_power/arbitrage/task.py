"""power/arbitrage: the problem that its options and the prices make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import Box, Floats, Policy, Problem, stage, with_view
from rlapps.api.scoring import Measurement, Sample
from rlapps_power.arbitrage import baselines
from rlapps_power.arbitrage.operations import Features
from rlapps_power.arbitrage.options import Options
from rlapps_power.arbitrage.prices import market_prices
from rlapps_power.battery.accounts import Accounts, HeldOut, battery_problem, run_policy
from rlapps_power.battery.physics import HISTORY_DAYS, Battery
from rlapps_power.battery.scoring import Judge
from rlapps_power.battery.timeline import (
    BUY,
    CALENDAR,
    SELL,
    Plant,
    Reading,
    Timeline,
    Window,
    made_up_observation,
    timeline_of,
)
from rlapps_power.battery.values import TRAIT, History
from rlapps_power.series.periods import (
    Periods,
    after,
    facts_in,
    facts_of,
    guarded,
    in_words,
    split_by_time,
    unseen,
)

_PRICE_LIMIT = 1e8  # Per MWh, in any currency.


def _plant(options: Options, step_minutes: int, known_hours: int) -> Plant:
    battery = Battery(options.capacity_mwh, options.power_mw, options.efficiency, step_minutes / 60)
    past, known = HISTORY_DAYS * battery.steps_a_day, known_hours * 60 // step_minutes
    limits = "per MWh", -_PRICE_LIMIT, _PRICE_LIMIT
    readings = (
        Reading("charge_mwh", "MWh", 0, battery.capacity),
        *CALENDAR,
        Reading("price", *limits, (Window(BUY),)),
        Reading("past_prices", *limits, (Window(BUY, -past, past),), many=True),
        *[Reading("coming_prices", *limits, (Window(BUY, 1, known),), many=True)] * (known > 0),
    )
    return Plant(battery, options.wear_per_mwh, readings, energy_unit=1000.0)


def _metrics(held: HeldOut, accounts: Accounts) -> dict[str, Floats]:
    return {"profit": held.gain(accounts), "wear": accounts.wear, "cycles": accounts.cycles}


def _varied(hour: int, timeline: Timeline, rng: np.random.Generator) -> Timeline:
    """Prices with another level and spread, and an `hour` of steps early or late."""
    rows, level = timeline.rows.copy(), np.median(timeline.rows[BUY])
    moved = np.roll(rows[BUY], hour * rng.integers(-1, 2)) + rng.uniform(-0.5, 0.5) * level
    rows[BUY] = rows[SELL] = moved * 2 ** rng.uniform(-2, 1)
    return timeline._replace(rows=rows)


def _problem(
    options: Options,
    periods: Periods,
    facts: Mapping[str, Any],
    notes: Sequence[str],
    origin: Policy | None = None,
) -> Problem:
    series = periods.test[0].series
    plant = _plant(options, series.step_minutes, options.known_hours)
    timeline = timeline_of(periods.training or periods.test, plant)
    known = options.known_hours * 60 // series.step_minutes
    terms = {"battery": list(plant.battery), "wear": plant.wear}
    facts = {**facts, **terms, "known_steps": known}
    problem = replace(battery_problem(plant, timeline), facts=facts)
    facts |= baselines.fitted(problem, plant, timeline) if periods.training else {}
    judge = Judge(plant, periods, _metrics)

    def hindsight(sample: Sample) -> dict[str, Measurement]:
        """With no price known ahead, it also shows what knowing a day of them is worth."""
        if known:
            return judge.hindsight(sample)
        held, informed = judge.held_out(sample), _plant(options, series.step_minutes, 24)
        seeing = replace(battery_problem(informed, held.timeline), facts=facts)
        planner = baselines.forecast_lp(seeing, plant.battery.steps_a_day)
        rival = judge.measured(held, run_policy(informed, held.timeline, planner))
        return {"day-foresight": rival} | judge.hindsight(sample)

    arguments: dict[str, Any] = terms | {"known": known, "weights": np.array(facts["weights"])}
    features, before = Features(**arguments), stage("power-market-features", **arguments)
    vary = partial(_varied, 60 // series.step_minutes)
    money = f"Profit is in {series.currency or 'the currency of the prices'}, after wear."
    problem = replace(
        problem,
        facts=facts,
        notes=(*series.notes, *notes, in_words(periods), money),
        offers={TRAIT: History(plant, timeline, before, features, vary)},
        example=made_up_observation(plant),
        judge=judge,
        hindsight=hindsight,
        pictures=judge.pictures,
    )
    width = features(timeline.observed(plant, timeline.steps[:1])).shape[1]
    problem = guarded(problem, periods, "price", origin)
    return with_view(problem, before=[before], features=Box(shape=(width,)))


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    periods = split_by_time(market_prices(options, data), HISTORY_DAYS, options)
    return _problem(options, after(origin, periods, "price"), facts_of(periods), (), origin)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    facts = facts_in(policy, "persistence", "weights", "mean_day")
    as_trained = options.model_copy(update={"step_minutes": facts["step_minutes"]})
    periods, notes = unseen(
        market_prices(as_trained, data, facts["zone"]), HISTORY_DAYS, "price", policy
    )
    return _problem(options, periods, facts, notes)
