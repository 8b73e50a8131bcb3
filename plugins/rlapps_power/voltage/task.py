"""power/voltage: the problem that a network, its profiles and the options make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import Box, Composite, Floats, Policy, Problem, stage, with_view
from rlapps.api.scoring import Sample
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
from rlapps_power.voltage import baselines
from rlapps_power.voltage.feeder import Feeder
from rlapps_power.voltage.inputs import inputs
from rlapps_power.voltage.linear import groups_of, sensitivities
from rlapps_power.voltage.operations import REACTIVE_SHARE
from rlapps_power.voltage.options import Options
from rlapps_power.voltage.profiles import profiles_of
from rlapps_power.voltage.scoring import Judge
from rlapps_power.voltage.simulator import (
    COLLAPSED_PU,
    HIGHEST_PU,
    MEASURES,
    Costs,
    World,
    simulator,
)

_TUNING_DAYS = 100


def _spaces(feeder: Feeder) -> tuple[Composite, Composite]:
    names, ratings = [generator.name for generator in feeder.generators], feeder.ratings_mva
    names = [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names)]

    def each(unit: str, low: Floats, high: Floats) -> Box:
        bounds: dict[str, Any] = {"low": low.tolist(), "high": high.tolist()}
        return Box(shape=(len(names),), names=tuple(names), units=(unit,) * len(names), **bounds)

    def composite(**parts: Box) -> Composite:
        return Composite(parts=tuple(parts.values()), keys=tuple(parts))

    buses, reach = len(feeder.names), REACTIVE_SHARE * ratings
    tap = Box(shape=(), low=(feeder.taps[0],), high=(feeder.taps[-1],), dtype="int64")
    # A meter reads a little past a rating, or below zero at night.
    observations = composite(
        voltage_pu=Box(
            shape=(buses,), low=(COLLAPSED_PU,), high=(HIGHEST_PU,), names=tuple(feeder.names)
        ),
        available_mw=each("MW", -0.1 * ratings, 1.2 * ratings),
        active_mw=each("MW", -0.1 * ratings, 1.2 * ratings),
        reactive_mvar=each("Mvar", -ratings, ratings),
        tap=tap,
        substation_mw=Box(shape=()),
        substation_mvar=Box(shape=()),
        hour=Box(shape=(), low=(0,), high=(24,)),
    )
    limits = each("MW", 0 * ratings, ratings)
    return observations, composite(
        reactive_mvar=each("Mvar", -reach, reach), limit_mw=limits, tap=tap
    )


def _world(options: Options, feeder: Feeder, periods: Periods) -> tuple[World, str]:
    """Its episodes start on any day of the training period."""
    series = periods.test[0].series
    profiles, note = profiles_of(feeder, series)
    stretches, day = periods.training or periods.test, series.steps_a_day
    world = World(
        feeder.tree,
        feeder.watched,
        np.array([generator.node for generator in feeder.generators]),
        feeder.ratings_mva,
        feeder.taps[0],
        feeder.first_tap,
        options.lowest_pu,
        options.highest_pu,
        Costs(1.0, options.tap_cost, options.violation_cost),
        profiles,
        np.append(series.hours, 0.0),
        series.step_minutes / 60,
        np.array([(t, s.last) for s in stretches for t in range(s.first, s.last, day)]),
        False,
        np.zeros((3, len(feeder.tree.parents)), np.complex128),
    )
    return world, note


def _fitted(judge: Judge) -> dict[str, Any]:
    """The usual losses, and the best droop, on days from all over the training period."""
    starts = judge.world.episodes[:: -(-len(judge.world.episodes) // _TUNING_DAYS), 0]
    days = np.column_stack([starts, starts + round(24 / judge.world.step_hours)])

    def faults(settings: dict[str, Any]) -> tuple[float, float]:
        totals = judge.totals(baselines.droop(judge.problem, **settings), days)
        return -totals["within_limits"].sum(), totals["energy_lost_mwh"].sum()

    losses = judge.totals(baselines.none(judge.problem), days)["losses_mwh"].mean() / 24
    usual = max(float(losses), 1e-3 * judge.world.ratings.sum())
    return {"usual_losses_mw": usual, "droop": min(baselines.DROOPS, key=faults)}


def _problem(
    options: Options,
    feeder: Feeder,
    periods: Periods,
    facts: Mapping[str, Any],
    notes: Sequence[str],
    origin: Policy | None = None,
) -> Problem:
    (world, note), series = _world(options, feeder, periods), periods.test[0].series
    shape: dict[str, Any] = {"buses": len(feeder.watched), "ratings": world.ratings}
    band = [options.lowest_pu, options.highest_pu]
    model: dict[str, Any] = sensitivities(feeder) | {"band": band, "ratings": world.ratings}
    own = np.equal.outer(feeder.watched, world.generator_nodes).astype(float)
    problem = Problem(
        *_spaces(feeder),
        simulator(world),
        max_steps=2 * series.steps_a_day,
        measures=MEASURES,
        guards=(stage("power-feeder-limit", taps=[feeder.taps[0], feeder.taps[-1]], **shape),),
        offers={baselines.MODEL: model | {"own": own}},
        notes=(*feeder.notes, *series.notes, *notes, note, in_words(periods)),
    )
    facts = {**facts, "power_factor": options.power_factor}
    facts |= _fitted(Judge(problem, world, periods)) if periods.training else {}
    world = world._replace(costs=world.costs._replace(usual_losses_mw=facts["usual_losses_mw"]))
    problem = replace(problem, make_env=simulator(world), facts=facts)
    judge = Judge(problem, world, periods)
    zones = groups_of(np.hstack([model["per_mw"], model["per_mvar"]]))
    areas = groups_of(np.vstack([model["per_mw"], model["per_mvar"]]).T)
    # Of the buses that the tap moves, the one that generators move least.
    tapped = abs(model["per_tap"]) >= abs(model["per_tap"]).max() / 2
    busbar = int(np.where(tapped, abs(model["per_mvar"]).sum(axis=0), np.inf).argmin())
    step = float(2 * model["per_tap"][busbar] / (band[1] - band[0]))

    def pictures(policy: Policy, sample: Sample) -> dict[str, Any]:
        from rlapps_power.voltage.picture import week_picture

        return {"week": week_picture(judge, policy)}

    problem = replace(problem, judge=judge, pictures=pictures)
    return with_view(
        guarded(problem, periods, next(iter(series.values)), origin),
        before=[stage("power-feeder-features", busbar=busbar, areas=areas, zones=zones, **model)],
        features=Box(shape=(2 * len(areas) + len(zones) + 7,)),
        choices=Box(shape=(2 * len(zones) + 1,), low=(-1,), high=(1,)),
        after=[stage("power-feeder-controls", zones=zones, step=step, **shape)],
    )


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    feeder, series = inputs(options, data)
    periods = after(origin, split_by_time(series, 0, options), next(iter(series.values)))
    return _problem(options, feeder, periods, facts_of(periods), (), origin)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    facts = facts_in(policy, "droop", "usual_losses_mw")
    as_trained = options.model_copy(update={"step_minutes": facts["step_minutes"]})
    feeder, series = inputs(as_trained, data, facts["zone"])
    periods, notes = unseen(series, 0, next(iter(series.values)), policy)
    return _problem(options, feeder, periods, facts, notes)
