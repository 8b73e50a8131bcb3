"""What random play shows of a problem with several objectives."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from rlapps.compiled.rng import seeds
from rlapps.envs.spec import EnvSpec
from rlapps.evaluation.episodes import play, steps_of
from rlapps.policy.assembly import assemble, random_policy
from rlapps.policy.heads import ActionParts, head_for
from rlapps.policy.manifest import ContinuousHead, DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, stage
from rlapps.spaces import Floats
from rlapps.tasks.problem import Problem

_PROBING_STREAM, _RANDOM_EPISODES, _MOST_CONSTANT_POLICIES = 5, 16, 8
_PROBED_EPISODES, _PROBED_ROUNDS, _MOST_OBSERVATIONS = 256, 600, 1_000_000

_references: WeakKeyDictionary[Problem, Floats] = WeakKeyDictionary()


def totals_of(problem: EnvSpec, measures: Mapping[str, Floats]) -> Floats:
    return np.stack([measures[name] for name in problem.objectives], axis=1)


def _constant_policies(problem: PolicySpec) -> Iterator[Policy]:
    """Policies that never change their action: each choice, or each end of the range."""
    parts = ActionParts(problem.actions)
    still = ContinuousHead(noise=(0.0,) * parts.continuous)
    head = head_for(problem.actions, DiscreteHead(scores="values"), still)

    def constant(choice: int, end: float) -> Policy:
        scores = [-abs(np.arange(size, dtype=float) - choice) for size in parts.choices]
        values = np.concatenate([*scores, np.full(parts.continuous, end)])
        return assemble(problem, [stage("constant", values=values)], head)

    if parts.continuous:
        yield from (constant(0, -1.0), constant(parts.choices.max(initial=0), 1.0))
    elif not problem.demands:
        for choice in range(min(parts.choices.max(), _MOST_CONSTANT_POLICIES)):
            yield constant(choice, 0.0)


def reference_of(problem: Problem) -> Floats:
    """The problem's own, or else a tenth below the worst that random play earns.

    It depends on no seed or policy, so that all of a task's hypervolumes can be compared.
    """
    if problem.reference:
        return np.array(problem.reference, float)
    if problem not in _references:
        starts = seeds(_RANDOM_EPISODES, _PROBING_STREAM)
        played = [play(problem, random_policy(problem), starts)]
        played += [play(problem, policy, starts[:2]) for policy in _constant_policies(problem)]
        totals = np.vstack([totals_of(problem, episodes.measures) for episodes in played])
        worst, spread = totals.min(axis=0), np.ptp(totals, axis=0)
        unit = np.where(spread > 1e-6 * abs(worst), spread, np.where(worst, abs(worst), 1.0))
        # Rounded, so that a user can state it again.
        digits = np.floor(2 - np.log10(unit)).astype(int).tolist()
        _references[problem] = np.array([*map(round, (worst - unit / 10).tolist(), digits)])
    return _references[problem]


def is_small_and_deterministic(problem: PolicySpec) -> bool:
    """Whether it has few observations, and showed one start, and one outcome for each action."""
    columns = problem.observations.columns
    if any(map(problem.lacks, ("one discrete action", "whole-number observations"))):
        return False
    if math.prod((columns.high - columns.low + 1).tolist()) > _MOST_OBSERVATIONS:
        return False
    outcomes, starts = dict[bytes, bytes](), set[bytes]()
    steps = steps_of(problem, random_policy(problem), seeds(_PROBED_EPISODES, _PROBING_STREAM))
    for step in islice(steps, _PROBED_ROUNDS):
        frame, live = step.env.frame, step.env_ids
        if step.number == 0:
            starts.update(row.tobytes() for row in step.observations)
        ended = (frame.terminated | frame.truncated)[live, None]
        arrivals = np.where(ended, frame.final_observations[live], frame.observations[live])
        causes = np.column_stack([step.observations, step.decisions.actions])
        effects = np.column_stack([arrivals, frame.rewards[live], frame.terminated[live]])
        for cause, effect in zip(causes, effects, strict=True):
            if outcomes.setdefault(cause.tobytes(), effect.tobytes()) != effect.tobytes():
                return False
    return len(starts) == 1
