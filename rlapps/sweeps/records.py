"""A sweep's plan and its trials, as they are stored."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rlapps.evaluation.across_seeds import Scored
from rlapps.training.plan import Plan
from rlapps.training.runner import Standing

FORMAT = 1

SweepStage = Literal["search", "compare", "final"]
Merit = tuple[float, float]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")


class Entry(_Record):
    """An agent, with the task's defaults for it and what the user pinned."""

    plan: Plan
    pinned: tuple[str, ...]
    ranges: dict[str, str]  # As --range takes them.


class SweepPlan(_Record):
    format: int = FORMAT
    entries: list[Entry]
    trials: int  # For each agent that has ranges.
    seeds: int
    prune: bool
    steps: int | None  # If the user gave one budget for all.
    paths: tuple[str, ...]
    sources: tuple[str, ...]  # The data as the user named it, which may be log:NAME.
    start_from: str | None
    columns: dict[str, str]  # As --column gave them, which may be for a log that it starts from.
    output: str | None
    workers: int | None
    cluster: str | None

    @property
    def base(self) -> Plan:
        """For what all entries share: the task, its options and data, the name and the seed."""
        return self.entries[0].plan

    def seeds_of(self, stage: SweepStage) -> range:
        """The search has one seed, so that its trials differ in their settings alone."""
        first = self.base.recipe.seed
        start = first + {"search": 0, "compare": 1, "final": 1 + self.seeds}[stage]
        return range(start, start + (1 if stage == "search" else self.seeds))

    @property
    def validation_seed(self) -> int:
        """Of episodes that all trials share, and by which none has picked its checkpoint."""
        return self.seeds_of("final").stop


class TrialRequest(_Record):
    """What a worker is asked to do."""

    plan: Plan
    stage: SweepStage
    validation_seed: int
    medians: dict[int, Merit] = {}  # Stop if behind this, after so many twentieths of the budget.


class Outcome(_Record):
    status: Literal["finished", "pruned", "failed"]
    cause: str = ""
    standing: Standing = Standing()
    validation: dict[str, float] = {}  # Of the kept policy, on the shared episodes.
    test: Scored | None = None  # Never for the search, and never chosen by.
    worker: str = ""
    versions: dict[str, str] = {}
    warnings: list[str] = []


class Trial(_Record):
    number: int
    stage: SweepStage
    entry: int
    seed: int
    tuned: dict[str, Any] = {}  # On top of the entry's settings.
    found_by: int | None = None  # The trial of the search that these settings come from.
    outcome: Outcome | None = None
    run: str = ""

    @property
    def status(self) -> str:
        return self.outcome.status if self.outcome else "unfinished"

    def plan(self, sweep: SweepPlan) -> Plan:
        plan = sweep.entries[self.entry].plan
        return plan.with_recipe(settings=plan.recipe.settings | self.tuned, seed=self.seed)

    def label(self, sweep: SweepPlan) -> str:
        """Of its agent with its settings."""
        entry = sweep.entries[self.entry]
        origin = f" (trial {self.found_by})" if self.tuned else " (defaults)"
        return entry.plan.recipe.agent + origin * bool(entry.ranges)


class History(_Record):
    plan: SweepPlan
    trials: list[Trial]


def finished(trials: Iterable[Trial]) -> list[tuple[Trial, Outcome]]:
    return [(t, t.outcome) for t in trials if t.outcome and t.outcome.status == "finished"]
