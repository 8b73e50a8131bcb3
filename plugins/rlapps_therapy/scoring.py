"""Playing a policy on simulated patients, and drawing how they fared."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Floats, Policy, Problem, seeds
from rlapps.api.scoring import Sample, steps_of
from rlapps_therapy import RESEARCH_ONLY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERCENTILES = (5, 25, 50, 75, 95)
MOST_DRAWN = 600

Traces = Mapping[str, Floats]


def traces(problem: Problem, policy: Policy, seeds: NDArray[np.uint64]) -> Iterator[Traces]:
    """Each measure by episode and step, a batch of episodes at a time. None ends early."""
    for first in range(0, len(seeds), problem.batch_limit):
        batch = seeds[first : first + problem.batch_limit]
        values = np.empty((problem.max_steps, len(batch), len(problem.measures)))
        for step in steps_of(problem, policy, batch):
            values[step.number] = step.env.frame.measures
        yield dict(zip(problem.measures, values.T, strict=True))


def outcomes(
    problem: Problem,
    policy: Policy,
    seeds: NDArray[np.uint64],
    summarise: Callable[[Traces], Traces],
) -> dict[str, Floats]:
    """What `summarise` makes of the traces: some numbers for each episode."""
    parts = [summarise(batch) for batch in traces(problem, policy, seeds)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def percentiles(problem: Problem, policy: Policy, sample: Sample, measure: str) -> Floats:
    """Across the first episodes of a sample, at each step."""
    drawn = seeds(min(sample.episodes, MOST_DRAWN), sample.stream, sample.seed)
    values = np.vstack([batch[measure] for batch in traces(problem, policy, drawn)])
    return np.percentile(values, PERCENTILES, axis=0)


def percentile_figure(
    times: Floats, panels: Mapping[str, Floats], target: tuple[float, float], **labels: Any
) -> "Figure":
    """A panel for each title, from its PERCENTILES at each time."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 + 4 * len(panels), 4.5), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, (p5, p25, median, p75, p95)) in zip(row, panels.items(), strict=True):
        axes.axhspan(*target, color="C2", alpha=0.13, linewidth=0, label="target range")
        axes.fill_between(times, p5, p95, color="C0", alpha=0.2, linewidth=0, label="5 to 95%")
        axes.fill_between(times, p25, p75, color="C0", alpha=0.4, linewidth=0, label="25 to 75%")
        axes.plot(times, median, color="navy", label="median")
        # Between two dollar signs, matplotlib would read mathematics.
        told = {k: v.replace("$", r"\$") if isinstance(v, str) else v for k, v in labels.items()}
        axes.set(title=title.replace("$", r"\$"), xlim=(0, times[-1]), **told)
        axes.label_outer()
        axes.grid(alpha=0.25)
    row[0].set_ylim(bottom=0)
    row[0].legend(loc="lower left", ncols=4, fontsize="small", frameon=False)
    figure.supxlabel(RESEARCH_ONLY, fontsize="small")
    return figure
