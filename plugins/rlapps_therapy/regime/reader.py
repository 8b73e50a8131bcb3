"""Reading a sequential trial: a row for each participant and stage, or one for each participant."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Floats, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import FLAGS, Table, name_key, parse_numbers
from rlapps_therapy.regime.columns import (
    ABSENT,
    MOST_STAGES,
    Headings,
    Roles,
    known_from,
    name_for,
    read_roles,
)
from rlapps_therapy.regime.trial import NO_TREATMENT, Measured, Trial, is_treatment
from rlapps_therapy.splits import repeats

MOST_LEVELS = 20
_OPEN_END = r"^[<>≤≥]=?\s*(?=\d)|(?<=\d)\s*\+$"


def _texts(table: Table, key: str) -> NDArray[np.str_]:
    """Spellings that differ only in case are one value."""
    codes, values = table.texts[key]
    values = [re.sub(r"^(-?\d+)[.,]0+$", r"\1", value.replace("\u2212", "-")) for value in values]
    commonest: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        commonest.setdefault(name_key(values[code]), values[code])
    long = np.array([len(value) > 200 for value in values])
    table.refuse(long[codes], f"{table.label(key)} is over 200 characters long.")
    return np.array([commonest[name_key(value)] for value in values])[codes]


def _levels(table: Table, key: str, way_out: str) -> NDArray[np.str_]:
    few = len(table.texts[key].values) <= 2 * MOST_LEVELS
    if not few or len(set(values := _texts(table, key))) > MOST_LEVELS:
        raise UserError(
            f"In {table.path}, {shown(table.heading(key))} has over {MOST_LEVELS} different texts. "
            f"Group them, or {way_out}=NAME."
        )
    return values


def _covariate(table: Table, key: str) -> NDArray[Any]:
    """Among plain numbers, a band that is open at one end, such as 65+, counts as its other end."""
    if key in table.numbers:
        return table.numbers[key]
    (codes, texts), filled = table.texts[key], ~table.texts[key].empty
    bare = [re.sub(_OPEN_END, "", text) for text in texts]
    banded = np.array([own != text for own, text in zip(bare, texts, strict=True)])[codes]
    is_mostly_plain = banded.sum() < 0.2 * filled.sum() or len(texts) > MOST_LEVELS
    if is_mostly_plain and all(re.fullmatch(r"-?[\d.,]*", text) for text in bare):
        numbers = np.array(parse_numbers(bare, table.layout.separator), np.float64)[codes]
        if not np.isnan(numbers[filled]).any():
            if banded.any():
                band = texts[codes[banded.argmax()]]
                told = f"In {table.heading(key)}, a band such as {band} counts as its bound."
                table.notes.append(told)
            return numbers
    return _levels(table, key, "leave it out with --column ignore")


def _treatments(table: Table, keys: list[str], first: Any = slice(None)) -> NDArray[np.str_]:
    """By column. All are treated in the `first` rows, so an NA among names there is a name."""
    given = np.array([_levels(table, key, "name another with --column treatment") for key in keys])
    at_entry = {*np.char.lower(given[0, first]).tolist()}
    is_named = "na" in at_entry and any(map(str.isalpha, "".join(at_entry - {*ABSENT})))
    if is_named:
        table.notes.append("NA is taken for a treatment's name, since it is given at stage 1.")
    absent = [word for word in ABSENT if word != "na" or not is_named]
    return np.where(np.isin(np.char.lower(given), absent), "", given)


def _outcomes(table: Table) -> Floats:
    """True and false count as 1 and 0."""
    codes, marks = table.marks["outcome"]
    flags = np.array([FLAGS[mark] if mark else np.nan for mark in marks], np.float64)
    return np.fmax(table.numbers["outcome"], flags[codes])


def _probs(table: Table, key: str) -> Floats:
    probs = table.numbers[key]
    cause = f"{table.label(key)} must be above 0, and at most 1."
    table.refuse((probs <= 0) | (probs > 1), cause)
    return probs


def _require_first(table: Table, roles: Roles, given: NDArray[np.str_]) -> None:
    heading = shown(table.heading(roles.treatments[0]))
    way = (
        f" If {shown(table.heading(roles.stage))} is no stage of treatment, add --column stage="
        if roles.stage
        else ""
    )
    table.refuse(
        given == "", f"this participant has no treatment at the first stage, in {heading}.{way}"
    )


def _long(table: Table, roles: Roles) -> Trial:
    ids, stages = _texts(table, roles.id), table.numbers[roles.stage]
    table.refuse(ids == "", "the participant's id is missing.", roles.id)
    table.refuse(np.isnan(stages), "the stage is missing.", roles.stage)
    names, who = np.unique(ids, return_inverse=True)
    numbers, when = np.unique(stages, return_inverse=True)
    if len(numbers) > MOST_STAGES:
        raise UserError(
            f"In {table.path}, {shown(table.heading(roles.stage))} has {len(numbers)} stages, over "
            f"the limit of {MOST_STAGES}. Name another column with --column stage=NAME."
        )
    repeated = repeats(who * len(numbers) + when)
    table.refuse(repeated, "this participant has an earlier row for this stage.")

    def spread(values: NDArray[Any]) -> NDArray[Any]:
        grid = np.full(
            (len(numbers), len(names)), "" if values.dtype.kind == "U" else np.nan, values.dtype
        )
        grid[when, who] = values
        return grid

    treatments, given = spread(_treatments(table, roles.treatments, when == 0)[0]), _outcomes(table)
    _require_first(table, roles, treatments[0, who])
    outcomes = np.fmax.reduce(spread(given))
    table.refuse(
        given < outcomes[who],
        "this participant's rows differ in their outcome. Give the final one alone, and put an "
        "interim one under another heading, in the row of the stage that it comes before.",
    )
    measured: dict[str, Measured] = {}
    for key in roles.covariates:
        # A value that only repeats an earlier stage's is no new measurement.
        kept: list[Measured] = []
        for stage, values in enumerate(spread(_covariate(table, key)), 1):
            known = Measured(stage, values).known
            if known.any() and not (kept and (values == kept[-1].values)[known].all()):
                kept.append(Measured(stage, values))
        name = name_for(table.heading(key))
        measured |= {name + f"_{m.stage}" * (len(kept) > 1): m for m in kept}
    # A last row with no treatment for anyone only carries the outcome.
    count = int(np.flatnonzero((treatments != "").any(axis=1))[-1]) + 1
    probs = roles.probs
    recorded = spread(_probs(table, probs[0]) if probs else np.full(len(table), np.nan))
    measured = {name: m for name, m in measured.items() if m.stage <= count}
    return Trial(names, measured, treatments[:count], outcomes, recorded[:count])


def _wide(table: Table, roles: Roles) -> Trial:
    count, stages = len(roles.treatments), known_from(table, roles)
    if count > MOST_STAGES or len(roles.probs) not in (0, count):
        raise UserError(
            f"{table.path} needs up to {MOST_STAGES} treatments, with a propensity for all or "
            "none. Name them with --column treatment=A,B and --column propensity=C,D."
        )
    given = _treatments(table, roles.treatments)
    _require_first(table, roles, given[0])
    ids = np.full(len(table), "")
    if roles.id:
        ids = _texts(table, roles.id)
        table.refuse(
            repeats(ids),
            "this participant has an earlier row, and there is no column for the stage. "
            "Name it with --column stage=NAME.",
        )
    elif count == 1:
        table.notes.append(
            "Each row is taken as another participant, with one stage. If some have several rows, "
            "give --column id=NAME and --column stage=NAME."
        )
    measured = {
        name_for(table.heading(key)): Measured(stage, _covariate(table, key))
        for key, stage in stages.items()
    }
    recorded = np.array([_probs(table, key) for key in roles.probs])
    probs = recorded if roles.probs else np.full(given.shape, np.nan)
    return Trial(ids, measured, given, _outcomes(table), probs)


def read_trial(path: Path, named: Headings) -> tuple[Trial, list[str]]:
    """The trial, and sentences on how it was read."""
    table, roles = read_roles(path, named)
    trial = _long(table, roles) if roles.stage else _wide(table, roles)
    for name in filter(is_treatment, trial.covariates):
        raise UserError(
            f"In {path}, a plan cannot use a column named {name}, which is its own word. Rename "
            "it, or leave it out with --column ignore=NAME."
        )
    trial, notes = _with_untreated(trial)
    return trial, notes + table.notes


def _with_untreated(trial: Trial) -> tuple[Trial, list[str]]:
    """Whoever was seen at a stage, or at a later one, had some treatment there, if only none."""
    seen = trial.treatments != ""
    for measured in trial.covariates.values():
        seen[measured.stage - 1] |= measured.known
    blank = np.logical_or.accumulate(seen[::-1])[::-1] & (trial.treatments == "")
    notes = [
        f"At stage {stage}, {count:,} were seen but not treated, which counts as {NO_TREATMENT!r}."
        for stage, count in enumerate(blank.sum(axis=1), 1)
        if count
    ]
    treatments = np.where(blank, NO_TREATMENT, trial.treatments)
    return Trial(trial.ids, trial.covariates, treatments, trial.outcomes, trial.propensities), notes
