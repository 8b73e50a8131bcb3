"""The options of power/arbitrage."""

from typing import Self

from pydantic import Field, model_validator

from rlapps_power.battery.timeline import MAX_KNOWN_HOURS, require_duration
from rlapps_power.series.options import SeriesOptions


class Options(SeriesOptions):
    capacity_mwh: float = Field(2.0, ge=1e-4, le=1e6, description="Usable energy")
    power_mw: float = Field(1.0, ge=1e-4, le=1e6, description="For charging and discharging")
    efficiency: float = Field(0.95, ge=0.1, le=1, description="Each way")
    wear_per_mwh: float = Field(10.0, ge=0, le=1e8, description="Money for each MWh discharged")
    known_hours: int = Field(
        0, ge=0, le=MAX_KNOWN_HOURS, description="How far ahead prices are known"
    )
    price_unit: str = Field("", description="Such as EUR/MWh, where the file does not say")

    @model_validator(mode="after")
    def _is_a_battery(self) -> Self:
        require_duration(self.capacity_mwh, self.power_mw)
        return self
