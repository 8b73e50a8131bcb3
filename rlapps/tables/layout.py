"""Finding a table's header, and which column plays which role."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from rlapps.errors import UserError, shown, unknown
from rlapps.tables.columns import Column, headed, is_number, listed, ranked, values_fit
from rlapps.tables.parts import MOST_COLUMNS, Header, Part
from rlapps.tables.shapes import typed_cells
from rlapps.tables.source import Choices, choices_of, role_key
from rlapps.tables.time_columns import PARTS, time_columns

K = TypeVar("K")


class NoColumnError(UserError):
    """The table is of another kind than was asked for."""

    found = 0  # If only one role is lacking: how many were found, as in `Layout.found`.


@dataclass(frozen=True)
class Layout:
    """A time's parts are among the `positions` as `ROLE.hour` and so on."""

    line: int
    separator: str
    headings: list[str]
    positions: dict[str, int]
    groups: dict[str, list[int]] = field(default_factory=dict)  # Of roles with `many` columns.
    across: dict[str, list[int]] = field(default_factory=dict)  # Of the role of a wide table.
    named: frozenset[str] = frozenset()  # The roles of --column that this header has.
    preamble: tuple[str, ...] = ()  # The rows above the header.
    found: int = 0  # Roles, less a time's parts and those that take whichever columns are left.


class _Matching:
    """The roles that one row would give its columns, were it the header."""

    def __init__(self, header: Header, columns: Sequence[Column], choices: Choices) -> None:
        self.header, self.columns, self.choices = header, columns, choices
        self.found: dict[str, list[int]] = {}
        self.across: dict[str, list[int]] = {}
        self.misfits: set[str] = set()  # Their headings suit, and their values do not.
        self.absent: set[str] = set()  # They were named, and must be here.
        self.named: set[str] = set()
        for column in columns:
            self._by_name(column)
        settled = self.settled
        for column in (column for column in columns if column.role not in settled):
            self._by_pattern(column)

    @property
    def settled(self) -> set[str]:
        timed = {column.role for column in self.columns if column.kind == "time"}
        optional = (column.role for column in self.columns if not column.required)
        declined = {role for role in optional if self.choices.heading_for(role) == ""}
        return (self.found.keys() - timed) | self.across.keys() | self.absent | declined

    def _by_name(self, column: Column) -> None:
        role, headings = column.role, self.header.headings
        said = self.choices.heading_for(role)
        found = headed(headings, said) if said else []
        if said and (column.many or column.across) and re.search(r",|\.\.", said):
            found = found if said in headings else listed(headings, said) or found
            if column.across and len(found) > 1:
                self.across[role] = found
                self.named.add(role_key(role))
                return
        if found or said == "":
            self.named.add(role_key(role))
        if said and not found and self.choices.insists_on("columns", role_key(role)):
            self.absent.add(role)
        elif column.heading and not found:
            found = (listed if column.many else headed)(headings, column.heading)
            self.absent |= set() if found else {role}
        if found := found if column.occurrence is None else found[column.occurrence :][:1]:
            self.found[role] = found

    def _by_pattern(self, column: Column) -> None:
        header, role = self.header, column.role
        taken = {place for places in (self.found | self.across).values() for place in places}
        if column.kind == "time":
            said = {p: headed(header.headings, n) for p, n in self.choices.columns.items()}
            roles = {each.role for each in self.columns}
            named = {p: found[:1] for p, found in said.items() if p in PARTS and p not in roles}
            self.named |= {p for p, found in named.items() if found or not self.choices.columns[p]}
            own = self.found.get(role, [])[:1]
            parts, misfit = time_columns(header, column, own, named, taken)
            self.found |= {f"{role}.{part}".rstrip("."): [place] for part, place in parts.items()}
            self.misfits |= {role} if misfit else set()
            return
        across = column.across
        if across and len(wide := self._wide(column, across.pattern, taken)) >= across.least:
            self.across[role] = wide
            return
        first: list[int] = []
        for found in ranked(header.headings, column):
            found = [place for place in found if place not in taken]
            first = first or found
            fitting = [i for i in found if values_fit(column, header.headings[i], header.sample(i))]
            if fitting:
                self.found[role] = fitting
                return
        if first and column.required:
            self.found[role] = first
            self.misfits.add(role)

    def _wide(self, column: Column, pattern: str, taken: set[int]) -> list[int]:
        headings = enumerate(self.header.headings)
        found = [i for i, h in headings if i not in taken and re.fullmatch(pattern, h, re.I)]
        return [
            i for i in found if not column.fits or values_fit(column, "", self.header.sample(i))
        ]

    def lacking(self, any_of: Sequence[str]) -> list[str]:
        keys = {c.across.key for c in self.columns if c.across and c.role in self.across}
        keys -= {column.role for column in self.columns if column.kind == "time"}
        held = self.found.keys() | self.across.keys() | keys
        roles = [c.role for c in self.columns if c.required or c.role in self.absent]
        lacking = [role for role in roles if role not in held]
        return lacking + [" or ".join(any_of)] * bool(any_of and not held & {*any_of})

    @property
    def merit(self) -> tuple[int, int]:
        """Any row has cells for a role that takes all the rest."""
        plain = self.found.keys() - {column.role for column in self.columns if column.many}
        return len(plain) + len(self.across) - len(self.misfits), len(self.header.headings) > 1

    @property
    def telling(self) -> list[Column]:
        held = (self.found.keys() | self.across.keys()) - self.misfits
        return [c for c in self.columns if c.role in held and (c.required or not c.many)]

    def layout(self, path: Path) -> Layout:
        header, many = self.header, {column.role for column in self.columns if column.many}
        if len(header.headings) > MOST_COLUMNS:
            raise UserError(f"{path} has more than the limit of {MOST_COLUMNS:,} columns.")
        for role, found in self.found.items():
            if role not in many and len(found) > 1 and not _are_copies(header, found):
                names = [header.headings[i] for i in found[:2]]
                way = "Rename one" if len({*names}) == 1 else f"Name one with --column {role}=NAME"
                cause = f"{' and '.join(map(shown, names))} could each be the {role}. {way}."
                raise _fault(path, header, cause)
        return Layout(
            header.line,
            header.separator,
            header.headings,
            {role: found[0] for role, found in self.found.items() if role not in many},
            {role: found for role, found in self.found.items() if role in many},
            self.across,
            frozenset(self.named),
            found=len(self.telling),
        )


def _are_copies(header: Header, places: list[int]) -> bool:
    """A join often brings the same column twice."""
    samples = [header.sample(place) for place in places]
    alike = len({header.headings[place].casefold() for place in places}) == 1
    return alike and len({*samples[0]}) > 10 and all(each == samples[0] for each in samples)


def _fault(path: Path, header: Header, cause: str) -> UserError:
    return UserError(f"{path}, line {header.line}: {cause}" if header.line else f"{path}: {cause}")


def _holds_data(header: Header) -> bool:
    filled = [cell for cell in header.headings[:50] if cell]
    return any(is_number(cell) or re.match(r"\d+[-/.]\d+[-/.]\d", cell) for cell in filled)


def _unlike_those_above(headers: Iterable[Header]) -> Iterator[Header]:
    """A row with its dates and numbers where the two above have theirs is data, and no header."""
    above: dict[str, list[set[tuple[int, str]]]] = {}
    for header in headers:
        own, last = typed_cells(header.headings), above.get(header.separator, [set(), set()])
        above[header.separator] = [last[1], own]
        if not all(2 * len(own & theirs) > len(own) for theirs in last):
            yield header


def roles_of(columns: Sequence[Column]) -> set[str]:
    """All that --column may name."""
    timed = any(column.kind == "time" for column in columns)
    return {role_key(column.role) for column in columns} | (set(PARTS) if timed else set())


def has_columns(path: Path, columns: Sequence[Column], any_of: Sequence[str], part: Part) -> bool:
    choices = choices_of(path)
    matchings = (_Matching(h, columns, choices) for h in _unlike_those_above(part.headers()))
    return any(not each.lacking(any_of) and not each.misfits for each in matchings)


def find_layout(
    path: Path, headers: Iterable[Header], columns: Sequence[Column], any_of: Sequence[str] = ()
) -> tuple[Header, Layout]:
    best, seen = _search(path, headers, columns, any_of)
    if best:
        above = (each.header for each in seen if each.header.line < best.header.line)
        preamble = tuple(" ".join(header.headings).strip() for header in above)
        return best.header, replace(best.layout(path), preamble=preamble)
    raise _refusal(path, seen, columns, any_of)


def nearest_kind(path: Path, part: Part, kinds: Mapping[K, Sequence[Column]]) -> tuple[K, bool]:
    """The first kind whose columns are all there, and True; or else the nearest, and False."""
    distances: dict[K, tuple[int, ...]] = {}
    for kind, columns in kinds.items():
        best, seen = _search(path, part.headers(), columns, ())
        if best and not best.misfits:
            return kind, True
        needed = {column.role for column in columns if column.required}
        near = [
            (1, -held, abs(len(each.header.headings) - len(needed)))
            for each in seen
            if 2 * (held := len(needed - {*each.lacking(())})) >= len(needed) or not distances
        ]
        distances[kind] = (0,) if best else min(near, default=(2,))
    kind = min(distances, key=distances.__getitem__)
    return kind, distances[kind] == (0,)


def _search(
    path: Path, headers: Iterable[Header], columns: Sequence[Column], any_of: Sequence[str]
) -> tuple[_Matching | None, list[_Matching]]:
    """The first row that names what is needed, unless one before the data names more."""
    choices, seen = choices_of(path), list[_Matching]()
    best: _Matching | None = None
    for header in _unlike_those_above(headers):
        if best and not best.misfits and header.line > best.header.line and _holds_data(header):
            break
        seen.append(matching := _Matching(header, columns, choices))
        if not matching.lacking(any_of):
            if best is None or matching.merit > best.merit or _is_under_a_title(matching, best):
                best = matching
        elif best and not best.misfits and header.line > best.header.line + 20:
            break
    return best, seen


def _is_under_a_title(matching: _Matching, best: _Matching) -> bool:
    own, above = (sum(map(bool, each.header.headings)) for each in (matching, best))
    return matching.merit == best.merit and own > above


def _refusal(
    path: Path, seen: list[_Matching], columns: Sequence[Column], any_of: Sequence[str]
) -> NoColumnError:
    choices = choices_of(path)
    required = ", ".join(
        [c.role for c in columns if c.required] + [" or ".join(any_of)] * bool(any_of)
    )
    if not seen:
        return NoColumnError(f"{path} is empty. It needs a row that names the columns: {required}.")
    for role in choices.columns.keys() - roles_of(columns):
        if choices.insists_on("columns", role):
            return NoColumnError(*unknown("column role", role, roles_of(columns)).args)
    # With no role found at all, the header is the widest row that holds no data.
    worded = [each for each in seen if not _holds_data(each.header)]
    nearest = max(
        [each for each in seen if each.merit[0] > 0] or worded or seen,
        key=lambda each: (each.merit[0], each.header.separator != " ", len(each.header.headings)),
    )
    alike = [each.header for each in seen if each.header.separator == nearest.header.separator]
    among_data = nearest.header.line > alike[0].line and all(map(_holds_data, alike))
    if among_data or (nearest.merit[0] <= 0 and (not worded or len(nearest.header.headings) < 2)):
        return NoColumnError(
            f"{path} has no header. It needs a row that names the columns: {required}."
        )
    named = {column.role: column.heading for column in columns if column.heading}
    named |= {c.role: name for c in columns if (name := choices.heading_for(c.role))}
    lacking = nearest.lacking(any_of)
    what = ", ".join(f"{r} named {shown(named[r])}" if r in named else r for r in lacking)
    has = ", ".join(shown(heading) for heading in [*filter(None, nearest.header.headings)][:20])
    flags = " ".join(f"--column {role_key(role.partition(' or ')[0])}=NAME" for role in lacking)
    cause = f"there is no column for {what}. The header has {has}. To name one, add {flags}."
    error = NoColumnError(*_fault(path, nearest.header, cause).args)
    # Almost any table has a time, and almost any prose has a word that could be a heading.
    is_telling = any(c.required and c.kind != "time" for c in nearest.telling)
    if len(lacking) == 1 and is_telling and nearest.header.separator != " ":
        error.found = len(nearest.telling)
    return error
