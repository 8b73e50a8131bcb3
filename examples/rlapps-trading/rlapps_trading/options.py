"""The task's options, and its agent's settings."""

from datetime import date
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from rlapps.api import Settings

NO_SPLITS = "none"


def declared_splits(text: str) -> dict[date, float]:
    """From "2014-06-09:7,2020-08-31:4" to the new shares for each old one, by day."""
    splits = {}
    for item in filter(None, text.replace(" ", "").split(",")) if text != NO_SPLITS else ():
        day, _, ratio = item.partition(":")
        new, _, old = ratio.partition("/")
        try:
            splits[date.fromisoformat(day)] = shares = float(new) / float(old or 1)
        except (ValueError, ZeroDivisionError):
            shares = 0.0
        if not 1e-4 <= shares <= 1e4:
            raise ValueError("it should be none, or look like 2020-08-31:4,2023-08-24:1/10")
    return splits


class Options(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    cost_bp: float = Field(5.0, ge=0, le=500, description="Basis points of each amount traded")
    cash_rate: float = Field(
        0.0, ge=-0.1, le=0.5, description="What cash earns and borrowing costs; 0.03 is 3% a year"
    )
    min_exposure: float = Field(0.0, ge=-3, le=0, description="Below 0 allows short sales")
    max_exposure: float = Field(1.0, ge=1, le=3, description="Above 1 allows borrowing")
    target_volatility: float = Field(
        0.1, gt=0, le=2, description="Of the baseline volatility-target; 0.1 is 10% a year"
    )
    test_start: date | None = Field(
        None, description="The test's first day, such as 2012-01-01; by default the middle one"
    )
    splits: str = Field(
        "", description="Those that the prices lack, as DAY:NEW_SHARES; none if every jump is real"
    )
    max_gap_days: int | None = Field(
        None, ge=1, description="Between prices; by default 15, or 3 usual steps if that is more"
    )

    @field_validator("splits", mode="before")
    @classmethod
    def _readable(cls, given: object) -> str:
        """The command line gives None for the word none."""
        text = NO_SPLITS if str(given).strip().lower() == NO_SPLITS else str(given)
        declared_splits(text)
        return text


class WalkForwardSettings(Settings):
    refit_months: int = Field(12, ge=1, le=120, description="The length of a fold")
    penalties: Annotated[
        tuple[Annotated[float, Field(gt=0)], ...],
        BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    ] = Field(
        (1.0, 4.0, 16.0, 64.0),
        min_length=1,
        max_length=16,
        description="A model is fitted for each: how hard it is pulled towards buy-and-hold",
    )
    evidence: float = Field(
        1.0,
        ge=0,
        le=10,
        description="Standard errors by which a model's earlier folds must beat buy-and-hold",
    )
