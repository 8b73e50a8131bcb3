"""A policy's front, beside those of its baselines."""

from itertools import combinations, cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlapps.evaluation.plots import plain_text
from rlapps.evaluation.scores import Evaluation
from rlapps.stats.hypervolume import undominated
from rlapps.tasks.scoring import Front

_MOST_DRAWN, _MOST_NUMBERED = 6, 24


def _shade(axes: Axes, front: Front) -> None:
    """What two objectives' hypervolume measures, and the number that asks for each point."""
    inside = np.maximum(front.points, front.reference)
    (left, floor), (xs, ys) = front.reference, inside[undominated(inside)].T
    limits = axes.get_xlim(), axes.get_ylim()
    axes.fill_between([left, *xs], [ys[0], *ys], floor, step="pre", color="C0", alpha=0.12, lw=0)
    axes.set(xlim=limits[0], ylim=limits[1])  # A far reference would squeeze the points.
    for place, point in enumerate(front.points if len(front.points) <= _MOST_NUMBERED else ()):
        axes.annotate(str(place), point, (7, 4), textcoords="offset points", c="C0", size="small")


def front_picture(evaluation: Evaluation, agent: str) -> Figure:
    """With over two objectives, each pair has a panel."""
    ours = evaluation.measured.front
    assert ours is not None
    fronts = {name: rival.front for name, rival in evaluation.rivals.items() if rival.front}
    side = min(len(ours.objectives), _MOST_DRAWN) - 1
    figure = Figure(figsize=(6 + 1.8 * side, 4 + 1.7 * side), layout="constrained")
    for x, y in combinations(range(side + 1), 2):
        axes = figure.add_subplot(side, side, (y - 1) * side + x + 1)
        label = f"{agent}: {ours.hypervolume.mean:,.5g}"
        axes.plot(*ours.points[:, [x, y]].T, "o", ms=5, label=plain_text(label), zorder=3)
        for (name, front), marker in zip(fronts.items(), cycle("s^Dvp"), strict=False):
            label = plain_text(f"{name}: {front.hypervolume.mean:,.5g}")
            axes.plot(*front.points[:, [x, y]].T, marker, ms=9, mfc="none", label=label)
        axes.set_xlabel(plain_text(ours.objectives[x]) if y == side else "")
        axes.set_ylabel(plain_text(ours.objectives[y]) if x == 0 else "")
        axes.grid(alpha=0.25)
    if side == 1:
        _shade(axes, ours)
        axes.legend(title="hypervolume")
    else:
        figure.legend(*axes.get_legend_handles_labels(), title="hypervolume", loc=(0.68, 0.8))
    test = (
        "one scenario" if evaluation.one_scenario else f"held-out {evaluation.task.score.sample}s"
    )
    figure.suptitle(plain_text(f"{evaluation.task.id}, on {test}"))
    figure.supxlabel(plain_text(ours.in_words()), fontsize="small", wrap=True)
    return figure
