"""Any actions as numbers from -1 to 1, for the agents that need a gradient at the action.

An amount is one number, with an equal stretch of the range for each of its values. A choice among
labels is a score for each (Hausknecht and Stone, 2016). The critics value those numbers, and the
action is the nearest legal amount, or the legal label with the best score.
"""

from typing import Any, Literal

import numpy as np

from rlapps.agents.action_distribution import may_be_amounts
from rlapps.agents.branches import chooser_of
from rlapps.agents.operations import RelaxedScores
from rlapps.agents.settings import SERVED_NOISE
from rlapps.errors import UserError
from rlapps.policy.heads import ActionParts, head_for
from rlapps.policy.manifest import ContinuousHead, DiscreteHead
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Floats, Space
from rlapps.spaces.nested import slices_of

_CLEAR_SCORE = 0.5


class Relaxation:
    """The numbers of the discrete elements come first, and then the continuous ones."""

    def __init__(self, actions: Space, ordered: bool | Literal["auto"]) -> None:
        self.parts = parts = ActionParts(actions)
        if parts.scale and not parts.scale.bounded.all():
            raise UserError(
                "This agent needs bounds on every action. Give the space some, or use ppo."
            )
        amounts = may_be_amounts(actions, from_images=False) if ordered == "auto" else ordered
        self.sizes: list[int] = parts.choices.tolist()
        self.ordered: list[bool] = ((parts.choices <= 2) | amounts).tolist()
        self.widths = [1 if o else n for n, o in zip(self.sizes, self.ordered, strict=True)]
        self.width = sum(self.widths) + parts.continuous
        noise = ContinuousHead(noise=(SERVED_NOISE,) * parts.continuous)
        self.head = head_for(actions, DiscreteHead(scores="values"), noise)
        self.stages: list[Stage] = []  # From the numbers to the head's scores.
        if self.sizes:
            config: Any = {"sizes": self.sizes, "ordered": self.ordered, "others": parts.continuous}
            self._scores, self._chooser = RelaxedScores(**config), chooser_of(self.sizes)
            self.stages.append(stage("relaxed-scores", **config))

    def __call__(self, relaxed: Any, masks: Booleans) -> Floats:
        """The actions that the environment takes."""
        if self.sizes:
            scores, discrete = self._scores(relaxed), self._chooser.width
            chosen = self._chooser.greedy(scores[:, :discrete], masks)
            relaxed = np.hstack([chosen, scores[:, discrete:]])
        return self.parts.to_actions(relaxed)

    def inverse(self, actions: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Numbers that come to these actions: clearly so, or with `rng` any of them that do."""
        parts, rows = self.parts.from_actions(actions), np.arange(len(actions))
        relaxed = np.zeros((len(rows), self.width))
        relaxed[:, sum(self.widths) :] = parts[:, len(self.sizes) :]
        for element, place in enumerate(slices_of(self.widths)):
            own, chosen = relaxed[:, place], parts[:, element].astype(np.int64)
            if self.ordered[element]:
                within = rng.random(len(rows)) if rng else 0.5
                own[:, 0] = 2 * (chosen + within) / self.sizes[element] - 1
            else:
                own[:] = rng.uniform(-1, 1, own.shape) if rng else -_CLEAR_SCORE
                top = own.max(axis=1) if rng else _CLEAR_SCORE
                own[rows, own.argmax(axis=1)] = own[rows, chosen]
                own[rows, chosen] = top
        return relaxed
