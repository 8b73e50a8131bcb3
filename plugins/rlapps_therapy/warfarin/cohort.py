"""Reading patients and their stable doses from a table in the IWPC's form."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import Column, Floats, Settings, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.records import Records, hashes
from rlapps.api.tables import FLAGS, MISSING, Table, Unit, has_word, words
from rlapps_therapy.splits import repeats
from rlapps_therapy.warfarin.operations import CYP2C9, RACES, RANGES, VKORC1

_INDUCERS = ("carbamazepine", "phenytoin", "rifampin", "enzyme_inducer")
_WEEKLY, _DAILY = Unit("mg/week"), Unit("mg/day", 7)
_MG_WEEK = (0.01, 700)
# The IWPC's stand-ins for a missing VKORC1 -1639: what reads as G/G, A/G and A/A, and whether
# that holds for every race.
_PROXIES = {
    "2255": (("C/C", "C/T", "T/T"), False),
    "1173": (("C/C", "C/T", "T/T"), True),
    "1542": (("G/G", "C/G", "C/C"), False),
}
_OTHER_SNP = r"^vkorc1( genotype)? (?!1639|3673|rs9923231)(rs)?\d+"  # As in VKORC1 (3730).


class Cohort(NamedTuple):
    charts: Floats  # In the flat form of the task's observations.
    mg_week: Floats
    keys: list[object]  # What a patient's lot is drawn from.
    records: Records
    notes: tuple[str, ...]


class Units(Settings):
    dose_unit: Literal["mg/week", "mg/day"] | None = Field(
        None, description="Where the dose's heading does not say"
    )
    height_unit: Literal["cm", "m", "in"] | None = Field(None, description="Likewise")
    weight_unit: Literal["kg", "lb"] | None = Field(None, description="Likewise")


def _dose_unit(text: str) -> Unit | None:
    if has_word(text, r"\w*week\w*|wks?"):
        return _WEEKLY
    return _DAILY if has_word(text, r"day\w*|daily|mg d") else None


def _columns(given: Units) -> list[Column]:
    column = partial(Column, missing=(*MISSING, "unknown", "."))
    optional = partial(column, required=False)

    def measure(role: str, *patterns: str, **fields: Any) -> Column:
        unit, option = getattr(given, f"{role}_unit") or "", f"--option {role}_unit=UNIT"
        return column(role, "number", patterns=patterns, unit=unit, unit_option=option, **fields)

    def drug(role: str, name: str = "") -> Column:
        # Whatever it holds, or a patient who takes the drug could pass for one who does not.
        return optional(role, "flag", patterns=(rf"{name or words(role)}\b.*",), fits=bool)

    def variant(role: str, snp: str, *more: str, unless: str = "") -> Column:
        patterns = (rf"vkorc1.*{snp}.*consensus", rf"vkorc1(?! qc).*{snp}.*", *more)
        return optional(role, patterns=patterns, unless=unless)

    lengths = {"cm": Unit("cm"), "m": Unit("m", 100), r"in\W*$|inches": Unit("in", 2.54)}
    masses = {"kgs?": Unit("kg"), "lbs?|pounds": Unit("lb", 0.45359237)}
    doses = (
        r"(therapeutic|stable|maintenance) (\w+ )?dose\b.*",
        r"((weekly|daily|warfarin) )*dose\b.*",
    )
    return [
        measure("dose", *doses, units=_dose_unit, within=_MG_WEEK),
        column("age", patterns=("age( years)?", "age (band|group|range|in years)")),
        measure(
            "height", r"height\b.*", units=lengths, within=RANGES["height"][:2], only_units=True
        ),
        measure(
            "weight", r"weight\b.*", units=masses, within=RANGES["weight"][:2], only_units=True
        ),
        optional("id", patterns=(r"(pharm ?gkb )?((subject|patient) ?)?id",)),
        optional("race", patterns=("race omb", r"race\b.*")),
        optional("cyp2c9", patterns=("cyp2c9 consensus", "cyp2c9( genotypes?)?")),
        *(variant(f"vkorc1_{snp}", snp) for snp in _PROXIES),
        variant("vkorc1", "1639", "(vkorc1 )?rs9923231|vkorc1( genotype)?", unless=_OTHER_SNP),
        *map(drug, ("amiodarone", "carbamazepine", "phenytoin", "enzyme_inducer")),
        drug("rifampin", "rifamp(ic)?in"),
        optional("stable", patterns=(r"(subject )?reached stable dose.*",)),
    ]


def _coded(table: Table, role: str, code: Callable[[str], float | None], wanted: str) -> Floats:
    """NaN for a value that is missing, as all are if the column is."""
    if role not in table.texts:
        return np.full(len(table), np.nan)
    codes, values = table.texts[role]
    meanings = [code(value.casefold()) if value else np.nan for value in values]
    for i in (i for i, meaning in enumerate(meanings) if meaning is None):
        table.refuse(codes == i, f"{role} is {shown(values[i])}, but must be {wanted}.", role)
    return np.array(meanings, np.float64)[codes]


def _years(text: str) -> float | None:
    found = re.fullmatch(r"(\d{1,4}(?:[.,]\d+)?)\s*(\+|(?:-|\u2013|to)\s*(\d{2,3}))?", text)
    if not found:
        return None
    low = float(found[1].replace(",", "."))
    is_decade = not found[3] or found[3].endswith("9")
    return low + 5 * bool(found[2]) if is_decade else (low + int(found[3]) + 1) / 2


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


def _size(table: Table, role: str) -> Floats:
    if role not in table.units:
        raise UserError(
            f"In {table.path}, {shown(table.heading(role))} needs its unit. Put it in the heading, "
            f"or give --option {role}_unit={RANGES[role][2]}."
        )
    return table.numbers[role]


def _weekly(table: Table) -> Floats:
    heading, weekly = table.heading("dose"), table.numbers["dose"]
    column = f"In {table.path}, {shown(heading)}"
    if has_word(heading, r"tab(let)?s?|pills?|kg|ml|mcg|[u\u03bc]g"):
        raise UserError(f"{column} is not in mg. Name a column that is with --column dose=NAME.")
    advice = "Put (mg/week) or (mg/day) in the heading, or give --option dose_unit=UNIT."
    # The IWPC's own heading has no unit, and means a week.
    if "dose" not in table.units and words(heading, True) != "therapeutic dose of warfarin":
        raise UserError(f"{column} has no unit. {advice}")
    unit = table.units.get("dose", _WEEKLY)
    table.describe("dose", unit.name)
    if (known := weekly[~np.isnan(weekly)]).size and not 10 <= np.median(known) <= 100:
        usual = np.median(known) / unit.factor
        raise UserError(f"{column} has a median of {usual:g}, unlikely in {unit.name}. {advice}")
    return weekly


def read_cohort(path: Path, units: Units | None = None) -> Cohort:
    table = read_table(path, _columns(units or Units()))
    ages = table.numbers["age"] = _coded(table, "age", _years, "years, or a band such as 60 - 69")
    table.drop_impossible("age", (ages < RANGES["age"][0]) | (ages > RANGES["age"][1]))
    table.describe("age", "years")
    sizes, weekly = [ages, _size(table, "height"), _size(table, "weight")], _weekly(table)

    race = _coded(table, "race", _race, "in words, such as White, Asian or Black")
    other = race == RACES.index("unknown")
    race = np.nan_to_num(race, nan=RACES.index("unknown"))
    vkorc1 = _genotype(table, "vkorc1", (*VKORC1[:3], "C/C", "C/T", "T/T"))  # On either strand.
    untyped = np.isnan(vkorc1)
    for snp, (spellings, always) in _PROXIES.items():
        linked = always | (race <= RACES.index("asian"))
        vkorc1 = np.where(
            np.isnan(vkorc1) & linked, _genotype(table, f"vkorc1_{snp}", spellings), vkorc1
        )
    untaken = np.zeros(len(table), bool)
    charts = np.column_stack(
        [
            *sizes,
            race,
            np.nan_to_num(vkorc1, nan=VKORC1.index("unknown")),
            np.nan_to_num(_coded(table, "cyp2c9", _cyp2c9, "like *1/*2"), nan=len(CYP2C9) - 1),
            np.any([table.flags.get(role, untaken) for role in _INDUCERS], axis=0),
            table.flags.get("amiodarone", untaken),
        ]
    )

    dosed = ~np.isnan(weekly) & (_coded(table, "stable", FLAGS.get, "1 or 0") != 0)
    kept = dosed & ~np.isnan(charts).any(axis=1)
    impossible = list(table.notes)
    table.leave_out(~dosed, "with no stable dose")
    table.leave_out(~kept, "with no age, height or weight")
    # With no id, equal rows count as one patient, so that they fall on one side of a split.
    keys: list[object] = np.column_stack([charts, weekly]).round(1).tolist()
    records = Records(hashes(charts.round(1)), outcomes=weekly.round(1))
    if "id" in table.texts:
        codes, ids = table.texts["id"]
        table.refuse(
            repeats(codes) & ~table.texts["id"].empty,
            "this patient has an earlier row. Keep one for each, as with --where COLUMN=VALUE.",
            "id",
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
    return Cohort(charts[kept], weekly[kept], keys, records[kept], (" ".join(notes), *impossible))
