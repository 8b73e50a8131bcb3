"""The pictures that a run records."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import EngFormatter

from rlapps.envs.spec import EnvSpec
from rlapps.evaluation import exact
from rlapps.evaluation.scores import Evaluation
from rlapps.output import number
from rlapps.policy.runtime import Policy
from rlapps.tasks.presentation import Grid

_MOST_ARROWS = 4000


def plain_text(text: str) -> str:
    return text.replace("$", r"\$")  # Between two of them, matplotlib would read mathematics.


def learning_curve(
    curve: Sequence[Mapping[str, float]], evaluation: Evaluation, agent: str, unit: str, kept: int
) -> Figure:
    task, figure = evaluation.task, Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    steps, scores = ([point[key] for point in curve] for key in ("steps", "validation"))
    axes.plot(steps, scores, marker=".", label=f"{agent}, on validation", zorder=3)
    axes.plot([kept], [evaluation.measured.score.mean], "k*", ms=12, label="kept policy", zorder=4)
    # A baseline far behind would flatten the curve, so it stays in the legend alone.
    shown = [*scores, evaluation.measured.score.mean]
    reach = 5 * max(np.ptp(shown), abs(np.mean(shown)), 1)
    for colour, (name, rival) in enumerate(evaluation.rivals.items(), 1):
        mean = rival.score.mean
        near = (np.median(shown) - mean) * (1 if task.score.higher_is_better else -1) <= reach
        if near and colour == 1:  # Beside the main one, the small differences are what matters.
            reach = min(reach, 5 * np.ptp([*shown, mean]))
        label = plain_text(f"{name}: {number(mean)}" + ("" if near else " (off the scale)"))
        axes.axhline(mean if near else np.nan, color=f"C{colour}", linestyle="--", label=label)
    axes.set(title=plain_text(task.id), xlabel=unit, ylabel=plain_text(task.score.heading))
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    axes.legend()
    if task.notice:
        figure.supxlabel(plain_text(task.notice), fontsize="small")
    return figure


def curve_as_html(curve: Sequence[Mapping[str, float]], evaluation: Evaluation, agent: str) -> str:
    kept = next((point["steps"] for point in curve if point.get("kept")), curve[-1]["steps"])
    learning_curve(curve, evaluation, agent, "steps", int(kept)).savefig(
        png := io.BytesIO(), dpi=80
    )
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'<img alt="The learning curve" src="{source}">'


def grid_picture(problem: EnvSpec, grid: Grid, policy: Policy, title: str) -> Figure | None:
    """What the policy earns from each cell, and its likeliest move there, if that is known."""
    if (chain := exact.chain_of(problem, policy)) is None:
        return None
    height, width = grid.states.shape
    figure = Figure(figsize=(9, np.clip(7.5 * height / width + 1, 2.5, 10)), layout="compressed")
    axes = figure.subplots()
    over = np.isin(grid.states, [state for state, mark in grid.marks.items() if mark in "CGH"])
    values = np.where(
        (grid.states < 0) | over, np.nan, exact.state_values(problem, chain)[grid.states]
    )
    axes.imshow(grid.states < 0, cmap="Greys", vmin=-0.1, vmax=1.3, interpolation="nearest")
    # A few cells in which the policy is stuck would use up the whole colour scale.
    lowest, usual, highest = np.nanpercentile(values, [0, 25, 100])
    floor = max(lowest, usual - 2 * (highest - usual)) if highest > usual else lowest
    image = axes.imshow(values, cmap="viridis", vmin=floor, interpolation="nearest", alpha=0.75)
    extend = "min" if floor > lowest else "neither"
    figure.colorbar(image, label="expected return of the policy", extend=extend)
    if grid.states.size <= _MOST_ARROWS:
        rows, columns = np.nonzero(~np.isnan(values))
        moves = np.array(grid.moves)[chain.likeliest[grid.states[rows, columns]]]
        style: dict[str, Any] = dict.fromkeys(("angles", "scale_units", "units"), "xy")
        arrows = columns, rows, moves[:, 1], moves[:, 0]
        axes.quiver(*arrows, pivot="mid", scale=1.9, width=0.06, **style)
        for row, column in np.argwhere(np.isin(grid.states, list(grid.marks))):
            mark, size = grid.marks[grid.states[row, column]], min(14, 330 / max(height, width))
            aside = 0 if over[row, column] else 0.28
            place: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold", "size": size}
            halo = [withStroke(linewidth=size / 5, foreground="white")]
            axes.text(column - aside, row - aside, mark, c="crimson", path_effects=halo, **place)
    axes.set(title=plain_text(title), xticks=[], yticks=[])
    return figure
