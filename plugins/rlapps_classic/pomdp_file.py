"""Reading Cassandra's .pomdp format, as pomdp-solve and SARSOP do."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import Floats, UserError, fault_at, open_text, shown, unknown

MAX_ENTRIES = 100_000_000
_ROUNDING = 1.001e-3
_LISTS = ("states", "actions", "observations")
_SECTIONS = {"discount", "values", "start", "t", "o", "r", *_LISTS}
_AXES = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)

Index = int | slice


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
        values = np.empty(count)
        for i in range(count):
            if self.at_section():
                raise self.fault(f"expected {count} number(s), but found {i}.")
            if not _NUMBER.fullmatch(word := self.take()):
                raise self.fault(f"expected a number, but found {shown(word)}.")
            values[i] = float(word)
        return values


class _Reader:
    def __init__(self, path: Path) -> None:
        self.tokens = _Tokens(path)
        self.discount: float | None = None
        self.sign = 1.0
        self.names: dict[str, dict[str, int]] = {}
        self.sizes: dict[str, int] = {}
        self.start: Floats | None = None
        self.tables: dict[str, Floats] = {}
        self.set_on: dict[str, Any] = {}  # The line that last set each row, for messages.
        self.reward_rules: list[tuple[list[Index], Floats]] = []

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

    def _index(self, axis: str, word: str) -> Index:
        if word == "*":
            return slice(None)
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
            for word in words:
                chosen[self._index("states", word)] = True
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
        if section == "r":
            if len(index) < 2:
                raise tokens.fault("R needs at least an action and a state.")
            self.reward_rules.append((index, tokens.numbers(int(np.prod(shape))).reshape(shape)))
            return
        begin = tokens.position
        if shape and tokens.accept("uniform"):
            values = np.array(1 / shape[-1])
        elif len(shape) == 2 and shape[0] == shape[1] and tokens.accept("identity"):
            values = np.eye(shape[0])
        elif section == "t" and len(shape) == 1 and tokens.accept("reset"):
            values = self._start_or_uniform()
        else:
            values = tokens.numbers(int(np.prod(shape))).reshape(shape)
            if values.min() < 0 or values.max() > 1 + _ROUNDING:
                tokens.position = (
                    begin + int(((values < 0) | (values > 1 + _ROUNDING)).argmax()) + 1
                )
                raise tokens.fault(f"the probability {tokens.peek(-1)} is not from 0 to 1.")
        self._table(section)[tuple(index)] = values
        written = len(shape) == 2 and tokens.position - begin > 1
        lines = tokens.lines[begin : tokens.position : shape[1]] if written else tokens.line
        self.set_on[section][tuple(index[:2])] = lines

    def _start_or_uniform(self) -> Floats:
        count = self.sizes["states"]
        return np.full(count, 1 / count) if self.start is None else self.start

    def _table(self, section: str) -> Floats:
        if section not in self.tables:
            self.tables[section] = np.zeros([self.sizes[axis] for axis in _AXES[section]])
            self.set_on[section] = np.zeros(self.tables[section].shape[:2], int)
        return self.tables[section]

    def _normalised(self, section: str) -> Floats:
        table = self._table(section)
        totals = table.sum(axis=2, keepdims=True)
        for action, state, _ in np.argwhere(abs(totals - 1) > _ROUNDING)[:1]:
            names = [
                [*self.names[axis], *map(str, range(self.sizes[axis]))]
                for axis in ("actions", "states")
            ]
            row = f"{section.upper()}: {names[0][action]} : {names[1][state]}"
            line = self.set_on[section][action, state]
            if not line:
                raise self.tokens.fault(f"the file ends, and never gave {row}.")
            raise fault_at(
                self.tokens.path,
                line,
                f"the probabilities of {row} add up to {totals[action, state, 0]:.6g}, not 1.",
            )
        table /= totals
        return table

    def _rewards(self, transitions: Floats, emissions: Floats) -> Floats:
        """Later rules override earlier ones. Only transitions that can happen are filled in."""
        actions, states, successors = np.nonzero(transitions)
        by_signal = any(len(index) < 4 or index[3] != slice(None) for index, _ in self.reward_rules)
        width = emissions.shape[2] if by_signal else 1
        if len(actions) * width > MAX_ENTRIES:
            raise self.tokens.fault(
                f"the model has more than the limit of {MAX_ENTRIES:,} entries in R."
            )
        rewards, count = np.zeros((len(actions), width)), transitions.shape[1]
        offsets = np.searchsorted(actions * count + states, np.arange(len(transitions) * count + 1))
        for index, values in self.reward_rules:
            action, state, successor, signal = [*index, slice(None), slice(None)][:4]
            first, last = (0, count) if isinstance(state, slice) else (state, state + 1)
            for a in range(len(transitions)) if isinstance(action, slice) else [action]:
                rows = np.arange(offsets[a * count + first], offsets[a * count + last])
                if isinstance(successor, int):
                    rows = rows[successors[rows] == successor]
                rewards[rows, signal] = values[successors[rows]] if values.ndim == 2 else values
        weights = emissions[actions, successors] if by_signal else 1.0
        expected: Floats = self.sign * (rewards * weights).sum(axis=1)
        return expected

    def _finish(self) -> Pomdp:
        for section in ("discount", *_LISTS):
            if (self.discount if section == "discount" else self.sizes.get(section)) is None:
                raise self.tokens.fault(f"the file ends, and never declared its {section}.")
        assert self.discount is not None
        transitions, emissions = self._normalised("t"), self._normalised("o")
        names = {section: tuple(self.names[section]) for section in _LISTS}
        rewards = self._rewards(transitions, emissions)
        return Pomdp(
            self.discount, names, self._start_or_uniform(), transitions, emissions, rewards
        )


def read_pomdp(path: Path) -> Pomdp:
    return _Reader(path).read()
