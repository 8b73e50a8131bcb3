"""A log's named columns in the flat form of a space, with each fault traced to its row."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.logs.gathering import Values
from rlapps.logs.paths import path_of, paths_of, within_observation
from rlapps.spaces import LARGEST, Box, Composite, Discrete, MultiDiscrete, Space
from rlapps.spaces.features import TRUTHS, Features, flag_spellings
from rlapps.spaces.nested import Team
from rlapps.tasks.dataset import Coded, Packed

_MOST_RESPELLED = 1000

Fault = Callable[[int, str], UserError]


class _Leaf(NamedTuple):
    names: list[str]  # Those that its column may have, the proper one first.
    choices: Discrete | None = None
    is_category: bool = False
    absent: float | None = None  # What an empty cell stands for, if it is allowed.
    known: tuple[str, ...] = ()  # Some values of a category.


def _leaves(space: Space, path: str = "") -> Iterator[_Leaf]:
    def under(*names: str) -> list[str]:
        return [f"{path}.{name}".strip(".") for name in names]

    if isinstance(space, Composite):
        for i, part in enumerate(space.parts):
            yield from _leaves(part, *under(space.keys[i] if space.keys else str(i)))
    elif isinstance(space, Features):
        for name in space.names:
            is_category = name in space.categories
            absent, known = 0.0 if is_category else np.nan, space.known.get(name, ())
            yield _Leaf(under(name), None, is_category, absent, known)
    elif isinstance(space, Discrete):
        yield _Leaf(under(space.name, ""), space)
    elif isinstance(space, Box | MultiDiscrete):
        size = len(space.columns.sizes)
        for i, index in enumerate(np.ndindex(*space.shape)):
            names = under(
                *getattr(space, "names", ())[i : i + 1],
                ".".join(map(str, index)),
                str(i),
                *[""] * (size == 1),
            )
            if isinstance(space, Box):
                yield _Leaf(names, absent=space.padding)
            else:
                yield _Leaf(names, Discrete(n=space.sizes[i], start=space.start[i]))


def blanks_of(space: Space) -> list[float]:
    """What an empty cell becomes, in each column."""
    return [np.nan if leaf.absent is None else leaf.absent for leaf in _leaves(space)]


def names_in(space: Space) -> list[str]:
    """The columns whose values are names."""
    return [
        leaf.names[0]
        for leaf in _leaves(space)
        if leaf.is_category
        or (leaf.choices and any(re.search(r"[^\d.,-]", str(v)) for v in leaf.choices.values))
    ]


def with_names(space: Space, columns: dict[str, Values]) -> dict[str, Values]:
    """A log that states its `space` may hold by their places what a policy knows by name."""
    places = ((leaf.names[0], name) for leaf in _leaves(space) for name in leaf.names[1:])
    return {proper: columns[name] for proper, name in places if name in columns} | columns


def respelled(column: Values, known: Collection[Any]) -> Values:
    """With the `known` names' spelling of a flag, or of amounts such as 4.90 and 4.9."""
    if not known or len(column.coded.values) > _MOST_RESPELLED or column.coded.codes is None:
        return column
    names = {str(column.plain(v)) for v in column.coded.values.tolist() if v == v}
    theirs = {*map(str, known)}
    if names <= theirs:
        return column
    if (flags := flag_spellings(theirs)) and {name.lower() for name in names} <= flags.keys():
        return column.renamed(lambda name: flags[str(name).lower()])
    if not all(re.fullmatch(r"\d+(\.\d+)?", name) for name in names | theirs):
        return column
    # Numbers have as many decimals as they need, or else all have the same. Versions do not.
    widths = [{len(n.partition(".")[2]) for n in side} for side in (names, theirs)]
    fixed = [len(own) == 1 and own != {0} for own in widths]
    amounts = {float(name): name for name in theirs}
    if not (fixed[0] != fixed[1] or (all(fixed) and widths[0] != widths[1])) or len(names) < 2:
        return column
    if len(amounts) < len(theirs) or len({*map(float, names)}) < len(names):
        return column
    return column.renamed(lambda name: amounts.get(float(name), name))


def _position(choices: Discrete, value: Any) -> float:
    spellings = [value]
    if isinstance(value, str):
        spellings += [
            v for v in (*choices.values, *choices.labels) if str(v).casefold() == value.casefold()
        ]
        spellings += [int(value)] if value.removeprefix("-").isdecimal() and len(value) < 20 else []
        spellings += [TRUTHS[value.lower()]] if value.lower() in TRUTHS else []
    elif isinstance(value, int | float) and choices.values:
        spellings.append(str(value))
    for spelling in spellings:
        try:
            return float(choices.encode(spelling)[0])
        except UserError:
            if spelling in choices.labels:
                return float(choices.labels.index(spelling))
    return np.nan if value is None else np.inf


def conform(
    space: Space, columns: dict[str, Values], count: int, what: str, fault: Fault, lenient: bool
) -> Packed:
    """If `lenient`, a value that is absent stays NaN, as does a whole column."""
    if isinstance(space, Team):
        raise UserError("A team cannot be estimated or trained from a log. Use its simulator.")
    by_path = {within_observation(name): column for name, column in columns.items()}
    by_path |= {path_of(name): column for name, column in columns.items()}
    leaves, packed = list(_leaves(space)), []
    for leaf, low, high in zip(leaves, *space.columns.accepted, strict=True):
        found = [columns[name] for name in leaf.names if name in columns]
        found += [by_path[path] for path in map(path_of, leaf.names) if path in by_path]
        if not found and len(leaves) == len(columns) == 1 and leaf.absent is None:
            found = [*columns.values()]
        label = f"{what} {leaf.names[0]}".strip()
        if not found and leaf.absent is None and not lenient:
            has = ", ".join(shown(name) if name else "one value" for name in [*columns][:12])
            raise UserError(
                f"The log has no column for the {label}. For the {what}, it has: {has or 'none'}."
            )
        column = found[0] if found else Values(Coded(np.full(1, np.nan), np.zeros(count, np.uint8)))
        column = respelled(column, leaf.choices.values if leaf.choices else leaf.known)
        if leaf.is_category:
            packed.append(column.categories())
            continue
        if leaf.choices:
            values, codes = column.distinct()
            values = np.array([_position(leaf.choices, column.plain(v)) for v in values.tolist()])
            wanted = leaf.choices.describe()
        else:
            values, codes = column.numbers()
            wanted = "a number" if high - low >= LARGEST else f"a number from {low:g} to {high:g}"
        empty = np.isnan(values)
        wrong = ~(
            (values >= low) & (values <= high) | (empty & (lenient or leaf.absent is not None))
        )
        if wrong.any() and (wrong := wrong if codes is None else wrong[codes]).any():
            row = int(wrong.argmax())
            value = column.plain(float(column.coded.at(row)))
            raise fault(
                row,
                f"{label} is {'empty' if value is None else shown(value)}, but must be {wanted}.",
            )
        filler = np.nan if leaf.absent is None else leaf.absent
        packed.append(Coded(np.where(empty, filler, values) if filler == filler else values, codes))
    return Packed(packed)


def absent_features(space: Space, columns: dict[str, Values]) -> list[str]:
    paths = paths_of(*columns)
    names = space.names if isinstance(space, Features) else ()
    return [name for name in names if path_of(name) not in paths]
