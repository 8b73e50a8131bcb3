"""The stages of voltage policies.

An observation is each bus's voltage; each generator's available, active and reactive power; the
tap; the substation's power; and the hour. An action is each generator's reactive power, each one's
limit on active power, and the tap. Reactive power is positive when injected.
"""

from typing import Any

import numpy as np

from rlapps.api import Floats

REACTIVE_SHARE = 0.44  # Of an inverter's rating, as IEEE 1547 asks of its category B.
_DROOP_ROUNDS = 25


def reactive_reach(rating: Any, active: Any) -> Any:
    return np.minimum(
        REACTIVE_SHARE * rating, np.sqrt(np.maximum(rating * rating - active * active, 0.0))
    )


class _Feeder:
    def __init__(self, buses: int, ratings: Floats) -> None:
        self.ratings, count = ratings, len(ratings)
        ends = np.cumsum([0, buses, count, count, count, 1, 2, 1]).tolist()
        self.voltage, self.available, self.active, self.reactive, self.tap, self.flow, self.hour = (
            map(slice, ends, ends[1:])
        )

    def action(self, reactive: Floats, tap: Floats) -> Floats:
        """With nothing curtailed."""
        return np.concatenate([reactive, 0.0 * reactive + self.ratings, tap], axis=1)


class Limiter(_Feeder):
    """The guard: power within each inverter's reach, and the tap at most one position away."""

    def __init__(self, taps: list[int], **feeder: Any) -> None:
        super().__init__(**feeder)
        self.taps = taps

    def __call__(self, actions: Floats, rows: Floats, features: Floats) -> Floats:
        count, now = len(self.ratings), np.rint(rows[:, self.tap])
        limit = np.minimum(np.maximum(actions[:, count:-1], 0.0), self.ratings)
        reach = reactive_reach(self.ratings, np.minimum(rows[:, self.available], limit))
        reactive = np.minimum(np.maximum(actions[:, :count], -reach), reach)
        tap = np.minimum(np.maximum(np.rint(actions[:, -1:]), now - 1), now + 1)
        tap = np.minimum(np.maximum(tap, self.taps[0]), self.taps[1])
        return np.concatenate([reactive + 0.0, limit, tap], axis=1)


class PowerFactor(_Feeder):
    """Absorbs `ratio` Mvar for each MW, and leaves the tap alone."""

    def __init__(self, ratio: float, **feeder: Any) -> None:
        super().__init__(**feeder)
        self.ratio = ratio

    def __call__(self, rows: Floats) -> Floats:
        return self.action(-self.ratio * rows[:, self.available], rows[:, self.tap])


class _Modelled(_Feeder):
    """Knows how voltages answer to each control. They are on a scale where the limits are ±1."""

    def __init__(
        self, band: list[float], per_mw: Floats, per_mvar: Floats, per_tap: Floats, ratings: Floats
    ) -> None:
        super().__init__(len(per_tap), ratings)
        self.middle, self.half = (band[0] + band[1]) / 2, (band[1] - band[0]) / 2
        self.per_mw, self.per_mvar, self.per_tap = (
            m / self.half for m in (per_mw, per_mvar, per_tap)
        )

    def uncontrolled(self, rows: Floats) -> Floats:
        """The voltages at this tap, with no reactive power and no curtailment."""
        undone = (rows[:, self.available] - rows[:, self.active]) @ self.per_mw
        undone = undone - rows[:, self.reactive] @ self.per_mvar
        result: Floats = (rows[:, self.voltage] - self.middle) / self.half + undone
        return result


class Droop(_Modelled):
    """Q(V) at each inverter, from `start` to `full`, and a tap that centres the extreme voltages.

    Inverters settle within seconds, so this gives their equilibrium, not a first reaction.
    """

    def __init__(self, start: float, full: float, alarm: float, own: Floats, **model: Any) -> None:
        super().__init__(**model)
        self.start, self.full, self.alarm, self.own = start, full, alarm, own
        self.local, self.most = self.per_mvar @ own, REACTIVE_SHARE * self.ratings
        gain = abs(np.linalg.eigvals(self.local * self.most)).max() / (full - start)
        self.damping = 2 / (2.5 + gain)

    def _settled(self, voltages: Floats, reactive: Floats, reach: Floats) -> Floats:
        at_inverters = voltages @ self.own
        for _ in range(_DROOP_ROUNDS):
            seen = at_inverters + reactive @ self.local
            beyond = seen - np.minimum(np.maximum(seen, -self.start), self.start)
            wanted = -beyond * self.most / (self.full - self.start)
            reactive = reactive + self.damping * (
                np.minimum(np.maximum(wanted, -reach), reach) - reactive
            )
        return reactive

    def __call__(self, rows: Floats) -> Floats:
        free, reach = self.uncontrolled(rows), reactive_reach(self.ratings, rows[:, self.available])
        reactive = self._settled(free, rows[:, self.reactive], reach)
        voltages, step = free + reactive @ self.per_mvar, float(np.median(self.per_tap))
        high, low = voltages.max(axis=1, keepdims=True), voltages.min(axis=1, keepdims=True)
        due = (np.maximum(high, -low) > self.alarm) & (abs(high + low) > 1.1 * abs(step))
        move = np.where(due, np.where((high + low) * step > 0, -1.0, 1.0), 0.0) * (step != 0)
        reactive = self._settled(free + move * self.per_tap, reactive, reach)
        return self.action(reactive, rows[:, self.tap] + move)


class Features(_Modelled):
    """The same few numbers for a network of any size: the busbar's voltage, each area's extremes,
    each zone's output, the tap, the load and the hour."""

    def __init__(self, busbar: int, areas: Floats, zones: Floats, **model: Any) -> None:
        super().__init__(**model)
        self.busbar = slice(busbar, busbar + 1)
        self.areas = [np.flatnonzero(members) for members in areas]
        self.zones = (zones / (zones @ self.ratings)[:, None]).T

    def __call__(self, rows: Floats) -> Floats:
        voltages, active = self.uncontrolled(rows), rows[:, self.active]
        areas = [voltages[:, members] for members in self.areas]
        highs = np.concatenate([area.max(axis=1, keepdims=True) for area in areas], axis=1)
        lows = np.concatenate([area.min(axis=1, keepdims=True) for area in areas], axis=1)
        high, low = highs.max(axis=1, keepdims=True), lows.min(axis=1, keepdims=True)
        load = (rows[:, self.flow][:, :1] + active.sum(axis=1, keepdims=True)) / self.ratings.sum()
        hour = np.sin(rows[:, self.hour] * np.pi / 12 + np.array([0, np.pi / 2]))
        output = rows[:, self.available] @ self.zones
        parts = [
            voltages[:, self.busbar],
            high,
            low,
            highs,
            lows,
            output,
            rows[:, self.tap],
            load,
            hour,
        ]
        return np.concatenate(parts, axis=1)


class Controls(_Feeder):
    """From choices of -1 to 1: each zone's reactive power and curtailment, and a relay's setpoint.

    The relay moves the tap when the busbar's voltage is well off the setpoint. A move changes that
    voltage by `step`.
    """

    def __init__(self, zones: Floats, step: float, **feeder: Any) -> None:
        super().__init__(**feeder)
        self.zones, self.step = zones, step

    def __call__(self, choices: Floats, rows: Floats, features: Floats) -> Floats:
        count, off = len(self.zones), choices[:, -1:] - features[:, :1]
        reactive = choices[:, :count] @ self.zones * (REACTIVE_SHARE * self.ratings)
        cut = np.maximum(choices[:, count:-1] * 1.5 - 0.5, 0.0) @ self.zones
        limit = np.where(cut > 0, (1 - cut) * rows[:, self.available], self.ratings)
        move = np.where(
            abs(off) > 0.75 * abs(self.step), np.where(off * self.step > 0, 1.0, -1.0), 0.0
        )
        return np.concatenate([reactive, limit, rows[:, self.tap] + move], axis=1)
