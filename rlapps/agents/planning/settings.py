"""The settings of the planners."""

from pydantic import Field

from rlapps.plugin.settings import Settings


class Planning(Settings):
    gamma: float | None = Field(None, ge=0, le=1, description="Discount; by default the score's")
    tolerance: float = Field(
        1e-7, gt=0, description="Stop when the values are within this of their limit"
    )


class PointBased(Planning):
    tolerance: float = Field(
        1e-4, gt=0, description="Stop when the beliefs' values are within this of their limit"
    )
    beliefs: int = Field(1000, ge=1, le=1_000_000, description="Beliefs to plan for")
