"""What an environment promises, and the traits by which agents are matched to it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import compress
from typing import Any, Self

from rlapps.envs.model import Model
from rlapps.plugin.descriptors import Limit
from rlapps.plugin.needs import Either
from rlapps.spaces import Booleans, Candidates, Composite, Discrete, Floats, Space, input_columns
from rlapps.spaces.columns import Columns

FEWEST_AMOUNTS = 7  # Fewer choices are soon tried one by one.
MAX_TABLE_CELLS = 50_000_000
TEAM = "several members"
DEMANDS = ("no simulator", "changing candidates", "steps of varying length", TEAM)


def return_of(member: str) -> str:
    """The measure that holds a team member's own reward."""
    return f"return/{member}"


@dataclass(frozen=True)
class Goals:
    """Where the goals lie in an observation, and how another goal would have judged a step."""

    achieved: slice
    desired: slice
    # From rows of achieved and desired goals to rewards, and to endings if goals decide those.
    compute_reward: Callable[[Floats, Floats], tuple[Floats, Booleans | None]]


@dataclass(frozen=True, eq=False)
class EnvSpec:
    """All that a learner needs to know of a problem."""

    observations: Space
    actions: Space
    make_env: Callable[..., Any] | None  # A `MakeEnv`; None where there are only records.
    max_steps: int
    discount: float = 1.0  # Of the score. A learner's own discount is its setting `gamma`.
    masked: bool = False
    model: Model | None = None
    _: KW_ONLY
    mask_observed: bool = False  # The mask is the observation's own part `action_mask`.
    batch_limit: int = 1024  # The most environments that are worth making to run many episodes.
    measures: tuple[str, ...] = ()  # Added up over an episode, and reported beside the score.
    # Measures that are reported as a mean: each over the measure that counts its terms.
    means: Mapping[str, str] = field(default_factory=dict)
    constraints: tuple[Limit, ...] = ()  # On measures. Training is steered towards them.
    # Where goals conflict, the measures that hold them. More of each is better.
    objectives: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()  # Of the objectives in the reward; by default 1 for each.
    # Measures that add up to the reward, and are not reported. Each has the observation's columns
    # that it depends on, or none if it may depend on all.
    parts: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # Where steps vary in length, the measure that holds it. Discounts are then per unit of that
    # time, and a step's reward counts as at its start.
    duration: str = ""
    goals: Goals | None = None
    members: Mapping[str, Self] = field(default_factory=dict)  # From `team_problem`.
    # Further traits, such as "a price series", each with what an agent that needs it will use.
    offers: Mapping[str, Any] = field(default_factory=dict)

    @property
    def demands(self) -> list[str]:
        """What an agent must handle."""
        offered = isinstance(self.actions, Candidates)
        present = self.make_env is None, offered, self.duration, self.members
        return list(compress(DEMANDS, present))

    def durations(self, measures: Floats) -> Floats | float:
        """How long each env's step took, given a frame's measures."""
        return measures[:, self.measures.index(self.duration)] if self.duration else 1.0

    @property
    def own_weights(self) -> tuple[float, ...]:
        return self.weights or (1.0,) * len(self.objectives)

    @property
    def inputs(self) -> Columns:
        return input_columns(self.observations, self.actions)

    @property
    def exact_model(self) -> Model | None:
        """The model, if the observation is its state, so that a policy can be scored exactly."""
        return self.model if self.model and self.model.emissions is None else None

    @property
    def stored_mask(self) -> Booleans | None:
        """The legal actions by observation, where they follow from it."""
        return self.exact_model.mask if self.masked and self.exact_model else None

    def lacks(self, trait: str) -> str:
        """What the problem has instead of `trait`; empty if it has the trait."""
        if isinstance(trait, Either) and not all(map(self.lacks, trait.others)):
            return ""
        if self.members and trait not in self.offers:  # A team has what all its members have.
            faults_of = (member.lacks(trait) for member in self.members.values())
            return "" if trait == TEAM else next(filter(None, faults_of), "")
        sizes = self.actions.columns.sizes
        actions = "continuous ones"
        if sizes.all():
            actions = f"{' x '.join(map(str, sizes))} discrete ones"
        elif sizes.any():
            actions = "a mix of discrete and continuous ones"
        hidden = self.model is not None and self.exact_model is None
        observed = self.observations.columns.sizes
        combinations = math.prod(observed[observed > 0][:64].tolist())
        continuous = int((observed == 0).sum())
        small = combinations * 2 ** min(continuous, 64) * int(sizes.sum()) <= MAX_TABLE_CELLS
        faults = {
            "a small observation": ""
            if small and continuous <= 12
            else "one too large for a table",
            "one discrete action": "" if len(sizes) == 1 and sizes.all() else actions,
            "discrete actions": "" if sizes.all() else actions,
            "continuous actions": actions if sizes.any() else "",
            "actions of one kind": actions if sizes.any() and not sizes.all() else "",
            "an amount, or several choices": ""
            if len(sizes) > 1 or _may_be_amount(self.actions)
            else actions,
            "a discrete observation": ""
            if small and len(observed) and not continuous
            else "another kind",
            "one-step episodes": "" if self.max_steps == 1 else "longer ones",
            "several objectives": "" if self.objectives else "one",
            "reward parts": "" if self.parts or self.objectives else "a single reward",
            "whole-number observations": "" if _is_whole(self.observations) else "others",
            TEAM: "one",
            "a known model": "" if self.model else "only a simulator",
            "a visible state": "a hidden one" if hidden else "",
            "a hidden state": "" if hidden else "a visible one",
        }
        return "" if trait in self.offers else faults.get(trait, "none")


def _may_be_amount(space: Space) -> bool:
    plain = isinstance(space, Discrete) and not (space.name or space.labels or space.values)
    return plain and bool(space.columns.sizes[0] >= FEWEST_AMOUNTS)


def _is_whole(space: Space) -> bool:
    if isinstance(space, Composite):
        return all(map(_is_whole, space.parts))
    sizes = space.columns.sizes
    return bool(len(sizes) and sizes.all()) or getattr(space, "dtype", "") == "int64"
