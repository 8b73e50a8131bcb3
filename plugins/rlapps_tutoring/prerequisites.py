"""Which skills build on which."""

import heapq
import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np

from rlapps.api import Integers, UserError, read_table
from rlapps.api.errors import shown, unknown
from rlapps.api.tables import MISSING
from rlapps_tutoring.course import Course
from rlapps_tutoring.headings import PREREQUISITES, folded

Pair = tuple[str, str]  # A skill, and one that it needs.


def read_prerequisites(path: Path, skills: Sequence[str]) -> list[Pair]:
    """A row names a skill, and what it needs: nothing, one skill, or a list."""
    table, roles = read_table(path, PREREQUISITES), ("skill", "prerequisite")
    known = {folded(skill): skill for skill in skills}

    def spelled(name: str, row: int, role: str) -> str:
        if folded(name) not in known:
            raise table.fault(row, str(unknown("skill", name, skills)), role)
        return known[folded(name)]

    def empty(name: str) -> bool:
        return name.lower() in ("", *MISSING) and folded(name) not in known

    def split(cell: str, marks: str) -> list[str]:
        return [cell] if folded(cell) in known else [part.strip() for part in re.split(marks, cell)]

    pairs: list[Pair] = []
    cells = (
        [values[code] for code in codes] for codes, values in map(table.texts.__getitem__, roles)
    )
    for row, (skill, needs) in enumerate(zip(*cells, strict=True)):
        if not skill:
            raise table.fault(row, "the skill is empty. Name it on each of its rows.", "skill")
        skill = spelled(skill, row, "skill")
        names = [name for part in split(needs, "~~|[;|]") for name in split(part, ",")]
        pairs += [(skill, spelled(name, row, "prerequisite")) for name in names if not empty(name)]
    return pairs


def edges_of(course: Course, pairs: Sequence[Pair]) -> Integers:
    """Rows of skill and prerequisite, in order. A skill outside the course counts as known."""
    places = {skill: place for place, skill in enumerate(course.skills)}
    inside = {(places[a], places[b]) for a, b in pairs if a in places and b in places}
    return np.array(sorted(inside), np.int64).reshape(-1, 2)


def teaching_order(course: Course, edges: Integers) -> Integers:
    """The course's own order, except that each skill waits for its prerequisites."""
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(course.skills)), ()))
    for skill, needed in edges.tolist():
        sorter.add(skill, needed)
    try:
        sorter.prepare()
    except CycleError as error:
        circle = " needs ".join(shown(course.skills[s]) for s in reversed(error.args[1]))
        raise UserError(f"The prerequisites go round in a circle: {circle}.") from None
    ranks, order = course.order.argsort().tolist(), []
    ready: list[tuple[int, int]] = []
    while sorter.is_active():
        for skill in sorter.get_ready():
            heapq.heappush(ready, (ranks[skill], skill))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return np.array(order)
