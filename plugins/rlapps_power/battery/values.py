"""Learning what stored energy is worth, by fitted value iteration on the recorded series.

Nothing that a battery does changes prices, load or sun. So each recorded step teaches every level
of charge and every action at once, with no exploring. As in least-squares Monte Carlo (Longstaff
and Schwartz, 2001), targets are what the policy's own later decisions earn, never hindsight's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from pydantic import Field

from rlapps.api import Booleans, Box, Floats, Job, Policy, Progress, Settings, kernel, stage
from rlapps.api.agents import Learner, State
from rlapps.api.kernels import array_kernel, compiled
from rlapps.api.policies import ContinuousHead, Stage, assemble
from rlapps_power.battery.dispatch import BUY, EXCESS, LIMIT, NET, SELL, WEAR, within_reason
from rlapps_power.battery.physics import Battery, Site, cost, feasible, power_for, stored_by
from rlapps_power.battery.timeline import MONTHS, Plant, Timeline
from rlapps_power.regression import Regression, Widths

for _formula in (stored_by, power_for, feasible, cost):
    kernel(_formula)

TRAIT = "a battery's history"
_MOST_ROWS = 250_000
_ROUND_ROWS = 6144
_WINDOW_DAYS = 2


class Features(Protocol):
    def __call__(self, rows: Floats) -> Floats: ...

    def scale(self, rows: Floats) -> Floats:
        """The price that is 1 in the features."""


@dataclass(frozen=True, eq=False)
class History:
    plant: Plant
    timeline: Timeline
    stage: Stage
    features: Features
    vary: Callable[[Timeline, np.random.Generator], Timeline]  # Another that could have been.


class ValueSettings(Settings):
    inherited: ClassVar[tuple[str, ...]] = ("net_arch", "levels")

    net_arch: Widths = (64, 64)
    levels: int | None = Field(
        None, ge=1, le=256, description="Slices of the capacity; by default a step's worth, 8 to 32"
    )
    learning_rate: float = Field(2e-3, gt=0, le=1, description="Adam's step size")
    weight_decay: float = Field(1.0, ge=0, le=10, description="As in AdamW")
    td_lambda: float = Field(0.8, ge=0, le=1, description="Lambda of the targets, for an hour")
    variations: int = Field(
        15, ge=0, le=1000, description="Rescaled copies of a short series to learn from as well"
    )


@kernel
def _worth(values: Floats, charge: float, width: float) -> float:
    place = min(max(charge / width, 0.0), len(values) - 1 - 1e-9)
    below = int(place)
    return float(values[below] + (place - below) * (values[below + 1] - values[below]))


@kernel
def _best_power(battery: Battery, site: Site, values: Floats, charge: float) -> float:
    """As `Dispatch` chooses."""
    width = battery.capacity / (len(values) - 1)
    fixed = (0.0, battery.power, site.net, site.net - site.limit, -battery.power)
    best, least = 0.0, np.inf
    for option in range(len(fixed) + len(values)):
        level = option - len(fixed)
        wanted = fixed[option] if level < 0 else power_for(battery, level * width - charge)
        if level < 0 or abs(wanted) < battery.power:
            power = feasible(battery, charge, wanted)
            after = charge + stored_by(battery, power)
            total = cost(battery, site, power) - _worth(values, after, width)
            if total < least:
                best, least = power, total
    return best


@array_kernel
def targets_of(
    battery: Battery, rows: Floats, scales: Floats, ends: Booleans, premiums: Floats, blend: float
) -> Floats:
    """Lambda-returns, as premiums, going back through rows of features. `ends` cut the rows."""
    count, width = premiums.shape[1], battery.capacity / premiums.shape[1]
    targets = np.empty(premiums.shape)
    believed, mixed, earned = np.zeros(count + 1), np.zeros(count + 1), np.zeros(count + 1)
    for t in range(len(rows) - 1, -1, -1):
        row = rows[t]
        site = Site(row[BUY], row[SELL], row[WEAR], row[NET], row[LIMIT], row[EXCESS])
        for k in range(count):
            believed[k + 1] = believed[k] + (premiums[t, k] + site.buy) * width
            slope = (earned[k + 1] - earned[k]) / scales[t] / width
            targets[t, k] = np.nan if ends[t] else slope - site.buy
        for k in range(count + 1):
            gap = 0.0 if ends[t] else (earned[k] - earned[0]) / scales[t] - believed[k]
            mixed[k] = believed[k] + blend * gap
        for k in range(count + 1):
            power = _best_power(battery, site, believed, k * width)
            later = _worth(mixed, k * width + stored_by(battery, power), width)
            earned[k] = (later - cost(battery, site, power)) * scales[t]
    return targets


def _tabulated(
    history: History, timelines: Sequence[Timeline], features_for: Callable[[], Features]
) -> tuple[Floats, Floats, Booleans]:
    """The features of every step, their scales, and where a stretch or its terms end."""
    rows: list[Floats] = []
    scales, ends = [], []
    for timeline in timelines:
        steps, first, lasts = timeline.steps, len(rows), [*timeline.stretches[:, 1] - 1]
        for part in np.array_split(steps, len(steps) // 512 + 1):
            observed, features = timeline.observed(history.plant, part), features_for()
            rows.append(features(observed).astype(np.float32))
            scales.append(features.scale(observed)[:, 0])
            lasts += [part[-1]] * (features is not history.features)
        rows[first:] = [table := np.vstack(rows[first:])]
        if history.plant.peak_charge:
            # The peak so far depends on the policy. The month's highest limit stands for it.
            turns = np.flatnonzero(np.diff(timeline.rows[MONTHS, steps])) + 1
            for month in np.split(table[:, LIMIT], turns):
                month[:] = np.maximum.accumulate(month)
        ends.append(np.isin(steps, lasts))
    return np.vstack(rows), np.concatenate(scales), np.concatenate(ends)


class StorageValues(Learner):
    def __init__(self, job: Job, settings: ValueSettings) -> None:
        self.job, self.settings, self.steps = job, settings, np.zeros(1, np.int64)
        self.history: History = job.problem.offers[TRAIT]
        timeline, rng = self.history.timeline, np.random.default_rng(job.rng(1))
        battery = self.history.plant.battery
        steps_to_fill = round(battery.capacity / battery.power / battery.step_hours)
        self.levels = settings.levels or min(max(steps_to_fill, 8), 32)
        copies = min(settings.variations, _MOST_ROWS // len(timeline.steps) - 1)
        timelines = [timeline, *(self.history.vary(timeline, rng) for _ in range(copies))]
        self.rows, self.scales, self.ends = _tabulated(
            self.history, timelines, lambda: self.features_for(rng)
        )
        self.network = Regression(self.rows.shape[1], settings.net_arch, self.levels, job.rng(2))
        self.network.standardise_by(self.rows[:: len(self.rows) // 50_000 + 1], least_spread=0.25)

    def features_for(self, rng: np.random.Generator) -> Features:
        """For the next few hundred steps of the series."""
        return self.history.features

    def start_from(self, policy: Policy) -> None:
        self.network.start_from(policy)

    def _round(self, rng: np.random.Generator) -> float:
        settings, battery, network = self.settings, self.history.plant.battery, self.network
        window = _WINDOW_DAYS * battery.steps_a_day
        starts = rng.integers(len(self.rows), size=(_ROUND_ROWS // window, 1))
        chosen = ((starts + np.arange(window)) % len(self.rows)).ravel()
        rows, ends = self.rows[chosen].astype(np.float64), self.ends[chosen]
        ends[window - 1 :: window] = True
        inputs, blend = network.inputs(rows), settings.td_lambda**battery.step_hours
        premiums = within_reason(network.predict(inputs), rows)
        targets = compiled(targets_of)(
            battery.per_unit(), rows, self.scales[chosen], ends, premiums, blend
        )
        order = rng.permutation(len(chosen))
        self.steps += len(chosen)
        # Targets follow the average, so it starts short and grows with the run.
        span = 10 + self.steps[0] / 128 / 20
        return network.fit(
            inputs[order], targets[order], settings.learning_rate, settings.weight_decay, span
        )

    def advance(self, steps: int) -> Progress:
        goal, metrics = self.steps[0] + steps, {}
        while self.steps[0] < goal:
            metrics["error"] = self._round(np.random.default_rng([*self.job.rng(), *self.steps]))
        return Progress(int(self.steps[0]), metrics)

    def policy(self) -> Policy:
        levels, battery = self.levels, list(self.history.plant.battery)
        return assemble(
            self.job.problem,
            self.network.stages(),
            ContinuousHead(noise=(0.1,) * levels),
            before=[self.history.stage],
            choices=Box(shape=(levels,)),
            after=[stage("power-dispatch", battery=battery, levels=levels)],
        )

    def state(self) -> State:
        return {"steps": self.steps} | self.network.state()
