"""The bill against the battery's wear: one policy for every price of wear."""

from dataclasses import replace
from typing import cast

import numpy as np
from pydantic import Field

from rlapps.api import Job, Policy, Problem, stage
from rlapps.api.objectives import TradeOff
from rlapps_power.battery.timeline import BUY, SELL, Timeline
from rlapps_power.battery.values import StorageValues, ValueSettings
from rlapps_power.home import baselines
from rlapps_power.home.operations import Features

# What the battery takes off the bill, and minus the energy that it delivers.
OBJECTIVES = ("bill_saving", "wear_kwh")
POINTS = 9


def dearest_wear(timeline: Timeline) -> float:
    """Above this price for a kWh, discharging seldom pays."""
    prices = timeline.rows[[BUY, SELL]][:, timeline.steps].max(axis=0)
    return float(np.quantile(abs(prices), 0.99))


def _trade_off(problem: Problem, points: int) -> TradeOff:
    prices = np.linspace(0, problem.facts["dearest_wear"], points)
    aims = np.column_stack([np.ones(points), prices]) / (1 + prices[:, None])
    return TradeOff.untried(OBJECTIVES, problem.own_weights, "weights", aims)


def steered_mpc(problem: Problem) -> Policy:
    plan = baselines.mpc(problem, **problem.facts["mpc"], steerable=True)
    return plan.amended(trade_off=_trade_off(problem, POINTS))


class FrontSettings(ValueSettings):
    points: int = Field(POINTS, ge=2, le=100, description="Prices of wear at which it is scored")


class StorageFront(StorageValues):
    """The price of wear is among the features already, so each stretch is learned at another."""

    def __init__(self, job: Job, settings: FrontSettings) -> None:
        self.points = settings.points
        super().__init__(job, settings)
        call, arrays = self.history.stage
        steerable = stage(call.id, **call.config, **arrays, steerable=True)
        self.history = replace(self.history, stage=steerable)

    def features_for(self, rng: np.random.Generator) -> Features:
        # A tenth are at no price at all, since the end of a range is learned worst.
        price = max(rng.uniform(-0.1, 1.05), 0.0) * self.job.problem.facts["dearest_wear"]
        return cast(Features, self.history.features).at_wear(price)

    def policy(self) -> Policy:
        return super().policy().amended(trade_off=_trade_off(self.job.problem, self.points))
