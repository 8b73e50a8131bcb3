"""The stages of a propofol policy. Rates are in mg/kg/h, and times in minutes."""

import numpy as np

from rlapps.api import Floats
from rlapps_therapy.dosing import Lags, Memory, capped, columns, for_head, named
from rlapps_therapy.propofol.device import MOST_MG_KG_H, STEP_MIN, Reading


class Limits:
    """The guard. A rate may always fall, at any pace."""

    def __init__(self, max_rate: float, max_rise: float, suspend_below: float) -> None:
        self.max_rate, self.max_rise, self.suspend_below = max_rate, max_rise, suspend_below

    def __call__(self, rates: Floats, observations: Floats, features: Floats) -> Floats:
        now = named(Reading, observations)
        allowed = capped(rates, np.minimum(now.delivered + self.max_rise, self.max_rate))
        return np.where(now.bis < self.suspend_below, 0.0, allowed)


class Pid(Memory):
    """An induction dose over 90 seconds, then PID on a filtered BIS. Every dose falls with age.

    The proportional and derivative gains pass from those of induction to those of maintenance.
    Against windup, the integral is pulled by whatever the pump did not deliver as asked.
    """

    GAINS = (
        *("induction_mg_kg", "age_effect", "handover_min", "target", "filter_min"),
        *("induction_kp", "induction_kd", "kp", "kd", "ki", "unwinding", "first_rate"),
    )

    def __init__(self, gains: Floats) -> None:
        self.gains = gains
        super().__init__(4)

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        rate, states = self.rate(rows, states)
        return for_head(rate, MOST_MG_KG_H), states

    def rate(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        now = named(Reading, rows)
        dose, ageing, handover, target, filter_min, kp0, kd0, kp, kd, ki, unwinding, first = (
            columns(self.gains, len(self.GAINS))
        )
        steps, smooth, smoother, integral, asked = columns(states, 5)
        kept, scale = np.exp(-STEP_MIN / filter_min), np.exp(ageing * (50 - now.age))
        smooth = np.where(steps > 0, kept * smooth + (1 - kept) * now.bis, now.bis)
        earlier = np.where(steps > 0, smoother, now.bis)
        smoother = kept * earlier + (1 - kept) * smooth
        error, slope = smooth - target, (smoother - earlier) / STEP_MIN

        inducing, early = steps * STEP_MIN < 1.49, np.exp(-steps * STEP_MIN / handover)
        integral = integral + STEP_MIN * (ki * error + unwinding * (now.delivered - asked))
        integral = np.where(inducing, first, np.maximum(integral, 0.0))
        rate = integral + (kp + early * (kp0 - kp)) * error + (kd + early * (kd0 - kd)) * slope
        rate = scale * np.where(inducing, dose * 60 / 1.5, rate)
        return rate, np.hstack([steps + 1, smooth, smoother, integral, rate])


class History(Memory):
    """A learner's features: what the Pid asks for, recent BIS and infusion, and the chart.

    The `phases` are time constants, by which it can tell how far induction has come.
    """

    def __init__(
        self, gains: Floats, bis: list[float], infusion: list[float], phases: list[float]
    ) -> None:
        self.pid, self.lags, self.trends = Pid(gains), Lags(STEP_MIN, [bis, infusion]), len(bis)
        self.fading, self.own = -STEP_MIN / np.array(phases), 1 + self.lags.size
        super().__init__(self.lags.size + len(self.pid.initial_state))

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        now, last, phases = named(Reading, rows), self.trends, np.exp(states[:, :1] * self.fading)
        asked, of_pid = self.pid.rate(rows, states[:, self.own :])
        lags, states = self.lags.step([now.bis, now.delivered], states[:, : self.own])
        trends = np.hstack([now.bis, lags[:, : last - 1]]) - lags[:, :last]
        given = np.log(1 + np.maximum(lags[:, last:], 0.0))
        features = [asked, lags[:, :1], trends, given, phases, rows[:, 2:]]
        return np.hstack(features), np.hstack([states, of_pid])


class Rate:
    """A learner's choice corrects the Pid's rate, by up to `reach`."""

    def __init__(self, reach: float) -> None:
        self.reach = reach

    def __call__(self, choices: Floats, observations: Floats, features: Floats) -> Floats:
        return features[:, :1] + self.reach * choices
