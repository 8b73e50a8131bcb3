"""The agent review-planner: policy iteration over a card's stability and difficulty.

A plan earns a day's recall for each day, and pays a price for each second of study. Each round
moves that price towards the one at which simulated cards use up the budget. The future is
discounted, not cut off, so a plan has no last day to cram for or to coast towards.
"""

import logging
import math

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.sparse.linalg import spsolve

from rlapps.api import Floats, Job, Policy, Progress, Settings, stage
from rlapps.api.agents import Learner, State
from rlapps.api.policies import Stage, assemble
from rlapps.api.scoring import Sample
from rlapps_tutoring import memory
from rlapps_tutoring.deck import SEEN, Deck
from rlapps_tutoring.learners import outcomes
from rlapps_tutoring.memory import AGAIN, EASY, GOOD, MAX_DAYS
from rlapps_tutoring.review import HEAD, TRAIT, Study
from rlapps_tutoring.review_operations import between

log = logging.getLogger("rlapps.tutoring")

_LOW, _HIGH = np.log(0.02), np.log(MAX_DAYS)
_SHAPE = (96, 10)  # Stabilities and difficulties.
_CHOICES = 64
_MOST_RETENTION = 0.995
_FIRST_PRICE = 5e-5  # In mean recall, for a second.
_TRAINING_STREAM = 0


class PlannerSettings(Settings):
    least_retention: float = Field(
        0.7, ge=0.6, le=0.98, description="No card waits until its chance of recall is lower"
    )
    horizon: float = Field(
        3.0, gt=0, le=100, description="Of the discount, as a multiple of the days"
    )
    cards: int = Field(50_000, ge=100, le=10**6, description="Simulated to measure study time")


def _spread(stability: Floats, difficulty: Floats, probs: Floats) -> sparse.csr_array:
    """A row for each memory, which weighs the four nearest points of the grid."""
    row, down = between(np.log(stability.ravel()), _LOW, _HIGH, _SHAPE[0])
    column, across = between(difficulty.ravel(), 1, 10, _SHAPE[1])
    shares = np.column_stack([a * b for a in (1 - down, down) for b in (1 - across, across)])
    points = (row * _SHAPE[1] + column)[:, None] + [0, 1, _SHAPE[1], _SHAPE[1] + 1]
    entries = (shares * probs.reshape(-1, 1)).ravel(), points.ravel()
    starts = np.arange(0, points.size + 1, 4)
    return sparse.csr_array((*entries, starts), (len(row), _SHAPE[0] * _SHAPE[1]))


def _after_sitting(
    deck: Deck, before: tuple[Floats, Floats], rating: int, days: Floats
) -> tuple[Floats, Floats]:
    after = memory.next_memory(deck.weights, *before, rating, days)
    for further in [AGAIN] * deck.misses[SEEN, rating - 1] + [GOOD] * deck.passes[SEEN, rating - 1]:
        after = memory.next_memory(deck.weights, *after, further, 0)
    return after


class ReviewPlanner(Learner):
    def __init__(self, job: Job, settings: PlannerSettings) -> None:
        self.job = job
        self.study: Study = job.problem.offers[TRAIT]
        deck, w = self.study.deck, self.study.deck.weights
        multiples = memory.stabilities_until(
            w, np.array([_MOST_RETENTION, settings.least_retention])
        )
        stability, difficulty, multiple = np.meshgrid(
            np.exp(np.linspace(_LOW, _HIGH, _SHAPE[0])),
            np.linspace(1, 10, _SHAPE[1]),
            np.geomspace(multiples[0], multiples[1], _CHOICES),
            indexing="ij",
        )
        days = np.clip(np.floor(stability * multiple), 1, MAX_DAYS)
        self.longest = np.log(multiples[1])
        self.choices = np.log(days / stability).reshape(-1, _CHOICES)
        rate = 1 / (settings.horizon * self.study.options.days)
        # Gauss and Legendre's rule, over the share of the discount's weight that has gone by.
        gone, (nodes, weights) = -np.expm1(-rate * days), np.polynomial.legendre.leggauss(12)
        moments = -np.log1p(-gone[..., None] * (nodes + 1) / 2) / rate
        self.recalled = (
            memory.recall(w, stability[..., None], moments) @ weights * gone / (2 * rate)
        )
        prob, moves = memory.recall(w, stability, days), []
        self.seconds = np.zeros(days.shape)
        for rating in range(AGAIN, EASY + 1):
            share = 1 - prob if rating == AGAIN else prob * deck.shares[SEEN, rating - 1]
            share = share * (1 - gone)
            self.seconds += share * deck.seconds[SEEN, rating - 1]
            moves.append(
                _spread(*_after_sitting(deck, (stability, difficulty), rating, days), share)
            )
        self.moves = sum(moves[1:], moves[0])
        self.sample = Sample(_TRAINING_STREAM, job.seed, settings.cards)
        self.budget = self.study.budget(self.sample)
        self.first_price, self.rounds = _FIRST_PRICE / rate, np.zeros(1, np.int64)
        self.prices = np.array([-np.inf, np.inf])  # The last that overspent, and that did not.
        self.table, self.merit = np.zeros(_SHAPE), np.full(2, -np.inf)

    def best(self, price: float) -> Floats:
        """The table of choices that earns most at this price."""
        rewards = (self.recalled - price * self.seconds).reshape(-1, _CHOICES)
        states = np.arange(len(rewards))
        chosen = np.full(len(states), _CHOICES // 2)
        for _ in range(50):
            staying = sparse.eye_array(len(states)) - self.moves[states * _CHOICES + chosen]
            values = spsolve(staying.tocsc(), rewards[states, chosen])
            scores = rewards + (self.moves @ values).reshape(rewards.shape)
            if (scores.max(axis=1) - scores[states, chosen]).max() < 1e-9:
                break
            chosen = scores.argmax(axis=1)
        table: Floats = np.minimum(self.choices[states, chosen], self.longest).reshape(_SHAPE)
        return table

    def _stage(self, table: Floats) -> Stage:
        return stage("tutoring-interval-table", choices=table, low=float(_LOW), high=float(_HIGH))

    def _next_price(self) -> float:
        """As a log. Too long a wait costs time in lapses, so a high price may overspend as a low
        one does. The search therefore doubles a low price, and bisects only its last step.
        """
        low, high = self.prices.tolist()
        if math.isfinite(high - low):
            return float(low + high) / 2
        if self.rounds[0]:
            return float(low + math.log(2) if math.isfinite(low) else high - math.log(2))
        return math.log(self.first_price)

    def advance(self, steps: int) -> Progress:
        metrics = {}
        for _ in range(steps):
            price = self._next_price()
            table = self.best(math.exp(price))
            played = outcomes(self.study.real, self.study.policy(self._stage(table)), self.sample)
            spent, recall = played["seconds"].mean(), played["recall"].mean()
            self.prices[int(spent <= self.budget)] = price
            merit = [-max(spent, self.budget), recall]  # Keeping to the budget comes first.
            if merit > self.merit.tolist():
                self.table[:], self.merit[:] = table, merit
            self.rounds += 1
            metrics = {"second_price": math.exp(price), "seconds_at_price": float(spent)}
        if self.rounds[0] >= self.job.steps and -self.merit[0] > self.budget:
            log.warning(
                "No plan keeps to %.0f seconds a card: the most frugal one tried takes %.0f. "
                "Raise budget_seconds or --steps, or lower least_retention.",
                self.budget,
                -self.merit[0],
            )
        return Progress(int(self.rounds[0]), metrics)

    def policy(self) -> Policy:
        return assemble(self.job.problem, [self._stage(self.table)], HEAD)

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("table", "merit", "prices", "rounds")}
