"""The options of ads/creative-test."""

from typing import Self

from pydantic import Field, model_validator

from rlapps.api import Settings

_MOST_BATCHES = 1000


class Options(Settings):
    impressions: int = Field(20_000, ge=2, le=10**7, description="Planned for each test, in all")
    batch: int = Field(100, ge=1, description="Impressions from one split to the next")
    fatigue: float = Field(
        0.0, ge=0, lt=1, description="The share of every click rate that is gone by a test's end"
    )
    floor: float = Field(
        0.01, ge=0, le=1, description="The share of traffic that is always split evenly"
    )
    held_out: int | None = Field(
        None, ge=1, description="How many of the latest tests to score on; else 20%, up to 500"
    )

    @property
    def batches(self) -> int:
        return -(-self.impressions // self.batch)

    @model_validator(mode="after")
    def _sensible_batches(self) -> Self:
        if not 2 <= self.batches <= _MOST_BATCHES:
            raise ValueError(
                f"impressions must make 2 to {_MOST_BATCHES:,} batches, and they make "
                f"{self.batches:,}; change batch"
            )
        return self
