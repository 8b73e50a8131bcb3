"""Reading Cassandra's .pomdp format, as pomdp-solve and SARSOP do."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Floats, Integers, UserError
from rlapps.api.errors import shown, unknown
from rlapps.api.tables import fault_at, open_text

MAX_ENTRIES, MAX_OUTCOMES, LARGEST = 100_000_000, 25_000_000, 1e99
MAX_COUNT = 100_000  # Of states, of actions or of observations.
_ROUNDING = 1.001e-3
_LISTS = ("states", "actions", "observations")
_SECTIONS = {"discount", "values", "start", "t", "o", "r", *_LISTS}
_AXES = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)

Index = tuple[int | None, ...]  # None is the wildcard.


class _Rule(NamedTuple):
    values: Floats | None  # None for the identity.
    lines: Any  # For messages: its line, or that of each row of a matrix.


def _slices(index: Index) -> tuple[int | slice, ...]:
    return tuple(slice(None) if place is None else place for place in index)


@dataclass
class Pomdp:
    """What is only numbered has no names. Rewards are averaged over the observations."""

    discount: float
    names: dict[str, tuple[str, ...]]
    start: Floats
    transitions: Floats  # By action, state and next state.
    emissions: Floats  # By action, next state and observation.
    rewards: Floats  # For each non-zero transition, in the order of np.nonzero.


class _Tokens:
    def __init__(self, path: Path) -> None:
        self.path, self.position = path, 0
        self.words: list[str] = []
        self.lines: list[int] = []
        with open_text(path, max_bytes=256 * 2**20) as file:
            for number, line in enumerate(file, 1):
                words = re.findall(r"[:*]|[^\s:*]+", line.partition("#")[0])
                self.words += words
                self.lines += [number] * len(words)
                if self.words and self.words[0].lower() not in _SECTIONS:
                    break  # It is another kind of file, and one line shows that.

    def peek(self, ahead: int = 0) -> str:
        index = self.position + ahead
        return self.words[index] if index < len(self.words) else ""

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def accept(self, word: str) -> bool:
        if found := self.peek().lower() == word:
            self.position += 1
        return found

    @property
    def line(self) -> int:
        """That of the last token taken."""
        return self.lines[min(self.position, len(self.lines)) - 1] if self.lines else 1

    def fault(self, cause: str) -> UserError:
        return fault_at(self.path, self.line, cause)

    def at_section(self) -> bool:
        if self.peek().lower() == "start" and self.peek(1).lower() in ("include", "exclude"):
            return True
        return not self.peek() or self.peek(1) == ":"

    def rest(self) -> list[str]:
        """The tokens up to the next section."""
        words = []
        while not self.at_section():
            words.append(self.take())
        return words

    def numbers(self, count: int) -> Floats:
        values: list[float] = []
        while len(values) < count:
            if self.at_section():
                raise self.fault(f"expected {count} number(s), but found {len(values)}.")
            if not _NUMBER.fullmatch(word := self.take()):
                raise self.fault(f"expected a number, but found {shown(word)}.")
            if abs(value := float(word)) > LARGEST:
                raise self.fault(f"{shown(word)} is beyond the limit of {LARGEST:g}.")
            values.append(value)
        return np.array(values)


class _Reader:
    def __init__(self, path: Path) -> None:
        self.tokens = _Tokens(path)
        self.discount: float | None = None
        self.sign = 1.0
        self.names: dict[str, dict[str, int]] = {}
        self.sizes: dict[str, int] = {}
        self.start: Floats | None = None
        self.rules: dict[str, dict[Index, _Rule]] = {section: {} for section in _AXES}

    def read(self) -> Pomdp:
        tokens = self.tokens
        while tokens.peek():
            word = tokens.take()
            section = word.lower()
            if section not in _SECTIONS:
                surplus = "one number too many" if _NUMBER.fullmatch(word) else "not a section"
                raise tokens.fault(
                    f"{shown(word)} is {surplus}. Sections are discount, values, "
                    "states, actions, observations, start, T, O and R."
                )
            listed = section == "start" and next(
                (w for w in ("include", "exclude") if tokens.accept(w)), ""
            )
            if not tokens.accept(":"):
                raise tokens.fault(f"expected a colon after {word}.")
            if section in _AXES:
                self._entry(section)
            elif section == "start":
                self._start(listed or "")
            else:
                self._preamble(section)
        return self._finish()

    def _preamble(self, section: str) -> None:
        tokens = self.tokens
        if section == "discount":
            self.discount = float(tokens.numbers(1)[0])
            if not 0 <= self.discount <= 1:
                raise tokens.fault("the discount must be from 0 to 1.")
        elif section == "values":
            if (kind := tokens.take().lower()) not in ("reward", "cost"):
                raise tokens.fault(f"values must be reward or cost, not {shown(kind)}.")
            self.sign = 1.0 if kind == "reward" else -1.0
        elif section in self.sizes:
            raise tokens.fault(f"the {section} are declared twice.")
        else:
            words = tokens.rest()
            counted = len(words) == 1 and re.fullmatch(r"[0-9]{1,12}", words[0])
            self.names[section] = {} if counted else {word: i for i, word in enumerate(words)}
            self.sizes[section] = int(words[0]) if counted else len(words)
            if not self.sizes[section] or (not counted and len(self.names[section]) < len(words)):
                raise tokens.fault(f"{section} needs a count above 0, or names that all differ.")
            if self.sizes[section] > MAX_COUNT:
                raise tokens.fault(f"the model has more than the limit of {MAX_COUNT:,} {section}.")
            states, actions, signals = (self.sizes.get(name, 1) for name in _LISTS)
            if actions * states * max(states, signals) > MAX_ENTRIES:
                raise tokens.fault(
                    f"the model has more than the limit of {MAX_ENTRIES:,} entries in T or O."
                )

    def _require(self, *sections: str) -> None:
        for section in sections:
            if section not in self.sizes:
                hint = " For an MDP, use classic/mdp." if section == "observations" else ""
                raise self.tokens.fault(f"the {section} must be declared before this.{hint}")

    def _index(self, axis: str, word: str) -> int | None:
        if word == "*":
            return None
        if word in self.names[axis]:
            return self.names[axis][word]
        if re.fullmatch(r"[0-9]{1,12}", word) and int(word) < self.sizes[axis]:
            return int(word)
        numbered = "" if self.names[axis] else f"They run from 0 to {self.sizes[axis] - 1}."
        raise self.tokens.fault(str(unknown(axis[:-1], word, self.names[axis], numbered)))

    def _start(self, listed: str) -> None:
        self._require("states")
        tokens, count = self.tokens, self.sizes["states"]
        begin, words = tokens.position, tokens.rest()
        if not listed and [word.lower() for word in words] == ["uniform"]:
            self.start = np.full(count, 1 / count)
        elif listed or (len(words) == 1 and count > 1) or not all(map(_NUMBER.fullmatch, words)):
            chosen = np.zeros(count, bool)
            for word in dict.fromkeys(words):
                chosen[_slices((self._index("states", word),))] = True
            chosen ^= listed == "exclude"
            if not chosen.any():
                raise tokens.fault("no state is left to start in.")
            self.start = chosen / chosen.sum()
        else:
            tokens.position = begin
            start = tokens.numbers(count)
            if start.min() < 0 or abs(start.sum() - 1) > _ROUNDING:
                raise tokens.fault(
                    f"start has a negative number, or adds up to {start.sum():.6g} and not to 1."
                )
            self.start = start / start.sum()

    def _entry(self, section: str) -> None:
        self._require(*_LISTS)
        tokens, axes = self.tokens, _AXES[section]
        index = [self._index(axes[0], tokens.take())]
        while len(index) < len(axes) and tokens.accept(":"):
            index.append(self._index(axes[len(index)], tokens.take()))
        shape = [self.sizes[axis] for axis in axes[len(index) :]]
        begin, values = tokens.position, self._values(section, shape)
        written = len(shape) == 2 and tokens.position - begin > 1
        lines = tokens.lines[begin : tokens.position : shape[1]] if written else tokens.line
        # Only the last rule for the same entries counts, so wildcards cannot multiply the work.
        key = (*index, *[None] * len(shape))
        self.rules[section].pop(key, None)
        self.rules[section][key] = _Rule(values, lines)

    def _values(self, section: str, shape: list[int]) -> Floats | None:
        tokens, begin = self.tokens, self.tokens.position
        if section == "r":
            if len(shape) > 2:
                raise tokens.fault("R needs at least an action and a state.")
            return tokens.numbers(int(np.prod(shape))).reshape(shape)
        if shape and tokens.accept("uniform"):
            return np.array(1 / shape[-1])
        if len(shape) == 2 and shape[0] == shape[1] and tokens.accept("identity"):
            return None
        if section == "t" and len(shape) == 1 and tokens.accept("reset"):
            return np.array(1 / shape[-1]) if self.start is None else self.start
        values = tokens.numbers(int(np.prod(shape))).reshape(shape)
        for place in np.flatnonzero((values < 0) | (values > 1 + _ROUNDING)):
            tokens.position = begin + int(place) + 1
            raise tokens.fault(f"the probability {values.flat[place]:g} is not from 0 to 1.")
        return values

    def _row_name(self, section: str, action: int, state: int) -> str:
        names = (
            [*self.names[axis]][i : i + 1] or [str(i)]
            for axis, i in (("actions", action), ("states", state))
        )
        return f"{section.upper()}: " + " : ".join(str(name)[:80] for (name,) in names)

    def _row_lines(self, section: str) -> Integers:
        """The line that last set each row. A missing row is found before the table is made."""
        lines = np.zeros((self.sizes["actions"], self.sizes["states"]), np.int64)
        rules = self.rules[section]
        # Of the rules for the same rows, too, only the last is needed.
        last = {index[:2]: place for place, index in enumerate(rules)}
        for place, (index, rule) in enumerate(rules.items()):
            if last[index[:2]] == place:
                lines[_slices(index[:2])] = rule.lines
        if not lines.all():
            row = self._row_name(section, *divmod(int(lines.argmin()), lines.shape[1]))
            raise self.tokens.fault(f"the file ends, and never gave {row}.")
        return lines

    def _table(self, section: str, lines: Integers) -> Floats:
        table = np.zeros([self.sizes[axis] for axis in _AXES[section]])
        for index, (values, _) in self.rules[section].items():
            table[_slices(index)] = np.eye(table.shape[1], dtype=bool) if values is None else values
        totals = table.sum(axis=2, keepdims=True)
        for action, state, _ in np.argwhere(abs(totals - 1) > _ROUNDING)[:1]:
            raise fault_at(
                self.tokens.path,
                lines[action, state],
                f"the probabilities of {self._row_name(section, action, state)} "
                f"add up to {totals[action, state, 0]:.6g}, not 1.",
            )
        table /= totals
        return table

    def _rewards(self, transitions: Floats, emissions: Floats) -> Floats:
        """Later rules override earlier ones. Only transitions that can happen are filled in."""
        rules = self.rules["r"]
        by_signal = any(
            index[3] is not None or getattr(rule.values, "ndim", 0) for index, rule in rules.items()
        )
        width, count = emissions.shape[2] if by_signal else 1, np.count_nonzero(transitions)
        if count > MAX_OUTCOMES or count * width > MAX_ENTRIES:
            raise UserError(
                f"{self.tokens.path} is over the limit of {MAX_OUTCOMES:,} transitions that can "
                f"happen, or of {MAX_ENTRIES:,} entries in R."
            )
        places = actions, _, successors = np.nonzero(transitions)
        rewards = np.zeros((count, width))

        def codes(index: Any, named: tuple[int, ...]) -> Any:
            return np.ravel_multi_index(
                [index[a] for a in named], [transitions.shape[a] for a in named]
            )

        @cache
        def sorted_by(named: tuple[int, ...]) -> tuple[Integers, Integers]:
            """So that a rule finds its transitions without a look at the others."""
            order = np.argsort(keys := codes(places, named), kind="stable")
            return order, keys[order]

        for index, (values, _) in rules.items():
            assert values is not None
            rows: Any = slice(None)
            if named := tuple(axis for axis in range(3) if index[axis] is not None):
                (order, keys), code = sorted_by(named), codes(index, named)
                rows = order[slice(*keys.searchsorted([code, code + 1]))]
            given = values[successors[rows]] if values.ndim == 2 else values
            rewards[(rows, *_slices(index[3:]))] = given
        weights = emissions[actions, successors] if by_signal else 1.0
        expected: Floats = self.sign * (rewards * weights).sum(axis=1)
        return expected

    def _finish(self) -> Pomdp:
        for section in ("discount", *_LISTS):
            if (self.discount if section == "discount" else self.sizes.get(section)) is None:
                raise self.tokens.fault(f"the file ends, and never declared its {section}.")
        assert self.discount is not None
        lines = {section: self._row_lines(section) for section in "to"}
        transitions, emissions = (self._table(section, lines[section]) for section in "to")
        names = {section: tuple(self.names[section]) for section in _LISTS}
        rewards = self._rewards(transitions, emissions)
        start = np.ones(self.sizes["states"]) if self.start is None else self.start
        return Pomdp(self.discount, names, start / start.sum(), transitions, emissions, rewards)


def read_pomdp(path: Path) -> Pomdp:
    return _Reader(path).read()
