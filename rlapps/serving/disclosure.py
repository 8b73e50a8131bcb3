"""What a server or a report may show of a policy.

A file from version 0.3.0 or before may list people among its categories, and hold hashes of the
rows that it learned from. It needs the former to act, and nobody else needs either.
"""

import getpass
import os
import re
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rlapps.errors import UserError
from rlapps.logs import personal
from rlapps.policy.runtime import Policy
from rlapps.spaces import Composite, Discrete, Space, example_row, plain
from rlapps.spaces.features import Candidates, Features, leaves
from rlapps.spaces.schemas import Schema

WITHHELD = "withheld"
MOST_CATEGORIES = 50  # A log's column with more values than this may have one for each person.
_ROW_HASHES = {"log_marks", "patients", "diary_days", "seen", "learned_from"}
_HASH = re.compile(r"[0-9a-f]{10,}")


class Withheld(Discrete):
    """Stands for choices whose values are not shown."""

    def describe(self) -> str:
        return f"one of {self.n:,} values, which are withheld as they may identify people"

    def json_schema(self, by_element: bool = True) -> Schema:
        return {"type": ["string", "integer"], "description": self.describe()}


def _identifies(heading: str, values: Sequence[object], is_action: bool, from_log: bool) -> bool:
    """Replies give actions out anyway, and clients need their names, so only contacts count."""
    texts = [str(value)[:256] for value in values]
    if any(map(personal.CONTACT.search, texts)):
        return True
    if is_action or not texts:
        return False
    vague = re.fullmatch(r"(?i)e\W?mail|unit", heading)  # It may have been opened, or be a ward.
    if not vague and (personal.unit_rank(heading) or personal.is_personal_heading(heading)):
        return True
    many = len(texts) > MOST_CATEGORIES and isinstance(values[0], str)
    many = many and not personal.is_about_things(heading)
    return from_log and (many or personal.look_like_people(heading, texts))


class Disclosure:
    """A policy's or a problem's spaces, without the values that may identify a person."""

    def __init__(
        self, observations: Space, actions: Space, from_data: bool = True, from_log: bool = False
    ) -> None:
        self._from_data, self._from_log = from_data, from_log
        self.withheld: list[str] = []  # The names of the features.
        self._lists: dict[str, str] = {}  # How a message would list their values, and how it may.
        self._values: set[str] = set()
        self.observations = self._shown(observations, "observation", is_action=False)
        self._hides_observations = bool(self.withheld)
        self.actions = self._shown(actions, "action", is_action=True)

    def _hides(self, name: str, values: Sequence[object], is_action: bool) -> bool:
        if hides := self._from_data and _identifies(name, values, is_action, self._from_log):
            self.withheld.append(name)
            self._values.update(map(str, values))
        return hides

    def _shown(self, space: Space, name: str, is_action: bool) -> Space:
        if isinstance(space, Discrete):
            if self._hides(space.name or name, space.values, is_action):
                hidden = Withheld(n=space.n, start=space.start, name=space.name)
                self._lists[space.describe()] = hidden.describe()
                return hidden
        elif isinstance(space, Composite):
            named = zip(space.parts, space.keys or [name] * len(space.parts), strict=True)
            parts = tuple(self._shown(part, key, is_action) for part, key in named)
            return Composite(parts=parts, keys=space.keys)
        elif isinstance(space, Features):
            return self._features(space, is_action)
        elif isinstance(space, Candidates):
            before, features = len(self.withheld), space.features
            usual = {
                name: [offer[name] for offer in space.usual if name in offer]
                for name in features.categories
            }
            features = self._features(features, is_action, usual)
            offers = space.usual if len(self.withheld) == before else ()
            return Candidates(features=features, slots=space.slots, usual=offers)
        return space

    def _features(
        self, space: Features, is_action: bool, more: dict[str, list[Any]] | None = None
    ) -> Features:
        known = dict(space.known)
        for name in space.categories:
            values = [*known.get(name, ()), *(more or {}).get(name, ())]
            if self._hides(name, values, is_action and name == "id"):
                known[name] = (WITHHELD,)
        return Features(names=space.names, categories=space.categories, known=known)

    def example(self, likely: Sequence[float] | None) -> Any:
        """An observation. A withheld choice is given by its position."""
        space = self.observations
        row = np.array(likely) if likely and not self._hides_observations else example_row(space)
        return plain(space.decode(row))

    def facts(self, facts: dict[str, Any]) -> dict[str, Any]:
        def is_private(value: Any) -> bool:
            texts = {text for _, text in leaves(value) if isinstance(text, str)}
            hashes = all(map(_HASH.fullmatch, texts)) and not all(map(str.isdecimal, texts))
            return hashes or not texts.isdisjoint(self._values)

        return {k: v for k, v in facts.items() if k not in _ROW_HASHES and not is_private(v)}

    def text(self, text: str) -> str:
        """A message or a note that may list a space's values."""
        for listed, instead in self._lists.items():
            text = text.replace(listed, instead)
        return text

    def error(self, error: UserError) -> UserError:
        return UserError(self.text(str(error)))


_made: WeakKeyDictionary[Policy, Disclosure] = WeakKeyDictionary()


def disclosure_of(policy: Policy) -> Disclosure:
    """A task's own names, where it was given no data, are all shown."""
    if policy not in _made:
        trained, from_log = policy.manifest.provenance, "log_marks" in policy.manifest.facts
        from_data = from_log or trained is None or bool(trained.data or trained.origin)
        _made[policy] = Disclosure(policy.observations, policy.actions, from_data, from_log)
    return _made[policy]


@cache
def _traces(home: str | None) -> Iterable[tuple[re.Pattern[str], str]]:
    """Of this account and this machine, in paths and addresses."""
    homes, users = [r"/(?:home|Users)/[^/\s'\"]+"], []
    with suppress(RuntimeError, KeyError, OSError):  # A container's user may have neither.
        homes += [re.escape(str(Path.home()))] * bool(Path.home().name)
        users.append(re.escape(getpass.getuser()))
    host = re.escape(socket.gethostname())
    patterns = {
        rf"(?<![\w.~/-])(?:{'|'.join(homes[::-1])})(?![\w.-])": "~",
        personal.EMAIL: f"({WITHHELD})",
        rf"(?:(?<=@)|(?<=//)){host}(?![\w-])": "HOST",
    } | {rf"(?<=/){user}(?=/)|\b{user}(?=@HOST)": "USER" for user in users}
    return [(re.compile(pattern), instead) for pattern, instead in patterns.items()]


def anonymous(value: Any) -> Any:
    """Text or JSON with no e-mail address, and nothing of the user's home, name or host."""
    if isinstance(value, dict):
        return {anonymous(key): anonymous(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(anonymous, value)]
    if isinstance(value, str) and ("/" in value or "@" in value):
        for pattern, instead in _traces(os.environ.get("HOME")):
            value = pattern.sub(instead, value)
    return value
