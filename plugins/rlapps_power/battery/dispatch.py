"""From what stored energy is worth to the best power now.

Both tasks' features start with the columns below. Prices are in units of a scale that follows the
recent ones, and power in units of the battery's, which changes no decision.
"""

import numpy as np

from rlapps.api import Floats
from rlapps_power.battery.physics import (
    Battery,
    Site,
    corners,
    cost,
    feasible,
    power_for,
    stored_by,
)

FILL, BUY, SELL, WEAR, NET, LIMIT, EXCESS = range(7)
THRESHOLDS, MORE, LESS = 7, 11, 15  # Four of each, from `certainties`; the first less the price.
_CLEAR = 1e-3


def within_reason(premiums: Floats, features: Floats) -> Floats:
    """Learned worths, held to what is certain. Near a tie, a small error would cause a trade."""
    edges = np.linspace(0, 1, premiums.shape[1] + 1)
    for j in range(4):
        price, more, less = (features[:, i + j : i + j + 1] for i in (THRESHOLDS, MORE, LESS))
        premiums = np.where(
            edges[1:] <= more + 1e-6, np.maximum(premiums, price + _CLEAR), premiums
        )
        premiums = np.where(
            edges[:-1] >= less - 1e-6, np.minimum(premiums, price - _CLEAR), premiums
        )
    return premiums


class Dispatch:
    """The choices are the worth of each equal slice of the capacity, less the present price."""

    def __init__(self, battery: list[float], levels: int) -> None:
        self.real, self.width = Battery(*battery), levels
        self.battery = self.real.per_unit()

    def __call__(self, premiums: Floats, observations: Floats, features: Floats) -> Floats:
        if premiums.shape[1] != self.width:
            raise ValueError("there is not one worth for each slice of the capacity")
        battery = self.battery
        site = Site(*(features[:, i : i + 1] for i in range(BUY, EXCESS + 1)))
        charge = features[:, FILL : FILL + 1] * battery.capacity
        levels = np.linspace(0, battery.capacity, self.width + 1)
        options = [0.0 * charge, *corners(battery, site), power_for(battery, levels - charge)]
        powers = feasible(battery, charge, np.concatenate(options, axis=1))
        after = (charge + stored_by(battery, powers))[:, :, None]
        held = np.minimum(np.maximum(after - levels[:-1], 0.0), levels[1])
        worth = (held * (within_reason(premiums, features) + site.buy)[:, None, :]).sum(axis=2)
        best = np.argmin(cost(battery, site, powers) - worth, axis=1, keepdims=True)
        result: Floats = np.take_along_axis(powers, best, axis=1) * self.real.power
        return result
