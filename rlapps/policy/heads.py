"""From the last operation's scores to an action that is legal and in range."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlapps.policy.manifest import BanditHead, ContinuousHead, DiscreteHead, Head, MixedHead
from rlapps.spaces import Booleans, Box, Composite, Floats, Space

_EXPLORING_NOISE = 0.1


def leaves_of(space: Space) -> list[Space]:
    """The parts that are not made of others, in the order of their columns."""
    if isinstance(space, Composite):
        return [leaf for part in space.parts for leaf in leaves_of(part)]
    return [space]


def head_for(actions: Space, discrete: DiscreteHead, continuous: ContinuousHead) -> Head:
    """Whichever of the two the actions need, or both."""
    sizes = actions.columns.sizes
    if sizes.all():
        return discrete
    return MixedHead(discrete=discrete, continuous=continuous) if sizes.any() else continuous


def drawn(probs: Any, rng: np.random.Generator) -> Any:
    """One column for each row, by that row's probabilities."""
    totals = probs.cumsum(axis=1)
    return (totals > rng.random((len(probs), 1)) * totals[:, -1:]).argmax(axis=1)


class Chooser:
    """Picks one choice for each element of a discrete action."""

    def __init__(self, head: DiscreteHead | BanditHead, actions: Space) -> None:
        sizes = actions.columns.sizes
        if not sizes.all():
            raise ValueError("a discrete head needs discrete actions")
        ends = np.cumsum(sizes).tolist()
        self.head, self.width = head, ends[-1]
        self.segments = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self.shape: tuple[int, ...] = (self.width,)  # Of the scores for one row.
        self.no_mask = ""  # Why a request may bring none.
        if actions.offered:  # A request brings as many as it likes.
            self.segments = [slice(0, None)]
            self.no_mask = "send only the candidates that may be chosen"

    def greedy(self, scores: Floats, masks: Booleans | None) -> Any:
        """Columns of actions, for one row or for a batch."""
        if masks is not None:
            scores = np.where(masks, scores, -np.inf)
        if len(self.segments) == 1:
            return scores.argmax(-1, keepdims=True)
        return np.stack([scores[..., part].argmax(-1) for part in self.segments], axis=-1)

    def distribution(self, scores: Floats, masks: Booleans | None, explore: bool) -> Floats:
        """The probability of each choice in a batch. A score of -inf rules one out, like a mask."""
        legal = scores > -np.inf if masks is None else masks & (scores > -np.inf)
        parts = [self._one(scores[:, part], legal[:, part], explore) for part in self.segments]
        return np.hstack(parts)

    def _one(self, scores: Floats, legal: Booleans, explore: bool) -> Floats:
        masked = np.where(legal, scores, -np.inf)
        weights: Floats = 1.0 * (np.arange(scores.shape[1]) == masked.argmax(1, keepdims=True))
        if not explore:
            return weights
        assert isinstance(self.head, DiscreteHead)
        if self.head.scores == "logits":
            weights = np.exp(masked - masked.max(axis=1, keepdims=True))
        elif self.head.scores == "values":
            even = legal / legal.sum(axis=1, keepdims=True)
            weights += self.head.epsilon * (even - weights)
        else:
            weights = np.where(legal, scores, 0.0)
            weights = np.where(weights.any(axis=1, keepdims=True), weights, legal)
        result: Floats = weights / weights.sum(axis=1, keepdims=True)
        return result

    def sample(
        self, scores: Floats, masks: Booleans | None, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        probs = self.distribution(scores, masks, explore=True)
        actions, joint = np.empty((len(scores), len(self.segments))), np.ones(len(scores))
        for column, part in enumerate(self.segments):
            picks = drawn(probs[:, part], rng)
            actions[:, column] = picks
            joint *= probs[np.arange(len(scores)), part.start + picks]
        return actions, joint


class ActionScale:
    """Maps -1 to 1 onto each action's range, and clips to it. An unbounded one is not scaled."""

    def __init__(self, actions: Space) -> None:
        boxes = [leaf for leaf in leaves_of(actions) if isinstance(leaf, Box)]
        if boxes != leaves_of(actions):
            raise ValueError("a continuous head needs continuous actions")
        self.low, self.high = actions.columns.low, actions.columns.high
        # Gymnasium environments often write "unbounded" as the largest float.
        self.bounded = bounded = (abs(self.low) < 1e30) & (abs(self.high) < 1e30)
        low, high = np.where(bounded, self.low, -1.0), np.where(bounded, self.high, 1.0)
        self.centre = np.clip((high + low) / 2, self.low, self.high)
        self.rounded = np.array([box.dtype == "int64" for box in boxes for _ in box.columns.low])
        self.radius, self.whole = (high - low) / 2, bool(self.rounded.any())

    def __call__(self, unit: Any) -> Floats:
        actions = np.minimum(np.maximum(unit * self.radius + self.centre, self.low), self.high)
        result: Floats = np.where(self.rounded, actions.round(), actions) if self.whole else actions
        return result

    def inverse(self, actions: Floats) -> Floats:
        result: Floats = (actions - self.centre) / np.maximum(self.radius, 1e-30)
        return result


class Scaler:
    """Gives a continuous action in the environment's own units."""

    segments: Sequence[slice] = ()
    no_mask = "this policy's actions are continuous"

    def __init__(self, head: ContinuousHead, actions: Space) -> None:
        self.head, self.scale, self.width = head, ActionScale(actions), len(actions.columns.sizes)
        self.shape = (self.width,)
        if len(head.noise) != self.width:
            raise ValueError("the head does not have a noise level for each action")

    def greedy(self, scores: Floats, masks: Booleans | None) -> Any:
        return self.scale(scores)

    def sample(
        self, scores: Floats, masks: Booleans | None, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        if self.head.distribution == "uniform":
            noise = rng.uniform(-np.sqrt(3), np.sqrt(3), scores.shape)
        else:
            noise = rng.standard_normal(scores.shape)
        return self.scale(scores + noise * self.head.noise), None


class ActionParts:
    """Any action as its discrete elements and then its continuous ones, which run from -1 to 1."""

    def __init__(self, actions: Space) -> None:
        sizes = actions.columns.sizes
        self.discrete = sizes > 0  # By column.
        self.choices, self.continuous = sizes[self.discrete], int((sizes == 0).sum())
        boxes = tuple(leaf for leaf in leaves_of(actions) if not leaf.columns.sizes.all())
        self.scale = ActionScale(Composite(parts=boxes)) if boxes else None
        self._columns = np.argsort(~self.discrete, kind="stable")
        self._places = np.argsort(self._columns)

    def join(self, chosen: Any, amounts: Any) -> Any:
        """Flat actions, from their discrete columns and the others in their own units."""
        return np.concatenate([chosen.astype(np.float64), amounts], axis=-1)[..., self._places]

    def to_actions(self, parts: Floats) -> Floats:
        if self.scale is None:
            return parts
        if not (count := len(self.choices)):
            return self.scale(parts)
        actions: Floats = self.join(parts[..., :count], self.scale(parts[..., count:]))
        return actions

    def from_actions(self, actions: Floats) -> Floats:
        parts, count = actions[..., self._columns].astype(np.float64), len(self.choices)
        if self.scale:
            parts[..., count:] = self.scale.inverse(parts[..., count:])
        return parts


class Mixer:
    """Gives an action with discrete and continuous parts. A mask covers the discrete ones."""

    no_mask = ""

    def __init__(self, head: MixedHead, actions: Space) -> None:
        self.head, self.parts, leaves = head, ActionParts(actions), leaves_of(actions)
        if not (len(self.parts.choices) and self.parts.continuous):
            raise ValueError("a mixed head needs both discrete and continuous actions")
        discrete, continuous = (
            Composite(parts=tuple(leaf for leaf in leaves if leaf.columns.sizes.all() == wanted))
            for wanted in (True, False)
        )
        self.chooser = Chooser(head.discrete, discrete)
        self.scaler = Scaler(head.continuous, continuous)
        self.segments, self.width = self.chooser.segments, self.chooser.width
        self.shape = (self.width + self.scaler.width,)

    def greedy(self, scores: Floats, masks: Booleans | None) -> Any:
        chosen = self.chooser.greedy(scores[..., : self.width], masks)
        return self.parts.join(chosen, self.scaler.greedy(scores[..., self.width :], None))

    def sample(
        self, scores: Floats, masks: Booleans | None, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        chosen, _ = self.chooser.sample(scores[:, : self.width], masks, rng)
        amounts, _ = self.scaler.sample(scores[:, self.width :], None, rng)
        return self.parts.join(chosen, amounts), None


class ActionScores:
    """Scores under which `head` takes given actions. Exploring adds a little noise to those."""

    def __init__(self, actions: Space) -> None:
        self._parts = parts = ActionParts(actions)
        noise = ContinuousHead(noise=(_EXPLORING_NOISE,) * parts.continuous)
        self.head = head_for(actions, DiscreteHead(scores="values"), noise)

    def __call__(self, actions: Floats) -> Floats:
        """From flat actions, for one row or for a batch."""
        parts, sizes = self._parts.from_actions(actions), self._parts.choices
        chosen = parts[..., : len(sizes)].astype(np.int64) + sizes.cumsum() - sizes
        scores = np.zeros((*parts.shape[:-1], sizes.sum()))
        np.put_along_axis(scores, chosen, 1.0, axis=-1)
        return np.concatenate([scores, parts[..., len(sizes) :]], axis=-1)
