"""How the outputs of an on-policy actor stand for a distribution over any actions.

An ordered element's logits are a Gaussian's log density at its choices, so that what is learned of
one choice carries over to its neighbours. Any free logits let it take every other shape too:

    logit(k) = free(k) - (x(k) - centre)^2 / (2 * deviation^2), with x from -1 to 1

Up to a constant, that is linear in the outputs, so a policy holds it in its last dense layer.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, Literal

import numpy as np

from rlapps.envs.spec import FEWEST_AMOUNTS
from rlapps.errors import UserError
from rlapps.nn.distributions import Layout
from rlapps.policy.heads import ActionParts, head_for, leaves_of
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head, MixedHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Booleans, Discrete, Float32Array, Floats, MultiDiscrete, Space
from rlapps.spaces.nested import slices_of

# The narrowing of an ordered element is learned this much faster than any weight. While its
# Gaussian is wide, the ends cut it off, and its likeliest choice lies further out than its mean.
_PACE = 3.0


def may_be_amounts(actions: Space, from_images: bool) -> Booleans:
    """By discrete element. Choices with names are labels, and so are a screen's buttons."""
    found: list[bool] = []
    for leaf in leaves_of(actions):
        plain = isinstance(leaf, MultiDiscrete)
        if isinstance(leaf, Discrete):
            plain = not (leaf.name or leaf.labels or leaf.values or from_images)
        found += [plain and size >= FEWEST_AMOUNTS for size in leaf.columns.sizes if size]
    return np.array(found, bool)


class ActionDistribution:
    """With state-dependent exploration, each continuous element has so many `features`' noise."""

    def __init__(
        self, actions: Space, ordered: bool | Literal["auto"], from_images: bool, features: int
    ) -> None:
        self.actions, self.parts, self.features = actions, ActionParts(actions), features
        choices = self.parts.choices
        if ordered == "auto":
            smooth, free = may_be_amounts(actions, from_images), np.ones(len(choices), bool)
        else:
            smooth = (choices > 2) & ordered
            free = ~smooth
        centres, self.amounts = int(choices[free].sum()), int(smooth.sum())
        self.layout = Layout(choices, free, smooth, centres, centres + self.amounts, _PACE)
        self.outputs = self.layout.means + self.parts.continuous
        self.scores = int(choices.sum()) + self.parts.continuous  # Of its policy.
        self.deviations = self.amounts + self.parts.continuous * max(features, 1)

    def first_log_stds(self, log_std: float) -> Float32Array:
        log_stds = np.full(self.deviations, log_std, np.float32)
        log_stds[: self.amounts] /= _PACE
        return log_stds

    def _elements(self) -> Iterator[tuple[slice, slice | None, int | None]]:
        """Each discrete one's scores, its free logits, and its place among the ordered ones."""
        choices, free, ordered = self.layout[:3]
        own, places = slices_of((choices * free).tolist()), ordered.cumsum() - 1
        for i, scores in enumerate(slices_of(choices.tolist())):
            yield scores, own[i] if free[i] else None, int(places[i]) if ordered[i] else None

    def head(self, log_stds: Float32Array) -> Head:
        noise = np.exp(log_stds[self.amounts :].clip(max=50))
        if self.features:  # A policy's noise is the same everywhere.
            noise = np.sqrt(np.square(noise, dtype=float).reshape(-1, self.features).mean(axis=1))
        discrete = DiscreteHead(scores="logits")
        return head_for(self.actions, discrete, ContinuousHead(noise=noise.tolist()))

    def folded(self, stages: list[Stage], log_stds: Float32Array) -> list[Stage]:
        """An actor's stages, so that they end in a logit for each choice."""
        if not self.amounts:
            return stages
        layer, layout = _last_layer(stages[-1].arrays), self.layout
        scores = np.zeros((len(layer), self.scores))
        scores[:, layout.choices.sum() :] = layer[:, layout.means :]
        for place, own, nth in self._elements():
            if own:
                scores[:, place] = layer[:, own]
            if nth is not None:
                x, precision = _positions(place), np.exp(-2.0 * _PACE * float(log_stds[nth]))
                scores[:, place] += precision * np.outer(layer[:, layout.centres + nth], x)
                scores[-1, place] -= precision * x**2 / 2
        return [*stages[:-1], Stage(stages[-1].call, _with_last_layer(stages[-1].arrays, scores))]

    def unfolded(self, policy: Policy, log_stds: Float32Array) -> tuple[Policy, Float32Array]:
        """A stand-in whose weights make an actor act as `policy` does, and `log_stds` to match."""
        log_stds, head, arrays = log_stds.copy(), policy.manifest.head, policy.arrays_of("mlp")
        head = head.continuous if isinstance(head, MixedHead) else head
        if isinstance(head, ContinuousHead) and all(head.noise):
            log_stds[self.amounts :] = np.log(head.noise).repeat(max(self.features, 1))
        if not (self.amounts and arrays) or (scores := _last_layer(arrays)).shape[1] != self.scores:
            return policy, log_stds
        layer, layout = np.zeros((len(scores), self.outputs)), self.layout
        layer[:, layout.means :] = scores[:, layout.choices.sum() :]
        for place, own, nth in self._elements():
            rest = scores[:, place].copy()
            if nth is not None:
                x = _positions(place)
                level, slope, bend = np.polynomial.polynomial.polyfit(x, rest.T, 2)
                # Free logits make up for any deviation, so it need not start wider than usual.
                usual = np.exp(-2.0 * _PACE * log_stds[nth])
                precision = max(-2 * bend[-1], usual if own else 1e-12)
                layer[:, layout.centres + nth] = slope / precision
                log_stds[nth] = -np.log(precision) / (2 * _PACE)
                rest -= level[:, None] + np.outer(slope, x)
                rest[-1] += precision * x**2 / 2
            if own:
                layer[:, own] = rest
            elif abs(rest).max() > 1e-5 * abs(scores[:, place]).max():
                raise UserError(
                    f"Cannot start from {policy.name} with ordered=true: it has a preference of "
                    "its own for each choice. Leave ordered out."
                )
        index = [call.id for call in policy.manifest.calls].index("mlp")
        changed = {f"{index}.{name}": a for name, a in _with_last_layer(arrays, layer).items()}
        stand_in = copy(policy)
        stand_in.tensors = {**policy.tensors, **changed}
        return stand_in, log_stds


def _positions(place: slice) -> Floats:
    return np.linspace(-1, 1, place.stop - place.start)


def _last_layer(arrays: dict[str, Any]) -> Floats:
    """An "mlp" stage's last weights, with the biases as a last row."""
    last = len(arrays) // 2 - 1
    return np.vstack([arrays[f"weight{last}"], arrays[f"bias{last}"]]).astype(np.float64)


def _with_last_layer(arrays: dict[str, Any], layer: Floats) -> dict[str, Any]:
    last, rounded = len(arrays) // 2 - 1, layer.astype(np.float32)
    return arrays | {f"weight{last}": rounded[:-1], f"bias{last}": rounded[-1]}
