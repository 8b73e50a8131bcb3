"""The rule policy, tuned for the table and the options by the cross-entropy method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlapps.api import Discrete, Floats, Policy, Problem, play, seeds, stage
from rlapps.api.policies import DiscreteHead, Stage, assemble
from rlapps.api.scoring import VALIDATION
from rlapps_dialogue import TRAIT

# In the order of `acts.Rules`.
USUAL = np.array([0.7, 0.02, 0.0, 0.6, 0.5])
_SPREAD = np.array([0.2, 0.025, 0.15, 0.25, 0.25])
_ROUNDS, _POPULATION, _ELITE = 7, 20, 5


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
        """The candidates of a round meet the same callers, who are none of the test's."""
        mean, spread, rng = USUAL, _SPREAD, np.random.default_rng(0)
        turns = self.problem.max_steps / 3  # Of a call: a guess, until a round has shown it.
        for number in range(_ROUNDS):
            if not (count := int(self.tuning_turns / (_ROUNDS * _POPULATION * turns))):
                break
            callers = seeds(count, VALIDATION, 0, 1, number)
            tried = mean + spread * rng.standard_normal((_POPULATION, len(mean)))
            played = [play(self.problem, self.rules(thresholds), callers) for thresholds in tried]
            elite = tried[np.argsort([-calls.returns.mean() for calls in played])[:_ELITE]]
            mean, spread = elite.mean(axis=0), (spread + elite.std(axis=0, ddof=1)) / 2
            turns = float(np.mean([calls.lengths.mean() for calls in played]))
        return mean


def tuned_rules(problem: Problem) -> Policy:
    desk: Desk = problem.offers[TRAIT]
    return desk.rules(desk.tuned)
