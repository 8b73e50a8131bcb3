"""The task's options."""

from pydantic import ConfigDict, Field

from rlapps.api import Settings
from rlapps_dialogue import TURNS


class Options(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    mishearing: float = Field(
        0.3, ge=0, le=0.7, description="The chance that a value is heard as another"
    )
    dont_care: float = Field(
        0.2, ge=0, le=0.9, description="The chance that a caller does not care about a slot"
    )
    volunteering: float = Field(
        0.3, ge=0, le=1, description="The chance that a reply adds a wish that was not asked for"
    )
    patience: int | None = Field(
        None, ge=2, le=100, description="Turns that a typical caller bears; by default 3 a slot"
    )
    wrong_offer_penalty: float = Field(
        0.0, ge=0, le=100, description="Reward that a refused offer loses, beyond its turn"
    )
    slots: str = Field(
        "", description="Headings, with commas between; by default all whose values recur"
    )
    tuning_turns: int = Field(
        TURNS, ge=0, le=10**9, description="Simulated turns on which the rules are tuned"
    )
