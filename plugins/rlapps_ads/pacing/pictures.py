"""A policy's bids and spending over a few days."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rlapps.api import Policy, Problem, seeds
from rlapps.api.scoring import Sample, steps_of
from rlapps_ads.pacing.operations import BUDGET, HOUR, LEFT


def days_picture(problem: Problem, policy: Policy, sample: Sample) -> Figure:
    steps = list(steps_of(problem, policy, seeds(4, sample.stream, sample.seed)))
    seen = np.array([step.observations for step in steps])
    figure = Figure(figsize=(8, 5), layout="constrained")
    bids, spending = figure.subplots(2, sharex=True)
    bids.step(seen[..., HOUR], [step.decisions.actions[:, 0] for step in steps], where="post")
    bids.set(title="Four test days", ylabel="bid per click")
    spending.plot(seen[..., HOUR], 1 - seen[..., LEFT] / seen[..., BUDGET])
    spending.set(xlabel="hour", ylabel="budget spent", xlim=(0, 24), xticks=range(0, 25, 3))
    spending.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (bids, spending):
        axes.grid(alpha=0.25)
    return figure
