"""Small files in the formats that people download."""

import numpy as np
import pandas as pd

from rlapps.api.commands import data_files
from rlapps.tables.choosing import split_options
from rlapps_power.arbitrage.options import Options as MarketOptions
from rlapps_power.arbitrage.prices import market_prices
from rlapps_power.home.homes import users_home
from rlapps_power.home.options import Options as HomeOptions


def _read(reader, model, data, options):
    own, about = split_options(options, model.model_fields)
    with data_files(list(data), **about) as paths:
        return reader(model(**own), paths)


def prices(*data, **options):
    return _read(market_prices, MarketOptions, data, options)


def home(*data, **options):
    return _read(users_home, HomeOptions, data, {"tariff": "0.3"} | options)


def per_mwh(series):
    return (series.values["price"] * 1000).round(6).tolist()


def write(path, header, rows, before="", after=""):
    path.write_text(before + "\n".join([header, *rows]) + "\n" + after)
    return path


def hours(start, days, zone=None, step="60min"):
    return pd.date_range(
        start, periods=int(days * pd.Timedelta("1D") / pd.Timedelta(step)), freq=step, tz=zone
    )


def price_curve(times, seed=0):
    """Two peaks a day, with noise, and below zero now and then."""
    hour, rng = times.hour.to_numpy(), np.random.default_rng(seed)
    return (50 - 40 * np.cos((hour - 2) * np.pi / 6) + rng.normal(0, 12, len(times))).round(2)


def entsoe(path, times, prices):
    step = times[1] - times[0]
    rows = [
        f'"{t:%d.%m.%Y %H:%M} - {t.tz_localize(None) + step:%d.%m.%Y %H:%M}","{price}","EUR"'
        for t, price in zip(times, prices, strict=True)
    ]
    return write(path, '"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|FR"', rows)


def plain(path, times, form="%Y-%m-%d %H:%M", time="time", **columns):
    rows = zip(times.strftime(form), *columns.values(), strict=True)
    return write(path, ",".join([time, *columns]), [",".join(map(str, row)) for row in rows])


def household(times, seed=0):
    """Load and solar power, in kW."""
    hour, rng = times.hour.to_numpy(), np.random.default_rng(seed)
    load = 0.4 + 1.5 * (abs(hour - 19) < 3) + rng.exponential(0.4, len(times))
    sky = rng.uniform(0.2, 1, 400)[times.dayofyear]
    return load.round(3), (3 * sky * np.cos((hour - 12) * np.pi / 12).clip(0)).round(3)
