"""A quiz's marks, with a column for each question: Moodle's export, or any table like it."""

from pathlib import Path, PurePath
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlapps.api import read_table
from rlapps.api.errors import shown
from rlapps.api.tables import MISSING, Table, Texts, timestamps
from rlapps_tutoring.grades import RIGHT, UNGRADED, UNREADABLE, WRONG, grade_of, mark_of
from rlapps_tutoring.headings import FULL_MARKS, QUIZ, folded
from rlapps_tutoring.rows import Rows, Sifted
from rlapps_tutoring.timeline import hashed, seconds_of

SkillPer = Literal["question", "quiz"]

_PARTIAL = 2
_QUESTION = "question heading"


def _grade(cell: str, full: float | None) -> int:
    """Under a heading that states full marks, a word says why there are none, in any language."""
    grade, mark = grade_of(cell), mark_of(cell)
    if not cell or cell.lower() in MISSING or full == 0:
        return UNGRADED
    if mark is None:
        return UNGRADED if full and grade == UNREADABLE else grade
    if mark > (full or 1) or (mark < 0 and not full):  # A wrong choice may cost marks.
        return UNREADABLE
    return RIGHT if mark == (full or 1) else _PARTIAL if mark > 0 else WRONG


def _grades(table: Table) -> NDArray[np.int8]:
    (marks, cells), (questions, headings) = table.texts["correct"], table.texts[_QUESTION]
    full = [mark_of(found[1]) if (found := FULL_MARKS.search(h)) else None for h in headings]
    codes, pairs = pd.factorize(questions.astype(np.int64) * len(cells) + marks)
    grades = [_grade(cells[pair % len(cells)], full[pair // len(cells)]) for pair in pairs]
    graded: NDArray[np.int8] = np.array(grades, np.int8)[codes]
    return graded


def _learners(rows: Sifted) -> Texts:
    """By the first of id, e-mail address and name that everybody has; or else by all they have."""
    table, name = rows.table, rows.table.path.name
    ways = [
        table.groups.get(role, [role]) for role in ("learner", "email", "name") if role in table
    ]
    ways = [keys for keys in ways if any(any(table.texts[key].values) for key in keys)]
    if not ways:
        table.notes.append(
            f"No learner is named in {name}, so each row counts as another. "
            "If one is, add --column learner=NAME."
        )
        lines, codes = np.unique(table.lines, return_inverse=True)
        return Texts(codes.astype(np.int32), [f"{table.path} {line:09}" for line in lines])
    every = [key for keys in ways for key in keys]
    for keys in [*ways, every]:
        unnamed = np.all([table.texts[key].empty for key in keys], axis=0)
        if not (rows.used & unnamed).any():
            break
    cause = "the learner is empty. Fill it in, or name another with --column learner=NAME."
    rows.leave_out_few(unnamed, "with no learner", cause, keys[0])
    codes = pd.factorize(hashed(*(table.texts[key] for key in keys)))[0]
    firsts = np.unique(codes, return_index=True)[1]
    parts = [[table.texts[key].values[i] for i in table.texts[key].codes[firsts]] for key in keys]
    if keys == table.groups.get("name"):
        table.notes.append(f"The learners of {name} are known by name, so namesakes count as one.")
    for key in {*every} - {*keys}:
        table.discard(key)
    places, names = pd.factorize(np.array([*map("\t".join, zip(*parts, strict=True))], object))
    return Texts(places[codes].astype(np.int32), names.tolist())


def read_quiz(path: Path) -> Rows:
    table = read_table(path, QUIZ)
    rows, grades, clock = Sifted(table), _grades(table), None
    questions, headings = table.texts[_QUESTION]
    rows.leave_out(grades == UNGRADED, "with no mark, as for a question or an attempt left open")
    if "time" in table and not np.isnan(times := seconds_of(timestamps(table))).all():
        clock, undated = times, np.isnan(times)
        if all(map(FULL_MARKS.search, headings)):  # Moodle's averages, in whatever language.
            last = table.lines > table.lines[~undated].max()
            rows.leave_out(last, "that come after the last attempt")
        rows.require("time", undated)
    rule = "from 0 to full marks. Those are 1, unless the heading gives others, as 'Q1 /5' does."
    rows.require_readable("correct", grades == UNREADABLE, rule)
    if "skill" in table:
        rows.leave_out(table.texts["skill"].empty, "with no skill")
    learners = _learners(rows)
    rows.require_answers()
    if partial := np.count_nonzero(rows.used & (grades == _PARTIAL)):
        table.notes.append(f"In {path.name}, {partial:,} answer(s) with part marks count as wrong.")

    places, identity = np.flatnonzero(rows.used).astype(np.int32), None
    cells, skills = table.texts.get("skill") or (
        questions,
        [FULL_MARKS.sub("", h) for h in headings],
    )
    if clock is not None:
        places = places[np.argsort(clock[places], kind="stable")]
        # Each row is an attempt of its own, so only another file can repeat an answer.
        alike = pd.Series(hashed(learners, clock, Texts(cells, skills), questions, grades)[places])
        identity = hashed(alike.to_numpy(), alike.groupby(alike).cumcount().to_numpy())
    by_question, table.texts = "skill" not in table, {}
    return Rows(
        table,
        places,
        Texts(learners.codes[places], learners.values),
        cells[places],
        [(skill,) for skill in skills],
        grades[places] == RIGHT,
        None if clock is None else clock[places],
        identity,
        by_question,
    )


def _are_one_quiz(one: Rows, other: Rows) -> bool:
    """The same questions, taken by other learners, or the same attempts exported again."""
    if one.skills != other.skills:
        return False
    if one.identity is not None and other.identity is not None:
        again = np.isin(one.identity, other.identity).sum()
        if 2 * again > min(len(one.identity), len(other.identity)):
            return True
    ours, theirs = {*one.learners.values}, {*other.learners.values}
    return 2 * len(ours & theirs) < min(len(ours), len(theirs))


def _title(path: Path, taken: list[str]) -> str:
    file, _, sheet = path.name.partition("#")
    title = PurePath(sheet or file.removesuffix(".gz")).stem
    return f"{title} ({len(taken) + 1})" if folded(title) in map(folded, taken) else title


def with_skills(files: list[Rows], per: SkillPer) -> tuple[list[Rows], list[str]]:
    """Names for the skills of files that have only questions, and notes on them."""
    firsts, titles, quizzes, notes = list[Rows](), list[str](), dict[int, int](), list[str]()
    for index, rows in ((i, rows) for i, rows in enumerate(files) if rows.by_question):
        quizzes[index] = next((i for i, f in enumerate(firsts) if _are_one_quiz(f, rows)), -1)
        if quizzes[index] < 0:
            quizzes[index] = len(firsts)
            firsts.append(rows)
            titles.append(_title(rows.table.path, titles))
        else:
            first = firsts[quizzes[index]].table.path.name
            notes.append(f"{rows.table.path.name} is taken for more attempts at {shown(first)}.")
    files = list(files)
    for index, quiz in quizzes.items():
        rows, title = files[index], [titles[quiz]] * (len(titles) > 1)
        names = [": ".join([*title, *own * (per == "question")]) or "quiz" for own in rows.skills]
        identity = None if rows.identity is None else rows.identity + np.uint64(quiz)
        files[index] = rows._replace(skills=[(name,) for name in names], identity=identity)
    note = {
        "question": "No skills are named, so each question counts as one, and a further attempt "
        "is more practice of it. If a quiz practises one skill, add --skill-per quiz in a fit, or "
        "--option skill_per=quiz in a task.",
        "quiz": "Each quiz counts as one skill, practised in the order of its columns. Where later "
        "questions are easier, that will pass for learning.",
    }[per]
    return files, [note, *notes] if quizzes else []
