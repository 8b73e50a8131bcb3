"""A file's rows as they are sifted, and the answers that are left."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Floats, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import Table, Texts

Codes = NDArray[np.int32]
Hashes = NDArray[np.uint64]


class Sifted:
    """A row is counted under the first reason for which it is left out."""

    def __init__(self, table: Table) -> None:
        self.table, self.used = table, np.ones(len(table), bool)

    def leave_out(self, rows: Booleans, why: str) -> None:
        self.table.leave_out(self.used & rows, why)
        self.used &= ~rows

    def leave_out_few(self, rows: Booleans, why: str, cause: str, role: str) -> None:
        self.table.leave_out_few(self.used & rows, why, cause, role)
        self.used &= ~rows

    def require(self, role: str, empty: Booleans | None = None) -> None:
        empty = self.table.texts[role].empty if empty is None else empty
        cause = f"the {role} is empty. Fill it in, or name another with --column {role}=NAME."
        self.leave_out_few(empty, f"with no {role}", cause, role)

    def require_readable(self, role: str, wrong: Booleans, rule: str) -> None:
        codes, values = self.table.texts[role]
        cell = values[codes[(self.used & wrong).argmax()]]
        cause = f"{role} is {shown(cell) if cell else 'empty'}, but must be {rule}"
        name = "grade" if role == "correct" else role
        self.leave_out_few(wrong, f"with an impossible {name}", cause, role)

    def require_answers(self) -> None:
        if not self.used.any():
            notes = " ".join(self.table.notes)
            raise UserError(f"{self.table.path} holds no answer to a skill. {notes}")


class Rows(NamedTuple):
    """Those that hold an answer, in the order in which they were given."""

    table: Table  # With no cells any more. It has the notes.
    places: Codes  # Each row's, in the table.
    learners: Texts
    cells: Codes  # Each row's place in `skills`.
    skills: list[tuple[str, ...]]
    correct: Booleans
    clock: Floats | None  # Times or order numbers, if they can be set beside another file's.
    identity: Hashes | None  # Equal in rows that record the same answer, if known.
    by_question: bool = False  # It names no skills, so `skills` holds its questions.
