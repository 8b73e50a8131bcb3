"""Imitating the logged actions: all alike, or the better ones more (implicit Q-learning)."""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.offline.batches import Offline, Steps
from rlapps.agents.offline.settings import CloningSettings, IqlSettings
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats, Integers

_HEAVIEST = 100.0


def cross_entropy_slopes(
    scores: Any, masks: Booleans | None, actions: Integers, sizes: Integers
) -> Any:
    """The gradient of logsumexp(scores) - scores[action], for each element of the action."""
    slopes = scores.copy() if masks is None else np.where(masks, scores, -np.inf)
    for part, taken in zip(np.split(slopes, sizes.cumsum()[:-1], axis=1), actions.T, strict=True):
        np.exp(part - part.max(axis=1, keepdims=True), out=part)
        part /= part.sum(axis=1, keepdims=True)
        part[np.arange(len(part)), taken] -= 1
    return slopes


class Cloning(Offline):
    def __init__(self, job: Job, settings: CloningSettings, gamma: float | None = None) -> None:
        super().__init__(job, settings, gamma)
        self.actor = self.network("actor", self.width)

    def imitate(self, steps: Steps, weights: Floats, rate: float) -> float:
        outputs = self.actor.forward(steps.inputs, learning=True)
        if self.scale:
            slopes = outputs - steps.actions
        else:
            slopes = cross_entropy_slopes(outputs, steps.masks, steps.actions, self.sizes)
        self.actor.learn(slopes * (weights / weights.sum())[:, None], rate)
        return float(abs(slopes).mean())

    def update(self, steps: Steps, rate: float) -> float:
        return self.imitate(steps, np.ones(len(steps.rewards)), rate)

    def policy(self) -> Policy:
        return self.exported("logits")


def expectile_slopes(values: Floats, targets: Floats, expectile: float) -> Floats:
    """The gradient of |expectile - 1(gap < 0)| * gap^2 / 2, where gap = target - value."""
    gaps = targets - values
    result: Floats = -abs(expectile - (gaps < 0)) * gaps
    return result


class Iql(Cloning):
    """Kostrikov, Nair and Levine (2022). It never values an action that was not logged."""

    def __init__(self, job: Job, settings: IqlSettings) -> None:
        super().__init__(job, settings, job.gamma(settings.gamma))
        self.settings, self.value = settings, self.network("value", 1)
        self.critics = [self.network(f"critic{i}", 1, self.width) for i in range(2)]
        self.targets = [self.network(f"target{i}", 1, self.width) for i in range(2)]
        for target, critic in zip(self.targets, self.critics, strict=True):
            target.follow(critic)

    def update(self, steps: Steps, rate: float) -> float:
        settings, count, taken = self.settings, len(steps.rewards), steps.actions
        if not self.scale:
            taken = np.zeros((count, self.width), np.float32)
            np.put_along_axis(taken, steps.actions + self.sizes.cumsum() - self.sizes, 1, axis=1)
        pairs = np.concatenate([steps.inputs, taken], axis=1)
        worth = np.minimum(*(target.forward(pairs)[:, 0] for target in self.targets))
        goals = steps.rewards + steps.discounts * self.value.forward(steps.next_inputs)[:, 0]
        values = self.value.forward(steps.inputs, learning=True)[:, 0].astype(np.float64)
        self.value.learn(expectile_slopes(values, worth, settings.expectile)[:, None] / count, rate)
        for critic, target in zip(self.critics, self.targets, strict=True):
            errors = critic.forward(pairs, learning=True)[:, 0] - goals
            critic.learn(errors[:, None] / count, rate)
            target.follow(critic, settings.tau)
        advantages = (worth - values) / (np.std(worth - values) + 1e-12)
        self.imitate(
            steps, np.minimum(np.exp(settings.temperature * advantages), _HEAVIEST) + 1e-12, rate
        )
        return float(abs(errors).mean())
