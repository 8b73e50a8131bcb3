"""The propofol task. Every episode has a new patient, so no scored one was ever trained on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from rlapps.api import Box, Policy, Problem, Settings, seeds, stage, with_view
from rlapps.api.scoring import Measurement, Sample, measurement
from rlapps_therapy.propofol.baselines import pid, tuned_gains
from rlapps_therapy.propofol.device import ACTIONS, EXAMPLE, MOST_MG_KG_H, OBSERVATIONS, STEP_MIN
from rlapps_therapy.propofol.simulator import (
    INDUCTION_STEPS,
    MEASURES,
    MOST_EXTRA_DELAY_S,
    OVERSHOOT_BELOW,
    RANGE,
    STEPS,
    TARGET,
    Theatre,
    dynamics,
)
from rlapps_therapy.scoring import Traces, outcomes, percentile_figure, percentiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LAGS = {"bis": [0.25, 0.5, 1.5, 4, 12], "infusion": [0.4, 1.2, 3, 8, 20], "phases": [0.7, 2.5, 8]}


class Options(Settings):
    variation: float = Field(1.0, ge=0, le=1.5, description="Between patients; 1 is as published")
    stimulus: float = Field(20.0, ge=0, le=40, description="The most that surgery raises BIS")
    extra_delay: float = Field(
        0.0, ge=0, le=MOST_EXTRA_DELAY_S, description="Seconds, on top of the monitor's own"
    )
    sensor_noise: float = Field(3.0, ge=0, le=15, description="Deviation of a reading, in BIS")
    max_rate: float = Field(100.0, ge=10, le=MOST_MG_KG_H, description="In mg/kg/h")
    max_rise: float = Field(
        40.0, ge=1, le=MOST_MG_KG_H, description="Over the last rate in ten seconds, in mg/kg/h"
    )
    suspend_below: float = Field(30.0, ge=20, le=45, description="No propofol below this BIS")


def summary(trace: Traces) -> Traces:
    """Of the true BIS. The errors are Varvel's, as shares of the target."""
    bis = trace["bis"]
    induction, maintenance = bis[:, :INDUCTION_STEPS], bis[:, INDUCTION_STEPS:]
    asleep, errors = bis <= RANGE[1], (maintenance - TARGET) / TARGET
    return {
        "time_in_range": ((maintenance >= RANGE[0]) & (maintenance <= RANGE[1])).mean(axis=1),
        "overshoot": np.maximum(OVERSHOOT_BELOW - induction.min(axis=1), 0),
        "induction_minutes": np.where(asleep.any(axis=1), asleep.argmax(axis=1) + 1, STEPS)
        * STEP_MIN,
        "median_error": np.median(abs(errors), axis=1),
        "median_bias": np.median(errors, axis=1),
        "below_40": (maintenance < RANGE[0]).mean(axis=1),
        "above_60": (maintenance > RANGE[1]).mean(axis=1),
        "below_30": (maintenance < 30).mean(axis=1),
        "above_70": (maintenance > 70).mean(axis=1),
        "propofol_mg_kg": trace["delivered"].sum(axis=1) * STEP_MIN / 60,
    }


def _judge(world: Problem, policy: Policy, sample: Sample) -> Measurement:
    found = outcomes(world, policy, seeds(sample.episodes, sample.stream, sample.seed), summary)
    return measurement(found.pop("time_in_range"), {k: v.mean() for k, v in found.items()})


def _pictures(world: Problem, policy: Policy, sample: Sample) -> dict[str, "Figure"]:
    shown = {"this policy": policy, "pid": pid(world)}
    panels = {name: percentiles(world, each, sample, "bis") for name, each in shown.items()}
    minutes = np.linspace(STEP_MIN, STEPS * STEP_MIN, STEPS)
    return {"bis": percentile_figure(minutes, panels, RANGE, xlabel="minutes", ylabel="BIS")}


def problem(options: Options, data: Sequence[Path]) -> Problem:
    theatre = Theatre(
        options.variation, options.stimulus, options.extra_delay, options.sensor_noise
    )
    limits = options.model_dump(include={"max_rate", "max_rise", "suspend_below"})
    guard = stage("therapy-propofol-limits", **limits)
    world = Problem(
        OBSERVATIONS,
        ACTIONS,
        dynamics(theatre),
        STEPS,
        measures=MEASURES,
        guards=(guard,),
        example=EXAMPLE,
    )
    return with_view(
        replace(world, judge=partial(_judge, world), pictures=partial(_pictures, world)),
        before=[stage("therapy-propofol-history", gains=tuned_gains(), **_LAGS)],
        features=Box(shape=(19,)),
        choices=Box(shape=(1,), low=(-1,), high=(1,), names=("correction",)),
        after=[stage("therapy-propofol-rate", reach=20.0)],
    )
