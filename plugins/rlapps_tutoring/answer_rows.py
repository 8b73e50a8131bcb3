"""One file with a row for each answer: ASSISTments, DataShop, or any table like them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rlapps.api import UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import MISSING, Table, Texts, has_word, layout_of, words
from rlapps_tutoring.grades import RIGHT, UNGRADED, UNREADABLE, grade_of
from rlapps_tutoring.headings import ANSWERS, NUMBERED, folded
from rlapps_tutoring.rows import Codes, Rows, Sifted
from rlapps_tutoring.timeline import POSITIONS, timeline

_AUTOMATIC_MODELS = "single kc|unique step"  # DataShop adds these to every data set.
_NUMBERS = re.compile(r"\d+(\.0|(_\d+)*)")  # As pandas writes one, and as ASSISTments joins them.
_WIDE = "If each question has a column, add --column correct=FIRST..LAST."


def _skill_model(path: Path, headings: list[str]) -> str:
    """DataShop has a column for each model of the skills."""
    made = [each for each in headings if not has_word(each, _AUTOMATIC_MODELS)]
    found = [*dict.fromkeys([h for h in made if has_word(h, "default")] or made or headings)]
    if len(found) > 1:
        raise UserError(
            f"{path}: {', '.join(map(shown, found))} could each be the skill. "
            "Name one with --column skill=NAME."
        )
    return found[0]


def _table(path: Path) -> Table:
    """Which columns are of use depends on which others there are."""
    try:
        layout = layout_of(path, ANSWERS)
    except UserError as error:
        error.args = (f"{error} {_WIDE}",) if "correct=NAME" in str(error) else error.args
        raise
    columns, named, unused = {column.role: column for column in ANSWERS}, layout.named, set[str]()
    found = {role: words(layout.headings[place]) for role, place in layout.positions.items()}
    if "skill" in named:
        unused.add("skill id")
    else:
        model = _skill_model(path, [layout.headings[i] for i in layout.groups["skill"]])
        columns["skill"] = replace(columns["skill"], heading=model)
    if "time" not in found:  # It may count from any start, in any unit.
        columns["time"] = replace(columns["time"], kind="text")
    numbered = re.compile("|".join(NUMBERED))
    if not any(numbered.fullmatch(words(heading)) for heading in layout.headings):
        unused.add("original")
    if "order" in found:
        if "time" not in named and ("order" in named or numbered.fullmatch(found["order"])):
            unused.add("time")
        elif "time" in named or ("time" in found and found["order"] not in POSITIONS):
            unused.add("order")
    kept = (c for role, c in columns.items() if role not in unused or role in named)
    return read_table(path, list(kept))


def _blanks(table: Table, key: str) -> set[str]:
    """The cells that mean no skill. NA or null is a name, unless the file shows that it is not."""
    codes, cells = table.texts[key]
    blanks = {cell for cell in cells if cell.lower() in ("", "noskill")}
    doubtful = {cell: code for code, cell in enumerate(cells) if cell.lower() in MISSING}
    others = {*cells} - blanks - doubtful.keys()
    ids = table.texts.get("skill id")
    for cell, code in doubtful.items():
        why = ""
        if ids and any(ids.values):
            beside = np.unique(ids.codes[codes == code])
            why = "it has no skill id of its own" * (len(beside) > 1 or not ids.values[beside[0]])
        elif others and all(map(_NUMBERS.fullmatch, others)):
            why = "the other skills are numbers"
        elif "original" in table and not blanks:
            why = "ASSISTments has rows with none"
        said = f"In {table.path.name}, {shown(cell)} is"
        table.notes.append(
            f"{said} not taken for a skill's name, as {why}."
            if why
            else f"{said} taken for a skill's name. If it means no skill, empty those cells."
        )
        blanks |= {cell} if why else set()
    return blanks


def _split(table: Table, key: str) -> list[tuple[str, ...]]:
    """The skills in each distinct cell of a column."""
    cells, blanks = table.texts[key].values, _blanks(table, key)
    alone = set(map(folded, cells))
    # ASSISTments joins numbers, as 10_11. If none stands alone, that is a unit and its lesson.
    numbered = has_word(table.heading(key), "skill ?id") and any(map(str.isdecimal, cells))
    # Beside 1.1, the name 1.0 is not a whole number that pandas wrote.
    whole = not any(re.fullmatch(r"\d+\.(?!0$)\d+", cell) for cell in cells)

    def split(cell: str) -> tuple[str, ...]:
        parts = cell.split("_" if numbered and re.fullmatch(r"\d+(_\d+)+", cell) else "~~")
        listed = re.split("[;,|]", cell)
        if len(listed) > 1 and all(folded(part.strip()) in alone for part in listed):
            parts = listed
        names = (part.strip() for part in parts)
        names = (re.sub(r"^(\d+)\.0$", r"\1", name) if whole else name for name in names)
        return tuple(name for name in names if name and name not in blanks)

    return [*map(split, cells)]


def _skills(table: Table) -> tuple[Codes, list[tuple[str, ...]]]:
    first, *further = table.groups["skill"] + ["skill id"] * ("skill id" in table)
    codes, skills = table.texts[first].codes, _split(table, first)
    for key in further:
        more, cells = table.texts[key].codes, _split(table, key)
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(cells) + more)
        both = [(skills[p // len(cells)], cells[p % len(cells)]) for p in pairs]
        if key == "skill id":
            # Some skills have a number alone, and a collapsed row names only its first skill.
            names = {ids[0]: own[0] for own, ids in both if len(own) == len(ids) == 1}
            skills = [
                own if len(own) >= len(ids) else tuple(names.get(i, i) for i in ids)
                for own, ids in both
            ]
        else:
            skills = [own + others for own, others in both]
    return codes.astype(np.int32), skills


def read_rows(path: Path) -> Rows:
    table = _table(path)
    rows = Sifted(table)
    if "attempt at step" in table:
        later = table.numbers["attempt at step"] != 1
        rows.leave_out(later, "that are not the first attempt at a step")
    if "original" in table:
        rows.leave_out(table.numbers["original"] == 0, "that are scaffolding for a missed problem")
    cells, skills = _skills(table)
    rows.leave_out(np.array([not names for names in skills])[cells], "with no skill")
    codes, values = table.texts["correct"]
    table.describe("correct", kind="flag")
    grades = np.array([*map(grade_of, values)], np.int8)[codes]
    rule = (
        "0 or 1. Count full marks at the first attempt as 1 and all else as 0, or name another "
        "column with --column correct=NAME."
    )
    rows.require_readable("correct", grades == UNREADABLE, rule)
    rows.leave_out(grades == UNGRADED, "that were not graded")
    rows.require("learner")
    rows.require_answers()

    order, clock, identity = timeline(rows, grades)
    places, learners = np.flatnonzero(rows.used)[order].astype(np.int32), table.texts["learner"]
    table.texts, table.numbers = {}, {}
    return Rows(
        table,
        places,
        Texts(learners.codes[places], learners.values),
        cells[places],
        skills,
        grades[places] == RIGHT,
        None if clock is None else clock[order],
        None if identity is None else identity[order],
    )
