"""Sorting the cells of a log's files by their roles, one batch after another."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import ValidationError

from rlapps.errors import UserError, shown, unknown
from rlapps.logs import personal, roles
from rlapps.logs.casting import DOUBTFUL
from rlapps.logs.conforming import names_in
from rlapps.logs.dsjson import Events
from rlapps.logs.gathering import Origin, Raw, mostly_numerals, spelled
from rlapps.logs.nesting import Gathered, Parsed, holds_json, parsed
from rlapps.logs.offers import OfferLists
from rlapps.logs.options import JudgingOptions
from rlapps.logs.paths import path_of, paths_of, within_observation
from rlapps.logs.served import in_one_form
from rlapps.logs.sheets import STATUSES, Sheets, Spaces
from rlapps.logs.timing import Timing
from rlapps.spaces import Floats, Space
from rlapps.spaces.features import Candidates
from rlapps.spaces.nested import Team
from rlapps.spaces.notation import Notation
from rlapps.tables.batches import Batch, read_batches
from rlapps.tables.columns import headed, is_number, plain_key, words
from rlapps.tables.numerals import decimal_mark
from rlapps.tables.parts import as_text, is_text
from rlapps.tables.source import choices_of
from rlapps.tasks.dataset import MANY_VALUES

NUMERIC = ("reward", "propensity", "sample_weight", "step", "terminated", "truncated")
_SERVED_JSON = ("observation", "final_observation", "action", "mask", "candidates")
_SAMPLE = 20_000
_EXACT_CELLS = 20_000_000  # In a larger log, features may be kept in single precision.


def _hashes(cells: Any) -> tuple[Floats, NDArray[np.int32]]:
    codes, names = spelled(cells)
    names = pc.replace_substring_regex(names, r"^(\d+)\.0$", r"\1")
    hashes = pd.util.hash_array(np.asarray(names, object), categorize=False) >> np.uint64(12)
    return np.where(pc.equal(names, ""), np.nan, hashes), codes


def _telling_number(batch: Batch, skipped: set[int]) -> str:
    """One that shows the file's decimal mark."""
    columns = (c for i, c in enumerate(batch.cells) if i not in skipped and is_text(c))
    cells = chain.from_iterable(column[:100].to_pylist() for column in columns)
    return next((c for c in cells if len(c) < 30 and decimal_mark([c]) and is_number(c)), "")


class Collector:
    """The features of the observation `spaces` are read as those need them."""

    def __init__(self, options: JudgingOptions, spaces: Sequence[Space]) -> None:
        needed = [name for space in spaces for name in space.columns.names]
        names = [*options.categories, *(name for space in spaces for name in names_in(space))]
        self.options, self.sheets = options, Sheets()
        self.categories = {*map(path_of, names)} - {""}
        self.ignored = {*map(path_of, [*options.ignore, *options.outcomes])}
        self.wanted = {*map(path_of, [*options.keep, *needed])} - {""}
        self.plain, self.outcomes, self.units = (dict[str, Raw]() for _ in range(3))
        self.features, self.finals = Gathered(self._holds_names), Gathered(self._holds_names)
        self.actions, self.masks, self.offers = Gathered(), Gathered(), OfferLists()
        self.verdicts: dict[str, bool] = {}  # Whether a column is a feature.
        self.spellings: dict[str, str] = {}  # Each heading's first, by its words.
        self.guessed: dict[str, set[str]] = {}  # The headings that may not have their role.
        self.versions: dict[str, Spaces] = {}
        # Of the file that is being read.
        self.is_json: dict[str, bool] = {}
        self.example: str | None = None
        self.is_own: bool | None = None
        self.stated: Spaces | None = None

    def _holds_names(self, name: str) -> bool:
        is_id = roles.is_identifier(name) and not self.sheets.nested
        return is_id or bool(paths_of(name) & self.categories)

    def _origin(self, batch: Batch, place: int) -> Origin:
        return Origin(batch, batch.layout.headings[place], self.example or "")

    def _put(self, role: str, values: Floats, codes: Any = None, first: int | None = None) -> None:
        raw = self.plain.setdefault(role, Raw("numbers"))
        raw.add_numbers(self.sheets.count if first is None else first, values, codes)

    def read_file(self, path: Path) -> None:
        sheets, timing, before = self.sheets, Timing(), self.sheets.count
        self.is_json, self.example, self.is_own, self.stated = {}, None, None, None
        events, batch = Events(choices_of(path).columns.get("reward", "")), None
        for batch in read_batches(path, roles.COLUMNS, events):
            positions = roles.positions_of(batch.layout)
            self._note_roles(batch, positions)
            if "spaces" in positions and not self.stated:
                self._take_spaces(batch, positions["spaces"])
            if "reward_status" in positions and self.is_own and sheets.spaces:
                batch = self._in_one_form(batch, positions, sheets.spaces)
            if len(batch):
                parts = {key: i for key, i in positions.items() if key.partition(".")[0] == "time"}
                if parts and (times := timing.add(sheets.count, batch, parts)) is not None:
                    self._put("time", times)
                self._read_roles(batch, positions)
                self._read_others(batch, positions)
                sheets.places.append(replace(batch, cells=[]))
                sheets.count += len(batch)
        for role, first, times in timing.rest():
            self._put(role, times, first=first)
        sheets.file_sizes.append(sheets.count - before)
        for why, count in events.left_out.items():
            self._leave_out(batch, count, why)
            if batch is not None:
                batch.reading.rows += count
        if events.dangling:
            sheets.notes.append(
                f"In {path.name}, {events.dangling:,} reward(s) came too late to be joined to "
                "their events, and do not count."
            )

    def _leave_out(self, batch: Batch | None, count: int, why: str) -> None:
        self.sheets.left_out[why] = self.sheets.left_out.get(why, 0) + count
        if batch is not None:
            batch.reading.left_out[why] += count

    def _note_roles(self, batch: Batch, positions: dict[str, int]) -> None:
        layout = batch.layout
        if self.is_own is None:  # What a server or --record wrote is JSON, even "a" or 1.
            marks = (positions[role] for role in ("spaces", "reward_status") if role in positions)
            is_ours = any(is_text(batch.cells[place]) for place in marks)
            self.is_own = is_ours and "observation" in layout.headings
            named = (positions[role] for role in ("action", "episode", "time") if role in positions)
            self.example = _telling_number(batch, {*named})
        for role, place in positions.items():
            self.sheets.headings.setdefault(role, layout.headings[place])
            is_sure = role in layout.named or bool(positions.keys() & {"spaces", "reward_status"})
            if role == "propensity":
                is_sure = is_sure or not roles.is_vague(layout.headings[place])
            if role in DOUBTFUL and not is_sure:
                self.guessed.setdefault(role, set()).add(self._name(layout.headings[place]))

    def _name(self, heading: str) -> str:
        """As the first file spelled it."""
        return self.spellings.setdefault(words(heading, True).replace(" ", ""), heading)

    def _spaces_in(self, batch: Batch, place: int) -> Parsed:
        origin = self._origin(batch, place)
        codes, values = parsed(batch.cells[place], origin)
        found: list[Spaces | None] = []
        for code, value in enumerate(values):
            try:
                found.append(Spaces.model_validate(value) if value else None)
            except ValidationError:
                batch.refuse(codes == code, f"{origin.heading} is damaged. Empty that cell.")
        return Parsed(codes, found)

    def _take_spaces(self, batch: Batch, place: int) -> None:
        self.stated = next(filter(None, self._spaces_in(batch, place).values), None)
        if self.sheets.spaces or not (spaces := self.stated):
            return
        if isinstance(spaces.observations, Team | Notation):
            raise UserError(
                f"{batch.path} is the log of a team or a game, which only their simulator can "
                "train or score."
            )
        self.sheets.spaces = spaces
        self.categories |= {*map(path_of, names_in(spaces.observations))} - {""}
        self.features.expected = self.finals.expected = {*spaces.observations.columns.names}
        if isinstance(spaces.actions, Candidates):
            self.offers.categories.update(spaces.actions.features.categories)
            self.offers.described.expected = {*spaces.actions.features.names}

    def _in_one_form(self, batch: Batch, positions: dict[str, int], spaces: Spaces) -> Batch:
        """Less the decisions of versions whose spaces cannot be squared with the log's."""
        headings, cells = batch.layout.headings, batch.cells
        versions = Parsed(np.zeros(len(batch), np.int32), [None])
        if positions.keys() >= {"spaces_id", "own_spaces"}:
            codes, ids = spelled(cells[positions["spaces_id"]])
            own, names = self._spaces_in(batch, positions["own_spaces"]), ids.to_pylist()
            for row in np.flatnonzero(np.array([*map(bool, own.values)])[own.codes]):
                self.versions[names[codes[row]]] = own.values[own.codes[row]]
            versions = Parsed(codes, [*map(self.versions.get, names)])
        places = {name: headings.index(name) for name in _SERVED_JSON if name in headings}
        given = {name: parsed(cells[i], self._origin(batch, i)) for name, i in places.items()}
        found, fitting = in_one_form(given, versions, spaces)
        if not fitting.all():
            self._leave_out(batch, int((~fitting).sum()), "made for other observations or actions")
            if "episode" in positions:
                hashes, codes = _hashes(cells[positions["episode"]])
                self.sheets.partial.append(hashes[np.unique(codes[~fitting])])
            cells = [(as_text(c) if isinstance(c, list) else c).filter(fitting) for c in cells]
            found = {name: column.rows(fitting) for name, column in found.items()}
        cells = [
            found.get(heading, column) for heading, column in zip(headings, cells, strict=True)
        ]
        return replace(batch, lines=batch.lines[fitting], cells=cells)

    def _read_roles(self, batch: Batch, positions: dict[str, int]) -> None:
        first = self.sheets.count
        for role, place in positions.items():
            cells, origin = batch.cells[place], self._origin(batch, place)
            if role in NUMERIC:
                self.plain.setdefault(role, Raw("numbers")).add_cells(first, cells, origin)
            elif role in ("episode", "decision", "event"):
                self._put(role, *_hashes(cells))
            elif role == "reward_status":
                codes, names = spelled(cells)
                known = [STATUSES.index(s) if s in STATUSES else 0 for s in names.to_pylist()]
                self._put("status", np.array(known, float), codes)
            elif role == "candidates":
                offers = parsed(cells, origin)
                self._put("offer", self.offers.add(offers, origin), offers.codes)
            elif role == "mask":
                self._read_masks(parsed(cells, origin), origin)
        for name in self.options.outcomes:
            if not (found := headed(batch.layout.headings, name)):
                raise unknown("column", name, batch.layout.headings)
            raw = self.outcomes.setdefault(name, Raw("numbers"))
            raw.add_cells(first, batch.cells[found[0]], self._origin(batch, found[0]))

    def _read_masks(self, masks: Parsed, origin: Origin) -> None:
        for code, mask in enumerate(masks.values):
            if mask is not None and not isinstance(mask, list):
                origin.batch.refuse(
                    masks.codes == code,
                    f"{origin.heading} must be a JSON array, such as [1, 0, 1], and is "
                    f"{shown(mask)}. If it is no mask of actions, add --column mask= with no name.",
                )
        self.masks.add_json("", masks, self.sheets.count, origin)

    def _add(self, group: Gathered, name: str, batch: Batch, place: int, *quoted: type) -> None:
        """Only a whole observation or action may be JSON in a text cell."""
        cells, origin = batch.cells[place], self._origin(batch, place)
        if isinstance(cells, list | Parsed) or (not name and self._is_json(batch, place, *quoted)):
            group.add_json(name, parsed(cells, origin), self.sheets.count, origin)
        else:
            group.raw(name).add_cells(self.sheets.count, cells, origin)

    def _is_json(self, batch: Batch, place: int, *quoted: type) -> bool:
        heading, cells = batch.layout.headings[place], batch.cells[place]
        if isinstance(cells, list | Parsed) or not is_text(cells):
            return isinstance(cells, list | Parsed)
        if heading not in self.is_json:
            if (found := self.is_own or holds_json(cells, (list, dict, *quoted))) is None:
                return False
            self.is_json[heading] = found
        return self.is_json[heading]

    def _read_others(self, batch: Batch, positions: dict[str, int]) -> None:
        headings, sheets = batch.layout.headings, self.sheets
        # A policy from an earlier version may have the unit as a feature, and an hour is one.
        open_to_more = {"unit", *self.guessed, *(role for role in positions if "." in role)}
        open_to_more |= {"time"} if "time.year" in positions else set()
        taken = {place for role, place in positions.items() if role not in open_to_more}
        elements = {positions["action"]: ""}
        if plain_key(headings[positions["action"]]) == "action0":
            matches = (re.fullmatch(r"action(\d+)", plain_key(heading)) for heading in headings)
            elements = {i: match[1] for i, match in enumerate(matches) if match}
        for place, name in elements.items():
            self._add(self.actions, name, batch, place, *[str] * ("candidates" in positions))
        others = {h: i for i, h in enumerate(headings) if i not in taken and i not in elements}
        units = {self._name(h): i for h, i in others.items() if personal.unit_rank(h)}
        if "unit" in positions:
            sheets.unit = sheets.unit or self._name(headings[positions["unit"]])
            units[sheets.unit] = positions["unit"]
        for name, place in units.items():
            raw = self.units.setdefault(name, Raw("numbers"))
            raw.add_numbers(sheets.count, *_hashes(batch.cells[place]))
        self._read_features(batch, others)

    def _read_features(self, batch: Batch, places: dict[str, int]) -> None:
        whole = [name for name in places if not within_observation(name) and name]
        whole.sort(key=lambda name: plain_key(name) != "observation")
        if whole and (
            plain_key(whole[0]) == "observation" or self._is_json(batch, places[whole[0]], str)
        ):
            self.sheets.nested = True
            self._add(self.features, "", batch, places[whole[0]], str)
            for name, place in places.items():
                if roles.of_next(name) and not within_observation(roles.of_next(name) or ""):
                    self._add(self.finals, "", batch, place, str)
            return
        renamed = {self._name(name): place for name, place in places.items()}
        places = renamed if len(renamed) == len(places) else places
        paths = {path_of(name): name for name in places}
        for name, place in places.items():
            if earlier := paths.get(path_of(roles.of_next(name) or "") or "?"):
                self._add(self.finals, earlier, batch, place)
                continue
            if name not in self.verdicts:
                self.verdicts[name] = self._is_feature(name, batch.cells[place])
            if self.verdicts[name]:
                self._add(self.features, name, batch, place)
                if name in self.features.raws:
                    is_large = self.sheets.count * len(places) > _EXACT_CELLS
                    self.features.raws[name].may_round = is_large

    def _is_feature(self, name: str, cells: Any) -> bool:
        path, is_free = path_of(name), self.sheets.headings.get("propensity", name) == name
        if path in self.wanted or (path in self.categories and path not in self.ignored):
            return True
        if (
            path in self.ignored
            or (roles.is_outcome(name) and not (roles.is_vague(name) and is_free))
            or re.fullmatch(r"(unnamed\.\d+|index(\.level\.\d+)?)?", path)
        ):
            return False
        if isinstance(cells, list) or len(cells) < 50:
            return True
        values = cells[:_SAMPLE].unique()
        if (personal.unit_rank(name) or name == self.sheets.unit) and len(values) > MANY_VALUES:
            return False
        if len(values) <= min(len(cells), _SAMPLE) / 2:
            return True
        return not roles.is_identifier(name) and mostly_numerals(as_text(values[:200]))
