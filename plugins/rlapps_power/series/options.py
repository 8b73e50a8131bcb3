"""The options of every task that reads time series."""

import zoneinfo
from typing import Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from rlapps.api import Settings


class SeriesOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    timezone: str = Field("", description="Of the site, such as Europe/Paris")
    stamps: Literal["start", "end"] | None = Field(
        None, description="Which end of its interval a time marks; by default as its heading says"
    )
    step_minutes: Literal[15, 30, 60] | None = Field(
        None, description="Between decisions; by default the data's own"
    )
    max_gap_hours: float = Field(
        3, ge=0, le=48, description="A gap up to this is filled; a longer one splits the series"
    )
    validation_share: float = Field(0.1, gt=0, le=0.4, description="Of the time, before the test")
    test_share: float = Field(0.2, gt=0, le=0.8, description="Of the time, at its end")

    @field_validator("timezone")
    @classmethod
    def _known(cls, name: str) -> str:
        if not name:
            return name
        for zone in zoneinfo.available_timezones():
            if zone.lower() == name.lower():
                return zone
        raise ValueError("it should be a name such as Europe/Paris, America/Denver or UTC")

    @model_validator(mode="after")
    def _leaves_training(self) -> Self:
        if self.validation_share + self.test_share > 0.9:
            raise ValueError("validation_share and test_share leave under a tenth for training")
        return self
