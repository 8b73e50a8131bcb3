"""The titration task. Every episode has a new patient, so no scored one was ever trained on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlapps.api import Box, Policy, Problem, Settings, seeds, stage, with_view
from rlapps.api.scoring import Measurement, Sample, measurement
from rlapps_therapy.scoring import Traces, outcomes, percentile_figure, percentiles
from rlapps_therapy.titration.baselines import CHOICES, DRUG, nomogram
from rlapps_therapy.titration.drug import Drug
from rlapps_therapy.titration.drug_file import read_drug
from rlapps_therapy.titration.forecast import forecast_stages
from rlapps_therapy.titration.simulator import (
    HIGHEST_READING,
    MEASURES,
    course_of,
    dynamics,
    log_spread,
)
from rlapps_therapy.variation import WIDEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_YEAR_H = 8766


def _spaces(drug: Drug) -> tuple[Box, Box]:
    limits, unit = drug.limits, drug.dose_unit
    orders = [("dose", unit, limits.max_dose), ("bolus", unit, limits.max_bolus)]
    if drug.infused:
        orders = [
            ("rate", f"{unit}/h", limits.max_dose),
            orders[1],
            ("hold", "h", limits.max_hold_h),
        ]
    # Only weights like those that it was trained on, with a tenth to spare.
    reach = 1.1 * math.exp(WIDEST * log_spread(drug.patients.weight_cv))
    longest = max(drug.duration_h, _YEAR_H)
    chart = [
        ("level", drug.level_unit, 0, HIGHEST_READING * drug.target.toxic),
        ("level_age", "h", 0, longest),
        ("hours_on_drug", "h", 0, longest),
        (
            "weight",
            "kg",
            round(drug.patients.weight_kg / reach, 2),
            round(drug.patients.weight_kg * reach, 2),
        ),
    ]

    def box(columns: Sequence[tuple[str, str, float, float]]) -> Box:
        names, units, low, high = zip(*columns, strict=True)
        return Box(shape=(len(names),), names=names, units=units, low=low, high=high)

    given = [(f"last_{name}", unit, 0, most) for name, unit, most in orders]
    return box([*chart, *given]), box([(name, unit, 0, most) for name, unit, most in orders])


def _judge(world: Problem, policy: Policy, sample: Sample) -> Measurement:
    drug: Drug = world.offers[DRUG]

    def summary(trace: Traces) -> Traces:
        first_day = trace["in_range"][:, : math.ceil(24 / drug.every_h)].mean(axis=1)
        shares = {name: trace[name].mean(axis=1) for name in MEASURES[:4]}
        return shares | {"first_day_in_range": first_day}

    found = outcomes(world, policy, seeds(sample.episodes, sample.stream, sample.seed), summary)
    in_range = found.pop("in_range")
    metrics = {name: values.mean() for name, values in found.items()}
    metrics["worst_tenth"] = np.sort(in_range)[: math.ceil(len(in_range) / 10)].mean()
    metrics["toxic_over_allowance"] = metrics["toxic"] / drug.target.most_toxic_share
    return measurement(in_range, metrics)


def _pictures(world: Problem, policy: Policy, sample: Sample) -> dict[str, "Figure"]:
    drug: Drug = world.offers[DRUG]
    shown = {"this policy": policy, "nomogram": nomogram(world)}
    figure = percentile_figure(
        np.linspace(drug.every_h, drug.duration_h, drug.visits),
        {name: percentiles(world, each, sample, "level") for name, each in shown.items()},
        (drug.target.low, drug.target.high),
        xlabel="hours",
        ylabel=f"{drug.name} at each visit ({drug.level_unit})",
    )
    return {"levels": figure}


def problem(options: Settings, data: Sequence[Path]) -> Problem:
    drug = read_drug(data[0] if data else None)
    limits = drug.limits.model_dump() | ({} if drug.infused else {"max_hold_h": None})
    guard = stage(
        "therapy-titration-limits", **limits, start=drug.nomogram.start, toxic=drug.target.toxic
    )
    target = f"{drug.target.low:g} to {drug.target.high:g} {drug.level_unit}"
    world = Problem(
        *_spaces(drug),
        dynamics(course_of(drug)),
        drug.visits,
        measures=MEASURES,
        guards=(guard,),
        example=(0.0, 0.0, 0.0, drug.patients.weight_kg, *[0.0] * (2 + drug.infused)),
        offers={DRUG: drug},
        facts={"drug": drug.name, "every_h": drug.every_h},
        notes=(
            f"The drug is {drug.name}, aimed at {target}, with orders every {drug.every_h:g} h.",
        ),
    )
    features, orders = forecast_stages(drug)
    return with_view(
        replace(world, judge=partial(_judge, world), pictures=partial(_pictures, world)),
        before=[features],
        features=Box(shape=(9,)),
        choices=CHOICES,
        after=[orders],
    )
