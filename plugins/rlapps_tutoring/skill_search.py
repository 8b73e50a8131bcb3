"""The agent skill-index: policy search over a priority index that all skills share.

Greedy looks one problem ahead. What it misses (a prerequisite's worth, what will be forgotten by
the end, what an answer reveals) matters more with more problems left. So the index is greedy's,
plus a correction that fades to nothing by the last problem, where greedy is optimal.
"""

import math

import numpy as np
from pydantic import Field

from rlapps.api import Floats, Job, Policy, Progress, Settings, stage
from rlapps.api.agents import Learner, State, generation, require_memory
from rlapps.api.policies import assemble
from rlapps_tutoring.next_skill import HEAD, TRAIT, Syllabus
from rlapps_tutoring.skill_operations import GREEDY, TERMS, index_terms

_FADING = (0.5, 2.0)  # Powers of the share of problems left.
_FURTHER = 0.7  # How much less a skill rests on a prerequisite's prerequisite.


class SearchSettings(Settings):
    population: int = Field(32, ge=4, le=1024, multiple_of=2, description="Indices in a generation")
    episodes: int = Field(64, ge=1, le=1024, description="Learners that each teaches, the same")
    sigma: float = Field(0.25, gt=0, le=10, description="The deviation of a change to a weight")
    learning_rate: float = Field(0.08, gt=0, le=10, description="Adam's first step; it falls to 0")


def _reach(syllabus: Syllabus) -> Floats:
    reach = np.zeros((len(syllabus.order) * bool(len(syllabus.edges)),) * 2)
    ranks = syllabus.order.argsort()
    for skill, needed in sorted(syllabus.edges.tolist(), key=lambda edge: ranks[edge[0]]):
        reach[skill] = np.maximum(reach[skill], _FURTHER * reach[needed])
        reach[skill, needed] = 1.0
    return reach


class SkillSearch(Learner):
    """An evolution strategy with mirrored noise (Salimans et al., 2017) on common learners."""

    def __init__(self, job: Job, settings: SearchSettings) -> None:
        self.job, self.settings = job, settings
        syllabus: Syllabus = job.problem.offers[TRAIT]
        rates, budget, count = syllabus.course.rates, syllabus.budget, len(syllabus.order)
        self.reach, self.log_learn = _reach(syllabus), np.log(rates.learn)
        left = np.arange(budget - 1, -1, -1.0)
        self.fading = (left[:, None] / budget) ** np.array(_FADING)
        self.survival = left[:, None] * np.log1p(-rates.forget)  # Until the end, as a log.
        traits = np.array(
            [self.log_learn, rates.guess, rates.slip, np.log1p(budget * rates.forget)]
        )
        traits -= traits.mean(axis=1, keepdims=True)
        self.traits = traits / np.maximum(traits.std(axis=1, keepdims=True), 1e-6) / 2
        self.shared = len(_FADING) * (TERMS + len(traits))
        # In a large course, a bias for each skill would add more noise than the search can pay for.
        self.own = np.eye(count) * min(1.0, 12 / count)
        self.weights, self.mean, self.square = np.zeros((3, self.shared + count + 1))
        self.counts = np.zeros(2, np.int64)  # Steps and generations.
        size = 200.0 * settings.population * (settings.episodes + budget) * count
        require_memory(size, "The population", "Lower population or episodes.")
        self.env = job.env(settings.population * settings.episodes)

    def _tables(self, members: Floats) -> tuple[Floats, Floats]:
        """Each member's biases and weights, by the number of answers so far."""
        shared = self.fading @ members[:, : self.shared].reshape(len(members), len(_FADING), -1)
        own = self.fading[:, :1] * (members[:, None, self.shared : -1] @ self.own)
        biases = self.log_learn + shared[..., TERMS:] @ self.traits + own
        return biases + (1 + members[:, -1:, None]) * self.survival, shared[..., :TERMS] + GREEDY

    def _fitness(self, members: Floats, rng: np.random.Generator) -> Floats:
        biases, weights = self._tables(members)
        learners = rng.integers(2**63, size=self.settings.episodes).astype(np.uint64)
        frame = self.env.reset(np.tile(learners, len(members)))
        for now in range(len(self.fading)):
            features = frame.observations.reshape(len(members), len(learners), -1)
            scores = biases[:, now, None]
            for index, term in enumerate(index_terms(features, self.reach)):
                scores = scores + weights[:, now, index, None, None] * term
            self.env.step(scores.argmax(axis=2).reshape(-1, 1).astype(np.float64))
        self.counts += len(self.fading) * len(frame.rewards), 1
        result: Floats = frame.rewards.reshape(len(members), -1).mean(axis=1)
        return result

    def advance(self, steps: int) -> Progress:
        settings, goal, metrics = self.settings, self.counts[0] + steps, {}
        while self.counts[0] < goal:
            rng = np.random.default_rng([*self.job.rng(), *self.counts])
            rate = settings.learning_rate * max(1 - self.counts[0] / self.job.steps, 0)
            pairs = settings.population // 2
            tried = generation(self._fitness, self.weights, settings.sigma, pairs, rng)
            gradient = tried.gains @ tried.changes / settings.sigma
            self.mean += 0.2 * (gradient - self.mean)
            self.square += 0.02 * (gradient**2 - self.square)
            unbias = math.sqrt(1 - 0.98 ** self.counts[1]) / (1 - 0.8 ** self.counts[1])
            self.weights += rate * unbias * self.mean / (np.sqrt(self.square) + 1e-12)
            metrics = {"mean_fitness": float(tried.fitness.mean())}
        return Progress(int(self.counts[0]), metrics)

    def policy(self) -> Policy:
        (biases,), (weights,) = self._tables(self.weights[None])
        index = stage("tutoring-skill-index", biases=biases, weights=weights, reach=self.reach)
        return assemble(self.job.problem, [index], HEAD)

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("weights", "mean", "square", "counts")}
