"""The stages of a policy that chooses a skill.

The features are each skill's belief, then each skill's readiness, then the number of answers.
"""

from typing import Any

import numpy as np

from rlapps.api import Floats, Integers, UserError
from rlapps_tutoring.tracing import SUREST, informed, practised

TINY = 1e-9
GREEDY = (1.0, 0.0, 1.0, 0.0)  # The weights with which an index is the log of the gain.
TERMS = len(GREEDY)


class SkillBeliefs:
    """Traces every skill. Its state is their beliefs, then the number of answers.

    `rates` has rows of prior, learn, guess, slip and forget. `edges` has rows of a skill and a
    prerequisite, in order. Without all its prerequisites, a skill is learned at `unready` times
    its rate; the beliefs treat them as independent.
    """

    def __init__(self, rates: Floats, edges: Integers, unready: float) -> None:
        self.prior, self.learn, self.guess, self.slip, self.forget = rates
        self.initial_state, self.count = np.append(self.prior, 0.0), len(self.prior)
        self.edges, self.unready, self.forgets = edges, unready, bool(self.forget.any())
        self.dependents, self.starts = np.unique(edges[:, 0], return_index=True)

    def check(self, state: Floats, observations: Any) -> None:
        if state.min() < 0 or state[:-1].max() > 1 or state[-1] % 1:
            raise UserError("state does not hold beliefs. Send back the last reply's state.")

    def readiness(self, beliefs: Floats) -> Floats:
        ready = np.ones(beliefs.shape)
        if len(self.edges):
            met = np.multiply.reduceat(beliefs.T[self.edges[:, 1]], self.starts).T
            ready[:, self.dependents] = self.unready + (1 - self.unready) * met
        return ready

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        states = states.copy()
        beliefs, answered = states[:, :-1], rows[:, 0] < self.count
        who, skill = np.arange(len(rows)), rows[:, 0].astype(np.int64) * answered
        before, learn = beliefs[who, skill], self.learn[skill]
        if len(self.edges):
            learn = learn * self.readiness(beliefs)[who, skill]
        known = informed(before, rows[:, 1], self.guess[skill], self.slip[skill])
        if self.forgets:
            beliefs *= 1 - answered[:, None] * self.forget
        after = np.minimum(practised(known, learn, self.forget[skill]), SUREST)
        beliefs[who, skill] = np.where(answered, after, before)
        states[:, -1] += answered
        return np.hstack([beliefs, self.readiness(beliefs), states[:, -1:]]), states

    def remember(self, states: Floats, actions: Floats) -> None:
        """The next observation says what was really practised."""


def index_terms(features: Floats, reach: Floats) -> list[Floats]:
    """What an index weighs, by skill. `reach[a, b]` is how much skill a rests on skill b."""
    count = features.shape[-1] // 2
    beliefs = np.ascontiguousarray(features[..., :count])
    unknown = 1 - beliefs
    terms = [np.log(unknown + TINY), beliefs]
    if reach.size:
        terms += [np.log(features[..., count:-1] + TINY), np.log1p(unknown @ reach)]
    return terms


class SkillIndex:
    """Scores each skill: a bias, plus weights on `index_terms`.

    Both have a row for each number of answers so far, and the last row holds from then on.
    """

    def __init__(self, biases: Floats, weights: Floats, reach: Floats) -> None:
        self.biases, self.weights, self.reach = biases, weights, reach

    def __call__(self, features: Floats) -> Floats:
        now = np.minimum(features[..., -1], len(self.biases) - 1).astype(np.int64)
        scores: Floats = self.biases.take(now, axis=0)
        for weights, term in zip(self.weights.T, index_terms(features, self.reach), strict=False):
            scores += weights[now, None] * term
        return scores


class SkillOrder:
    """The first skill by `ranks` whose belief is below `mastered`, or else the lowest belief.

    With no `mastered`, every skill in turn.
    """

    def __init__(self, ranks: Floats, mastered: float | None) -> None:
        self.ranks, self.mastered = ranks, mastered

    def __call__(self, features: Floats) -> Floats:
        count = len(self.ranks)
        if self.mastered is None:
            return np.where(self.ranks == features[..., -1:] % count, 1.0, 0.0)
        beliefs = features[..., :count]
        return np.where(beliefs < self.mastered, count - self.ranks, -beliefs)
