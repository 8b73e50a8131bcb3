"""Reading patients and their stable doses from a table in the IWPC's form."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rlapps.api import (
    Column,
    Floats,
    Records,
    Table,
    UserError,
    hashes,
    headings_of,
    read_table,
    shown,
)
from rlapps_therapy.warfarin.operations import CYP2C9, RACES, RANGES, VKORC1

DoseUnit = Literal["mg/week", "mg/day"]

_MISSING = ("na", "n/a", "nan", "null", "unknown", "missing", "-", ".", "?")
_INDUCERS = ("carbamazepine", "phenytoin", "rifampin", "enzyme_inducer")
# Patterns for a heading in lower case, the surest first.
_HEADINGS = {
    "dose": (
        r"(therapeutic|stable|maintenance) (\w+ )?dose\b.*",
        r"((weekly|daily|warfarin) )*dose\b.*",
    ),
    "age": (r"age( ?[(\[].*| years)?",),
    "height": (r"height\b.*",),
    "weight": (r"weight\b.*",),
    "id": (r"(pharmgkb )?((subject|patient) ?)?id",),
    "race": (r"race \(?omb\)?", r"race\b.*"),
    "cyp2c9": (r"cyp2c9 consensus", r"cyp2c9( genotypes?)?"),
    "vkorc1": (
        r"vkorc1.*1639.*consensus",
        r"vkorc1(?! qc).*1639.*",
        r"rs9923231|vkorc1( genotype)?",
    ),
    **{
        snp: (rf"vkorc1.*{snp}.*consensus", rf"vkorc1(?! qc).*{snp}.*")
        for snp in ("2255", "1173", "1542")
    },
    **{drug: (rf"{drug}\b.*",) for drug in ("amiodarone", "carbamazepine", "phenytoin")},
    "rifampin": (r"rifamp(ic)?in\b.*",),
    "enzyme_inducer": (r"enzyme inducer.*",),
    "stable": (r"(subject )?reached stable dose.*",),
}
_REQUIRED = ("dose", "age", "height", "weight")
_SCALES = {
    "height": {"cm": 1.0, "m": 100.0, "in": 2.54, "inches": 2.54},
    "weight": {"kg": 1.0, "lb": 0.45359237, "lbs": 0.45359237},
}
# The IWPC's stand-ins for a missing VKORC1 -1639: what reads as G/G, A/G and A/A, and whether
# that holds for every race.
_PROXIES = {
    "2255": (("C/C", "C/T", "T/T"), False),
    "1173": (("C/C", "C/T", "T/T"), True),
    "1542": (("G/G", "C/G", "C/C"), False),
}


class Cohort(NamedTuple):
    charts: Floats  # In the flat form of the task's observations.
    mg_week: Floats
    keys: list[object]  # What a patient's lot is drawn from.
    records: Records
    notes: tuple[str, ...]


def _candidates(headings: list[str]) -> dict[str, list[str]]:
    """For each role that has any, the headings that fit its surest pattern."""
    plain = {h: " ".join(h.casefold().replace("_", " ").split()) for h in headings}
    found: dict[str, list[str]] = {}
    for role, patterns in _HEADINGS.items():
        for pattern in patterns:
            if fitting := [h for h in headings if re.fullmatch(pattern, plain[h])]:
                found.setdefault(role, fitting)
    return found


def _read(path: Path) -> Table:
    found = _candidates(headings_of(path, lambda row: len(_candidates(row)) > 2))
    if lacking := [role for role in _REQUIRED if role not in found]:
        raise UserError(f"{path} has no column for {', '.join(lacking)}.")
    columns = []
    for role, (heading, *others) in found.items():
        if others:
            both = f"{shown(heading)} and {shown(others[0])}"
            raise UserError(f"In {path}, {both} could each be the {role}. Rename one.")
        kind: Literal["number", "text"] = "number" if role in ("dose", *_SCALES) else "text"
        columns.append(Column(role, kind, heading=heading, missing=_MISSING))
    return read_table(path, columns)


def _coded(table: Table, role: str, code: Callable[[str], float | None], wanted: str) -> Floats:
    """NaN for a value that is missing, as all are if the column is."""
    if role not in table.texts:
        return np.full(len(table), np.nan)
    codes, values = table.texts[role]
    meanings = [code(value.casefold()) if value else np.nan for value in values]
    for i in (i for i, meaning in enumerate(meanings) if meaning is None):
        table.refuse(codes == i, f"{role} is {shown(values[i])}, but must be {wanted}.")
    return np.array(meanings, np.float64)[codes]


def _years(text: str) -> float | None:
    found = re.fullmatch(r"(\d{1,3}(?:[.,]\d+)?)\s*(\+|(?:-|\u2013|to)\s*\d9)?", text)
    return float(found[1].replace(",", ".")) + 5 * bool(found[2]) if found else None


def _race(text: str) -> float | None:
    """The formulas know three races, and count any other with the mixed and the missing."""
    if not re.search(r"[^\W\d]{3}", text):  # A code, whose key is not in the file.
        return None
    patterns = (
        r"white|caucasian|european",
        r"((south ?)?east |south )?asian|(han )?chinese|japanese|korean|malay|indian",
        r"black|african|caribbean",
    )
    filler = r"\b(or|american(?! indian)|british|(non|not) hispanic)\b"
    words = " ".join(re.sub(filler, " ", re.sub(r"[\W_]+", " ", text)).split())
    fitting = (i for i, p in enumerate(patterns) if re.fullmatch(f"({p})( ({p}))*", words))
    return next(fitting, RACES.index("unknown"))


def _cyp2c9(text: str) -> float | None:
    """The formulas know no rarer allele than *3, so one of those counts as unknown."""
    found = re.fullmatch(r"\*(\d+)\s*/?\s*\*(\d+)", text)
    pair = "/".join(f"*{n}" for n in sorted(map(int, found.groups()))) if found else ""
    return CYP2C9.index(pair if pair in CYP2C9 else "unknown") if found else None


def _genotype(table: Table, role: str, spellings: tuple[str, ...]) -> Floats:
    def code(text: str) -> float | None:
        pair = "/".join(sorted(re.sub(r"[\s/]", "", text.upper())))
        return spellings.index(pair) % 3 if pair in spellings else None

    return _coded(table, role, code, ", ".join(spellings[:2]) + f" or {spellings[2]}")


def _flag(table: Table, role: str) -> Floats:
    meanings = dict.fromkeys(("1", "1.0", "1,0", "yes", "y", "true"), 1.0)
    meanings |= dict.fromkeys(("0", "0.0", "0,0", "no", "n", "false"), 0.0)
    return _coded(table, role, meanings.get, "1 or 0")


def _measured(table: Table, role: str) -> Floats:
    heading = table.layout.headings[table.layout.positions[role]]
    unit = (table.unit(role) or re.split(r"[\s_]+", heading.strip())[-1]).casefold()
    if unit not in _SCALES[role]:
        units = " or ".join(f"({unit})" for unit in list(_SCALES[role])[:2])
        raise UserError(f"In {table.path}, {shown(heading)} needs its unit, such as {units}.")
    return table.numbers[role] * _SCALES[role][unit]


def _weekly(table: Table, given: DoseUnit | None) -> Floats:
    heading = table.layout.headings[table.layout.positions["dose"]].strip()
    doses, words = table.numbers["dose"], heading.casefold().replace("_", " ")
    if other := re.search(r"\b(tab(let)?s?|pills?|kg|ml|mcg|[u\u00b5\u03bc]g)\b", words):
        raise UserError(
            f"In {table.path}, {shown(heading)} counts {other[0]}. Give the dose in mg."
        )
    stated = "mg/day" if re.search(r"\bday|daily|/ ?d\b", words) else None
    stated = "mg/week" if re.search(r"week|\bwk", words) else stated
    if stated and given and stated != given:
        raise UserError(f"In {table.path}, {shown(heading)} is in {stated}, not {given}.")
    # The IWPC's own heading has no unit, and means a week.
    unit = stated or given or ("mg/week" if words == "therapeutic dose of warfarin" else None)
    advice = "Put (mg/week) or (mg/day) in the heading, or give --option dose_unit."
    if unit is None:
        raise UserError(f"In {table.path}, {shown(heading)} has no unit. {advice}")
    weekly = doses * (7 if unit == "mg/day" else 1)
    table.refuse((weekly <= 0) | (weekly > 700), f"the dose is impossible in {unit}.")
    if (known := weekly[~np.isnan(weekly)]).size and not 10 <= np.median(known) <= 100:
        usual = f"{np.nanmedian(doses):g}"
        raise UserError(
            f"In {table.path}, the median dose is {usual}, unlikely in {unit}. {advice}"
        )
    return weekly


def read_cohort(path: Path, dose_unit: DoseUnit | None) -> Cohort:
    table = _read(path)
    sizes = [_coded(table, "age", _years, "years, or a decade such as 60 - 69")]
    sizes += [_measured(table, "height"), _measured(table, "weight")]
    for values, (role, (low, high, unit)) in zip(sizes, RANGES.items(), strict=True):
        table.refuse((values < low) | (values > high), f"{role} is outside {low} to {high} {unit}.")
    weekly = _weekly(table, dose_unit)

    race = _coded(table, "race", _race, "in words, such as White, Asian or Black")
    other = race == RACES.index("unknown")
    race = np.nan_to_num(race, nan=RACES.index("unknown"))
    vkorc1 = _genotype(table, "vkorc1", (*VKORC1[:3], "C/C", "C/T", "T/T"))  # On either strand.
    untyped = np.isnan(vkorc1)
    for snp, (spellings, always) in _PROXIES.items():
        linked = always | (race <= RACES.index("asian"))
        vkorc1 = np.where(np.isnan(vkorc1) & linked, _genotype(table, snp, spellings), vkorc1)
    charts = np.column_stack(
        [
            *sizes,
            race,
            np.nan_to_num(vkorc1, nan=VKORC1.index("unknown")),
            np.nan_to_num(_coded(table, "cyp2c9", _cyp2c9, "like *1/*2"), nan=len(CYP2C9) - 1),
            np.any([_flag(table, role) == 1 for role in _INDUCERS], axis=0),
            _flag(table, "amiodarone") == 1,
        ]
    )

    dosed = ~np.isnan(weekly) & (_flag(table, "stable") != 0)
    kept = dosed & ~np.isnan(charts).any(axis=1)
    # With no id, equal rows count as one patient, so that they fall on one side of a split.
    keys: list[object] = np.column_stack([charts, weekly]).round(1).tolist()
    records = Records(hashes(charts.round(1)), outcomes=weekly.round(1))
    if "id" in table.texts:
        codes, ids = table.texts["id"]
        repeated = np.ones(len(table), bool)
        repeated[np.unique(codes, return_index=True)[1]] = False
        table.refuse(
            repeated & np.array([*map(bool, ids)])[codes], "this patient has an earlier row."
        )
        keys = [(ids[code], key) for code, key in zip(codes, keys, strict=True)]
        named = np.array(ids, object)[codes]
        records = replace(records, ids=np.where(named == "", records.contexts, hashes(named)))
    notes = [
        f"Of {len(table):,} rows, {(~dosed).sum():,} have no stable dose and "
        f"{(dosed & ~kept).sum():,} lack age, height or weight, which leaves {kept.sum():,} "
        "patients. A drug that is not recorded counts as not taken."
    ]
    if inferred := (kept & untyped & ~np.isnan(vkorc1)).sum():
        notes.append(f"For {inferred:,}, VKORC1 -1639 is inferred from a linked variant.")
    if (other := other & kept).any():
        codes, names = table.texts["race"]
        commonest = shown(names[np.bincount(codes[other]).argmax()])
        notes.append(f"For {other.sum():,}, a race such as {commonest} counts as unknown.")
    if absent := [role for role in ("race", "vkorc1", "cyp2c9") if role not in table.texts]:
        notes.append(f"There is no column for {', '.join(absent)}, so each counts as unknown.")
    keys = list(compress(keys, kept))
    return Cohort(charts[kept], weekly[kept], keys, records[kept], (" ".join(notes),))
