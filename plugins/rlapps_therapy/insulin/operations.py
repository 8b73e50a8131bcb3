"""The stages of an insulin policy."""

import numpy as np

from rlapps.api import Floats
from rlapps_therapy.dosing import Lags, Memory, capped, columns, for_head, named
from rlapps_therapy.insulin.device import CHART, PUMP_MOST_U, STEP_MIN, Reading

MOST_BOLUS_SHARE = 1.5  # Of the bolus that the carbohydrate ratio gives.


class Limits:
    """The guard. Its two ceilings are shares of daily insulin, and an announced meal adds to both.

    A dose may always fall, at any pace.
    """

    def __init__(self, max_dose: float, max_rise: float, suspend_below: float) -> None:
        self.max_dose, self.max_rise, self.suspend_below = max_dose, max_rise, suspend_below

    def __call__(self, doses: Floats, observations: Floats, features: Floats) -> Floats:
        now = named(Reading, observations)
        ceiling = np.minimum(
            self.max_dose * now.daily_insulin, now.delivered + self.max_rise * now.daily_insulin
        )
        allowed = capped(doses, ceiling + MOST_BOLUS_SHARE * now.meal_dose)
        return np.where(now.glucose < self.suspend_below, 0.0, allowed)


def _terms(now: Reading, lags: Floats, glucose_lags: int) -> list[Floats]:
    """What a PD controller weighs beside the error: two trends, and the insulin yet to act."""
    recent, earlier = columns(lags, 2)
    return [now.glucose - recent, recent - earlier, -lags[:, glucose_lags : glucose_lags + 2]]


class History(Memory):
    """A learner's features: a PD controller's five terms, slower memories, and the chart.

    The lags are in minutes. Insulin is in multiples of the basal rate, so that patients compare.
    """

    def __init__(
        self, glucose: list[float], insulin: list[float], carbs: list[float], clock: list[int]
    ) -> None:
        self.lags, self.trends = Lags(STEP_MIN, [glucose, insulin, carbs]), len(glucose)
        self.turns = np.repeat(clock, 2) * (2 * np.pi / 24)
        self.phases = np.tile([0, np.pi / 2], len(clock))
        super().__init__(self.lags.size)

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        now, last = named(Reading, rows), self.trends
        inputs = [now.glucose, now.delivered / now.basal_dose - 1, now.carbs]
        lags, states = self.lags.step(inputs, states)
        features = [now.glucose - 80, *_terms(now, lags, last)]
        features += [lags[:, 1 : last - 1] - lags[:, 2:last], lags[:, last + 2 :]]
        features.append(np.log(rows[:, CHART]))
        if len(self.turns):
            features.append(np.sin(now.time_of_day * self.turns + self.phases))
        return np.hstack(features), states


class Dose:
    """A PD controller whose gains a learner sets at every step, within a factor of exp(`reach`).

    Its further choices shift the rate, and set the share of any meal's bolus.
    """

    def __init__(self, gains: list[float], reach: float, shift: float, boluses: bool) -> None:
        self.gains, self.reach, self.shift = np.array(gains)[:, None], reach, shift
        self.boluses = boluses

    def __call__(self, choices: Floats, observations: Floats, features: Floats) -> Floats:
        now, count = named(Reading, observations), len(self.gains)
        push = (features[:, :count] * np.exp(self.reach * choices[:, :count])) @ self.gains
        push = push + self.shift * choices[:, count : count + 1]
        dose: Floats = now.basal_dose * np.maximum(1 + push, 0.0)
        if self.boluses:
            dose = dose + now.meal_dose * (choices[:, count + 1 :] + 1) * (MOST_BOLUS_SHARE / 2)
        return dose


class BasalBolus:
    """simglucose's rule: the basal rate, and at a meal its bolus, corrected when above 150."""

    def __call__(self, rows: Floats) -> Floats:
        now = named(Reading, rows)
        correcting = (now.carbs > 0) & (now.glucose > 150)
        correction = np.where(correcting, (now.glucose - 140) / now.correction_factor, 0.0)
        return for_head(now.basal_dose + now.meal_dose + correction, PUMP_MOST_U)


class Pd(Memory):
    """Proportional and derivative control, less feedback from the insulin that is yet to act.

    It has a row of GAINS for each of the `charts`, and takes that of the nearest.
    """

    GAINS = ("offset", "error", "trend", "slow_trend", "under_skin", "in_plasma", "bolus_share")

    def __init__(self, charts: Floats, gains: Floats) -> None:
        self.lags, self.gains = Lags(STEP_MIN, [[7, 15], [40, 60]]), gains
        self.logs = np.log(charts).T
        super().__init__(self.lags.size)

    def gains_for(self, rows: Floats) -> Floats:
        # The squared distance, less a term that is the same for every chart.
        distances = (self.logs**2).sum(axis=0) - 2 * np.log(rows[:, CHART]) @ self.logs
        nearest = np.where(distances == distances.min(axis=1, keepdims=True), 1.0, 0.0)
        result: Floats = nearest @ self.gains / (nearest @ np.ones((len(self.gains), 1)))
        return result

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        now = named(Reading, rows)
        gains = self.gains_for(rows)
        lags, states = self.lags.step([now.glucose, now.delivered / now.basal_dose - 1], states)
        terms = np.hstack([now.glucose - gains[:, :1], *_terms(now, lags, 2)])
        push = (terms * gains[:, 1:6]) @ np.ones((5, 1))
        dose = now.basal_dose * np.maximum(1 + push, 0.0) + gains[:, 6:] * now.meal_dose
        return for_head(dose, PUMP_MOST_U), states
