"""power/home: the problem that its options and a home's series make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import Box, Discrete, Floats, Policy, Problem, stage, with_view
from rlapps_power.battery.accounts import Accounts, HeldOut, battery_problem
from rlapps_power.battery.physics import HISTORY_DAYS, Battery
from rlapps_power.battery.scoring import Judge
from rlapps_power.battery.timeline import (
    BUY,
    CALENDAR,
    LOAD,
    SELL,
    SOLAR,
    Plant,
    Reading,
    Timeline,
    Window,
    made_up_observation,
    timeline_of,
)
from rlapps_power.battery.values import TRAIT, History
from rlapps_power.home import baselines
from rlapps_power.home.homes import BUILT_IN, citylearn_homes, users_home
from rlapps_power.home.operations import MODES, Features
from rlapps_power.home.options import Options
from rlapps_power.home.wear_front import OBJECTIVES, dearest_wear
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
from rlapps_power.series.reading import Series

_POWER = "kW", -1e6, 1e6
_PRICE = "per kWh", -1e6, 1e6
_MOST_TARIFF_PRICES = 100
_MOST_CYCLES_A_WEEK = 14


def _known_hours(options: Options, series: Series) -> int:
    """A day-ahead market publishes by 13:00, so 11 hours are always known."""
    prices = np.concatenate([series.values["price"], series.values["export_price"]])
    return options.known_hours or (11 if len(np.unique(prices)) > _MOST_TARIFF_PRICES else 24)


def _plant(options: Options, step_minutes: int, known_hours: int) -> Plant:
    battery = Battery(options.capacity_kwh, options.power_kw, options.efficiency, step_minutes / 60)
    day, past = battery.steps_a_day, HISTORY_DAYS * battery.steps_a_day
    known = known_hours * 60 // step_minutes

    def coming(row: int) -> tuple[Window, ...]:
        return Window(row, 0, known), Window(row, known - day, day - known)

    readings = (
        Reading("charge_kwh", "kWh", 0, battery.capacity),
        *CALENDAR,
        *[Reading("peak_kw", "kW", 0, 1e6)] * (options.peak_charge > 0),
        Reading("load_kw", *_POWER, (Window(LOAD),)),
        Reading("solar_kw", *_POWER, (Window(SOLAR),)),
        Reading("prices", *_PRICE, coming(BUY), many=True),
        Reading("export_prices", *_PRICE, coming(SELL), many=True),
        Reading("past_load_kw", *_POWER, (Window(LOAD, -past, past),), many=True),
        Reading("past_solar_kw", *_POWER, (Window(SOLAR, -past, past),), many=True),
    )
    return Plant(battery, options.wear_per_kwh, readings, peak_charge=options.peak_charge)


def _metrics(held: HeldOut, accounts: Accounts) -> dict[str, Floats]:
    totals = {"bill": accounts.bill, "wear": accounts.wear, "cycles": accounts.cycles}
    return totals | {"saving": held.gain(accounts), "bill_without_battery": held.idle.bill}


def _varied(timeline: Timeline, rng: np.random.Generator) -> Timeline:
    """More or less load and sun, as other seasons have."""
    rows = timeline.rows.copy()
    rows[[LOAD, SOLAR]] *= 2 ** rng.uniform(-0.8, 0.8, (2, 1))
    return timeline._replace(rows=rows)


def _problem(
    options: Options,
    periods: Periods,
    facts: Mapping[str, Any],
    notes: Sequence[str],
    origin: Policy | None = None,
) -> Problem:
    series = periods.test[0].series
    known = _known_hours(options, series)
    plant = _plant(options, series.step_minutes, known)
    if known < 24:
        notes = (*notes, f"Prices are known {known} h ahead. Past that, yesterday's stand in.")
    timeline = timeline_of(periods.training or periods.test, plant)
    home = {"battery": list(plant.battery), "wear": plant.wear, "peak_charge": plant.peak_charge}
    problem, facts = battery_problem(plant, timeline), {**facts, "home": home}
    if periods.training:
        facts["weights"] = baselines.forecast_weights(plant, timeline)
        facts |= baselines.tuned(replace(problem, facts=facts), plant, timeline)
    facts.setdefault("dearest_wear", dearest_wear(timeline))
    arguments: dict[str, Any] = home | {"weights": np.array(facts["weights"])}
    features, before = Features(**arguments), stage("power-home-features", **arguments)
    judge = Judge(plant, periods, _metrics, BUILT_IN not in series.notes)
    days = sum(stretch.days for stretch in periods.test)
    money = f"Money is in {series.currency or 'the currency of the prices'}, over {days:,} days."
    problem = replace(
        problem,
        facts=facts,
        measures=(*problem.measures, *OBJECTIVES),
        objectives=OBJECTIVES,
        weights=(1.0, plant.wear),
        reference=(0.0, -_MOST_CYCLES_A_WEEK * plant.battery.capacity),
        notes=(*series.notes, *notes, money),
        offers={TRAIT: History(plant, timeline, before, features, _varied)},
        example=made_up_observation(plant),
        judge=judge,
        hindsight=judge.hindsight,
        pictures=judge.pictures,
    )
    return with_view(
        guarded(problem, periods, "load", origin),
        before=[before],
        features=Box(shape=features(timeline.observed(plant, timeline.steps[:1])).shape[1:]),
        choices=Discrete(n=len(MODES), name="mode", labels=MODES),
        after=[stage("power-home-modes", power=plant.battery.power)],
    )


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    if data:
        periods = split_by_time(users_home(options, data), HISTORY_DAYS, options)
    else:
        periods = citylearn_homes(options)
    periods = after(origin, periods, "load")
    return _problem(options, periods, facts_of(periods), [in_words(periods)] * bool(data), origin)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    facts = facts_in(policy, "weights", "time_of_use", "mpc")
    as_trained = options.model_copy(update={"step_minutes": facts["step_minutes"]})
    periods, notes = unseen(
        users_home(as_trained, data, facts["zone"]), HISTORY_DAYS, "load", policy
    )
    return _problem(options, periods, facts, (*notes, in_words(periods)))
