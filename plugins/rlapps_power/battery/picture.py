"""A held-out week of prices, power and charge, beside perfect foresight."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from rlapps.api import Floats
from rlapps_power.battery.accounts import Accounts, HeldOut
from rlapps_power.battery.timeline import BUY, LOAD, SELL, SOLAR, Plant
from rlapps_power.series.axis import label_days, typical_week
from rlapps_power.series.periods import Stretch


def week_picture(
    plant: Plant, stretches: Sequence[Stretch], held: HeldOut, accounts: Accounts, private: bool
) -> Figure:
    """Of a `private` home, the mean day: a real week would show when its people were away."""
    timeline, is_home = held.timeline, plant.energy_unit == 1
    week, series = typical_week(stretches, held.gain(held.best))
    unit, day = "kW" if is_home else "MW", series.steps_a_day

    def drawn(values: Floats) -> Floats:
        if not private:
            return values[..., slice(*timeline.weeks[week])]
        mean: Floats = (
            values[..., timeline.steps].reshape(*values.shape[:-1], -1, day).mean(axis=-2)
        )
        return mean

    rows = drawn(timeline.rows)
    edges = np.arange(rows.shape[1] + 1)
    figure = Figure(figsize=(10, 8 if is_home else 6.5), layout="constrained")
    prices, *middle, power, charge = axes = figure.subplots(3 + is_home, sharex=True)
    money = series.currency.replace("$", r"\$") or "money"
    prices.stairs(rows[BUY], edges, baseline=None, color="black", label="price")
    prices.set_ylabel(f"price ({money}/{unit}h)")
    for home in middle:
        prices.stairs(rows[SELL], edges, baseline=None, color="C2", label="export price")
        home.stairs(rows[SOLAR], edges, fill=True, color="gold", label="solar")
        home.stairs(rows[LOAD], edges, baseline=None, color="C3", label="load")
        home.set_ylabel("power (kW)")
    power.stairs(drawn(accounts.power), edges, fill=True, alpha=0.8, label="policy")
    power.stairs(drawn(held.best.power), edges, color="0.3", lw=0.8, label="perfect foresight")
    power.set_ylabel(f"discharge ({unit})")
    charge.fill_between(edges[:-1], drawn(accounts.charge), alpha=0.6, label="policy")
    charge.plot(drawn(held.best.charge), color="0.3", lw=0.8, label="perfect foresight")
    charge.set_ylabel(f"charge ({unit}h)")
    figure.suptitle("The mean held-out day" if private else "A typical held-out week")
    label_days(axes, series)
    if private:
        hours = np.arange(0, 25, 3)
        charge.set_xticks(hours * day / 24, [f"{hour:02}:00" for hour in hours])
        charge.set(xlim=(0, day), xlabel="")
    return figure
