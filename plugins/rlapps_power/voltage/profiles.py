"""Which series each load and generator follows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Column, Floats, Integers, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import has_word, headings_of, tables_in, words
from rlapps_power.series.quantities import LOAD, MONEY, quantity
from rlapps_power.series.reading import Series, read_series
from rlapps_power.voltage.feeder import Connected, Feeder
from rlapps_power.voltage.options import Options

_WORDS = {"load": LOAD, "solar": r"solar|pv|photovoltaic|sun", "wind": r"wind\w*|wt|wp|wka"}
_STEADY = r"bio\w*|chp|hydro\w*|diesel|fuel|gas|battery"


class Profiles(NamedTuple):
    """An element's power is its factor times its column of the table. Column 0 is all ones."""

    table: Floats
    load_nodes: Integers
    load_columns: Integers
    load_factors: NDArray[np.complex128]
    generator_columns: Integers
    generator_factors: Floats


def _kind(generator: Connected) -> str:
    label = re.sub(r"\d", " ", f"{generator.element.type} {generator.name}")  # As in WT1.
    patterns = {"solar": _WORDS["solar"], "wind": _WORDS["wind"], "": _STEADY}
    return next((kind for kind, its in patterns.items() if has_word(label, its)), "solar")


def _own(element: Connected) -> str:
    return f"power of {element.name}"


def _own_columns(paths: Sequence[Path], feeder: Feeder) -> list[Column]:
    """For the elements whose names head a column, of the thousands that a network may have."""
    elements, cells = (*feeder.loads, *feeder.generators), set[str]()

    def note(row: list[str]) -> bool:
        cells.update(words(cell, with_unit) for cell in row for with_unit in (False, True))
        return False

    for member in (member for path in paths for member in tables_in(path)):
        headings_of(member, note)
    names = Counter(element.name for element in elements)
    spelled = {_own(e): words(e.name, with_unit=True) for e in elements if names[e.name] == 1}
    return [
        replace(quantity(role, f"^{name}$", "", "", name), unless="", across=None, unit_option="")
        for role, name in spelled.items()
        if name and name in cells
    ]


def read_profiles(paths: Sequence[Path], feeder: Feeder, options: Options, zone: str) -> Series:
    wanted = [
        quantity(role, mentions, f"{MONEY}|speed", getattr(options, f"{role}_unit"))
        for role, mentions in _WORDS.items()
    ]
    return read_series(paths, wanted + _own_columns(paths, feeder), options, zone)


def _sources(
    elements: list[Connected], kinds: list[str], series: Series
) -> list[tuple[str, complex]]:
    """Each element's series and factor. A total in MW is shared out by the network's own powers."""
    totals: dict[str, float] = dict.fromkeys(kinds, 0.0)
    for element, kind in zip(elements, kinds, strict=True):
        totals[kind] += element.power.real * (_own(element) not in series.values)
    found = []
    for number, (element, kind) in enumerate(zip(elements, kinds, strict=True)):
        roles = _own(element), kind, f"{kind} {number % 3}"
        role = next((role for role in roles if role in series.values), "")
        if kind and not role:
            raise UserError(
                f"No column gives the power of {shown(element.name)}. Add one with that heading, "
                f"or one for all {kind}, which --column {kind}=NAME can name."
            )
        factor = complex(element.power)
        if role and series.units[role].kind != "share":
            whole = totals[kind] if role == kind else factor.real
            factor = (factor / whole if whole else float(role != kind)) / 1000
        found.append((role, factor))
    return found


def profiles_of(feeder: Feeder, series: Series) -> tuple[Profiles, str]:
    kinds = [*map(_kind, feeder.generators)]
    loads = _sources(feeder.loads, ["load"] * len(feeder.loads), series)
    loads += [("", complex(element.power)) for element in feeder.steady]
    plants = _sources(feeder.generators, kinds, series)
    for (role, factor), plant, rating in zip(
        plants, feeder.generators, feeder.ratings_mva, strict=True
    ):
        if role and np.nanmean(series.values[role]) < 0:
            raise UserError(
                f"The profile of {shown(plant.name)} is negative. Write generation as positive."
            )
        if role and (top := np.nanmax(series.values[role]) * factor.real) > 1.1 * rating:
            raise UserError(
                f"The profile of {shown(plant.name)} reaches {top:.4g} MW, and the network rates "
                f"it at {rating:.4g} MVA. Check the unit, and the network's p_mw and sn_mva."
            )
    columns = {role: column for column, role in enumerate(["", *series.values])}
    # One more step follows the last, so that an episode can end on an observation.
    table = np.ones((len(series.clock) + 1, len(columns)))
    table[:-1, 1:] = np.transpose(list(series.values.values()))
    profiles = Profiles(
        np.nan_to_num(table, copy=False),
        np.array([element.node for element in (*feeder.loads, *feeder.steady)], np.int64),
        np.array([columns[role] for role, _ in loads], np.int64),
        np.array([factor for _, factor in loads], np.complex128),
        np.array([columns[role] for role, _ in plants]),
        np.array([factor.real for _, factor in plants]),
    )
    followed = Counter(
        "a column of their own" if role == _own(plant) else kind or "no profile"
        for (role, _), plant, kind in zip(plants, feeder.generators, kinds, strict=True)
    )
    counts = ", ".join(f"{count} {kind}" for kind, count in followed.items())
    return profiles, f"Generators, by the profile that they follow: {counts}."
