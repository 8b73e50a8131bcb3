"""Reading logs into named columns. `logged.py` makes a Dataset of those."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from rlapps.errors import UserError, shown, unknown
from rlapps.logs import personal, roles
from rlapps.logs.clock import Clock, holds_moments
from rlapps.logs.dsjson import from_dsjson
from rlapps.logs.gathering import Gathered, Values, is_nested, json_values, numbers_of, texts_of
from rlapps.logs.options import JudgingOptions
from rlapps.problems.dataset import MANY_VALUES
from rlapps.problems.features import MAX_CANDIDATES
from rlapps.problems.spaces import Booleans, Floats, Space
from rlapps.tables.batches import Batch, read_batches
from rlapps.tables.columns import Column, plain_key
from rlapps.tables.source import file_of

STATUSES = ("received", "default", "missing", "pending")
NOT_A_STEP = "If that column does not number the steps, add --column step= with no name."
_NUMERIC = ("reward", "propensity", "step", "terminated", "truncated")


class Spaces(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    observations: Space
    actions: Space


@dataclass
class Sheets:
    """All that was read. `plain` has a number for each row, by role."""

    count: int
    plain: dict[str, Values]
    features: dict[str, Values]
    finals: dict[str, Values]
    actions: dict[str, Values]
    masks: dict[str, Values]
    outcomes: dict[str, Values]  # Further ones, by the names that the user gave.
    units: dict[str, Values]  # Hashes of the columns whose headings suit a unit.
    candidates: dict[str, Values]  # By distinct candidate.
    lists: tuple[NDArray[np.int32], NDArray[np.int64]]  # The entries and starts of the offers.
    spaces: Spaces | None  # As the log itself states them.
    nested: bool  # The observation is one JSON cell, so every feature in it was really observed.
    unused: list[str]
    overflowed: bool
    places: list[Batch]
    file_sizes: list[int]
    unit: str | None  # The heading that was named for that role, which may be none.

    def fault(self, row: int, cause: str) -> UserError:
        for place in self.places:
            if row < len(place):
                return place.fault(row, cause)
            row -= len(place)
        raise IndexError(row)

    def refuse(self, wrong: Booleans, cause: str) -> None:
        if wrong.any():
            raise self.fault(int(wrong.argmax()), cause)


def _hashes(cells: Any) -> tuple[Floats, NDArray[np.int32]]:
    codes, names = texts_of(cells)
    names = pc.replace_substring_regex(pc.utf8_trim_whitespace(names), r"^(\d+)\.0$", r"\1")
    hashes = pd.util.hash_array(np.asarray(names, object), categorize=False) >> np.uint64(12)
    return np.where(pc.equal(names, ""), np.nan, hashes), codes


def _arrays(
    batch: Batch, cells: Any, role: str, example: str
) -> tuple[NDArray[Any], list[Any]] | None:
    """None for an empty column."""
    found = json_values(batch, cells, role)
    if found is None and any(texts_of(cells)[1].to_pylist()):
        raise batch.fault(0, f"{role} must be a JSON array, such as {example}.")
    return found


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


@dataclass
class _Reader:
    categories: set[str]
    ignored: set[str]
    wanted: set[str]  # Features, whatever they look like.
    outcomes: list[str]
    count: int = 0
    groups: dict[str, Gathered] = field(default_factory=dict)
    catalogue: dict[bytes, int] = field(default_factory=dict)
    lists: dict[tuple[int, ...], int] = field(default_factory=dict)
    spaces: Spaces | None = None
    nested: bool = False
    unit: str | None = None
    verdicts: dict[str, bool] = field(default_factory=dict)  # Whether a column is a feature.
    places: list[Batch] = field(default_factory=list)
    is_time: dict[str, bool] = field(default_factory=dict)
    file_sizes: list[int] = field(default_factory=list)

    def group(self, name: str) -> Gathered:
        return self.groups.setdefault(name, Gathered())

    def put(self, role: str, values: Any, codes: Any = None, first: int | None = None) -> None:
        self.group("plain").raw(role).add(self.count if first is None else first, values, codes)

    def add(self, group: str, name: str, batch: Batch, cells: Any, heading: str) -> None:
        # A feature's text may start with a bracket, and be no JSON at all.
        may_nest = isinstance(cells, list) or not name
        if may_nest and (found := json_values(batch, cells, heading)):
            self.group(group).add_json(name, *found, self.count)
        else:
            as_text = roles.is_identifier(heading) or roles.path_of(name) in self.categories
            self.group(group).add_cells(name, batch, cells, self.count, as_text, heading)

    def read_file(self, path: Path, named: Mapping[str, str]) -> None:
        clock, before = Clock(), self.count
        for batch in read_batches(path, roles.columns_for(named), from_dsjson):
            positions = self._positions(batch, named)
            if "time" in positions:
                times = clock.add(self.count, batch, batch.cells[positions["time"]])
                if times is not None:
                    self.put("time", times)
            self._read(batch, positions)
        for first, times in clock.rest():
            self.put("time", times, first=first)
        self.file_sizes.append(self.count - before)

    def _positions(self, batch: Batch, named: Mapping[str, str]) -> dict[str, int]:
        """By role. A column that only sounds like one, such as the time of day, is a feature."""
        headings, positions = batch.layout.headings, dict(batch.layout.positions)
        if "time" in positions and "time" not in named:
            own = positions.pop("time")
            others = [i for i, heading in enumerate(headings) if roles.may_be_time(heading)]
            for i in (i for i in (own, *others) if i not in positions.values()):
                if self.is_time.setdefault(headings[i], holds_moments(batch.cells[i])):
                    positions["time"] = i
                    break
        guessed = "step" in positions and "step" not in named
        if (
            guessed
            and "episode" not in positions
            and roles.is_vague_step(headings[positions["step"]])
        ):
            del positions["step"]
        return positions

    def _read(self, batch: Batch, positions: dict[str, int]) -> None:
        headings = [heading.strip() for heading in batch.layout.headings]
        cells = {role: batch.cells[position] for role, position in positions.items()}
        for role in (role for role in _NUMERIC if role in cells):
            self.put(role, numbers_of(batch, cells[role], role))
        if "episode" in cells:
            self.put("episode", *_hashes(cells["episode"]))
        if "reward_status" in cells and "decision_id" in headings:
            self.put("decision", *_hashes(batch.cells[headings.index("decision_id")]))
        if "reward_status" in cells:
            codes, names = texts_of(cells["reward_status"])
            known = [STATUSES.index(s) if s in STATUSES else 0 for s in names.to_pylist()]
            self.put("status", np.array(known, float), codes)
        if "spaces" in cells and self.spaces is None:
            self._read_spaces(batch, cells["spaces"])
        if "candidates" in cells:
            self._read_candidates(batch, cells["candidates"])
        if "mask" in cells and (found := _arrays(batch, cells["mask"], "mask", "[1, 0, 1]")):
            self.group("masks").add_json("", *found, self.count)
        for name in self.outcomes:
            found_at = [
                i for i, h in enumerate(headings) if roles.path_of(h) == roles.path_of(name)
            ]
            if not found_at:
                raise unknown("column", name, headings)
            values = numbers_of(batch, batch.cells[found_at[0]], name)
            batch.refuse(np.isinf(values), f"{name} is not finite.")
            self.group("outcomes").raw(name).add(self.count, values)
        # A policy from an earlier version may have the unit as a feature.
        taken = {position for role, position in positions.items() if role != "unit"}
        others = [i for i in range(len(headings)) if i not in taken]
        units = {headings[i]: i for i in others if personal.unit_rank(headings[i])}
        if "unit" in positions:
            self.unit = self.unit or headings[positions["unit"]]
            units[self.unit] = positions["unit"]
        for heading, position in units.items():
            spelled = {_letters(name): name for name in self.group("units").raws}
            raw = self.group("units").raw(spelled.get(_letters(heading), heading))
            raw.add(self.count, *_hashes(batch.cells[position]))
        elements = {positions["action"]: ""}
        if plain_key(headings[positions["action"]]) == "action0":
            matches = (re.fullmatch(r"action(\d+)", plain_key(heading)) for heading in headings)
            elements = {i: match[1] for i, match in enumerate(matches) if match}
        for position, name in elements.items():
            self.add("actions", name, batch, batch.cells[position], headings[position])
        self._read_features(
            batch, {headings[i]: batch.cells[i] for i in others if i not in elements}
        )
        self.places.append(replace(batch, cells=[]))
        self.count += len(batch)

    def _read_features(self, batch: Batch, columns: dict[str, Any]) -> None:
        whole = [name for name in columns if not roles.within_observation(name) and name]
        whole.sort(key=lambda name: plain_key(name) != "observation")
        if whole and (plain_key(whole[0]) == "observation" or is_nested(columns[whole[0]])):
            self.nested = True
            self.add("features", "", batch, columns[whole[0]], whole[0])
            for name, cells in columns.items():
                if roles.of_next(name) and not roles.within_observation(roles.of_next(name) or ""):
                    self.add("finals", "", batch, cells, name)
            return
        spelled = {_letters(name): name for name in self.verdicts if name not in columns}
        columns = {spelled.get(_letters(name), name): cells for name, cells in columns.items()}
        paths = {roles.path_of(name): name for name in columns}
        for name, cells in columns.items():
            if earlier := paths.get(roles.path_of(roles.of_next(name) or "") or "?"):
                self.add("finals", earlier, batch, cells, name)
                continue
            if name not in self.verdicts:
                self.verdicts[name] = self._is_feature(name, cells)
            if self.verdicts[name]:
                self.add("features", name, batch, cells, name)

    def _is_feature(self, name: str, cells: Any) -> bool:
        path = roles.path_of(name)
        if path in self.wanted:
            return True
        if path in self.categories and path not in self.ignored:
            return True
        if (
            path in self.ignored
            or roles.is_outcome(name)
            or re.fullmatch(r"(unnamed\.\d+|index(\.level\.\d+)?)?", path)
        ):
            return False
        if isinstance(cells, list) or len(cells) < 50:
            return True
        values = texts_of(cells[:20_000])[1]
        if (personal.unit_rank(name) or name == self.unit) and len(values) > MANY_VALUES:
            return False
        amounts = (
            np.mean(pc.match_substring_regex(values, r"^[^A-Za-z:\[{]*(\d[eE][-+]?\d+)?$")) > 0.5
        )
        names_the_row = len(values) > min(len(cells), 20_000) / 2
        return not names_the_row or bool(amounts and not roles.is_identifier(name))

    def apply_options(self) -> None:
        """To the features within JSON, whose names are known only now."""
        features = self.group("features").raws
        for name in [*features]:
            paths = {roles.path_of(name), roles.within_observation(name)}
            if paths & self.categories:
                features[name].turn_to_text()
            elif paths & self.ignored and not paths & self.wanted:
                del features[name]
                self.verdicts[name] = False

    def _read_spaces(self, batch: Batch, cells: Any) -> None:
        codes, values = json_values(batch, cells, "spaces") or (np.zeros(0), [])
        for code, value in enumerate(values):
            try:
                self.spaces = Spaces.model_validate(value) if value else self.spaces
            except ValidationError:
                batch.refuse(codes == code, "spaces is damaged. Empty that cell.")

    def _read_candidates(self, batch: Batch, cells: Any) -> None:
        if not (found := _arrays(batch, cells, "candidates", '["a", "b"]')):
            return
        (codes, offers), new, numbers = found, [], []
        for code, offer in enumerate(offers):
            if offer is not None and not (isinstance(offer, list) and len(offer) <= MAX_CANDIDATES):
                cause = f"must be an array of up to {MAX_CANDIDATES:,}"
                batch.refuse(codes == code, f"candidates is {shown(offer)}, but {cause}.")
            listed = []
            for candidate in offer or ():
                if (key := orjson.dumps(candidate, default=str)) not in self.catalogue:
                    described = candidate if isinstance(candidate, dict) else {"id": candidate}
                    if described.get("id") in (None, ""):
                        batch.refuse(codes == code, f"the candidate {shown(candidate)} has no id.")
                    self.catalogue[key] = len(self.catalogue)
                    new.append(described)
                listed.append(self.catalogue[key])
            numbers.append(
                self.lists.setdefault(tuple(listed), len(self.lists)) if listed else np.nan
            )
        first = len(self.catalogue) - len(new)
        self.group("candidates").add_json("", np.arange(len(new)), new, first)
        self.put("offer", np.array(numbers, float), codes)


def _has_heading(path: Path, heading: str) -> bool:
    try:
        next(read_batches(path, [Column("", heading=heading)], from_dsjson), None)
    except UserError:
        return False
    return True


def read_sheets(
    paths: Sequence[Path],
    options: JudgingOptions,
    remembered: Mapping[str, str],
    spaces: Sequence[Space],
) -> Sheets:
    """`remembered` headings are like those of the options, in the files that have them.

    The features of these observation `spaces` are read as they need them.
    """
    named, needed = options.columns, [name for space in spaces for name in space.columns.names]
    kinds = [name for space in spaces for name in getattr(space, "categories", ())]
    reader = _Reader(
        {*map(roles.path_of, [*options.categories, *kinds])},
        {*map(roles.path_of, [*options.ignore, *options.outcomes])},
        {*map(roles.path_of, [*options.keep, *needed])} - {""},
        options.outcomes,
    )
    for path in dict.fromkeys(paths):
        if not file_of(path)[0].exists():
            raise UserError(f"There is no log at {path}.")
        headings = {
            role: heading
            for role, heading in {**remembered, **named}.items()
            if not heading or remembered.get(role) != heading or _has_heading(path, heading)
        }
        try:
            reader.read_file(path, headings)
        except UserError as error:
            if re.search("Rename one|no column for|has no header", str(error)):
                raise UserError(f"{error} To name a column, add --column ROLE=NAME.") from None
            if re.search(r": step .* is not a number", str(error)):
                raise UserError(f"{error} {NOT_A_STEP}") from None
            raise
    reader.apply_options()
    if not reader.count:
        raise UserError(f"{paths[0]} holds no decisions.")
    starts = np.cumsum([0, *map(len, reader.lists)])
    lists = np.fromiter(chain.from_iterable(reader.lists), np.int32), starts
    by_row = (
        reader.group(name).columns(reader.count)
        for name in ("plain", "features", "finals", "actions", "masks", "outcomes", "units")
    )
    plain, features, finals, actions, masks, outcomes, units = by_row
    return Sheets(
        reader.count, plain, features, finals, actions, masks, outcomes, units,
        reader.group("candidates").columns(len(reader.catalogue)),
        lists,
        reader.spaces,
        reader.nested,
        [name for name, used in reader.verdicts.items() if name and not used],
        any(group.overflowed for group in reader.groups.values()),
        reader.places,
        reader.file_sizes,
        "" if {**remembered, **named}.get("unit") == "" else reader.unit,
    )  # fmt: skip
