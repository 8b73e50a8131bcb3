"""The stages of topology policies.

An action is Grid2Op's `set_bus` vector: for each element, 0 leaves it, and 1 or 2 is its busbar.
"""

from typing import Any

import numpy as np

from rlapps.api import Floats

ATTRIBUTES = (
    "rho",
    "topo_vect",
    "p_or",
    "load_p",
    "gen_p",
    "timestep_overflow",
    "time_before_cooldown_line",
    "time_before_cooldown_sub",
)
FATAL = 2.0  # The loading that stands for a blackout.


class _Grid:
    """`sizes` are those of the observation's `ATTRIBUTES`."""

    def __init__(self, sizes: list[int]) -> None:
        ends = np.cumsum([0, *sizes]).tolist()
        self.parts = dict(zip(ATTRIBUTES, map(slice, ends, ends[1:]), strict=True))
        self.width = ends[-1]

    def of(self, rows: Floats, attribute: str) -> Floats:
        return rows[:, self.parts[attribute]]


class Features(_Grid):
    def __call__(self, rows: Floats) -> Floats:
        loading, buses = np.minimum(self.of(rows, "rho"), FATAL), self.of(rows, "topo_vect")
        parts = [loading.max(axis=1, keepdims=True), loading]
        parts += [np.where(buses > 1, 1.0, 0.0), np.where(buses < 0, 1.0, 0.0)]
        parts += [self.of(rows, name) for name in ("p_or", "load_p", "gen_p", "timestep_overflow")]
        return np.concatenate(parts, axis=1)


class Switching(_Grid):
    """Takes the chosen row of `actions`, if a line's loading has reached the `alarm`.

    Otherwise, and for row 0, it reconnects a line if it may. It leaves alone a substation or a
    line that is cooling down. `substations` and `line_ends` have a column for each element.
    """

    def __init__(
        self, sizes: list[int], alarm: float, actions: Any, substations: Any, line_ends: Any
    ) -> None:
        super().__init__(sizes)
        self.alarm = alarm
        self.actions, self.substations, self.line_ends = (
            array.astype(np.float64) for array in (actions, substations, line_ends)
        )

    def is_alarmed(self, rows: Floats) -> Any:
        return self.of(rows, "rho").max(axis=1, keepdims=True) >= self.alarm

    def reconnection(self, rows: Floats) -> Floats:
        off = np.where(self.of(rows, "topo_vect") < 0, 1.0, 0.0) @ self.line_ends.T > 0
        ready = np.where(off & (self.of(rows, "time_before_cooldown_line") <= 0), 1.0, 0.0)
        ends: Floats = np.where(np.cumsum(ready, axis=1) <= 1, ready, 0.0) @ self.line_ends
        return ends

    def __call__(self, choices: Floats, rows: Floats, features: Floats) -> Floats:
        chosen = np.where(abs(choices - np.arange(len(self.actions))) < 0.5, 1.0, 0.0)
        cooling = self.of(rows, "time_before_cooldown_sub") @ self.substations
        switched = np.where(
            (cooling <= 0) & (self.of(rows, "topo_vect") > 0), chosen @ self.actions, 0.0
        )
        acts = self.is_alarmed(rows) & (switched.max(axis=1, keepdims=True) > 0)
        return np.where(acts, switched, self.reconnection(rows))


class Safest(_Grid):
    """From each action's expected loading to the number of the lowest that is allowed now.

    `places` has a row for each substation, with 1 for the actions that switch it.
    """

    def __init__(self, sizes: list[int], places: Any, allowed: Any) -> None:
        super().__init__(sizes)
        self.places, self.barred = places.astype(np.float64), 1.0 - allowed

    def __call__(self, loadings: Floats, rows: Floats, features: Floats) -> Floats:
        barred = self.of(rows, "time_before_cooldown_sub") @ self.places + self.barred
        best = np.argmin(np.where(barred > 0, np.inf, loadings), axis=1, keepdims=True)
        result: Floats = best.astype(np.float64)
        return result
