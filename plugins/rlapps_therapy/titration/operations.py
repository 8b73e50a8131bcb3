"""The stages of a titration policy. Its orders are a dose, a bolus and, for an infusion, a hold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Floats
from rlapps_therapy.dosing import Memory, capped, columns, for_head, named


class Chart(NamedTuple):
    level: Floats  # The latest result; 0 until there is one.
    level_age: Floats  # Hours since its blood was drawn, or else since the start.
    hours_on_drug: Floats
    weight: Floats
    last_dose: Floats  # What was really given since the last visit. Bolus and hold follow.

    def has_news(self, every_h: float) -> Booleans:
        """Whether the result came since the last visit."""
        return (self.level_age < 0.999 * every_h) & (self.hours_on_drug > 0)


@dataclass
class Limits:
    """The guard. On a toxic result there is no bolus and no rise. A dose may always fall.

    The first dose rises from `start`. A `max_bolus_total` is for the whole patient, not per kg.
    """

    max_dose: float
    max_rise: float
    max_bolus: float
    max_bolus_total: float | None
    max_hold_h: float | None
    start: float
    toxic: float

    def __call__(self, orders: Floats, observations: Floats, features: Floats) -> Floats:
        now = named(Chart, observations)
        allowed = np.where(now.level >= self.toxic, 0.0, 1.0)
        starting = np.where(now.hours_on_drug > 0, 0.0, np.maximum(self.start - now.last_dose, 0.0))
        risen = now.last_dose + allowed * (starting + self.max_rise)
        most_bolus = allowed * self.max_bolus
        if self.max_bolus_total:
            most_bolus = np.minimum(most_bolus, self.max_bolus_total / now.weight)
        limited = [
            capped(orders[:, :1], np.minimum(risen, self.max_dose)),
            capped(orders[:, 1:2], most_bolus),
        ]
        if self.max_hold_h is not None:
            limited.append(capped(orders[:, 2:], self.max_hold_h))
        return np.hstack(limited)


class Nomogram:
    """`rows` of orders, one for each band between the `edges`. Their doses are changes."""

    def __init__(
        self,
        edges: Floats,
        rows: Floats,
        first: Floats,
        most: Floats,
        every_h: float,
        start_total: float | None,
    ) -> None:
        self.low, self.high = np.append(-np.inf, edges), np.append(edges, np.inf)
        self.rows, self.first, self.every_h, self.start_total = rows, first, every_h, start_total
        self.most, self.is_dose = np.where(most > 0, most, 1.0), np.eye(len(most))[0]

    def __call__(self, rows: Floats) -> Floats:
        now = named(Chart, rows)
        # A result of 0.3 is not below 0.3, even once it has been a float32.
        level = now.level * (1 + 1e-6)
        band = np.where(
            (level >= self.low) & (level < self.high) & now.has_news(self.every_h), 1.0, 0.0
        )
        first = self.first
        if self.start_total:
            first = first - self.is_dose * np.maximum(first[0] - self.start_total / now.weight, 0.0)
        later = band @ self.rows + now.last_dose * self.is_dose
        return for_head(np.where(now.hours_on_drug > 0, later, first), self.most)


class Forecast(Memory):
    """Runs the typical patient on the real doses, and filters how far this one's results lie off.

    The offset is the log of measured over predicted level, and the filter is Kalman's. `carry`
    maps the compartments and the last orders to the compartments now, then the level at the draw.
    The first features are the dose that should hold the target, and the shortfall to make up now.
    """

    def __init__(
        self,
        carry: Floats,
        steady: Floats,
        steady_dose: float,
        most_dose: float,
        weight_kg: float,
        weight_effect: float,
        variances: list[float],
        floor: float,
        every_h: float,
    ) -> None:
        self.carry, self.steady, self.steady_dose = carry, steady, steady_dose
        self.most_dose, self.weight_kg, self.weight_effect = most_dose, weight_kg, weight_effect
        self.between, self.drift, self.noise = variances
        self.floor, self.every_h = floor, every_h
        super().__init__(len(steady) + 2)

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        now, size = named(Chart, rows), len(self.steady)
        steps, offset, variance = columns(states, 3)
        heavier = np.log(now.weight / self.weight_kg)
        offset = np.where(steps > 0, offset, self.weight_effect * heavier)
        variance = np.where(steps > 0, np.maximum(variance, 0.0) + self.drift, self.between)

        orders = [rows[:, 4:6]]
        if len(self.carry) > size + 2:  # What a hold withholds depends on the rate.
            orders.append(rows[:, 6:] * now.last_dose)
        carried = np.hstack([states[:, 3:], *orders]) @ self.carry
        amounts, predicted = carried[:, :size], np.maximum(carried[:, size:], 0.0)
        news = np.where(now.has_news(self.every_h) & (steps > 0), 1.0, 0.0)
        surprise = news * (np.log((now.level + self.floor) / (predicted + self.floor)) - offset)
        gain = news * variance / (variance + self.noise)
        offset = np.minimum(np.maximum(offset + gain * surprise, -5.0), 5.0)
        variance = (1 - gain) * variance

        dose = np.minimum(self.steady_dose * np.exp(-offset), self.most_dose)
        # The last compartment is the peripheral one, which fills too slowly to be loaded at once.
        shortfall = (dose * self.steady - amounts) @ (np.arange(size) < size - 1)[:, None].astype(
            float
        )
        features = [dose, shortfall, offset, np.log(variance + 1e-6), surprise, news, heavier]
        features += [now.last_dose - dose, np.exp(-steps)]
        return np.hstack(features), np.hstack([steps + 1, offset, variance, amounts])


class Orders:
    """From a learner's choices, which correct the Forecast's dose and its shortfall.

    A shortfall becomes a bolus, and an excess a hold, or else a smaller dose.
    """

    def __init__(self, reach: float, infused: bool) -> None:
        self.reach, self.infused = reach, infused

    def __call__(self, choices: Floats, observations: Floats, features: Floats) -> Floats:
        dose = features[:, :1] * np.exp(choices[:, :1])
        extra = features[:, 1:2] + self.reach * choices[:, 1:]
        bolus, excess = np.maximum(extra, 0.0), np.maximum(-extra, 0.0)
        return np.hstack([dose, bolus, excess / dose] if self.infused else [dose - excess, bolus])
