"""Scoring a team whose members may be rivals, so that their mean return says little."""

from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from rlapps.compiled.rng import seeds
from rlapps.envs.spec import return_of
from rlapps.errors import UserError, shown
from rlapps.evaluation.episodes import play, steps_of
from rlapps.policy.assembly import random_policy
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec
from rlapps.policy.team import assemble_team, members_of
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import Measurement, Sample, measurement

_MEAN = (
    "The score is the mean of the members' returns. If they are rivals, score one side with "
    "--option side=NAME."
)
_ZERO_SUM = (
    "The members' rewards cancel out. So each plays in turn against others who act at random, and "
    "the score is the mean of what they earn."
)
_OF_EPISODES = ("episode_length", "timed_out")
_PROBED_STREAM, _PROBED_EPISODES, _PROBED_STEPS = 7, 16, 500


def _is_zero_sum(problem: PolicySpec) -> bool:
    """Whether, in some random play, one member's gain was always the others' loss."""
    columns, paid = [problem.measures.index(return_of(name)) for name in problem.members], False
    walk = steps_of(problem, random_policy(problem), seeds(_PROBED_EPISODES, _PROBED_STREAM))
    for step in islice(walk, _PROBED_STEPS):
        own = step.env.frame.measures[step.env_ids][:, columns]
        if (abs(own.sum(axis=1)) > 1e-6 * abs(own).max(axis=1)).any():
            return False
        paid |= bool(own.any())
    return paid


def _against_random(
    problem: PolicySpec, names: list[str], policy: Policy, sample: Sample
) -> Measurement:
    cast = {
        name: members_of(policy)[name] if name in names else random_policy(member)
        for name, member in problem.members.items()
    }
    starts = seeds(sample.episodes, sample.stream, sample.seed)
    played = play(problem, assemble_team(problem, cast), starts)
    metrics = {"episode_length": played.lengths, "timed_out": played.timed_out}
    return measurement(
        np.mean([played.measures[return_of(name)] for name in names], axis=0),
        {name: values.mean() for name, values in (metrics | played.measures).items()},
    )


def _each_against_random(problem: PolicySpec, policy: Policy, sample: Sample) -> Measurement:
    turns = {name: _against_random(problem, [name], policy, sample) for name in problem.members}
    samples: Any = [turn.samples for turn in turns.values()]
    shared = {k: fmean([turn.metrics[k] for turn in turns.values()]) for k in _OF_EPISODES}
    own = {return_of(name): turn.score.mean for name, turn in turns.items()}
    return measurement(np.mean(samples, axis=0), shared | own)


def scored_by(problem: Problem, side: str) -> Problem:
    """With a `side`, the members whose names start so play against random others, and score."""
    if not side and _is_zero_sum(replace(problem, batch_limit=2)):
        judge = partial(_each_against_random, problem)
        return replace(problem, judge=judge, notes=(*problem.notes, _ZERO_SUM))
    if not side:
        return replace(problem, notes=(*problem.notes, _MEAN))
    names = [name for name in problem.members if name.startswith(side)]
    names = [side] if side in names else names  # So that agent_1 does not take in agent_10.
    if not names:
        raise UserError(
            f"No member's name starts with the side {shown(side)}. "
            f"They are {shown(list(problem.members))}."
        )
    note = f"The score is the mean return of {', '.join(names)}, while any others act at random."
    judge = partial(_against_random, problem, names)
    return replace(problem, judge=judge, notes=(*problem.notes, note))
