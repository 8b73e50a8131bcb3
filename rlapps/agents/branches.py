"""Where a Q-network's outputs value an action of several discrete elements.

Each element has a branch of outputs (Tavakoli et al., 2018), and an action's value is the mean of
its branches' (Seyde et al., 2023). That cannot value how elements go together, so where the
combinations are few, one branch has an output for each of them.
"""

import math
from typing import Any

import numpy as np

from rlapps.envs.spec import EnvSpec
from rlapps.errors import UserError
from rlapps.policy.heads import Chooser
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Integers, MultiDiscrete

_FEW_COMBINATIONS, _MOST_COMBINATIONS = 64, 10_000


def chooser_of(sizes: list[int]) -> Chooser:
    space = MultiDiscrete(shape=(len(sizes),), sizes=tuple(sizes), start=(0,) * len(sizes))
    return Chooser(DiscreteHead(scores="values"), space)


class Branches:
    """`places` are outputs: for each row, one in each branch."""

    def __init__(self, problem: EnvSpec, branching: bool | None) -> None:
        self.elements: list[int] = problem.actions.columns.sizes.tolist()
        combinations = math.prod(self.elements)
        if branching is None:
            branching = problem.masked or combinations > _FEW_COMBINATIONS
        self.joint = len(self.elements) > 1 and not branching
        if self.joint and (problem.masked or combinations > _MOST_COMBINATIONS):
            raise UserError(
                f"branching=false needs at most {_MOST_COMBINATIONS:,} combinations of the "
                "action's elements, and no mask. Leave it out."
            )
        sizes = [combinations] if self.joint else self.elements
        self.count, self.width, self.starts = len(sizes), sum(sizes), np.cumsum([0, *sizes[:-1]])
        self._by_branch, self._by_element = chooser_of(sizes), chooser_of(self.elements)

    def best(self, values: Any, masks: Booleans) -> Integers:
        """The places of the best legal action."""
        picks: Integers = self._by_branch.greedy(values, None if self.joint else masks)
        return picks + self.starts if self.count > 1 else picks

    def places(self, actions: Any) -> Integers:
        picks: Any = actions.astype(np.int64)
        if self.joint:
            picks = np.ravel_multi_index(picks.T, self.elements)[:, None]
        result: Integers = picks + self.starts if self.count > 1 else picks
        return result

    def actions(self, places: Integers) -> Integers:
        if self.joint:
            return np.hstack(np.unravel_index(places, self.elements))
        return places - self.starts if self.count > 1 else places

    def at_random(self, masks: Booleans, rng: np.random.Generator) -> Any:
        """Legal actions, each as likely as any other."""
        return self._by_element.greedy(rng.random(masks.shape) + masks, None)

    def value(self, q_values: Any, places: Integers) -> Any:
        """By row and quantile, from values by row, output and quantile."""
        rows = np.arange(len(places))
        if self.count == 1:
            return q_values[rows, places[:, 0]]
        return q_values[rows[:, None], places].mean(axis=1)

    def stages(self) -> list[Stage]:
        """From the outputs' values to a score for each choice of each element."""
        return [stage("best-by-element", sizes=self.elements)] if self.joint else []
