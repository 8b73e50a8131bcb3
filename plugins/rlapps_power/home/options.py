"""The options of power/home, and the tariff that one of them spells."""

import re
from typing import Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from rlapps.api import Floats
from rlapps_power.battery.timeline import MAX_KNOWN_HOURS, require_duration
from rlapps_power.series.options import SeriesOptions

MARKET = "market"
_UNIT = "Such as kW or kWh, where the file does not say"


def tariff_bands(text: str) -> tuple[Floats, Floats]:
    """The hours at which prices start, in order, and those prices."""
    bands = {}
    for band in re.split(r"[,;]", text if "=" in text else f"0={text}"):
        found = re.fullmatch(r"\s*(\d\d?)(?::([0-5]\d))?\s*=\s*(-?\d*\.?\d+)\s*", band)
        hour = int(found[1]) + int(found[2] or 0) / 60 if found else 24
        if not found or hour >= 24 or hour in bands:
            raise ValueError(
                "it should be a price, or starts and prices, as in 07:00=0.3,23:00=0.1"
            )
        bands[hour] = float(found[3])
    starts, prices = np.transpose(sorted(bands.items()))
    return starts, prices


def tariff_prices(text: str, hours: Floats, step_minutes: int) -> Floats:
    """The mean price in each step. Before the first band, the last one still holds."""
    starts, prices = tariff_bands(text)
    minutes = prices[np.searchsorted(starts, (np.arange(1440) + 0.5) / 60) - 1]
    by_start = minutes[(np.arange(1440)[:, None] + np.arange(step_minutes)) % 1440].mean(axis=1)
    result: Floats = by_start.round(12)[np.round(hours * 60).astype(np.int64)]
    return result


class Options(SeriesOptions):
    capacity_kwh: float = Field(6.4, ge=0.01, le=1e6, description="Usable energy")
    power_kw: float = Field(5.0, ge=0.01, le=1e6, description="For charging and discharging")
    efficiency: float = Field(0.95, ge=0.1, le=1, description="Each way")
    wear_per_kwh: float = Field(0.0, ge=0, le=1e5, description="Money for each kWh discharged")
    tariff: str = Field(
        "", description="Money per kWh: one price, or from each time, as in 07:00=0.3,23:00=0.1"
    )
    export_price: str = Field(
        "", description="Like the tariff, or market for the file's price; by default a file's, or 0"
    )
    surcharge: float = Field(
        0.0, ge=0, le=1e5, description="Taxes and fees on each imported kWh, beyond its price"
    )
    peak_charge: float = Field(
        0.0, ge=0, le=1e6, description="Money for each kW of a month's highest import"
    )
    known_hours: int | None = Field(
        None,
        ge=1,
        le=MAX_KNOWN_HOURS // 2,
        description="Past these, yesterday's prices stand in; by default 24, or 11 for a market's",
    )
    solar_kwp: float | None = Field(
        None,
        gt=0,
        le=1e6,
        description="The panels' rating, for PVGIS's irradiance or a column in W/kW",
    )
    load_unit: str = Field("", description=_UNIT)
    solar_unit: str = Field("", description=_UNIT)
    import_unit: str = Field("", description=_UNIT)
    export_unit: str = Field("", description=_UNIT)
    price_unit: str = Field("", description="Such as ct/kWh, where the file does not say")
    export_price_unit: str = Field("", description="Such as ct/kWh, where the file does not say")

    @field_validator("tariff", "export_price")
    @classmethod
    def _is_a_tariff(cls, text: str, field: ValidationInfo) -> str:
        if text and (field.field_name, text) != ("export_price", MARKET):
            tariff_bands(text)
        return text

    @model_validator(mode="after")
    def _is_a_battery(self) -> Self:
        require_duration(self.capacity_kwh, self.power_kw)
        return self
