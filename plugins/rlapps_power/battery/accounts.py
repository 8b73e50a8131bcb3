"""Running a battery through a timeline without a break, and adding up each week."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlapps.api import Box, Floats, Integers, Policy, Problem, stage
from rlapps_power.battery.optimum import best_schedule
from rlapps_power.battery.physics import CHARGE
from rlapps_power.battery.simulator import MEASURES, peak_column, simulator
from rlapps_power.battery.timeline import MONTHS, Plant, Timeline

_PARALLEL_PASSES = 8
_TUNING_STEPS = 9000

# From observations, their steps and the controller's memory, to powers and its new memory.
Controller = Callable[[Floats, Integers, Floats | None], tuple[Floats, Floats | None]]


class Accounts(NamedTuple):
    bill: Floats  # These three by week.
    wear: Floats
    cycles: Floats
    power: Floats  # These two by step of the timeline.
    charge: Floats


def battery_problem(plant: Plant, timeline: Timeline, openings: Floats | None = None) -> Problem:
    top, unit = plant.battery.power, "kW" if plant.energy_unit == 1 else "MW"
    return Problem(
        plant.observations,
        Box(shape=(), low=(-top,), high=(top,), names=("discharge",), units=(unit,)),
        simulator(plant, timeline, openings),
        max_steps=7 * plant.battery.steps_a_day,
        measures=MEASURES,
        guards=(stage("power-battery-limit", battery=list(plant.battery)),),
    )


def _run(
    plant: Plant,
    timeline: Timeline,
    control: Controller,
    memory: Floats | None,
    joined: bool = True,
) -> Accounts:
    """Weeks run side by side and, if `joined`, again until each opens as the last one closed.

    That equals one long run. It is quick, since a week that runs again soon rejoins its old
    course: a battery forgets its start by becoming full or empty.
    """
    firsts, lasts = timeline.weeks.T
    follows = np.flatnonzero((firsts[1:] == lasts[:-1]) & joined) + 1
    carried = [CHARGE, peak_column(plant)]  # The charge twice, where the peak does not count.
    openings, closings = np.zeros((2, len(firsts), 2))
    course = np.full((timeline.rows.shape[1], 2), np.nan)
    powers, measures = np.zeros(len(course)), np.zeros((len(course), len(MEASURES)))
    problem, weeks, passes = battery_problem(plant, timeline, openings), np.arange(len(firsts)), 0
    while len(weeks):
        env, steps, live = problem.env(len(weeks)), firsts[weeks], np.ones(len(weeks), bool)
        frame = env.reset(weeks.astype(np.uint64))
        states = None if memory is None else np.tile(memory, (len(weeks), 1))
        while live.any():
            actions, states = control(frame.observations, steps, states)
            course[steps[live]] = frame.observations[:, carried][live]
            env.step(actions, live)
            powers[steps[live]], measures[steps[live]] = actions[live, 0], frame.measures[live]
            ended, steps = live & frame.terminated, steps + live
            closings[weeks[ended]] = frame.final_observations[:, carried][ended]
            rejoined = (course[steps] == frame.observations[:, carried]).all(axis=1)
            live &= ~(ended | (rejoined & (memory is None)))
        weeks = follows[abs(openings[follows] - closings[follows - 1]).max(axis=1) > 1e-12]
        passes += 1
        if passes >= _PARALLEL_PASSES:  # This policy does not forget, so go in order.
            weeks = weeks[:1]
        openings[weeks] = closings[weeks - 1]
    totals = np.array([measures[first:last].sum(axis=0) for first, last in timeline.weeks])
    return Accounts(totals[:, 0], totals[:, 1], totals[:, 2], powers, course[:, 0])


def run_policy(plant: Plant, timeline: Timeline, policy: Policy, joined: bool = True) -> Accounts:
    """A policy with memory starts each week afresh."""

    def control(rows: Floats, _: Integers, states: Floats | None) -> tuple[Floats, Floats | None]:
        decided = policy.decide(rows, None, states, None)
        return decided.actions, decided.states

    return _run(plant, timeline, control, policy.initial_states(1), joined)


def cheapest(plant: Plant, timeline: Timeline, policies: Iterable[Policy]) -> int:
    """Which costs least on weeks from all over the timeline, each with its part of a peak."""
    every = -(-len(timeline.steps) // _TUNING_STEPS)
    sample = timeline._replace(weeks=timeline.weeks[::every])
    weekly = replace(plant, peak_charge=plant.peak_charge * 7 / 30)
    runs = (run_policy(weekly, sample, policy, joined=False) for policy in policies)
    return int(np.argmin([(run.bill + run.wear).sum() for run in runs]))


def run_schedule(plant: Plant, timeline: Timeline, power: Floats) -> Accounts:
    return _run(plant, timeline, lambda rows, steps, _: (power[steps, None], None), None)


def hindsight_schedule(plant: Plant, timeline: Timeline) -> Floats:
    power = np.zeros(timeline.rows.shape[1])
    for first, last in timeline.stretches:
        site = timeline.site(plant, slice(first, last))
        if plant.peak_charge:
            from rlapps_power.battery.peaks import with_best_peaks

            months = timeline.rows[MONTHS, first:last].astype(np.int64)
            site = with_best_peaks(plant.battery, site, months, plant.peak_charge)
        power[first:last] = best_schedule(plant.battery, site)[0]
    return power


class HeldOut(NamedTuple):
    timeline: Timeline
    idle: Accounts
    best: Accounts

    def gain(self, accounts: Accounts) -> Floats:
        """Each week's, over having no battery."""
        return self.idle.bill - accounts.bill - accounts.wear
