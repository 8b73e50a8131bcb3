"""Queues over a test episode, and the phases that a policy shows."""

import numpy as np
from matplotlib.figure import Figure

from rlapps.api import Floats, Policy, Problem, seeds
from rlapps.api.scoring import Sample, steps_of
from rlapps_networks.traffic import SIGNALS
from rlapps_networks.traffic.layout import GREEN, PHASE
from rlapps_networks.traffic.roads import Roads

_SHOWN_S = 300
_POINTS = 60


def _trace(problem: Problem, policy: Policy, sample: Sample) -> Floats:
    """By second: the time lost, and the first signal's phase and green timer."""
    steps = steps_of(problem, policy, seeds(1, sample.stream, sample.seed))
    return np.array([[-s.env.frame.rewards[0], *s.observations[0, [PHASE, GREEN]]] for s in steps])


def queues_picture(problem: Problem, policy: Policy, fixed: Policy, sample: Sample) -> Figure:
    roads: Roads = problem.offers[SIGNALS]
    figure, signal = Figure(figsize=(8, 5.5), layout="constrained"), roads.signals[0]
    queues, phases = figure.subplots(2, height_ratios=(3, 2))
    seconds = np.arange(problem.max_steps)
    middle = seconds[len(seconds) // 2 :][:_SHOWN_S]
    for name, shown, colour, shift in (
        ("fixed-time", fixed, "0.6", 0.18),
        ("policy", policy, "C0", -0.18),
    ):
        lost, phase, green_s = _trace(problem, shown, sample).T
        spans = np.array_split(seconds, min(_POINTS, len(seconds)))
        minutes, means = [span.mean() / 60 for span in spans], [lost[span].mean() for span in spans]
        queues.plot(minutes, means, color=colour, label=name)
        lit = middle[green_s[middle] > 0]
        phases.barh(phase[lit] + shift, 1, 0.34, lit, color=colour, antialiased=False)
    queues.set(title="A test episode", xlabel="minute", ylabel="vehicles held up", ylim=(0, None))
    queues.legend()
    queues.grid(alpha=0.25)
    labels = [phase.name or f"phase {number}" for number, phase in enumerate(signal.phases)]
    phases.set_yticks(range(len(labels)), labels, parse_math=False)
    phases.set_title(f"Greens at {signal.name}", parse_math=False)
    phases.set_xlabel("second")
    phases.invert_yaxis()
    return figure
