"""The agent mastery-planner: dynamic programming over the belief that a skill is known.

With two hidden states a belief is one number, so the POMDP is solved on a fine grid. Stopping short
of mastery has a price in minutes. Each round bisects that price, skill by skill, towards the lowest
at which the plan masters as many as the 0.95 threshold does.

Two rules keep a plan sound where the model is not. It stops only after an unaided right answer, and
it never gives two examples in a row. A skill for which no such plan is quicker keeps the threshold.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse
from scipy.special import expit, logit

from rlapps.api import Floats, Job, Policy, Progress, Settings, stage
from rlapps.api.agents import Learner, State
from rlapps.api.policies import assemble
from rlapps_tutoring.mastery import HEAD, TRAIT, Batch
from rlapps_tutoring.mastery_operations import EXAMPLE, PROBLEM, STOP
from rlapps_tutoring.tracing import MASTERED, informed, practised, prob_correct

# Bins are even in log odds, and one of their edges is the threshold.
_STEP = 0.04
_LOG_ODDS = logit(MASTERED) + _STEP * np.arange(-250, 150)
_EDGES, _POINTS = expit(_LOG_ODDS[1:]), expit(_LOG_ODDS + _STEP / 2)
_AFTER_EXAMPLE, _PLAIN, _AFTER_SUCCESS = range(3)  # The sign of the streak, plus 1.
_PRICES = (0.1, 1e6)  # In problems.

Plan = NDArray[np.int8]  # By skill, streak and bin.


class PlannerSettings(Settings):
    margin: float = Field(
        0.05, ge=0, lt=1, description="Leave this share fewer unmastered than the threshold does"
    )


def _spread(beliefs: Floats, probs: Floats, streak: int) -> sparse.csr_array:
    """A row for each skill's beliefs, which weighs the two nearest points at that streak."""
    lower = np.clip(_POINTS.searchsorted(beliefs) - 1, 0, len(_POINTS) - 2)
    share = np.clip((beliefs - _POINTS[lower]) / (_POINTS[lower + 1] - _POINTS[lower]), 0, 1)
    columns = lower + len(_POINTS) * (3 * np.arange(len(beliefs))[:, None] + streak)
    weights = np.stack([(1 - share) * probs, share * probs], axis=-1).ravel()
    places = np.arange(beliefs.size).repeat(2), (columns[..., None] + np.arange(2)).ravel()
    return sparse.csr_array((weights, places), (beliefs.size, 3 * len(_POINTS) * len(beliefs)))


class MasteryPlanner(Learner):
    def __init__(self, job: Job, settings: PlannerSettings) -> None:
        self.job = job
        self.lesson: Batch = job.problem.offers[TRAIT]
        rates = {name: array[..., None] for name, array in self.lesson.beliefs.arrays.items()}
        count, slip, moves = len(rates["prior"]), rates["slip"], []
        for activity, (learn, guess) in enumerate(zip(rates["learn"], rates["guess"], strict=True)):
            right = prob_correct(_POINTS, guess, slip)
            failed, passed = (
                practised(informed(_POINTS, c, guess, slip), learn, 0) for c in (0, 1)
            )
            streak = _AFTER_EXAMPLE if activity == EXAMPLE else _PLAIN
            moves.append(
                _spread(failed, 1 - right, streak)
                + _spread(passed, right, _AFTER_SUCCESS if activity == PROBLEM else streak)
            )
        self.moves, self.shape = sparse.vstack(moves, "csr"), (count, 3, len(_POINTS))
        self.start = _spread(rates["prior"], np.ones((count, 1)), _PLAIN)
        rule = np.where(_POINTS >= MASTERED, STOP, PROBLEM).astype(np.int8)
        # Until a round does better for a skill, its plan is the threshold's.
        self.plan = np.broadcast_to(rule, self.shape).copy()
        self.minutes, mastered = self.outcomes(self.plan)
        self.wanted = 1 - (1 - mastered) * (1 - settings.margin)
        self.prices = np.log(np.outer(_PRICES, np.full(count, self.lesson.minutes[PROBLEM])))
        self.rounds = np.zeros(1, np.int64)

    def _ahead(self, values: Floats) -> Floats:
        """Expected next values, by activity and skill, for any streak, and by bin."""
        result: Floats = (self.moves @ values.ravel()).reshape(STOP, len(values), 1, -1)
        return result

    def outcomes(self, plan: Plan) -> Floats:
        """Each skill's expected minutes and share mastered, under the limit on activities."""
        skills, _, bins = np.indices(self.shape)
        places = np.ravel_multi_index((plan % STOP, skills, bins), (STOP, *self.shape[::2]))
        spent, going = self.lesson.minutes[plan % STOP], plan != STOP
        minutes, mastered = np.zeros(self.shape), np.broadcast_to(_POINTS, self.shape)
        for _ in range(self.lesson.most_activities):
            minutes = np.where(going, spent + self._ahead(minutes).take(places), 0.0)
            mastered = np.where(going, self._ahead(mastered).take(places), _POINTS)
        return np.array([self.start @ minutes.ravel(), self.start @ mastered.ravel()])

    def cheapest(self, prices: Floats) -> Plan:
        """Value iteration. Its horizon is the limit on activities."""
        stopping = prices[:, None] * (1 - _POINTS)
        costs = np.repeat(stopping[:, None], 3, axis=1)
        for _ in range(self.lesson.most_activities):
            going = self._ahead(costs)[:, :, 0] + self.lesson.minutes[:, None, None]
            costs[:, _AFTER_EXAMPLE], costs[:, _PLAIN] = going[:EXAMPLE].min(0), going.min(0)
            costs[:, _AFTER_SUCCESS] = np.minimum(costs[:, _PLAIN], stopping)
        best = going.argmin(0)
        stops = np.where(stopping <= costs[:, _PLAIN], STOP, best)
        return np.stack([going[:EXAMPLE].argmin(0), best, stops], axis=1).astype(np.int8)

    def advance(self, steps: int) -> Progress:
        for _ in range(steps):
            middle = self.prices.mean(axis=0)
            plan = self.cheapest(np.exp(middle))
            minutes, mastered = self.outcomes(plan)
            enough = mastered >= self.wanted
            self.prices[enough.astype(int), np.arange(len(middle))] = middle
            better = enough & (minutes < self.minutes)
            self.plan[better], self.minutes[better] = plan[better], minutes[better]
            self.rounds += 1
        settled = np.ptp(self.prices, axis=0).max() < 1e-4
        metrics = {"planned_minutes": float(self.minutes.mean())}
        return Progress(int(self.rounds[0]), metrics, finished=bool(settled))

    def policy(self) -> Policy:
        plan = stage("tutoring-mastery-plan", choices=self.plan, edges=_EDGES)
        return assemble(self.job.problem, [plan], HEAD)

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("plan", "minutes", "prices", "rounds")}
