"""Scoring a team whose members may be rivals, so that their mean return says little."""

from dataclasses import replace

import numpy as np

from rlapps.compiled.rng import seeds
from rlapps.errors import UserError, shown
from rlapps.evaluation.episodes import play
from rlapps.evaluation.scores import Measurement, Sample, measurement
from rlapps.policy.assembly import random_policy
from rlapps.policy.runtime import Policy
from rlapps.policy.team import assemble_team, members_of
from rlapps.problems.problem import Problem
from rlapps.problems.team import return_of

_MEAN = (
    "The score is the mean of the members' returns. If they are rivals, score one side with "
    "--option side=NAME."
)


def scored_by(problem: Problem, side: str) -> Problem:
    """With a `side`, the members whose names start so play against random others, and score."""
    if not side:
        return replace(problem, notes=(*problem.notes, _MEAN))
    names = [name for name in problem.members if name.startswith(side)]
    names = [side] if side in names else names  # So that agent_1 does not take in agent_10.
    if not names:
        raise UserError(
            f"No member's name starts with the side {shown(side)}. "
            f"They are {shown(list(problem.members))}."
        )

    def judge(policy: Policy, sample: Sample) -> Measurement:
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

    note = f"The score is the mean return of {', '.join(names)}, while any others act at random."
    return replace(problem, judge=judge, notes=(*problem.notes, note))
