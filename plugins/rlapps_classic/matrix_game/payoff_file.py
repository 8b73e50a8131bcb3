"""A user's payoff table: a matrix of numbers or of pairs, or a row for each pair of actions."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, starmap
from pathlib import Path
from typing import Literal

import numpy as np

from rlapps.api import Column, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import (
    Line,
    Table,
    choices_of,
    fault_at,
    has_word,
    kind_of,
    layout_of,
    name_key,
    parse_numbers,
    splittings,
)
from rlapps_classic.matrix_game.games import PLAYERS, MatrixGame

Cells = Literal["auto", "numbers", "pairs"]

MOST_ACTIONS = 200
_MOST_BYTES, _LARGEST = 4 * 2**20, 1e15
_SHAPE = "It needs the column player's actions across the top, and the row player's down the side."


def _owned(owner: str, *nouns: str) -> tuple[str, ...]:
    """Patterns such as `row player s move` and `payoff 2`."""
    return tuple(rf"(?:{owner})(?: s)? ?{noun}|{noun} ?(?:{owner})" for noun in nouns)


_ROW, _COLUMN = r"row(?: ?player)?|(?:player|p)? ?1", r"col(?:umn)?(?: ?player)?|(?:player|p)? ?2"
_MOVE, _GAIN = "(?:action|strategy|move)", "(?:pay ?off|reward|utility|u)"
_LISTED = (
    Column("row", patterns=_owned(_ROW, _MOVE), also=("player 1", "p1", "row player")),
    Column(
        "column", patterns=_owned(_COLUMN, _MOVE), also=("col", "player 2", "p2", "column player")
    ),
    Column("row payoff", "number", patterns=(*_owned(_ROW, _GAIN), f"{_GAIN}|value")),
    Column("column payoff", "number", patterns=_owned(_COLUMN, _GAIN), required=False),
)


def _read(path: Path, cells: Cells) -> MatrixGame:
    if choices_of(path).columns:
        return _from_list(path)
    try:
        layout_of(path, _LISTED)
    except UserError as error:
        return _from_matrix(path, cells, error)
    return _from_list(path)


def read_game(path: Path, cells: Cells) -> MatrixGame:
    game = _read(path, cells)
    if not (abs(game.payoffs) <= _LARGEST).all():
        raise UserError(f"{path} has a payoff beyond the limit of {_LARGEST:g}.")
    return game


def _require_sizes(path: Path, *counts: int) -> None:
    for player, count in zip(PLAYERS, counts, strict=True):
        if not 2 <= count <= MOST_ACTIONS:
            raise UserError(
                f"{path} gives the {player} player {count} action(s), but each player must have "
                f"from 2 to {MOST_ACTIONS}."
            )


# A row for each pair of actions.


def _require_no_other_payoffs(path: Path, table: Table) -> None:
    """A column of them that went unread would make the game zero-sum."""
    if choices_of(path).heading_for("column payoff") == "":
        return
    for place, heading in enumerate(table.layout.headings):
        unread = place not in table.layout.positions.values()
        if unread and has_word(heading, r"\w*(pay|reward|utility|profit|gain)\w*"):
            advice = "Add --column column_payoff=NAME or, for a zero-sum game, column_payoff="
            raise fault_at(path, table.layout.line, f"whose is {shown(heading)}? {advice}.")


def _from_list(path: Path) -> MatrixGame:
    table, actions, places = read_table(path, _LISTED, most_rows=10 * MOST_ACTIONS**2), [], []
    if "column payoff" not in table.numbers:
        _require_no_other_payoffs(path, table)
    for player in PLAYERS:
        codes, values = table.texts[player]
        table.refuse(
            np.array([not value for value in values])[codes], f"the {player} is empty.", player
        )
        firsts: dict[str, tuple[int, str]] = {}
        found = [firsts.setdefault(name_key(value), (len(firsts), value))[0] for value in values]
        actions.append(tuple(value for _, value in firsts.values()))
        places.append(np.array(found)[codes])
    _require_sizes(path, *map(len, actions))
    for role, numbers in table.numbers.items():
        table.refuse(np.isnan(numbers), f"the {role} is empty.", role)
    rows, columns = places
    first = table.numbers["row payoff"]
    given = np.array([first, table.numbers.get("column payoff", -first)])
    payoffs = np.full((2, *map(len, actions)), np.nan)
    payoffs[:, rows[::-1], columns[::-1]] = given[:, ::-1]
    wrong = (payoffs[:, rows, columns] != given).any(axis=0)
    table.refuse(wrong, "an earlier row gives these two actions other payoffs.")
    for row, column in np.argwhere(np.isnan(payoffs[0]))[:1]:
        pair = f"{shown(actions[0][row])} against {shown(actions[1][column])}"
        raise UserError(f"{path} has no row for {pair}.")
    return MatrixGame((actions[0], actions[1]), payoffs)


# A matrix.


@lru_cache(2**16)
def _is_number(text: str) -> bool:
    """Under some decimal mark. A telling number beside it settles which."""
    return any(parse_numbers([mark, text], ",")[1] is not None for mark in ("0.5", "0,5"))


@lru_cache(2**16)
def _halves(cell: str) -> tuple[str, ...]:
    """A cell's two numbers, if it can be read as a pair."""
    bracketed = cell[:1] + cell[-1:] in ("()", "[]")
    inner = cell[1:-1].strip() if bracketed else cell
    for mark in (r"[;|:]", r",\s", ",", *[r"\s+"] * bracketed, "/"):
        halves = tuple(half.strip() for half in re.split(mark, inner))
        if len(halves) == 2 and all(map(_is_number, halves)):
            return halves
    return ()


def _is_payoff(cell: str) -> bool:
    return _is_number(cell) or bool(_halves(cell))


def _tidied(separator: str, lines: list[Line]) -> tuple[str, list[Line]]:
    """A space after a comma parts no cells, and a column with only a player's name is none."""
    if separator == " ":
        lines = [Line(n, re.split(r"(?<!,)\n", "\n".join(cells))) for n, cells in lines]
        lines = [Line(n, [cell.replace("\n", " ") for cell in cells]) for n, cells in lines]
    rows = [cells for _, cells in lines if len(cells) > 3 and all(map(_is_payoff, cells[2:]))]
    named = len(rows) > 1 and not any(_is_payoff(cells[1]) for cells in rows)
    if named and len({cells[0] for cells in rows} - {""}) == 1:
        lines = [Line(n, cells[1:] or cells) for n, cells in lines]
    return separator, lines


def _from_matrix(path: Path, cells: Cells, as_list: UserError) -> MatrixGame:
    """Under the separator that gives the most rows of payoffs, and then the fewest odd rows."""

    def merit(splitting: tuple[str, list[Line]]) -> tuple[int, int]:
        rows = [line.cells for line in splitting[1] if len(line.cells) > 1]
        whole = sum(len(row) > 2 and all(map(_is_payoff, row[1:])) for row in rows)
        return whole + sum(all(map(_is_payoff, row)) for row in rows), len(rows)

    readings = starmap(_tidied, splittings(path, _MOST_BYTES))
    separator, lines = max(readings, key=merit, default=("", []))
    try:
        actions, body = _parts(path, lines)
    except UserError:
        firsts = [row[0] for _, row in lines if len(row) > 2 and _is_payoff(row[-1])]
        if len(firsts) > 3 and 1 < len({*firsts}) <= len(firsts) / 2:
            raise as_list from None  # Each action has several rows.
        raise
    texts = [(line.number, cell) for line in body for cell in line.cells]
    for number, cell in texts:
        if not _is_payoff(cell):
            what = f"{shown(cell)} is neither a number nor a pair" if cell else "a payoff is empty"
            raise fault_at(path, number, f"{what}.")
    paired = cells == "pairs" or (cells == "auto" and _are_pairs(path, separator, texts))
    if choices_of(path).guessing and not (paired or _looks_like_a_game(actions, lines)):
        raise UserError(f"{path} has no sign of being a game. {_SHAPE}")
    pieces = []
    for number, cell in texts:
        if paired and not _halves(cell):
            raise fault_at(path, number, f"{shown(cell)} is not a pair, as all the cells must be.")
        pieces += [(number, piece) for piece in (_halves(cell) if paired else [cell])]
    values = parse_numbers([piece for _, piece in pieces], separator)
    if None in values:
        number, piece = pieces[values.index(None)]
        advice = "Use one decimal mark, and none between thousands"
        raise fault_at(path, number, f"{shown(piece)} is not clearly one number. {advice}.")
    given = np.moveaxis(np.array(values).reshape(*map(len, actions), -1), 2, 0)
    return MatrixGame(actions, np.array([given[0], given[1] if paired else -given[0]]))


def _looks_like_a_game(actions: tuple[tuple[str, ...], ...], lines: list[Line]) -> bool:
    """Any table of numbers has a matrix's form. A game has the same names twice, or a corner."""
    rows, columns = ({*map(name_key, names)} for names in actions)
    headers = (cells for _, cells in lines if tuple(cells[-len(columns) :]) == actions[1])
    cornered = any(len(cells) == len(columns) or _is_corner(cells[0]) for cells in headers)
    return rows == columns or (cornered and kind_of([*actions[0]]) in ("text", "flag"))


def _are_pairs(path: Path, separator: str, texts: Sequence[tuple[int, str]]) -> bool:
    if any(_halves(c) and (c[0] == "(" or ", " in c or not _is_number(c)) for _, c in texts):
        return True
    if not all(_halves(cell) and not re.match(r"0\d", _halves(cell)[1]) for _, cell in texts):
        return False
    number, cell = texts[0]
    if separator == "," and "," in cell:  # Where commas part the cells, points mark the decimals.
        return True
    raise fault_at(
        path,
        number,
        f"{shown(cell)} may be one number or a pair, and so may every cell. "
        "Say which, with --option cells=numbers or --option cells=pairs.",
    )


def _parts(
    path: Path, lines: list[Line]
) -> tuple[tuple[tuple[str, ...], tuple[str, ...]], list[Line]]:
    """Both players' actions, and the rows of payoffs. Titles and footnotes are left out."""
    filled = [line for line in lines if any(map(_is_payoff, line.cells[1:]))]
    if not filled:
        raise UserError(f"{path} has no payoffs. {_SHAPE}")
    widths = Counter(len(line.cells) for line in filled)
    width = max(widths, key=lambda width: (widths[width], width))
    first = lines.index(next(line for line in filled if len(line.cells) == width))
    while first > 1 and all(
        len(above.cells) == width and above.number + 1 == below.number
        for above, below in pairwise(lines[first - 2 : first + 1])
    ):
        first -= 1  # A row with no payoff at all, under the header, is a faulty row.
    end = lines.index(filled[-1]) + 1
    if end < len(lines) and _is_footnote(lines[end], filled[-1]):
        lines = lines[:end]
    header, body = lines[first - 1] if first else None, lines[first:]
    if header and all(map(_is_payoff, header.cells[1:] or [""])) and len(header.cells) > 2:
        header, body = None, lines[first - 1 :]  # No title, but a row of the wrong length.
    numbered = len(body) > 1 and all(_is_number(line.cells[0]) for line in body[1:])
    if _is_corner(body[0].cells[0]) or (numbered and not _is_payoff(body[0].cells[0])):
        header, body = body[0], body[1:]  # The actions' names are numbers.
    if header and len(header.cells) not in (width, width - 1):
        header = None
    body = [line for line in body if not header or line.cells != header.cells]
    for line in body:
        if len(line.cells) != width:
            cause = f"it has {len(line.cells)} cell(s), and other rows have {width}."
            raise fault_at(path, line.number, cause)
    side = [line.cells[0] for line in body]
    if all(map(_is_payoff, side)) and not (header and _names_rows(path, header, width, side)):
        _require_sizes(path, len(body), width)
        named = header and len(header.cells) == width
        _require_one_matrix(path, body, bool(named))
        top = _names(path, [(header.number, n) for n in header.cells]) if header and named else None
        own = top if len(body) == width else None
        return (own or _numbers(len(body)), top or _numbers(width)), body
    if header is None:
        raise fault_at(path, lines[first].number, f"no header fits this row. {_SHAPE}")
    _require_sizes(path, len(body), width - 1)
    names = header.cells[1 - width :]
    if (
        any(map(_is_payoff, names))
        and len(header.cells) < width
        and not all(map(_is_number, names))
    ):
        raise fault_at(path, header.number, f"it has fewer cells than the {width} of other rows.")
    rows = _names(path, [(line.number, line.cells[0]) for line in body])
    columns = _names(path, [(header.number, name) for name in names])
    return (rows, columns), [Line(number, cells[1:]) for number, cells in body]


def _require_one_matrix(path: Path, body: list[Line], headed: bool) -> None:
    """With no names down the side, nothing else would show that some rows are not its own."""
    gaps = [i for i in range(1, len(body)) if body[i].number > body[i - 1].number + 1]
    if len(gaps) == 1 and 2 < 2 * gaps[0] == len(body):
        advice = "Put both players' payoffs in each cell, as in (3, 5), or remove the empty line"
        raise fault_at(path, body[gaps[0]].number, f"a second matrix may start here. {advice}.")
    top, width = body[0].cells, len(body[0].cells)
    counted = top in ([*_numbers(width)], ["0", *_numbers(width - 1)]) or top == ["2", "2"]
    if counted and len(body) == width + 1 and not headed:
        advice = "Remove it if it is a header, or else name the actions"
        raise fault_at(path, body[0].number, f"this row may be a header or payoffs. {advice}.")


def _is_footnote(line: Line, last: Line) -> bool:
    apart, text = line.number > last.number + 1, line.cells[0]
    sentence = len(line.cells) == 1 and " " in text
    return (
        sentence
        or text.startswith(("#", "*"))
        or (apart and len(line.cells) != len(last.cells))
        or text.endswith(":")
    )


def _is_corner(cell: str) -> bool:
    return not cell or (bool(re.search(r"[\\/]", cell)) and not _is_payoff(cell))


def _names_rows(path: Path, header: Line, width: int, side: list[str]) -> bool:
    """Whether a first column of numbers holds the names of the rows, and no payoffs."""
    if len(header.cells) < width:
        return len(header.cells) > 1 and _rises(side)
    if _is_corner(header.cells[0]) or all(map(_is_number, header.cells[1:])):
        return True
    if _rises(side) or len(side) == width - 1 > 1:
        advice = "Leave its heading empty if it names the rows, or else add a column that does"
        raise fault_at(path, header.number, f"the first column may be names or payoffs. {advice}.")
    return False


def _rises(texts: list[str]) -> bool:
    values = np.array(parse_numbers(texts, ","), float)
    return bool((np.diff(values) > 0).all())


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, count + 1))


def _names(path: Path, names: Sequence[tuple[int, str]]) -> tuple[str, ...]:
    seen = set()
    for number, name in names:
        if (key := name_key(name)) in seen or key in ("", "total", "sum"):
            why = "is there twice" if key in seen else "is no action's name"
            raise fault_at(path, number, f"{shown(name)} {why}.")
        seen.add(key)
    return tuple(name for _, name in names)
