"""Scoring a battery policy on held-out weeks, as a share of what hindsight gains."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from rlapps.api import Floats, Policy, UserError
from rlapps.api.scoring import VALIDATION, Estimate, Measurement, Sample, measurement, ratio_samples
from rlapps_power.battery.accounts import (
    Accounts,
    HeldOut,
    hindsight_schedule,
    run_policy,
    run_schedule,
)
from rlapps_power.battery.timeline import Plant, timeline_of
from rlapps_power.series.periods import Periods

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERFECT = "perfect-foresight"
_FRONT_WEEKS = 20


@dataclass(frozen=True, eq=False)
class Judge:
    plant: Plant
    periods: Periods
    metrics: Callable[[HeldOut, Accounts], dict[str, Floats]]  # By week.
    private: bool = False  # Whether the series is a user's own home's.
    _held_out: dict[tuple[str, bool], HeldOut] = field(default_factory=dict)

    def held_out(self, sample: Sample, front: bool = False) -> HeldOut:
        """A `front` is played many times over, so it is validated on fewer weeks.

        Weeks that share a month's peak cannot be played apart.
        """
        name = "validation" if sample.stream == VALIDATION else "test"
        fewer = front and sample.stream == VALIDATION and not self.plant.peak_charge
        if (name, fewer) not in self._held_out:
            plant, timeline = self.plant, timeline_of(getattr(self.periods, name), self.plant)
            if fewer:
                every = -(-len(timeline.weeks) // _FRONT_WEEKS)
                timeline = timeline._replace(weeks=np.ascontiguousarray(timeline.weeks[::every]))
            schedules = np.zeros(timeline.rows.shape[1]), hindsight_schedule(plant, timeline)
            held = HeldOut(timeline, *(run_schedule(plant, timeline, s) for s in schedules))
            if not held.gain(held.best).sum() > 1e-9 * abs(held.idle.bill).sum():
                raise UserError(
                    f"Even with perfect foresight, this battery gains nothing in the {name} "
                    "period. Check the units of the prices, the wear and the efficiency."
                )
            self._held_out[name, fewer] = held
        return self._held_out[name, fewer]

    def measured(self, held: HeldOut, accounts: Accounts) -> Measurement:
        shares = ratio_samples(held.gain(accounts), held.gain(held.best))
        battery = self.plant.battery
        delivered = accounts.cycles * battery.efficiency * battery.capacity
        outcomes = np.column_stack([held.idle.bill - accounts.bill, -delivered])
        totals = {name: weekly.sum() for name, weekly in self.metrics(held, accounts).items()}
        return replace(measurement(shares, totals), outcomes=outcomes)

    def __call__(self, policy: Policy, sample: Sample) -> Measurement:
        held = self.held_out(sample, front=policy.manifest.trade_off is not None)
        return self.measured(held, run_policy(self.plant, held.timeline, policy))

    def hindsight(self, sample: Sample) -> dict[str, Measurement]:
        held = self.held_out(sample)
        exact = self.measured(held, held.best)
        # Its share is 1 by definition, and no count of wins.
        return {PERFECT: Measurement(Estimate(1.0, 1.0, 1.0), exact.metrics, exact.samples)}

    def pictures(self, policy: Policy, sample: Sample) -> dict[str, "Figure"]:
        from rlapps_power.battery.picture import week_picture

        held = self.held_out(sample)
        accounts = run_policy(self.plant, held.timeline, policy)
        return {"week": week_picture(self.plant, self.periods.test, held, accounts, self.private)}
