"""Reading logs into named columns. `logged.py` makes a Dataset of those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from rlapps.errors import UserError, unknown
from rlapps.logs import kinds, roles
from rlapps.logs.casting import Casting
from rlapps.logs.collecting import NUMERIC, Collector
from rlapps.logs.nesting import MOST_NAMED_FEATURES
from rlapps.logs.options import JudgingOptions, Rows
from rlapps.logs.paths import path_of, paths_of
from rlapps.logs.sheets import Sheets
from rlapps.spaces import Space
from rlapps.tables.source import choices_of, file_of, source

_MOST_UNREPORTED = 0.2  # A policy that adjusts its draws reports no propensities.


def _finish_roles(read: Collector) -> None:
    sheets = read.sheets
    for role, raw in read.plain.items():
        if role in read.guessed or role not in NUMERIC:
            sheets.plain[role] = raw.as_numbers(sheets.count)
            continue
        other = "NAME for another column" if role == "reward" else " with no name"
        way_out = f"Mend the cell, or add --column {role}={other}."
        sheets.plain[role] = kinds.amounts(sheets, raw, sheets.headings[role], way_out)
    probs = sheets.filled("propensity") if sheets.is_served else None
    if probs is not None and np.isnan(probs).mean() > _MOST_UNREPORTED:
        del sheets.plain["propensity"]
    if any(path_of(name) in read.wanted for name in read.guessed.get("propensity", ())):
        del sheets.plain["propensity"], sheets.headings["propensity"]
    for name, raw in read.outcomes.items():
        sheets.outcomes[name] = column = kinds.amounts(sheets, raw, name)
        sheets.refuse(np.isinf(column.coded.at(slice(None))), f"{name} is not finite.")
    sheets.units = {name: raw.as_numbers(sheets.count) for name, raw in read.units.items()}


def _finish_choices(read: Collector) -> None:
    sheets, offers = read.sheets, read.offers
    for name, raw in read.actions.raws.items():
        finish = kinds.feature if name else kinds.action
        sheets.actions[name] = finish(sheets, raw, name or sheets.headings["action"])
    sheets.masks = {name: kinds.feature(sheets, r, "mask") for name, r in read.masks.raws.items()}
    listed = Sheets(len(offers.candidates))
    for name, raw in offers.described.raws.items():
        sheets.candidates[name] = (
            raw.as_names(listed.count) if name == "id" else kinds.feature(listed, raw, name)
        )
    sheets.lists = np.array(offers.entries, np.int32), np.array(offers.starts)


def _finish_features(read: Collector, job: Rows) -> None:
    """Among them are the columns whose headings suit a role that they turn out not to have."""
    sheets, raws = read.sheets, read.features.raws
    for name in [*raws]:  # The names of the features within JSON are known only now.
        paths = paths_of(name)
        if paths & read.ignored and not paths & (read.wanted | read.categories):
            del raws[name]
            read.verdicts[name] = False
    doubtful = set[str]() if sheets.nested else set[str]().union(*read.guessed.values())
    for name in (name for name in raws if name not in doubtful):
        sheets.features[name] = kinds.feature(sheets, raws[name], name or "observation")
    for name, raw in read.finals.raws.items():
        sheets.finals[name] = kinds.feature(sheets, raw, f"next_{name or 'observation'}")
    cast = set[str]().union(*(read.guessed[r] for r in Casting(sheets, read.guessed, job).kept))
    for name in doubtful & raws.keys():
        if name not in cast or path_of(name) in read.wanted:
            sheets.features[name] = kinds.feature(sheets, raws[name], name)
    sheets.features = {
        name: column
        for name in raws
        if (column := sheets.features.get(name))
        and (sheets.nested or path_of(name) in read.wanted or not column.is_empty)
    }
    sheets.unused = [n for n, used in read.verdicts.items() if n and not used and n not in cast]
    if read.features.overflowed or read.offers.described.overflowed:
        sheets.notes.append(f"Only the first {MOST_NAMED_FEATURES} features are used.")


def read_sheets(
    paths: Sequence[Path],
    options: JudgingOptions,
    remembered: Mapping[str, str],
    spaces: Sequence[Space],
    job: Rows,
) -> Sheets:
    """`remembered` headings are like those of the options, in the files that have them.

    The features of these observation `spaces` are read as they need them.
    """
    reader = Collector(options, spaces)
    for path in dict.fromkeys(paths):
        if not file_of(path)[0].exists():
            raise UserError(f"There is no log at {path}.")
        choices = choices_of(path)
        named = {**remembered, **choices.columns, **options.columns}
        for role in named.keys() - roles.NAMEABLE:
            raise unknown("column role", role, roles.NAMEABLE)
        old = {("columns", role) for role in named if remembered.get(role) == named[role]}
        choices = replace(choices, columns=named, remembered=choices.remembered | old)
        if named.get("unit") == "":
            reader.sheets.unit = ""
        reader.read_file(source(path, choices))
    if not reader.sheets.count:
        why = ", ".join(
            f"{count:,} are {reason}" for reason, count in reader.sheets.left_out.items()
        )
        raise UserError(f"{paths[0]} holds no decisions{f' to learn from: {why}' * bool(why)}.")
    pa.default_memory_pool().release_unused()
    _finish_roles(reader)
    _finish_choices(reader)
    _finish_features(reader, job)
    return reader.sheets
