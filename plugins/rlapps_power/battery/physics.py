"""A battery and what its power costs. Simulators compile these formulas, and policies call them.

Power is at the grid's side of the inverter, and positive when discharging. Units are MW and MWh,
or kW and kWh. Each function takes scalars or arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Floats

CHARGE, HOUR, WEEKDAY = range(3)  # The first columns of both tasks' observations.
HISTORY_DAYS = 7


class Battery(NamedTuple):
    capacity: float
    power: float
    efficiency: float  # Each way.
    step_hours: float

    @property
    def steps_a_day(self) -> int:
        return round(24 / self.step_hours)

    def per_unit(self) -> "Battery":
        """The same battery, with its power as the unit."""
        return self._replace(capacity=self.capacity / self.power, power=1.0)


class Site(NamedTuple):
    """What one step's power is worth. Prices are for a unit of energy."""

    buy: Any
    sell: Any
    wear: Any  # On discharged energy.
    net: Any = 0.0  # Load less solar power.
    limit: Any = 0.0  # Imported power above this also costs `excess`.
    excess: Any = 0.0


def stored_by(battery: Battery, power: Any) -> Any:
    """The change of charge over a step."""
    out, into = np.maximum(power, 0.0), np.maximum(-power, 0.0)
    return (into * battery.efficiency - out / battery.efficiency) * battery.step_hours


def power_for(battery: Battery, change: Any) -> Any:
    up, down = np.maximum(change, 0.0), np.maximum(-change, 0.0)
    return (down * battery.efficiency - up / battery.efficiency) / battery.step_hours


def feasible(battery: Battery, charge: Any, power: Any) -> Any:
    """The nearest power that the battery can hold for a whole step."""
    lowest = np.maximum(power_for(battery, battery.capacity - charge), -battery.power)
    highest = np.minimum(power_for(battery, -charge), battery.power)
    return np.minimum(np.maximum(power, lowest), highest)


def cost(battery: Battery, site: Site, power: Any) -> Any:
    grid = site.net - power
    energy = site.buy * np.maximum(grid, 0.0) - site.sell * np.maximum(-grid, 0.0)
    extra = site.excess * np.maximum(grid - site.limit, 0.0) + site.wear * np.maximum(power, 0.0)
    return (energy + extra) * battery.step_hours


def corners(battery: Battery, site: Site) -> list[Any]:
    """The five powers between which a step's cost is linear, from most discharge to most charge."""
    zero, top = 0.0 * site.buy, battery.power
    level, shaved = (
        np.minimum(np.maximum(power + zero, -top), top)
        for power in (site.net, site.net - site.limit)
    )
    middle = np.maximum(shaved, np.minimum(level, 0.0))  # A limit is never negative.
    return [zero + top, np.maximum(level, 0.0), middle, np.minimum(shaved, 0.0), zero - top]


class Limiter:
    """The guard of every battery policy."""

    def __init__(self, battery: list[float]) -> None:
        self.battery = Battery(*battery)

    def __call__(self, actions: Floats, observations: Floats, features: Floats) -> Floats:
        charge = np.minimum(observations[:, CHARGE : CHARGE + 1], self.battery.capacity)
        result: Floats = feasible(self.battery, charge, actions) + 0.0  # Not -0.0.
        return result
