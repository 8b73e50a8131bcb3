"""The loop that the offline network agents share: sample logged steps, and learn from them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Progress, diverged
from rlapps.agents.losses import Batch
from rlapps.agents.networks import Networks
from rlapps.agents.offline.settings import CloningSettings
from rlapps.agents.settings import SERVED_NOISE
from rlapps.agents.vocabulary import vocabulary_of
from rlapps.envs.state import State, packed, unpacked
from rlapps.errors import UserError
from rlapps.nn.network import Network
from rlapps.policy.assembly import assemble
from rlapps.policy.encoding import Encode
from rlapps.policy.heads import ActionScale
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Box, Floats
from rlapps.spaces.features import Features
from rlapps.stats.outliers import tamed
from rlapps.tasks.dataset import LOG

_CENSUS_NUMBERS = 4_000_000


class Offline(ABC):
    """`actor` is the network to export. A step of the budget is one update."""

    actor: Network

    def __init__(self, job: Job, settings: CloningSettings, gamma: float | None = None) -> None:
        """With no `gamma`, it learns no values, and so needs no step's sequel."""
        problem, log = job.problem, job.problem.offers[LOG]
        self.job, self.settings, self.log, self.gamma = job, settings, log, gamma
        self.rows = np.arange(len(log)) if gamma is None else log.complete
        if not len(self.rows):
            raise UserError("No step of the log says where it led.")
        self.sizes, space = problem.actions.columns.sizes, problem.observations
        self.scale = None if self.sizes.all() else ActionScale(problem.actions)
        self.width = int(np.maximum(self.sizes, 1).sum())
        weights = log.sample_weights if gamma is None else log.complete_weights
        self.cumulative = None if weights is None else weights.cumsum() / weights.sum()
        census = log.census(_CENSUS_NUMBERS // max(len(space.columns.sizes), 1))
        self.encode = None
        if isinstance(space, Features):
            self.encode = vocabulary_of(space, census, 512).encode
            if not len(self.encode.sources):
                raise UserError("The log has no features for a network. Try --agent thompson.")
            census, space = self.encode(census), Box(shape=(len(self.encode.sources),))
        self.inputs = Inputs(space, settings, settings.network, 0)
        if self.inputs.normalises:
            census = np.ascontiguousarray(np.where(space.columns.sizes, census, tamed(census)))
        self.inputs.fit(census)
        # Values then have about the same size, whatever the rewards' unit.
        reach = min(float(log.lengths.mean()), 1 / max(1 - (gamma or 0), 1e-9))
        self.reward_scale = 10 / max(
            reach * float(abs(log.rewards).mean()), float(abs(log.rewards).max()), 1e-12
        )
        self.rng, self.updates = np.random.default_rng(job.rng(1)), np.zeros(1, np.int64)
        self.networks = Networks(self.rng, "auto", job.device, settings.batch_size)
        self.shape = self.inputs.architecture(self.width)  # The actor's.
        self.metrics: dict[str, float] = {}

    def start_from(self, policy: Policy) -> None:
        if arrays := policy.arrays_of("encode"):
            self.encode = Encode(**arrays)
        self.inputs.load(policy)
        self.actor.load(policy)

    def _seen(self, rows: Floats) -> Any:
        return self.inputs.encode(np.ascontiguousarray(self.encode(rows) if self.encode else rows))

    def sample(self) -> Batch:
        log, size = self.log, self.settings.batch_size
        if self.cumulative is None:
            rows = self.rows[self.rng.integers(len(self.rows), size=size)]
        else:
            rows = self.rows[np.searchsorted(self.cumulative[:-1], self.rng.random(size))]
        inputs, taken = self._seen(log.observed(rows)), log.taken(rows)
        actions = self.scale.inverse(taken).astype(np.float32) if self.scale else taken.astype(int)
        next_inputs, next_masks, discounts = inputs, None, np.zeros(size)
        if self.gamma is not None:
            reached, next_masks, going = log.arrivals(rows)
            next_inputs, discounts = self._seen(reached), self.gamma * going
        outcomes = log.rewards[rows] * self.reward_scale, discounts, next_inputs, next_masks
        return Batch(inputs, actions, *outcomes, np.full(size, 1 / size), log.masks(rows))

    @abstractmethod
    def update(self, batch: Batch, learning_rate: float) -> float:
        """One gradient step. It returns the mean error."""

    def advance(self, steps: int) -> Progress:
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            for _ in range(steps):
                left = max(1 - int(self.updates[0]) / self.job.steps, 0.02)
                self.metrics["error"] = self.update(
                    self.sample(), self.settings.learning_rate * left
                )
                self.updates += 1
                if not self.metrics["error"] < 1e30:
                    raise diverged("the values are")
        return Progress(int(self.updates[0]), self.metrics)

    def exported(self, scores: Any, last: tuple[Stage, ...] = ()) -> Policy:
        first = (
            [stage("encode", **{name: getattr(self.encode, name) for name in Encode.ARRAYS})]
            if self.encode
            else []
        )
        network = self.actor.stages()
        head: Head = (
            ContinuousHead(noise=(SERVED_NOISE,) * self.width)
            if self.scale
            else DiscreteHead(scores=scores)
        )
        return assemble(self.job.problem, [*first, *self.inputs.stages(), *network, *last], head)

    def state(self) -> State:
        rest: State = {"updates": self.updates, "rng": packed(self.rng.bit_generator.state)}
        return rest | self.networks.state()

    def restore(self, state: State, restarted: bool) -> None:
        self.updates[:], self.rng.bit_generator.state = state["updates"], unpacked(state["rng"])
        self.networks.restore(state)
