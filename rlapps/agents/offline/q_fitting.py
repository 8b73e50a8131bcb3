"""Fitted Q iteration (Ernst et al., 2005; Riedmiller, 2005), and its conservative form."""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.offline.batches import Offline, Steps
from rlapps.agents.offline.cloning import cross_entropy_slopes
from rlapps.agents.offline.settings import CqlSettings, FittedQSettings, ValueSettings
from rlapps.errors import UserError
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage

_DRAWS = 3  # Of each kind, for each step.
_SPREAD = 0.3


class _DiscreteQ(Offline):
    def __init__(self, job: Job, settings: ValueSettings) -> None:
        gamma = job.gamma(settings.gamma)
        super().__init__(job, settings, gamma)
        self.actor, self.target = (self.network(name, self.width) for name in ("online", "target"))
        self.target.follow(self.actor)
        # No return can lie beyond these, so an overestimate cannot feed on itself for ever.
        rewards, steps = self.log.rewards * self.reward_scale, 1 / max(1 - gamma, 1e-6)
        going = rewards[self.log.bootstraps]
        self.bounds = [f(rewards) + steps * f(going, initial=0) for f in (np.min, np.max)]

    def start_from(self, policy: Policy) -> None:
        super().start_from(policy)
        self.target.follow(self.actor)

    def fit(self, steps: Steps, conservatism: float, rate: float) -> float:
        rows, taken = np.arange(len(steps.rewards)), steps.actions[:, 0]
        ahead = self.actor.forward(steps.next_inputs)
        best = (
            ahead if steps.next_masks is None else np.where(steps.next_masks, ahead, -np.inf)
        ).argmax(1)
        goals = steps.rewards + steps.discounts * self.target.forward(steps.next_inputs)[rows, best]
        values = self.actor.forward(steps.inputs, learning=True)
        errors = values[rows, taken] - goals.clip(*self.bounds)
        slopes = conservatism * cross_entropy_slopes(values, steps.masks, steps.actions, self.sizes)
        slopes[rows, taken] += errors
        self.actor.learn(slopes / len(rows), rate)
        return float(abs(errors).mean())

    def policy(self) -> Policy:
        return self.exported("values")


class FittedQ(_DiscreteQ):
    def __init__(self, job: Job, settings: FittedQSettings) -> None:
        super().__init__(job, settings)
        self.interval = settings.target_update_interval

    def update(self, steps: Steps, rate: float) -> float:
        if self.updates[0] % self.interval == 0:
            self.target.follow(self.actor)
        return self.fit(steps, 0.0, rate)


class DiscreteCql(_DiscreteQ):
    """Kumar et al. (2020): the loss gains logsumexp of a state's values, less the logged one's."""

    def __init__(self, job: Job, settings: CqlSettings) -> None:
        super().__init__(job, settings)
        self.settings = settings

    def update(self, steps: Steps, rate: float) -> float:
        self.target.follow(self.actor, self.settings.tau)
        return self.fit(steps, self.settings.conservative_weight, rate)


class ContinuousCql(Offline):
    """The logsumexp runs over the logged action, uniform draws and draws around the actor's."""

    def __init__(self, job: Job, settings: CqlSettings) -> None:
        super().__init__(job, settings, job.gamma(settings.gamma))
        if not self.scale or not self.scale.bounded.all():
            raise UserError(
                "cql needs one discrete action, or continuous ones with bounds. Try iql."
            )
        self.settings, self.actor = settings, self.network("actor", self.width)
        self.critics = [self.network(f"critic{i}", 1, self.width, 1 + 2 * _DRAWS) for i in range(2)]
        self.targets = [self.network(f"target{i}", 1, self.width) for i in range(2)]
        for target, critic in zip(self.targets, self.critics, strict=True):
            target.follow(critic)

    def _paired(self, inputs: Any, actions: Any) -> Any:
        return np.concatenate(
            [np.tile(inputs, (len(actions) // len(inputs), 1)), actions], 1, dtype=np.float32
        )

    def update(self, steps: Steps, rate: float) -> float:
        count, shape = len(steps.rewards), (_DRAWS, *steps.actions.shape)
        ahead = self._paired(steps.next_inputs, np.tanh(self.actor.forward(steps.next_inputs)))
        goals = steps.rewards + steps.discounts * np.minimum(
            *(t.forward(ahead)[:, 0] for t in self.targets)
        )
        own = np.tanh(self.actor.forward(steps.inputs, learning=True))
        near = (own + _SPREAD * self.rng.standard_normal(shape)).clip(-1, 1)
        tried = np.concatenate([steps.actions[None], near, self.rng.uniform(-1, 1, shape)])
        pairs, logged = (
            self._paired(steps.inputs, tried.reshape(-1, self.width)),
            np.zeros((count, 1), np.int64),
        )
        for critic, target in zip(self.critics, self.targets, strict=True):
            values = critic.forward(pairs, learning=True).reshape(-1, count).T
            errors = values[:, 0] - goals
            slopes = self.settings.conservative_weight * cross_entropy_slopes(
                values, None, logged, np.array([len(tried)])
            )
            slopes[:, 0] += errors
            critic.learn(slopes.T.reshape(-1, 1) / count, rate)
            target.follow(critic, self.settings.tau)
        self.critics[0].forward(self._paired(steps.inputs, own), learning=True)
        pull = self.critics[0].extra_gradient(np.ones((count, 1), np.float32))
        self.actor.learn(-pull * (1 - own**2) / count, rate)
        return float(abs(errors).mean())

    def policy(self) -> Policy:
        return self.exported("values", (stage("squash", width=self.width),))


def cql(job: Job, settings: CqlSettings) -> Offline:
    discrete = not job.problem.lacks("one discrete action")
    return DiscreteCql(job, settings) if discrete else ContinuousCql(job, settings)
