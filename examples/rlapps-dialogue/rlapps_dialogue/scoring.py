"""Success and turns on simulated calls, as numbers and as a picture."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rlapps.api import Policy, play, seeds
from rlapps.api.scoring import VALIDATION, Measurement, Sample, measurement
from rlapps_dialogue.rules import Desk

# A call's reward varies so much that on the usual few, luck would choose the checkpoint.
_MORE_TO_VALIDATE = 8
_MOST_PICTURED = 10_000


def judge(desk: Desk, policy: Policy, sample: Sample) -> Measurement:
    count = sample.episodes * (_MORE_TO_VALIDATE if sample.stream == VALIDATION else 1)
    calls = play(desk.problem, policy, seeds(count, sample.stream, sample.seed))
    metrics = {name: totals.mean() for name, totals in calls.measures.items()}
    return measurement(calls.returns, metrics | {"turns": calls.lengths.mean()})


def pictures(desk: Desk, policy: Policy, sample: Sample) -> dict[str, Figure]:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes, turns = figure.subplots(), np.arange(desk.problem.max_steps + 1)
    callers = seeds(min(sample.episodes, _MOST_PICTURED), sample.stream, sample.seed)
    for name, speaker in {"policy": policy, "tuned-rules": desk.rules(desk.tuned)}.items():
        calls = play(desk.problem, speaker, callers)
        booked = np.bincount(calls.lengths.astype(int), calls.measures["success"], len(turns))
        axes.step(turns, booked.cumsum() / len(callers), where="post", label=name)
    axes.set(title="Test calls", xlabel="turns", ylabel="booked so far", ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right")
    return {"bookings": figure}
