"""A course's answers, ready to fit. Learners are numbered here, and their ids go no further."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlapps.api import Booleans, Integers, UserError
from rlapps_tutoring.answer_rows import read_rows
from rlapps_tutoring.headings import folded, one_of
from rlapps_tutoring.quiz_rows import SkillPer, read_quiz, with_skills
from rlapps_tutoring.rows import Codes, Rows

MAX_SKILLS = 20_000
_NO_LEARNING = (
    "Hardly anyone answered a skill twice. So the log shows how hard each is, but not how it is "
    "learned: learn, guess and slip are little more than the fit's priors."
)


@dataclass(frozen=True)
class AnswerLog:
    """Answers are by learner, then time. A tag ties an answer to one of its skills."""

    skills: tuple[str, ...]
    learners: Codes  # Of each answer, numbered in the sorted order of their ids.
    correct: Booleans
    tagged: Codes  # Each tag's answer. Tags are by skill, then answer.
    offsets: Integers  # Where each skill's tags begin, and where the last one's end.
    notes: tuple[str, ...] = ()

    @property
    def tag_skills(self) -> Codes:
        return np.repeat(np.arange(len(self.skills), dtype=np.int32), np.diff(self.offsets))

    @property
    def firsts(self) -> Booleans:
        """The tags with which a learner begins a skill."""
        firsts: Booleans = np.diff(self.learners[self.tagged], prepend=-1) != 0
        firsts[self.offsets[self.offsets < len(firsts)]] = True
        return firsts

    @property
    def learner_count(self) -> int:
        return int(np.count_nonzero(np.diff(self.learners, prepend=-1)))

    @property
    def shows_learning(self) -> bool:
        """Whether a skill is tried again after one in ten first tries, or else 25 times a skill."""
        firsts = int(np.count_nonzero(self.firsts))
        return len(self.tagged) - firsts >= min(firsts / 10, 25 * len(self.skills))

    @property
    def summary(self) -> str:
        return (
            f"{len(self.correct):,} answers by {self.learner_count:,} learners on "
            f"{len(self.skills):,} skills"
        )

    def per_skill(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sums of a value that each tag has."""
        return np.bincount(self.tag_skills, values, len(self.skills))

    def only(self, answers: Booleans) -> Self:
        kept = answers[self.tagged]
        return replace(
            self,
            learners=self.learners[answers],
            correct=self.correct[answers],
            tagged=(answers.cumsum(dtype=np.int32) - 1)[self.tagged[kept]],
            offsets=np.append(0, kept.cumsum())[self.offsets],
        )


def _naturally(name: str) -> list[Any]:
    parts = re.split(r"(\d{1,18})", name.casefold(), flags=re.ASCII)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _names(files: list[Rows]) -> dict[str, str]:
    """One spelling for each skill, by its lower case."""
    spellings = sorted(
        {name for rows in files for i in np.unique(rows.cells) for name in rows.skills[i]}
    )
    names = {folded(name): name for name in reversed(spellings)}
    if len(names) > MAX_SKILLS:
        raise UserError(
            f"{files[0].table.path} has {len(names):,} skills, and the limit is {MAX_SKILLS:,}. "
            "If that column holds problems or steps, name another with --column skill=NAME."
        )
    return dict(sorted(names.items(), key=lambda pair: _naturally(pair[0])))


def _joined(files: list[Rows]) -> tuple[Codes, Codes, Booleans, Codes, Integers]:
    """Each row's learner, cell of skills, result, answer and place; by learner, then time."""
    ids = sorted({id for rows in files for id in rows.learners.values})
    numbers, first = {id: number for number, id in enumerate(ids)}, 0
    learners, cells = [], []
    for rows in files:
        codes, values = rows.learners
        learners.append(np.array([numbers[id] for id in values], np.int32)[codes])
        cells.append(rows.cells + first)
        first += len(rows.skills)
    who, clocks = np.concatenate(learners), [r.clock for r in files if r.clock is not None]
    together = len(clocks) == len(files)
    merging: list[Any] = [np.concatenate(clocks)] if together and len(files) > 1 else []
    order = np.lexsort([*merging, who])
    sources = np.repeat(np.arange(len(files)), [len(rows.cells) for rows in files])
    identities = np.arange(len(who), dtype=np.uint64)
    for index, rows in enumerate(files):
        if rows.identity is not None:
            identities[sources == index] = rows.identity + np.uint64(0 if together else index)
    answers = pd.factorize(identities[order])[0].astype(np.int32)
    correct = np.concatenate([rows.correct for rows in files])
    return who[order], np.concatenate(cells)[order], correct[order], answers, order


def _read(path: Path) -> Rows:
    is_wide = one_of(path, "answers", "quiz marks") == "quiz marks"
    return read_quiz(path) if is_wide else read_rows(path)


def read_answers(
    paths: Sequence[Path], skill_per: SkillPer = "question"
) -> tuple[AnswerLog, Integers]:
    """The files as one log, and the file that each answer came from."""
    files, notes = with_skills([*map(_read, paths)], skill_per)
    names = _names(files)
    learners, cells, correct, answers, order = _joined(files)
    tables = [(rows.table, rows.places) for rows in files]
    ends = np.cumsum([len(rows.places) for rows in files])
    numbers = {name: number for number, name in enumerate(names)}
    contents = [
        sorted({numbers[n] for n in map(folded, cell) if n in numbers})
        for rows in files
        for cell in rows.skills
    ]
    del files
    count = int(answers.max()) + 1
    sizes = np.array([*map(len, contents)])
    flat, starts = np.array([s for cell in contents for s in cell], int), sizes.cumsum() - sizes
    # A tag is one number, so that one sort both orders the tags and finds the repeats.
    tags, rows_of = [], []
    for place in range(sizes.max()):
        having = np.flatnonzero(sizes[cells] > place)
        tags.append(flat[starts[cells[having]] + place] * count + answers[having])
        rows_of.append(having)
    unique, places = np.unique(np.concatenate(tags), return_index=True)
    is_new = np.zeros(len(cells), bool)
    is_new[order[np.concatenate(rows_of)[places]]] = True
    for (table, its), new in zip(tables, np.split(is_new, ends[:-1]), strict=True):
        table.leave_out(np.bincount(its[~new], minlength=len(table)) > 0, "that repeat an answer")
    notes[:0] = [note for table, _ in tables for note in table.notes]
    tagged = (unique % count).astype(np.int32)
    if shared := np.count_nonzero(np.bincount(tagged) > 1):
        notes.append(
            f"{shared:,} answer(s) have several skills. Each is practice of them all, and is "
            "scored once."
        )
    first = np.diff(np.maximum.accumulate(answers), prepend=-1) > 0
    offsets = np.searchsorted(unique, np.arange(len(names) + 1) * count)
    skills = tuple(names.values())
    log = AnswerLog(skills, learners[first], correct[first], tagged, offsets, tuple(notes))
    if not log.shows_learning:
        log = replace(log, notes=(*notes, _NO_LEARNING))
    return log, ends.searchsorted(order[first], "right")


def every_fifth_learner(log: AnswerLog) -> Booleans:
    """The answers to hold out: those of the first learner in sorted order, the sixth, and so on."""
    ranks = (np.diff(log.learners, prepend=-1) != 0).cumsum() - 1
    result: Booleans = ranks % 5 == 0
    return result


def with_test_file(log: AnswerLog, tested: Booleans) -> tuple[AnswerLog, Booleans]:
    """The answers to hold out: all by whoever gave a `tested` one, so nobody is on both sides."""
    held = np.isin(log.learners, np.unique(log.learners[tested]))
    if held.all():
        raise UserError(
            "Every learner is in the --test file, so none is left to fit. "
            "Split the log by learner, or leave --test out."
        )
    if both := len(np.unique(log.learners[held & ~tested])):
        note = f"{both:,} learner(s) of the --test file have other answers, which are held out too."
        log = replace(log, notes=(*log.notes, note))
    return log, held
