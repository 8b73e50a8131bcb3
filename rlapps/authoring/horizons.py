"""Finding a time limit that is reported as termination, so that learners stop bootstrapping.

Where time really ends a problem, the observation must show it (Pardo et al., 2018).
"""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from rlapps.authoring.findings import FaultError, SkipError
from rlapps.authoring.traces import Actor, Trace, aimless
from rlapps.spaces import Booleans, Floats

_COINCIDENCE = 1e-4
_ENOUGH_EPISODES = 64


def _terminate_together(trace: Trace, limit: int) -> bool:
    """Whether more episodes terminate at `limit` than the rate of endings before it explains."""
    lengths = np.array([length for length, _ in trace.endings])
    if limit < 2 or (limit, False) in trace.endings or (limit, True) not in trace.endings:
        return False
    rate = 0.0
    for window in (max(1, limit // 4), 1):
        ended = ((lengths >= limit - window) & (lengths < limit)).sum()
        exposed = (np.minimum(lengths, limit - 1) - (limit - 1 - window)).clip(0).sum()
        rate = max(rate, (ended + (not rate)) / (exposed + 2))
    return bool(rate ** ((lengths == limit).sum() - 1) < _COINCIDENCE)


def _foretold(last: Floats, earlier: Floats, discrete: Booleans) -> bool:
    """Whether the observations before a last step can be told from all the others."""
    if ((last.min(0) > earlier.max(0)) | (last.max(0) < earlier.min(0))).any():
        return True
    if any(not np.isin(last[:, i], earlier[:, i]).any() for i in np.flatnonzero(discrete)):
        return True
    # A clock may take several columns, as a sine and a cosine, or a day and an hour.
    fixed = (last == last[0]).all(axis=0)
    return not (earlier[:, fixed] == last[0, fixed]).all(axis=1).any()


def _unforeseeable(trace: Trace, limit: int) -> bool:
    """Whether episodes terminate at `limit` whatever the last action, with no sign beforehand."""
    problem, last, earlier = trace.problem, list[Floats](), list[Floats]()
    with closing(problem.env(len(trace.seeds))) as env:
        frame = env.reset(trace.seeds)
        actor, stranger = Actor(env, trace.policy), Actor(env, aimless(problem))
        for _ in trace.actions:
            due, actions = env.stats.lengths == limit - 1, actor.actions()
            last.extend(frame.observations[due])
            earlier.extend(frame.observations[~due])
            if due.any():
                actions[due] = stranger.actions()[due]
            if not env.step(actions).terminated[due].all():
                return False
            if len(last) >= _ENOUGH_EPISODES:
                break
    return bool(last) and not _foretold(np.array(last), np.array(earlier), problem.inputs.sizes > 0)


def check_time_limit(traces: Sequence[Trace]) -> None:
    limit = max((length for trace in traces for length, _ in trace.endings), default=0)
    if (outlasting := max(trace.longest_open for trace in traces)) >= limit:
        if outlasting == len(traces[0].actions):
            raise SkipError(
                f"An episode outlasted the {outlasting:,} steps played. "
                f"To reach its limit, give --steps {traces[0].problem.max_steps}."
            )
        return
    for trace in traces:
        if _terminate_together(trace, limit) and _unforeseeable(trace, limit):
            raise FaultError(
                f"Every episode that reaches step {limit} is terminated there, and no observation "
                "shows that coming. Learners take such a state for one with no future.",
                "If that is only a time limit, return truncated in place of terminated, or leave "
                "it to max_steps. If the problem really ends there, add the time left to the "
                "observation, or declare Task(ends_at_horizon=True).",
            )
