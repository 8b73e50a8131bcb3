"""What learning platforms call their columns, in each kind of file."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rlapps.api import Column, UserError
from rlapps.api.tables import MISSING, Across, Unit, kind_of_table
from rlapps_tutoring.grades import are_grades, are_marks

Kind = Literal["answers", "quiz marks", "reviews", "prerequisites"]


def folded(name: str) -> str:
    """Names that differ only in letter case, or in how a letter is encoded, are one name."""
    return unicodedata.normalize("NFKC", name).casefold()


def _best_first(names: str) -> tuple[str, ...]:
    """Exports hold several of a role's names at once. A name's words may be run together."""
    return tuple(name.replace(" ", " ?") for name in names.split(", "))


_LEARNERS = _best_first(
    "learner, learner id, anon student id, student id, user id, student, user, uid, username, "
    "pupil, itest id"
)
_SKILLS = _best_first(
    "skill, skill name, kc, knowledge component, kc name, skills, skill id, kc id, concept, "
    "concept id, topic, topic id"
)
_TIMES = _best_first(
    "timestamp, first transaction time, start time, answered at, attempted at, submitted at, "
    "completed at, created at, created, date time, date, time"
)
_EMAIL = r"e ?mail( address| adresse)?|(adresse de )?courriel|dirección de correo|\w+ (de )?e ?mail"
_TIME = Column(
    "time",
    "time",
    required=False,
    missing=MISSING,
    patterns=_TIMES,
    unless=r"taken|spent|elapsed|response|duration|limit|period|interval|min\w*",
)

# ASSISTments' own numbers, which follow time. Its export of 2012 has the second in two spellings.
NUMBERED = ("order ?id", "problem log id", "problem ?log ?id", "action ?num")
_ORDERS = (*NUMBERED[:3], "log ?id", NUMBERED[3], "order", "row")

ANSWERS = (
    Column("learner", patterns=(*_LEARNERS, _EMAIL)),
    # DataShop's export of transactions repeats the heading for each further skill of a step.
    Column("skill", patterns=_SKILLS, many=True),
    Column(
        "correct",
        missing=MISSING,
        fits=are_grades,
        patterns=_best_first(
            "correct, correct first attempt, first attempt, is correct, answered correctly, "
            "correctness, outcome, success, result, score"
        ),
    ),
    Column("skill id", required=False, missing=MISSING),
    Column("order", "number", required=False, missing=MISSING, patterns=_ORDERS),
    Column(
        "problem",
        required=False,
        patterns=_best_first(
            "problem, problem id, problem name, item id, item, question id, question"
        ),
    ),
    Column("step name", required=False),
    Column("attempt at step", "number", required=False, missing=MISSING),
    Column("original", "number", required=False, missing=MISSING),
    _TIME,
)

# Full marks, as in Moodle's `Q. 1 /2.00` and `F 1 /2,00`, or in `Q1 (2 points)`.
FULL_MARKS = re.compile(r"\s*(?:/\s*|\((?=.*(?:pts?|points?|marks?)\)))([\d.,]+)(?:\s*\w+\))?$")
_QUESTION = (
    r"(?:q|qn|question|item|task|problem|exercise|frage|aufgabe|pregunta)[\s._#-]*\d+(?:[._]\d+)?"
    r"[a-z]?(?:[\s_](?:correct|score)|\s*\([\d.,]+ ?(?:pts?|points?|marks?)\))?"
    r"|[^\W\d]{1,10}[\s._]*\d+[a-z]?\s*/\s*\d+(?:[.,]\d+)?"
)
QUIZ = (
    Column("correct", across=Across(_QUESTION, "question heading"), fits=are_marks),
    Column("question heading"),
    Column("learner", required=False, many=True, patterns=(*_LEARNERS, "id ?(number|nummer)?")),
    Column("email", required=False, patterns=(_EMAIL,), unless="teacher|tutor|instructor|parent"),
    Column(
        "name",
        required=False,
        many=True,
        patterns=(
            r"((sur|first|last|given|family|full|student|learner|pupil|fore|vor|nach) ?)?name"
            r"|nom( de famille)?|prénom|apellidos?|nombre|(sobre|cog)?nome|(voor|achter)naam",
        ),
    ),
    Column("skill", required=False, patterns=_SKILLS),
    replace(
        _TIME,
        patterns=(
            r"started( on| at)?|begonnen( am)?|commencé( le)?|comenzado( el)?|iniciado( em)?"
            r"|iniziato|gestart( op)?",
            *_TIMES,
            "completed|submitted",
        ),
    ),
)

REVIEWS = (
    Column("card", patterns=_best_first("card, card id, cid")),
    Column("rating", patterns=_best_first("rating, review rating, ease, button")),
    Column(
        "duration",
        "number",
        required=False,
        missing=MISSING,
        patterns=_best_first(
            r"review duration, duration( ms| s| sec\w*)?, taken millis, time taken"
        ),
        units={
            "ms|millis(econds)?": Unit("ms", 1e-3),
            "s|secs?|seconds": Unit("s"),
            "mins?|minutes": Unit("min", 60),
        },
    ),
    Column("learner", required=False, patterns=_LEARNERS),
    Column("review state", required=False),
    replace(
        _TIME,
        required=True,
        patterns=_best_first("review time, reviewed at, timestamp, date time, date, time, id"),
    ),
)

PREREQUISITES = (
    Column("skill", patterns=_SKILLS),
    Column(
        "prerequisite",
        patterns=_best_first(
            "prerequisite, prerequisites, prerequisite skill, prerequisite id, prereq, prereqs, "
            "requires, needs, depends on"
        ),
    ),
)

_KINDS: dict[Kind, tuple[Column, ...]] = {
    "answers": ANSWERS,
    "reviews": REVIEWS,
    "prerequisites": PREREQUISITES,
    "quiz marks": QUIZ,
}


def kind_of(path: Path) -> Kind:
    """One that fits no kind counts as the nearest."""
    return kind_of_table(path, _KINDS)[0]


def one_of(path: Path, *wanted: Kind) -> Kind:
    """One that fits no kind counts as the first that is wanted."""
    kind, fits = kind_of_table(path, {wanted[0]: _KINDS[wanted[0]]} | _KINDS)
    if fits and kind not in wanted:
        raise UserError(
            f"{path} holds {kind}, where a log of {wanted[0]} is needed. Answers and quiz marks "
            "are for bkt, pfa, tutoring/next-skill and tutoring/mastery; reviews for fsrs and "
            "tutoring/review; and prerequisites for tutoring/next-skill."
        )
    return kind if fits else wanted[0]
