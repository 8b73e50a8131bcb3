"""Tuning a controller's few parameters on paired episodes: the agent, and the baselines too."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from rlapps.api import Floats, Integers, Job, Policy, Problem, Progress, Settings, UserError, stage
from rlapps.api.agents import Learner, State, generation
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.api.teams import assemble_team
from rlapps_networks.traffic import SIGNALS
from rlapps_networks.traffic.operations import TERMS, Controller, PhaseScores
from rlapps_networks.traffic.roads import Roads

_LAST_SIGMA = 0.4  # As a share of the first.
_LAST_STEP = 0.3


class SearchSettings(Settings):
    sigma: float = Field(1.0, gt=0, le=100, description="Scales the changes that are tried")
    learning_rate: float = Field(0.5, gt=0, le=100, description="A step's size, in sigmas")
    pairs: int | None = Field(
        None, ge=1, le=1024, description="Of episodes in a generation: 24, or 4 in SUMO"
    )
    episode_s: int | None = Field(None, ge=10, description="Their length: 1800, or 600 in SUMO")


@dataclass(frozen=True)
class Family:
    """Controllers of one operation, with the parameters to start from."""

    operation: str
    controller: Callable[..., Controller]
    # From a column of parameters for each controller, to each signal's arguments.
    arguments: Callable[[Floats], list[dict[str, Floats]]]
    start: Floats
    scales: Floats  # A change to each parameter that is worth trying.

    def policy(self, problem: Problem, parameters: Floats) -> Policy:
        return signals_policy(problem, self.operation, self.arguments(parameters[:, None]))


def signals_policy(problem: Problem, operation: str, arguments: list[dict[str, Floats]]) -> Policy:
    head = DiscreteHead(scores="values")
    policies = {
        signal.name: assemble(
            problem.members[signal.name], [stage(operation, shares=signal.shares, **its)], head
        )
        for signal, its in zip(problem.offers[SIGNALS].signals, arguments, strict=True)
    }
    return assemble_team(problem, policies)


class Search:
    """The two of a pair meet the same traffic, so their difference is due to the parameters."""

    def __init__(
        self, roads: Roads, family: Family, settings: SearchSettings, budget: int, seed: int
    ) -> None:
        self.roads, self.family, self.settings = roads, family, settings
        self.budget, self.seed = budget, seed
        self.pairs = settings.pairs or roads.pairs
        # A small budget is kept to, with shorter episodes.
        longest = max(budget // (2 * self.pairs), 1)
        self.problem = roads.problem(min(settings.episode_s or roads.trial_s, longest))
        self.parameters, self.steps = family.start.copy(), np.zeros(1, np.int64)

    def _controllers(self, members: Floats) -> Iterator[tuple[list[int], Integers, Controller]]:
        """For each set of alike signals: their numbers, their columns, and one controller."""
        roads, arguments = self.roads, self.family.arguments(members.T.copy())
        alike = defaultdict(list)
        for number, signal in enumerate(roads.signals):
            alike[signal.shares.shape, signal.shares.tobytes()].append(number)
        for them in alike.values():
            joined = {k: np.hstack([arguments[i][k] for i in them]) for k in arguments[0]}
            columns = np.column_stack([roads.columns[i] for i in them])
            yield them, columns, self.family.controller(roads.signals[them[0]].shares, **joined)

    def _returns(self, members: Floats, rng: np.random.Generator) -> Floats:
        """The simulators keep to the timing, so the policy's guard can be left out."""
        days = np.tile(rng.integers(2**63, size=self.pairs).astype(np.uint64), 2)
        n_envs = len(days) if self.roads.batch_limit > 1 else 1
        returns, actions = np.zeros(len(days)), np.zeros((len(self.roads.signals), n_envs))
        with closing(self.problem.env(n_envs)) as env:
            for first in range(0, len(days), n_envs):
                wave = slice(first, first + n_envs)
                controllers, frame = list(self._controllers(members[wave])), env.reset(days[wave])
                for _ in range(self.problem.max_steps):
                    for them, columns, controller in controllers:
                        seen = frame.observations.T[columns].reshape(len(columns), -1)
                        actions[them] = controller.by_phase(seen).argmax(0).reshape(-1, n_envs)
                    returns[wave] += env.step(actions.T).rewards
        return returns

    def _generation(self) -> None:
        rng = np.random.default_rng([self.seed, *self.steps])
        done = float(self.steps[0] / self.budget)
        sigmas = self.settings.sigma * _LAST_SIGMA**done * self.family.scales
        tried = generation(self._returns, self.parameters, sigmas, self.pairs, rng)
        self.parameters += self.settings.learning_rate * _LAST_STEP**done * tried.direction()
        self.steps += 2 * self.pairs * self.problem.max_steps

    def run_to(self, steps: int) -> None:
        while self.steps[0] < steps:
            self._generation()


# Serve the longest queue, but not while vehicles are still coming up to the green.
_START = {"queue if green": 1.0, "moving if green": 1.0, "near if green": 2.0, "is green": 2.0}
_START |= {"queue if red": 1.0, "moving if red": 0.5}
_WIDE = ("near if green", "waited if green", "waited if red", "is green", "minutes green")


def scoring_family(roads: Roads) -> Family:
    return Family(
        "traffic-phase-scores",
        PhaseScores,
        lambda weights: [{"weights": weights}] * len(roads.signals),
        np.array([_START.get(term, 0.0) for term in TERMS]),
        np.array([1.2 if term in _WIDE else 0.3 for term in TERMS]),
    )


class PhaseScoring(Learner):
    """The learner. It plays whole generations, so no simulator is open at a checkpoint."""

    def __init__(self, job: Job, settings: SearchSettings) -> None:
        self.job, roads = job, job.problem.offers[SIGNALS]
        self.search = Search(roads, scoring_family(roads), settings, job.steps, int(job.rng()[0]))

    def start_from(self, policy: Policy) -> None:
        weights = policy.arrays_of(self.search.family.operation).get("weights")
        if weights is None:
            raise UserError(
                "phase-scoring starts only from its own policies, or from max-pressure."
            )
        self.search.parameters[:] = weights[:, 0]

    def advance(self, steps: int) -> Progress:
        self.search.run_to(int(self.search.steps[0]) + steps)
        return Progress(int(self.search.steps[0]), {})

    def policy(self) -> Policy:
        return self.search.family.policy(self.job.problem, self.search.parameters)

    def state(self) -> State:
        return {"weights": self.search.parameters, "steps": self.search.steps}
