"""Whether the evidence lets a candidate replace its rival."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlapps.errors import UserError, shown
from rlapps.evaluation.scores import on_one_scenario, paired_difference
from rlapps.plugin.descriptors import Limit, Score, Task
from rlapps.policy.runtime import Policy
from rlapps.spaces import keeps_clients
from rlapps.stats.intervals import Estimate, student
from rlapps.tasks.scoring import HYPERVOLUME, Measurement

# With fewer, a few episodes that happen to agree give an interval far narrower than the truth.
LEAST_EPISODES = 30
_OF_A_FRONT = Score(HYPERVOLUME, relative_margin=0.05)


def margin(task: Task, rival: Estimate) -> float:
    return task.score.margin + task.score.relative_margin * abs(rival.mean)


def margin_of(given: float | str) -> dict[str, Any]:
    """A Score's fields, from a number in its unit or a share of the rival's, such as "2%"."""
    text = str(given).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise UserError(
            f"The margin cannot be {shown(given)}. Give the loss to tolerate, as 0.002 or as 2%."
        )
    absolute, relative = (0.0, size / 100) if text.endswith("%") else (size, 0.0)
    return {"margin": absolute, "relative_margin": relative}


def interface_faults(candidate: Policy, holder: Policy) -> list[str]:
    """What would break a client that works with the holder."""
    faults = [
        f"its {kind} differ from those of {holder.name}"
        for kind in ("observations", "actions")
        if not keeps_clients(getattr(candidate, kind), getattr(holder, kind))
    ]
    if candidate.manifest.mask == "required" != holder.manifest.mask:
        faults.append(f"it needs a mask, which clients of {holder.name} do not send")
    if len(candidate.first_state) != len(holder.first_state):
        faults.append(f"its state differs from the one that clients of {holder.name} send")
    ours, theirs = candidate.manifest.trade_off, holder.manifest.trade_off
    if theirs and not (ours and ours.objectives == theirs.objectives):
        faults.append(f"it does not take the trade-off that clients of {holder.name} may send")
    return faults


def score_faults(task: Task, candidate: Measurement, rival: Measurement, name: str) -> list[str]:
    gap, allowed = paired_difference(candidate, rival), margin(task, rival.score)
    worst, best = (gap.low, gap.high) if task.score.higher_is_better else (-gap.high, -gap.low)
    rounding = 1e-9 * (1 + abs(rival.score.mean))
    where = ", on one scenario" * on_one_scenario(candidate, rival)
    sampled = [m.samples for m in (candidate, rival) if m.samples is not None and not m.certain]
    if doubts := candidate.doubts or tuple(f"for {name}, {doubt}" for doubt in rival.doubts):
        return [f"the comparison is inconclusive: {doubt}" for doubt in doubts]
    if any(len(samples) < LEAST_EPISODES for samples in sampled):
        least = f"{LEAST_EPISODES} {task.score.sample}s"
        return [f"the comparison is inconclusive: it needs at least {least}"]
    if candidate.weighted and rival.weighted:
        # To refuse, one look's evidence is enough.
        gaps = candidate.weighted.samples - rival.weighted.samples
        best = min(best, student(candidate.weighted.outcomes.by_unit(gaps)).high)
    if best < -rounding:  # The margin is for what cannot be told apart, not for a known loss.
        return [f"it is worse than {name} by {abs(gap.mean):.4g}{where}"]
    if worst < -allowed - rounding:
        return [
            f"the comparison with {name} is inconclusive: it may lose {-worst:.4g}, beyond "
            f"the margin of {allowed:.4g}{where}; more {task.score.sample}s may settle it"
        ]
    return _front_faults(task, candidate, rival, name)


def _front_faults(task: Task, candidate: Measurement, rival: Measurement, name: str) -> list[str]:
    """Clients may use any of the holder's trade-offs, and the score is of only one."""
    ours, theirs = candidate.front, rival.front
    if task.score.measure == HYPERVOLUME or not (ours and theirs and theirs.steerable):
        return []
    by_volume = replace(task, score=replace(_OF_A_FRONT, sample=task.score.sample))
    first, second = (
        replace(measured, score=front.hypervolume, samples=front.samples, front=None)
        for measured, front in ((candidate, ours), (rival, theirs))
    )
    return [f"in hypervolume, {fault}" for fault in score_faults(by_volume, first, second, name)]


def limit_faults(task: Task, candidate: Measurement, promised: Sequence[Limit] = ()) -> list[str]:
    values, faults = {task.score.name: candidate.score.mean} | candidate.metrics, []
    for limit in dict.fromkeys((*task.limits, *promised)):
        value = values.get(limit.metric)
        if value is None:
            faults.append(f"there is a limit on {limit.metric}, which was not measured")
        elif limit.excess(value):
            bound = limit.at_least if value < limit.at_least else limit.at_most
            faults.append(f"its {limit.metric} of {value:.4g} breaks the limit of {bound:g}")
        elif interval := candidate.intervals.get(limit.metric):
            faults += [
                f"its {limit.metric} of {value:.4g} may be {end:.4g}, which breaks the limit"
                for end in (interval.low, interval.high)
                if limit.excess(end)
            ]
    return faults
