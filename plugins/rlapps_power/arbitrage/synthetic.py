"""Prices for trying the task: demand less wind and sun, on a steep supply curve."""

from dataclasses import replace

import numpy as np

from rlapps.api.tables import Unit
from rlapps_power.series import weather
from rlapps_power.series.reading import Series

NOTE = "The prices are synthetic. Give your market's with --data."


def prices() -> Series:
    years, rng = weather.empty_years(4, 60), np.random.default_rng(2001)
    fuel, air, cloud, noise = (weather.drifting(years, h, rng) for h in (1500, 30, 20, 3))
    daily = 0.30 * weather.bump(years, 8, 2) + 0.38 * weather.bump(years, 19, 2.2)
    daily += 0.20 * weather.bump(years, 13, 3) - 0.10 * weather.bump(years, 3.5, 2)
    demand = 0.65 + 0.08 * weather.winter(years) + daily * np.where(years.weekdays < 5, 1, 0.6)
    residual = demand - 0.35 * weather.wind(years, air) - 0.6 * weather.sun(years, cloud)
    residual += 0.04 * noise
    scarcity = 250 * (residual - 0.95).clip(0) ** 1.5
    per_mwh = np.exp(0.25 * fuel) * (130 * (residual - 0.15) + scarcity)
    units = {"price": Unit("EUR/MWh", 1e-3, "price")}
    return replace(years, values={"price": per_mwh.round(2) / 1000}, units=units, notes=(NOTE,))
