"""What a task builds, and the traits by which agents are matched to it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any

from rlapps.errors import UserError
from rlapps.plugin.descriptors import Agent
from rlapps.problems.columns import Columns
from rlapps.problems.features import Candidates
from rlapps.problems.spaces import Booleans, Composite, Floats, Integers, Space, input_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlapps.evaluation.scores import Measurement, Sample
    from rlapps.policy.assembly import Stage
    from rlapps.policy.runtime import Policy
    from rlapps.problems.env import Env
    from rlapps.problems.model import Model

MAX_TABLE_CELLS = 50_000_000
TEAM = "several members"
DEMANDS = ("no simulator", "changing candidates", "steps of varying length", TEAM)


@dataclass(frozen=True, eq=False)
class Grid:
    """How to draw a problem whose states are cells."""

    states: Integers  # By row and column; -1 is a wall.
    marks: Mapping[int, str]  # A letter for each special state.
    moves: tuple[tuple[int, int], ...]  # Each action's step, as (down, right).


# It takes the number of copies, and how many steps they will take in all, or 0 if only a few.
MakeEnv = Callable[["Problem", int, int], "Env"]


@dataclass(frozen=True)
class Film:
    """An environment that can draw itself."""

    make_env: MakeEnv
    steps_per_second: float


@dataclass(frozen=True)
class Goals:
    """Where the goals lie in an observation, and how another goal would have judged a step."""

    achieved: slice
    desired: slice
    # From rows of achieved and desired goals to rewards, and to endings if goals decide those.
    judge: Callable[[Floats, Floats], tuple[Floats, Booleans | None]]


@dataclass(frozen=True, eq=False)
class View:
    """A problem as learners see it, and the way from a policy for that to one for the whole."""

    problem: "Problem"
    enclose: Callable[["Policy"], "Policy"]
    # The same view of a problem that has since been given other guards or facts.
    follow: Callable[["View", "Problem"], "View"] = lambda view, _: view


@dataclass(frozen=True, eq=False)
class Problem:
    observations: Space
    actions: Space
    make_env: MakeEnv | None  # None where there are only records to learn from.
    max_steps: int
    discount: float = 1.0  # Of the score. A learner's own discount is its setting `gamma`.
    masked: bool = False
    model: "Model | None" = None
    grid: Grid | None = None
    batch_limit: int = 1024  # The most copies that are worth making to run many episodes.
    measures: tuple[str, ...] = ()  # Added up over an episode, and reported beside the score.
    # Where goals conflict, the measures that hold them. More of each is better.
    objectives: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()  # Of the objectives in the reward; by default 1 for each.
    reference: tuple[float, ...] = ()  # For the hypervolume; by default below aimless play.
    # Measures that add up to the reward, and are not reported. Each has the observation's columns
    # that it depends on, or none if it may depend on all.
    parts: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # Where steps vary in length, the measure that holds it. Discounts are then per unit of that
    # time, and a step's reward counts as at its start.
    duration: str = ""
    findings: Mapping[str, float] = field(default_factory=dict)  # From fitting it to data.
    goals: Goals | None = None
    film: Film | None = None
    guards: tuple["Stage", ...] = ()  # Finishing operations that every one of its policies carries.
    view: View | None = None  # From `with_view`.
    members: Mapping[str, "Problem"] = field(default_factory=dict)  # From `team_problem`.
    # Further traits, such as "a price series", each with what an agent that needs it will use.
    offers: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)  # JSON, for its policies' manifests.
    # How long a served decision waits for its reward, and what it counts as if none comes.
    reward_window_seconds: float = 0.0
    default_reward: float | None = None
    opening: tuple[float, ...] | None = None  # The first observation, if it is always the same.
    example: tuple[float, ...] | None = None  # A likely first observation, to show to clients.
    notes: tuple[str, ...] = ()  # Sentences to print with every result.
    # Scores a policy on held-out data or patients, in place of playing the training simulator.
    judge: Callable[["Policy", "Sample"], "Measurement"] | None = None
    # Rivals that see the future, so that no policy can stand for them.
    hindsight: Callable[["Sample"], Mapping[str, "Measurement"]] | None = None
    pictures: Callable[["Policy", "Sample"], Mapping[str, "Figure"]] | None = None  # By file stem.
    explain: Callable[["Policy"], str] | None = None  # The policy in words.
    # Where validation reuses the training data: the problem with some of that held out instead.
    # A sweep chooses among agents and settings on it.
    to_tune: Callable[["Problem"], "Problem"] | None = None
    mask_observed: bool = False  # The mask is the observation's own part `action_mask`.

    def __post_init__(self) -> None:
        if self.view:
            object.__setattr__(self, "view", self.view.follow(self.view, self))

    def env(self, copies: int, steps: int = 0) -> "Env":
        if self.make_env is None:
            raise UserError("This needs a simulator, and the task has only records.")
        return self.make_env(self, copies, steps)

    def seen_by(self, agent: Agent) -> "Problem":
        return self.view.problem if self.view and agent.uses_view else self

    @property
    def demands(self) -> list[str]:
        """What an agent must handle."""
        offered = isinstance(self.actions, Candidates)
        present = self.make_env is None, offered, self.duration, self.members
        return list(compress(DEMANDS, present))

    def durations(self, measures: Floats) -> Floats | float:
        """How long each copy's step took, given a frame's measures."""
        return measures[:, self.measures.index(self.duration)] if self.duration else 1.0

    @property
    def own_weights(self) -> tuple[float, ...]:
        return self.weights or (1.0,) * len(self.objectives)

    @property
    def inputs(self) -> Columns:
        return input_columns(self.observations, self.actions)

    @property
    def exact_model(self) -> "Model | None":
        """The model, if the observation is its state, so that a policy can be scored exactly."""
        return self.model if self.model and self.model.emissions is None else None

    @property
    def stored_mask(self) -> Booleans | None:
        """The legal actions by observation, where they follow from it."""
        return self.exact_model.mask if self.masked and self.exact_model else None

    def lacks(self, trait: str) -> str:
        """What the problem has instead of `trait`; empty if it has the trait."""
        if self.members and trait not in self.offers:  # A team has what all its members have.
            faults_of = (member.lacks(trait) for member in self.members.values())
            return "" if trait == TEAM else next(filter(None, faults_of), "")
        sizes = self.actions.columns.sizes
        actions = "continuous ones"
        if sizes.all():
            actions = f"{' x '.join(map(str, sizes))} discrete ones"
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
            "continuous actions": actions if sizes.all() else "",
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


def _is_whole(space: Space) -> bool:
    if isinstance(space, Composite):
        return all(map(_is_whole, space.parts))
    sizes = space.columns.sizes
    return bool(len(sizes) and sizes.all()) or getattr(space, "dtype", "") == "int64"


def _misfit(agent: Agent, task: str, whole: Problem) -> str:
    problem = whole.seen_by(agent)
    for need in agent.needs:
        if instead := problem.lacks(need):
            return f"{agent.id} needs {need}, and {task} has {instead}."
    for demand in problem.demands:
        if demand not in agent.handles:
            return f"{task} has {demand}, and {agent.id} cannot work with that."
    return ""


def fitting(problem: Problem, agents: Iterable[Agent]) -> list[str]:
    return [agent.id for agent in agents if not _misfit(agent, "", problem)]


def require_fit(agent: Agent, task: str, problem: Problem, agents: Iterable[Agent]) -> None:
    if cause := _misfit(agent, task, problem):
        raise UserError(
            f"{cause}\nAgents that fit: {', '.join(fitting(problem, agents))}. "
            f"See `rlapps describe {task}`."
        )
