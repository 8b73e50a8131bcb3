"""What a user may say about a log, to judge a policy on it or to learn from it."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rlapps.plugin.descriptors import Limit
from rlapps.plugin.limits import Limits, Names, limit_of, listed
from rlapps.plugin.settings import Settings

Rows = Literal["", "decisions", "episodes"]  # What a job takes a log's rows for, if it knows.
Assumption = Literal["randomised", "no-confounding", "ended", "fresh"]


def _spelled(value: Any) -> Any:
    return [re.sub("[_ ]", "-", word.lower()).replace("ized", "ised") for word in listed(value)]


def _one_about_choices(assumed: tuple[Assumption, ...]) -> tuple[Assumption, ...]:
    if {"randomised", "no-confounding"} <= set(assumed):
        raise ValueError("say randomised or no-confounding, not both")
    return assumed


class JudgingOptions(Settings):
    columns: dict[str, str] = Field({}, description="Headings by role, as --column gives them")
    categories: Names = Field((), description="Columns whose numbers are names, not amounts")
    ignore: Names = Field((), description="Columns that were not known when the choice was made")
    keep: Names = Field((), description="Columns that were, though they look like outcomes")
    personal: Names = Field((), description="Further columns that identify people")
    assume: Annotated[
        tuple[Assumption, ...], BeforeValidator(_spelled), AfterValidator(_one_about_choices)
    ] = Field((), description="What you know and the log cannot show, as --assume gives it")
    cap: float | None = Field(None, gt=0, description="A larger reward counts as this, or none")
    metrics: Names = Field((), description="Other outcomes to estimate, as --metric gives them")
    limit: Limits = Field((), description="Bounds on those, as --limit gives them")
    horizon: int | None = Field(
        None, ge=1, description="Steps that count towards a return; by default all that are logged"
    )

    def limits(self) -> tuple[Limit, ...]:
        return tuple(map(limit_of, self.limit))

    @property
    def rows(self) -> Rows:
        return ""

    @property
    def outcomes(self) -> list[str]:
        return [*dict.fromkeys([*self.metrics, *(limit.metric for limit in self.limits())])]


class LogOptions(JudgingOptions):
    """The options of any task that learns from a log."""

    inherited = ("reward_window", "cap", "metrics", "limit", "horizon", "discount", "one_step")

    held_out: float = Field(0.2, gt=0, le=0.9, description="The share that is kept for the score")
    reward_window: float = Field(
        0, ge=0, le=1e9, description="Seconds that a served decision waits for its reward"
    )


class EpisodeOptions(LogOptions):
    held_out: float = Field(
        0.1, gt=0, le=0.9, description=LogOptions.model_fields["held_out"].description
    )
    discount: float = Field(1.0, gt=0, le=1, description="Of the score")
    one_step: bool = Field(False, description="Each row is an episode of its own")
    like: str = Field("", description="A task whose spaces to use, so that it can score the policy")

    @property
    def rows(self) -> Rows:
        return "decisions" if self.one_step else "episodes"
