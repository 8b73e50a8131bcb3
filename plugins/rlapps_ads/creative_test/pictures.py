"""Where a policy sent the traffic in one test."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rlapps.api import Floats, Policy, Problem
from rlapps.api.scoring import steps_of


def traffic_picture(problem: Problem, policy: Policy, rates: Floats) -> Figure:
    """`rates` are those of the problem's first test."""
    rates = rates[np.isfinite(rates)]
    shown, shares = [], []
    for step in steps_of(problem, policy, np.zeros(1, np.uint64)):
        shown.append(step.observations[0, : len(rates)].sum())
        shares.append(step.decisions.actions[0, : len(rates)])
    order = np.argsort(-rates)
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    labels = [f"{rate:.2%}" for rate in rates[order]]
    axes.stackplot(shown, np.array(shares).T[order], labels=labels, step="post")
    axes.set(title="A held-out test", xlabel="impressions so far", ylabel="share of the next batch")
    axes.margins(0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(title="click rate", loc="outside right center", reverse=True)
    return figure
