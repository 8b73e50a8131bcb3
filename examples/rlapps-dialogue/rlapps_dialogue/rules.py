"""The rule policy, tuned for the table and the options."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlapps.api import Discrete, Floats, Policy, Problem, play, seeds, stage
from rlapps.api.agents import search
from rlapps.api.policies import DiscreteHead, Stage, assemble
from rlapps.api.scoring import VALIDATION
from rlapps_dialogue import TRAIT

# In the order of `acts.Rules`.
USUAL = np.array([0.7, 0.02, 0.0, 0.6, 0.5])
_SPREAD = np.array([0.2, 0.025, 0.15, 0.25, 0.25])
_GENERATIONS, _PAIRS = 7, 10


@dataclass(frozen=True, eq=False)
class Desk:
    """What any policy for a table is made of."""

    problem: Problem
    beliefs: Stage
    choices: Discrete
    acts: Stage
    tuning_turns: int

    def rules(self, thresholds: Floats) -> Policy:
        return assemble(
            self.problem,
            [stage("dialogue-rules", thresholds=thresholds)],
            DiscreteHead(scores="values"),
            before=[self.beliefs],
            choices=self.choices,
            after=[self.acts],
        )

    @cached_property
    def tuned(self) -> Floats:
        """The members of a generation meet the same callers, who are none of the test's."""
        turns = self.problem.max_steps / 3  # Of a call: a guess, until a generation has shown it.
        share = self.tuning_turns / (_GENERATIONS * 2 * _PAIRS)

        def fitness(members: Floats, rng: np.random.Generator) -> Floats:
            nonlocal turns
            callers = seeds(max(int(share / turns), 1), VALIDATION, 0, 1, int(rng.integers(2**31)))
            played = [play(self.problem, self.rules(thresholds), callers) for thresholds in members]
            turns = float(np.mean([calls.lengths.mean() for calls in played]))
            return np.array([calls.returns.mean() for calls in played])

        if share < turns:
            return USUAL
        return search(
            fitness, USUAL, _SPREAD, pairs=_PAIRS, generations=_GENERATIONS, adaptation=0.5
        )


def tuned_rules(problem: Problem) -> Policy:
    desk: Desk = problem.offers[TRAIT]
    return desk.rules(desk.tuned)
