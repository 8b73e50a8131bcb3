"""The stages of home battery policies."""

from copy import copy
from typing import Any, Self

import numpy as np

from rlapps.api import Floats
from rlapps_power.battery.dispatch import LIMIT, NET
from rlapps_power.battery.forecasts import forecast, mean_day
from rlapps_power.battery.physics import (
    CHARGE,
    HISTORY_DAYS,
    HOUR,
    WEEKDAY,
    Battery,
    Site,
    power_for,
)
from rlapps_power.battery.planning import certainties, planned_power, repaired_power
from rlapps_power.battery.summaries import by_hour, calendar

MODES = ("hold", "follow", "store", "trickle", "charge", "discharge", "shave")
_DEAREST_WEAR = 1e5


class _Home:
    """Knows the observation's columns. The peak is among them only if it is charged for."""

    def __init__(
        self,
        battery: list[float],
        wear: float = 0.0,
        peak_charge: float = 0.0,
        steerable: bool = False,
    ) -> None:
        self.battery, self.wear, self.peak_charge = Battery(*battery), wear, peak_charge
        self.steerable = steerable  # Whether a request's trade-off sets the price of wear.
        self.day = day = self.battery.steps_a_day
        sizes = [peak_charge > 0, 1, 1, day, day, HISTORY_DAYS * day, HISTORY_DAYS * day]
        ends = (WEEKDAY + 1 + np.cumsum([0, *sizes])).tolist()
        self.peak, self.load, self.solar, self.buy, self.sell, self.past_load, self.past_solar = (
            map(slice, ends, ends[1:])
        )

    def steered(self, aim: Floats) -> Self:
        """Weights for the bill's saving and for each kWh of wear come to a price of wear."""
        if not self.steerable:
            return self
        return self.at_wear(float(aim[1] / max(aim[0], aim[1] / _DEAREST_WEAR)))

    def at_wear(self, price: float) -> Self:
        other = copy(self)
        other.wear = price
        return other

    def net(self, rows: Floats) -> Floats:
        return rows[:, self.load] - rows[:, self.solar]

    def limit(self, rows: Floats) -> Floats:
        """The import to stay under: the month's peak so far, or the best that last week allowed."""
        if not self.peak_charge:
            return 0.0 * rows[:, self.load]
        battery, past = self.battery, rows[:, self.past_load] - rows[:, self.past_solar]
        highest = -np.sort(-past.reshape(-1, HISTORY_DAYS, self.day), axis=2)
        full = battery.capacity * battery.efficiency / battery.step_hours
        levels = (np.cumsum(highest, axis=2) - full) / np.arange(1.0, self.day + 1)
        held = np.maximum(levels.max(axis=2), highest[:, :, 0] - battery.power)
        limit: Floats = np.maximum(held.max(axis=1, keepdims=True), rows[:, self.peak])
        return limit

    def expected(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """A day of load and of solar power, from now."""
        load = forecast(rows[:, self.past_load], rows[:, self.load], weights[0])
        return load, forecast(rows[:, self.past_solar], rows[:, self.solar], weights[1])


class SelfConsumption(_Home):
    def __call__(self, rows: Floats) -> Floats:
        return self.net(rows) / self.battery.power


class TimeOfUse(_Home):
    """Self-consumption, topped up from the grid to `target` just before the dear hours.

    It charges at `rate` of its power, and covers no cheap load in the `saving_hours` before them.
    """

    def __init__(self, target: float, rate: float, saving_hours: float, **home: Any) -> None:
        super().__init__(**home)
        self.target, self.rate, self.saving_hours = target, rate, saving_hours

    def __call__(self, rows: Floats) -> Floats:
        battery, buy, net = self.battery, rows[:, self.buy], self.net(rows)
        now = buy[:, :1]
        middle = (buy.max(axis=1, keepdims=True) + buy.min(axis=1, keepdims=True)) / 2
        pays = (buy > middle) & ((buy - self.wear) * battery.efficiency**2 > now)
        hours = np.where(pays, np.arange(self.day) * battery.step_hours, 1e6).min(
            axis=1, keepdims=True
        )
        later = (hours - battery.step_hours) * self.rate * battery.power * battery.efficiency
        needed = self.target * battery.capacity - later - rows[:, CHARGE : CHARGE + 1]
        most = np.minimum(
            power_for(battery, needed), np.where(hours <= self.saving_hours, 0.0, np.inf)
        )
        if self.peak_charge:
            most = np.maximum(most, net - self.limit(rows))
        return np.where(now > middle, net, np.minimum(net, most)) / battery.power


class Plan(_Home):
    """Model-predictive control: the linear programme for the next day, solved at every step.

    It plans for more load than it expects, by `caution` times the load's usual departure. It needs
    to `repair` its plans only if exports ever pay more than imports cost.
    """

    def __init__(self, weights: Floats, caution: float, repair: bool, **home: Any) -> None:
        super().__init__(**home)
        self.weights, self.caution, self.repair = weights, caution, repair

    def __call__(self, rows: Floats) -> Floats:
        (load, solar), battery = self.expected(rows, self.weights), self.battery
        past = rows[:, self.past_load] - rows[:, self.past_solar]
        days = past.reshape(-1, HISTORY_DAYS, self.day)
        doubt = abs(days - mean_day(past)[:, None, :]).mean(axis=1) * (np.arange(self.day) > 0)
        net, excess = load - solar + self.caution * doubt, self.peak_charge / battery.step_hours
        site = Site(rows[:, self.buy], rows[:, self.sell], self.wear, net, self.limit(rows), excess)
        charge = rows[:, CHARGE : CHARGE + 1]
        power = planned_power(battery, site, charge)
        return (
            repaired_power(battery, site, charge, power) if self.repair else power
        ) / battery.power


class Features(_Home):
    """The tariff and a forecast for the next day, and how today has gone."""

    def __init__(self, weights: Floats, **home: Any) -> None:
        super().__init__(**home)
        self.weights = weights

    def scale(self, rows: Floats) -> Floats:
        prices = np.maximum(abs(rows[:, self.buy]), abs(rows[:, self.sell]))
        result: Floats = 0.5 * prices.mean(axis=1, keepdims=True) + 1e-6
        return result

    def __call__(self, rows: Floats) -> Floats:
        battery, day, scale = self.battery, self.day, self.scale(rows)
        load, solar = self.expected(rows, self.weights)
        buy = rows[:, self.buy]
        sell = rows[:, self.sell]
        now, net, past_solar = buy[:, :1], load - solar, rows[:, self.past_solar]
        excess, unit = self.peak_charge / battery.step_hours, battery.power
        terms = Site(now, sell[:, :1], self.wear, self.net(rows), self.limit(rows), excess)
        site = [
            term / size
            for term, size in zip(terms, (scale, scale, scale, unit, unit, scale), strict=True)
        ]
        extremes = np.minimum(buy, sell), np.maximum(buy + excess, sell)
        thresholds, more, less = certainties(battery, terms, *extremes, beyond=0.0)
        site += [(thresholds - now) / scale, more, less]
        tariff = [by_hour(buy - now, day), by_hour(sell - sell[:, :1], day)[:, 1::2]]
        # Energies are in capacities.
        past = by_hour(rows[:, self.past_load][:, -day:] - mean_day(rows[:, self.past_load]), day)
        clear = past_solar.reshape(-1, HISTORY_DAYS, day).max(axis=1)
        dear = np.where(buy > buy.mean(axis=1, keepdims=True), np.maximum(net, 0.0), 0.0)
        energies = [np.cumsum(by_hour(flow, day), axis=1) for flow in (net, dear, clear - solar)]
        energies = [energies[0], energies[1][:, 1::3], energies[2][:, 1::3]]
        energies += [
            4 * rows[:, self.load],
            4 * rows[:, self.solar],
            4 * past[:, -2:],
            4 * load[:, 1:2],
        ]
        parts = [rows[:, CHARGE : CHARGE + 1] / battery.capacity, *site]
        parts += [np.concatenate(tariff, axis=1) / scale]
        parts += [np.concatenate(energies, axis=1) / battery.capacity]
        parts += [calendar(rows[:, HOUR : HOUR + 1], rows[:, WEEKDAY : WEEKDAY + 1])]
        return np.concatenate(parts, axis=1)


class Modes:
    """General agents pick one of an inverter's `MODES`, as no noisy power ever matches the load."""

    def __init__(self, power: float) -> None:
        self.power = power

    def __call__(self, modes: Floats, observations: Floats, features: Floats) -> Floats:
        net, limit = features[:, NET : NET + 1], features[:, LIMIT : LIMIT + 1]
        zero, surplus = 0.0 * net, np.minimum(net, 0.0)
        powers = [zero, net, surplus, surplus - 0.25, zero - 1, zero + 1, net - limit]
        chosen = abs(modes - np.arange(float(len(MODES)))) < 0.5
        shares = np.where(chosen, np.concatenate(powers, axis=1), 0.0)
        result: Floats = shares.sum(axis=1, keepdims=True) * self.power
        return result
