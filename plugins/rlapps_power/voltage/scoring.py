"""Scoring a voltage policy on held-out weeks."""

from dataclasses import dataclass, replace

import numpy as np

from rlapps.api import Floats, Integers, Policy, Problem, play
from rlapps.api.scoring import VALIDATION, Measurement, Sample, ratio_samples
from rlapps_power.series.periods import Periods, Stretch
from rlapps_power.shares import share_measurement
from rlapps_power.voltage.simulator import World, simulator


def weeks_of(stretches: list[Stretch]) -> Integers:
    return np.array([week for stretch in stretches for week in stretch.weeks()])


@dataclass(frozen=True, eq=False)
class Judge:
    problem: Problem
    world: World
    periods: Periods

    def playing(self, episodes: Integers) -> Problem:
        """The problem in which a seed is the number of one of these."""
        numbered = simulator(self.world._replace(episodes=episodes, numbered=True))
        return replace(self.problem, make_env=numbered, max_steps=int(np.diff(episodes).max()))

    def totals(self, policy: Policy, episodes: Integers) -> dict[str, Floats]:
        seeds = np.arange(len(episodes), dtype=np.uint64)
        played = play(self.playing(episodes), policy, seeds)
        lost = played.measures["losses_mwh"] + played.measures["curtailed_mwh"]
        return played.measures | {"energy_lost_mwh": lost, "training_cost": -played.returns}

    def __call__(self, policy: Policy, sample: Sample) -> Measurement:
        periods = self.periods
        weeks = weeks_of(periods.validation if sample.stream == VALIDATION else periods.test)
        totals = self.totals(policy, weeks)
        shares = ratio_samples(totals.pop("within_limits"), np.diff(weeks)[:, 0].astype(float))
        sums = {name: float(weekly.sum()) for name, weekly in totals.items()}
        available = sums.pop("generated_mwh") + sums["curtailed_mwh"]
        sums["curtailed_share"] = sums["curtailed_mwh"] / available if available else 0.0
        return share_measurement(shares, sums)
