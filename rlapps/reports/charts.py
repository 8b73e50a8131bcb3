"""Where things go in a report's charts, in percent of the frame, so that they fit any width."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlapps.evaluation.across_seeds import curve_with_band
from rlapps.reports.subjects import Curve
from rlapps.spaces import Floats

_MOST_POINTS = 60


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> Self:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        margin = 0.06 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        return cls(low - margin, high + margin)

    def at(self, value: float) -> float:
        return round(float(np.clip(100 * (value - self.low) / (self.high - self.low), 0, 100)), 2)

    @property
    def ticks(self) -> list[float]:
        round_values = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        return [float(value) for value in round_values if self.low <= value <= self.high]


class Line(NamedTuple):
    label: str
    colour: int
    seeds: int
    points: str
    band: str


class Level(NamedTuple):
    """A baseline's score."""

    label: str
    value: float
    height: float | None  # None if it is off the scale.


class Chart(NamedTuple):
    unit: str
    lines: list[Line]
    levels: list[Level]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]


class Curves(NamedTuple):
    label: str
    colour: int
    by_seed: Sequence[Curve]


def _on_one_grid(by_seed: Sequence[Curve]) -> tuple[Floats, Floats] | None:
    """A seed that stopped early, with nothing left to learn, keeps its last score."""
    known = [[point for point in curve if abs(point[1]) < 1e300] for curve in by_seed]
    tables = [np.array(curve, float).T for curve in known if curve]
    steps = np.unique(np.concatenate([table[0] for table in tables])) if tables else np.zeros(0)
    if len(steps) > _MOST_POINTS:
        steps = np.linspace(steps[0], steps[-1], _MOST_POINTS)
    if len(steps) < 2:
        return None
    return steps, np.array([np.interp(steps, *table) for table in tables])


def learning_chart(
    unit: str, curves: Sequence[Curves], baselines: Mapping[str, float]
) -> Chart | None:
    grids = [(each, grid) for each in curves if (grid := _on_one_grid(each.by_seed))]
    if not grids:
        return None
    bands = [curve_with_band(scores) for _, (_, scores) in grids]
    drawn = np.concatenate([band.ravel() for band in bands]).tolist()
    # A baseline far away would flatten the curves, so it stays in the legend alone.
    reach = 2 * max(max(drawn) - min(drawn), 0.1 * abs(max(drawn)))
    near = {k: v for k, v in baselines.items() if min(drawn) - reach <= v <= max(drawn) + reach}
    x = Scale(0, max(steps[-1] for _, (steps, _) in grids))
    y = Scale.around([*drawn, *near.values()])

    def path(steps: Floats, scores: Floats) -> str:
        return " ".join(
            f"{x.at(s)},{100 - y.at(v):.2f}" for s, v in zip(steps, scores, strict=True)
        )

    lines = []
    for (each, (steps, scores)), (middle, low, high) in zip(grids, bands, strict=True):
        band = f"{path(steps, low)} {path(steps[::-1], high[::-1])}" * (len(scores) > 1)
        lines.append(Line(each.label, each.colour, len(scores), path(steps, middle), band))
    return Chart(
        unit,
        lines,
        [Level(k, v, y.at(v) if k in near else None) for k, v in baselines.items()],
        [(x.at(tick), EngFormatter(sep="")(tick)) for tick in x.ticks if tick == int(tick)],
        [(y.at(tick), f"{tick + 0.0:,.10g}") for tick in y.ticks],
    )
