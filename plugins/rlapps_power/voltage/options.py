"""The options of power/voltage."""

from pydantic import Field

from rlapps_power.series.options import SeriesOptions

_UNIT = "Such as pu, kW or MW, where the file does not say"


class Options(SeriesOptions):
    lowest_pu: float = Field(0.95, ge=0.7, le=0.99, description="The lower limit at every bus")
    highest_pu: float = Field(1.05, ge=1.01, le=1.3, description="The upper limit")
    power_factor: float = Field(0.95, ge=0.8, le=1, description="Of the fixed baseline, absorbing")
    tap_cost: float = Field(
        0.1, ge=0, le=1000, description="To a learner, of one move, in hours of the usual losses"
    )
    violation_cost: float = Field(
        10.0, ge=0, le=10_000, description="Likewise, of an hour outside the limits"
    )
    load_unit: str = Field("", description=_UNIT)
    solar_unit: str = Field("", description=_UNIT)
    wind_unit: str = Field("", description=_UNIT)
