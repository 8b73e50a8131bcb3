"""Checking a converted model against the original, action for action."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.evaluation.episodes import steps_of
from rlapps.importing.sources import Episode
from rlapps.policy.heads import ActionScale, Chooser
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import VALIDATION

_STEPS, _NUMBERS, _AT_ONCE = 512, 2**22, 4  # Fewer steps of wide observations.
_ROUNDING = 1e-4  # Of the largest score, or of half an action's range.


def episodes_of(problem: Problem, policy: Policy) -> list[Episode]:
    """A few hundred steps, none of them from a test episode."""
    wanted = min(_STEPS, max(32, _NUMBERS // len(problem.observations.columns.sizes)))
    narrow = replace(problem, batch_limit=min(problem.batch_limit, _AT_ONCE))
    rows, masks = defaultdict[int, list[Floats]](list), defaultdict[int, list[Booleans]](list)
    count = 0
    with closing(steps_of(narrow, policy, seeds(wanted, VALIDATION, 0))) as steps:
        for step in steps:
            for place, episode in enumerate(step.episodes):
                rows[episode].append(step.observations[place])
                masks[episode] += [] if step.masks is None else [step.masks[place]]
            if (count := count + len(step.episodes)) >= wanted:
                break
    return [Episode(np.array(rows[i]), np.array(masks[i]) if masks[i] else None) for i in rows]


def _scores(policy: Policy, rows: Floats) -> Floats:
    if not policy.slots:
        return policy.scores(rows)[0]
    each, states = [], policy.initial_states(1)
    for row in rows:
        scores, states = policy.scores(row[None], states)
        each.append(scores)
    return np.vstack(each)


def require_agreement(
    policy: Policy, original: Callable[[Episode], Floats], episodes: Sequence[Episode]
) -> int:
    """Returns how many steps were compared. Two choices may tie, to within float32's rounding."""
    for episode in episodes:
        scores, theirs = _scores(policy, episode.rows), original(episode)
        ours = policy.head.greedy(scores, episode.masks)
        if isinstance(policy.head, Chooser):
            firsts = np.array([segment.start for segment in policy.head.segments])
            best, taken = (
                np.take_along_axis(scores, (firsts + actions).astype(np.int64), axis=1)
                for actions in (ours, theirs)
            )
            largest = abs(np.where(np.isfinite(scores), scores, 0)).max(axis=1, keepdims=True)
            agree = abs(best - taken) <= _ROUNDING * largest + 1e-6
        else:
            scale = ActionScale(policy.actions)
            exact = (scores * scale.radius + scale.centre).clip(scale.low, scale.high)
            theirs = theirs.clip(scale.low, scale.high)
            allowed = _ROUNDING * (scale.radius + abs(theirs - scale.centre)) + 1e-6 * abs(theirs)
            agree = (abs(exact - theirs) <= 10 * allowed) | (ours == theirs)
        for step in np.flatnonzero(~agree.all(axis=1)):
            raise UserError(
                f"The imported policy would act otherwise than the model: at step {step + 1} of an "
                f"episode it takes {ours[step].tolist()[:8]}, and the model takes "
                f"{theirs[step].tolist()[:8]}. If the model has its own way to act, put that in a "
                "torch module from observations to actions, and import the module."
            )
    return sum(len(episode.rows) for episode in episodes)
