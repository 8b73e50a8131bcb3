"""The loop that the offline network agents share: draw logged steps, and learn from them."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.offline.settings import CloningSettings
from rlapps.agents.vocabulary import vocabulary_of
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.errors import DivergedError, UserError
from rlapps.nn.network import Network, new_network
from rlapps.policy.assembly import assemble
from rlapps.policy.encoding import Encode
from rlapps.policy.heads import ActionScale
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Box, Floats, Integers
from rlapps.spaces.features import Features
from rlapps.stats.outliers import tamed
from rlapps.tasks.dataset import LOG

_CENSUS_NUMBERS = 4_000_000
_SERVED_NOISE = 0.1  # For a request that asks to explore.


class Steps(NamedTuple):
    inputs: Any
    masks: Booleans | None
    actions: Any  # Continuous ones run from -1 to 1.
    rewards: Floats
    discounts: Floats
    next_inputs: Any
    next_masks: Booleans | None


class Offline(ABC):
    """`actor` is the network to export. A step of the budget is one update."""

    actor: Network

    def __init__(self, job: Job, settings: CloningSettings, gamma: float | None = None) -> None:
        """With no `gamma`, it learns no values, and so needs no step's sequel."""
        problem, log = job.problem, job.problem.offers[LOG]
        self.job, self.basics, self.log, self.gamma = job, settings, log, gamma
        self.rows = np.arange(len(log)) if gamma is None else log.complete
        if not len(self.rows):
            raise UserError("No step of the log says where it led.")
        self.sizes, space = problem.actions.columns.sizes, problem.observations
        self.scale = None if self.sizes.all() else ActionScale(problem.actions)
        self.width = int(np.maximum(self.sizes, 1).sum())
        weights = log.sample_weights if gamma is None else log.complete_weights
        self.shares = None if weights is None else weights.cumsum() / weights.sum()
        census = log.census(_CENSUS_NUMBERS // max(len(space.columns.sizes), 1))
        self.encode = None
        if isinstance(space, Features):
            self.encode = vocabulary_of(space, census, 512).encode
            if not len(self.encode.sources):
                raise UserError("The log has no features for a network. Try --agent thompson.")
            census, space = self.encode(census), Box(shape=(len(self.encode.sources),))
        self.inputs = Inputs(space, settings, settings.network, 0)
        if self.inputs.moments.tracked.any():
            census = np.ascontiguousarray(np.where(space.columns.sizes, census, tamed(census)))
        for first in range(0, len(census) * bool(self.inputs.moments.tracked.any()), 4096):
            self.inputs.encode(census[first : first + 4096], slice(None))
        # Values then have about the same size, whatever the rewards' unit.
        reach = min(float(log.lengths.mean()), 1 / max(1 - (gamma or 0), 1e-9))
        self.reward_scale = 10 / max(
            reach * float(abs(log.rewards).mean()), float(abs(log.rewards).max()), 1e-12
        )
        self.rng, self.updates = np.random.default_rng(job.rng(1)), np.zeros(1, np.int64)
        self.networks: dict[str, Network] = {}
        self.metrics: dict[str, float] = {}

    def network(self, name: str, outputs: int, extra: int = 0, batches: int = 1) -> Network:
        shape, rows = (
            replace(self.inputs.architecture(outputs), extra=extra),
            batches * self.basics.batch_size,
        )
        size = 32 * shape.size + 8 * rows * max(shape.dense_sizes) * len(shape.dense_sizes)
        require_memory(6 * size, "The networks", "Lower net_arch or batch_size.")
        self.networks[name] = new_network(shape, self.rng, "auto", self.job.device, rows)
        return self.networks[name]

    def start_from(self, policy: Policy) -> None:
        if arrays := policy.arrays_of("encode"):
            self.encode = Encode(**arrays)
        self.inputs.load(policy)
        self.actor.load(policy)

    def _seen(self, rows: Floats) -> Any:
        return self.inputs.encode(np.ascontiguousarray(self.encode(rows) if self.encode else rows))

    def steps_at(self, rows: Integers) -> Steps:
        log, scale, inputs = self.log, self.scale, self._seen(self.log.observed(rows))
        taken = log.taken(rows)
        if scale:
            taken = ((taken - scale.centre) / np.maximum(scale.radius, 1e-30)).astype(np.float32)
        following, masks, going = inputs, None, np.zeros(len(rows))
        if self.gamma is not None:
            reached, masks, going = log.arrivals(rows)
            following, going = self._seen(reached), self.gamma * going
        actions = taken if scale else taken.astype(np.int64)
        return Steps(
            inputs,
            log.masks(rows),
            actions,
            log.rewards[rows] * self.reward_scale,
            going,
            following,
            masks,
        )

    @abstractmethod
    def update(self, steps: Steps, rate: float) -> float:
        """One gradient step. It returns the mean error."""

    def _drawn(self) -> Integers:
        size = self.basics.batch_size
        if self.shares is None:
            return self.rows[self.rng.integers(len(self.rows), size=size)]
        return self.rows[np.searchsorted(self.shares[:-1], self.rng.random(size))]

    def advance(self, steps: int) -> Progress:
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            for _ in range(steps):
                rate = self.basics.learning_rate * max(
                    1 - int(self.updates[0]) / self.job.steps, 0.02
                )
                self.metrics["error"] = self.update(self.steps_at(self._drawn()), rate)
                self.updates += 1
                if not self.metrics["error"] < 1e30:
                    raise DivergedError(
                        "the values are no longer finite; try a lower learning_rate"
                    )
        return Progress(int(self.updates[0]), self.metrics)

    def exported(self, scores: Any, last: tuple[Stage, ...] = ()) -> Policy:
        first = (
            [stage("encode", **{name: getattr(self.encode, name) for name in Encode.ARRAYS})]
            if self.encode
            else []
        )
        network = self.actor.shape.stages(self.actor.numpy(self.actor.means))
        head: Head = (
            ContinuousHead(noise=(_SERVED_NOISE,) * self.width)
            if self.scale
            else DiscreteHead(scores=scores)
        )
        return assemble(self.job.problem, [*first, *self.inputs.stages(), *network, *last], head)

    def state(self) -> State:
        state: State = {"updates": self.updates, "rng": packed(self.rng.bit_generator.state)}
        for name, network in self.networks.items():
            state |= nested(name, network.state())
        return state

    def restore(self, state: State, restarted: bool) -> None:
        copy_into({"updates": self.updates}, state)
        self.rng.bit_generator.state = unpacked(state["rng"])
        for name, network in self.networks.items():
            network.restore(part(name, state))
