"""The stages of arbitrage policies."""

import numpy as np

from rlapps.api import Floats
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
from rlapps_power.battery.planning import certainties, planned_power
from rlapps_power.battery.summaries import by_hour, calendar

PRICE, PAST = 3, 4  # Columns of the observation. The coming prices follow the past ones.


class _Market:
    def __init__(self, battery: list[float], wear: float, known: int, weights: Floats) -> None:
        self.battery, self.wear, self.known, self.weights = Battery(*battery), wear, known, weights
        self.day = self.battery.steps_a_day
        self.coming = PAST + HISTORY_DAYS * self.day

    def outlook(self, rows: Floats) -> Floats:
        """The present price, those that are known, and a forecast for a day in all after those."""
        now, known = rows[:, PRICE : PRICE + 1], rows[:, self.coming : self.coming + self.known]
        seen = np.concatenate([rows[:, PAST : self.coming], now, known], axis=1)
        later = forecast(seen[:, self.known : -1], seen[:, -1:], self.weights)
        return np.concatenate([now, known, later[:, 1:]], axis=1)


class Plan(_Market):
    """The linear programme on a forecast, solved again at every step."""

    def __call__(self, rows: Floats) -> Floats:
        prices, charge = self.outlook(rows), rows[:, CHARGE : CHARGE + 1]
        power = planned_power(self.battery, Site(prices, prices, self.wear), charge)
        return power / self.battery.power


class Clock:
    """Heads for the same charge at the same time of every day."""

    def __init__(self, battery: list[float], targets: Floats) -> None:
        self.battery, self.targets = Battery(*battery), targets

    def __call__(self, rows: Floats) -> Floats:
        starts = np.arange(len(self.targets)) * self.battery.step_hours
        begun = np.where(rows[:, HOUR : HOUR + 1] >= starts, 1.0, 0.0)
        target = begun @ np.diff(self.targets, prepend=0)[:, None]
        result: Floats = power_for(self.battery, target - rows[:, CHARGE : CHARGE + 1])
        return result / self.battery.power


class Features(_Market):
    """Prices as they stand to the present one, so that another year's level does not matter."""

    def scale(self, rows: Floats) -> Floats:
        past = rows[:, PAST : self.coming]
        days = past.reshape(-1, HISTORY_DAYS, self.day)
        swing = (
            abs(days - days.mean(axis=2, keepdims=True)).mean(axis=2).mean(axis=1, keepdims=True)
        )
        result: Floats = (
            swing + 0.02 * abs(past).mean(axis=1, keepdims=True) + 0.1 * self.wear + 1e-3
        )
        return result

    def __call__(self, rows: Floats) -> Floats:
        now, past = rows[:, PRICE : PRICE + 1], rows[:, PAST : self.coming]
        battery, scale, zero, day = self.battery, self.scale(rows), 0.0 * now, self.day
        outlook, usual, hour = self.outlook(rows), mean_day(past), day // 24
        known, terms = outlook[:, : self.known + 1], Site(now, now, self.wear)
        thresholds, more, less = certainties(battery, terms, known, known, beyond=np.inf)
        site = [now, now, zero + self.wear, zero, zero, zero, thresholds - now]

        ahead, departure = outlook - now, now - usual[:, :1]
        prices = [ahead[:, 1:hour], by_hour(ahead[:, hour:], day), departure]
        prices += [by_hour(past[:, -day:] - usual, day)[:, -4:] - departure]
        prices += [now - past.mean(axis=1, keepdims=True)]
        for path in (outlook, usual, past[:, -day:], past[:, :day]):
            moves = path[:, 1:] - path[:, :1]
            prices += [moves[:, :1], moves[:, 2 * hour - 1 : 2 * hour]]
            for soon in (moves[:, : hours * hour] for hours in (3, 6, 12)):
                prices += [soon.max(axis=1, keepdims=True), soon.min(axis=1, keepdims=True)]

        parts = [
            rows[:, CHARGE : CHARGE + 1] / battery.capacity,
            np.concatenate(site, axis=1) / scale,
        ]
        parts += [more, less, np.concatenate(prices, axis=1) / scale]
        parts += [calendar(rows[:, HOUR : HOUR + 1], rows[:, WEEKDAY : WEEKDAY + 1])]
        return np.concatenate(parts, axis=1)
