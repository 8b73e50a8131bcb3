"""A market's prices: from the user's files, or synthetic."""

from collections.abc import Sequence
from pathlib import Path

from rlapps_power.arbitrage.options import Options
from rlapps_power.battery.physics import HISTORY_DAYS
from rlapps_power.series.periods import findings, split_by_time
from rlapps_power.series.quantities import MONEY, market_price
from rlapps_power.series.reading import Series, read_series


def market_prices(options: Options, data: Sequence[Path], zone: str = "") -> Series:
    if not data:
        from rlapps_power.arbitrage import synthetic

        return synthetic.prices().at_step(options.step_minutes)
    price = market_price(f"{MONEY}|(eur|usd|gbp) (per )?mwh", "area|zone", options.price_unit)
    return read_series(data, [price], options, zone)


def read(options: Options, data: Sequence[Path]) -> list[str]:
    series = market_prices(options, data)
    return findings(series, lambda: split_by_time(series, HISTORY_DAYS, options))
