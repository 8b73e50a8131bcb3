"""The built-in feeder: a synthetic rural 20 kV network, and synthetic years of weather and load.

One arm is all load, and two carry far more wind and sun than load, so no tap position suits all.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.api.tables import Unit
from rlapps_power.series import weather
from rlapps_power.series.reading import Series
from rlapps_power.voltage.tables import Network

NETWORK_NOTE = "The feeder is synthetic. Give your pandapower network with --data."
PROFILE_NOTE = "The profiles of load, sun and wind are synthetic. Give yours with --data."

# Ohms of resistance and of reactance, and nanofarads, for a kilometre.
_CABLE, _THICK, _THIN = (0.21, 0.12, 250.0), (0.31, 0.35, 11.0), (0.59, 0.37, 9.5)
# The bus that each arm leaves, then each section's conductor, kilometres and peak load in MW.
_ARMS = (
    (1, [(_CABLE, 1.5, 0.9)] * 2 + [(_THICK, 2.3, 0.5)] * 4 + [(_THIN, 2.0, 0.35)] * 4),
    (1, [(_CABLE, 2.0, 0.2)] * 2 + [(_THICK, 2.0, 0.1)] * 5 + [(_THIN, 2.0, 0.1)] * 2),
    (1, [(_CABLE, 1.5, 0.3)] * 2 + [(_THICK, 2.3, 0.2)] * 6),
    (25, [(_THIN, 1.5, 0.1)] * 4),
)
_PLANTS = (
    ("Solar farms", 8, 0.8),
    ("Wind valley", 17, 4.0),
    ("Wind ridge", 20, 5.0),
    ("Solar airfield", 24, 4.0),
    ("Solar quarry", 28, 4.5),
    ("Solar heath", 32, 3.0),
)


def network() -> Network:
    lines: list[dict[str, Any]] = []
    loads: list[dict[str, Any]] = []
    for before, sections in _ARMS:
        for (r, x, c), km, mw in sections:
            bus = len(lines) + 2
            per_km = {"r_ohm_per_km": r, "x_ohm_per_km": x, "c_nf_per_km": c}
            lines.append({"from_bus": before, "to_bus": bus, "length_km": km, **per_km})
            loads.append({"bus": bus, "p_mw": mw, "q_mvar": round(0.3 * mw, 3)})
            before = bus
    rating = {"sn_mva": 25, "vn_hv_kv": 110, "vn_lv_kv": 20, "vk_percent": 12, "vkr_percent": 0.3}
    taps = {"tap_side": "hv", "tap_min": -9, "tap_max": 9, "tap_neutral": 0, "tap_pos": 0}
    taps |= {"tap_step_percent": 1.5, "tap_changer_type": "Ratio"}
    core = {"pfe_kw": 14, "i0_percent": 0.07}
    tables: dict[str, list[Any]] = {
        "bus": [{"vn_kv": 110}] + [{"vn_kv": 20}] * (len(lines) + 1),
        "ext_grid": [{"bus": 0, "vm_pu": 1.02}],
        "trafo": [{"hv_bus": 0, "lv_bus": 1, **rating, **taps, **core}],
        "line": lines,
        "load": loads,
        "sgen": [{"name": name, "bus": bus, "p_mw": mw} for name, bus, mw in _PLANTS],
    }
    return Network.model_validate({kind: dict(enumerate(rows)) for kind, rows in tables.items()})


def profiles() -> Series:
    """Three sites of each kind, as shares of the rating. Their weather is related."""
    years, rng, values = weather.empty_years(3, 15), np.random.default_rng(2002), {}
    air, cloud, cold = (weather.drifting(years, hours, rng) for hours in (24, 16, 100))
    working = np.where(years.weekdays < 5, 1, 0.3)
    homes = 0.22 * weather.bump(years, 8, 2) + 0.42 * weather.bump(years, 19, 2.5)
    homes += 0.2 * weather.bump(years, 13, 3)
    shapes = homes, 0.5 * working * weather.bump(years, 12, 4), 0.7 * homes + 0.1 * working
    for site, shape in enumerate(shapes):
        gusts, patches, noise = (weather.drifting(years, hours, rng) for hours in (1.5, 0.7, 1))
        season = 1 + 0.15 * weather.winter(years) + 0.05 * cold + 0.06 * noise
        values[f"load {site}"] = (0.32 + shape) * season
        values[f"solar {site}"] = weather.sun(years, 0.9 * cloud + 0.45 * patches)
        values[f"wind {site}"] = weather.wind(years, 0.95 * air + 0.3 * gusts)
    units = dict.fromkeys(values, Unit("pu", 1.0, "share"))
    return replace(years, values=values, units=units, notes=(PROFILE_NOTE,))
