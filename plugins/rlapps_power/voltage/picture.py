"""A held-out week of voltages, power and tap position."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlapps.api import Floats, Policy, Problem
from rlapps.api.scoring import steps_of
from rlapps_power.series.axis import label_days, typical_week
from rlapps_power.voltage.baselines import none
from rlapps_power.voltage.scoring import Judge, weeks_of
from rlapps_power.voltage.simulator import World, readings_after


def _readings(problem: Problem, world: World, policy: Policy, first: int) -> Floats:
    steps = steps_of(problem, policy, np.zeros(1, np.uint64))
    return np.array(
        [readings_after(world, first + s.number, s.decisions.actions[0]) for s in steps]
    )


def week_picture(judge: Judge, policy: Policy) -> Figure:
    world, weeks, idle = judge.world, weeks_of(judge.periods.test), none(judge.problem)
    week, series = typical_week(judge.periods.test, judge.totals(idle, weeks)["within_limits"])
    problem, buses, count = judge.playing(weeks[[week]]), len(world.watched), len(world.ratings)
    ours, theirs = (_readings(problem, world, p, weeks[week, 0]) for p in (policy, idle))
    figure = Figure(figsize=(10, 7), layout="constrained")
    voltage, power, tap = axes = figure.subplots(3, sharex=True, height_ratios=(3, 2, 1))
    for rows, colour, label in ((theirs, "0.8", "no control"), (ours, "C0", "policy")):
        low, high = rows[:, :buses].min(axis=1), rows[:, :buses].max(axis=1)
        voltage.fill_between(np.arange(len(rows)), low, high, color=colour, alpha=0.7, label=label)
    voltage.hlines([world.lowest_pu, world.highest_pu], 0, len(ours), "C3", "--", label="limits")
    voltage.set_ylabel("range of voltages (pu)")
    available, active, reactive = (
        ours[:, buses:][:, : 3 * count].reshape(-1, 3, count).sum(axis=2).T
    )
    power.plot(active, color="C2", label="generated (MW)")
    power.plot(available - active, color="C3", label="curtailed (MW)")
    power.plot(reactive, color="C4", label="reactive (Mvar)")
    tap.stairs(ours[:, buses + 3 * count], baseline=None, color="black", label="tap position")
    tap.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.suptitle("A typical held-out week")
    label_days(axes, series)
    return figure
