"""A log, ready to become a Dataset in its own spaces or in a policy's."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError, shown, unknown
from rlapps.logs import inference, people
from rlapps.logs.conforming import absent_features, blanks_of, conform, respelled, with_names
from rlapps.logs.gathering import Values
from rlapps.logs.minari_sets import MinariLog, is_minari
from rlapps.logs.options import JudgingOptions, Rows
from rlapps.logs.ordering import Order, has_episodes, order_of
from rlapps.logs.paths import path_of, paths_of
from rlapps.logs.reading import read_sheets
from rlapps.logs.roles import is_identifier
from rlapps.logs.sheets import Sheets, Spaces
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats, Space
from rlapps.spaces.features import Candidates, Features
from rlapps.stats.chunks import chunks
from rlapps.tasks.dataset import Coded, Dataset, Offers, Packed
from rlapps.tasks.problem import Problem

_NOTHING = Values(Coded(np.zeros(0)))


class Log(Protocol):
    notes: list[str]
    left_out: dict[str, int]
    tells_episodes: bool  # Whether it says where they end, even if each has one step.
    is_own: bool  # It was served or recorded, so each observation came before its choice.
    unit: str  # The heading of that role, if any.
    personal: list[str]  # Columns that identify people.
    describing: list[str]  # Those with one value for each action.
    outcomes: dict[str, Values]  # Those that the options name.

    def spaces(self, candidates: bool, without: Collection[str] = ()) -> Spaces:
        """Its own. If they are inferred, one choice becomes `candidates` where that is asked."""

    def dataset(self, spaces: Spaces, default_reward: float | None) -> Dataset: ...

    def known_before(self) -> dict[str, tuple[Values, bool]]:
        """The columns that may have steered a choice, each with whether its values are names."""

    def old_prints(self) -> Sequence[Coded]:
        """The stored columns by which policies of format 2 and 3 know their rows."""


def open_log(
    paths: Sequence[Path],
    options: JudgingOptions,
    users: Sequence[Policy | Problem] = (),
) -> Log:
    """For a policy among its `users`, columns have the roles and kinds that it learned with."""
    if any(map(is_minari, paths)):
        if len(paths) > 1:
            raise UserError("A Minari data set must be the only log. Minari can combine several.")
        if options.outcomes:
            raise UserError("A Minari data set has no other outcomes than its rewards.")
        return MinariLog(paths[0])
    first = next((user for user in users if isinstance(user, Policy)), None)
    job = options.rows or (_rows_of(users[0]) if users else "")
    sheets = read_sheets(paths, options, headings_of(first), [u.observations for u in users], job)
    inference.require_decisions(sheets)
    return TableLog(sheets, options)


def _rows_of(user: Policy | Problem) -> Rows:
    if isinstance(user, Problem):
        return "episodes" if user.max_steps > 1 else "decisions"
    if (steps := user.manifest.facts.get("log_horizon", 0)) > 1:
        return "episodes"
    is_bandit = user.manifest.head.kind == "bandit" or isinstance(user.actions, Candidates)
    return "decisions" if steps or is_bandit else ""


def headings_of(policy: Policy | None) -> dict[str, str]:
    """By role, those that were named for the logs that it learned from."""
    return dict(policy.manifest.facts.get("log_columns", {})) if policy else {}


def _among(name: str, names: Collection[str]) -> bool:
    return bool(paths_of(name) & {*map(path_of, names)})


class TableLog:
    def __init__(self, sheets: Sheets, options: JudgingOptions) -> None:
        self.sheets, self.notes, self.left_out = sheets, sheets.notes.copy(), dict[str, int]()
        self.tells_episodes, self.options = has_episodes(sheets), options
        self.is_own, self.outcomes = sheets.spaces is not None, sheets.outcomes
        self.lost: dict[str, NDArray[np.int32]] = {}  # The rows among those, by the reason.
        self._columns = sheets.features | sheets.units
        units = [n for n in people.units_among(self._columns) if not _among(n, options.keep)]
        if sheets.is_served and people.count_of(sheets.units.get("unit", _NOTHING)):
            units.insert(0, "unit")
        self.unit = sheets.unit if sheets.unit is not None else next(iter(units), "")
        named = self._columns.get(self.unit) or sheets.plain.get("episode")
        owners = named.coded.at(slice(None)) if named else None
        self.personal = [*dict.fromkeys([self.unit] * bool(self.unit) + units)]
        self.personal += [
            name
            for name, column in sheets.features.items()
            if name not in self.personal
            and (
                _among(name, options.personal)
                or people.is_personal(name, column, owners, _among(name, options.keep))
            )
        ]
        describing, following = inference.after_the_choice(sheets)
        self.describing = [name for name in describing if name not in self.personal]
        self._following = [name for name in following if not _among(name, options.keep)]

    def _require_mentioned(self) -> None:
        """Or a slip of the keys would leave an outcome among the features."""
        sheets, options = self.sheets, self.options
        headings = (heading for place in sheets.places for heading in place.layout.headings)
        names = {*sheets.features, *sheets.unused, *headings}
        paths = paths_of(*names)
        for name in (*options.categories, *options.ignore, *options.keep, *options.personal):
            if path_of(name) not in paths:
                raise unknown("column", name, sorted(names))

    def known_before(self) -> dict[str, tuple[Values, bool]]:
        aside = {self.unit, *self.describing, *self._following}
        return {
            name: (column, column.texts is not None or is_identifier(name))
            for name, column in self.sheets.features.items()
            if name not in aside
        }

    def spaces(self, candidates: bool, without: Collection[str] = ()) -> Spaces:
        sheets, describing = self.sheets, self.describing
        self._require_mentioned()
        self.notes = sheets.notes.copy()
        if personal := [name for name in self.personal if name not in ("unit", self.unit)]:
            self.notes.append(f"Not features, since they identify people: {', '.join(personal)}.")
        if sheets.spaces:
            return self._without_values(sheets.spaces)
        one_step = (
            not self.tells_episodes
            or order_of(sheets, True, 0.0, True, self._labels().get("unit")).ends is None
        )
        candidates = candidates and one_step and inference.is_choice(sheets) and not sheets.masks
        unused = sheets.unused + self._following + describing * (not candidates)
        unused = [n for n in unused if n not in self.personal and not _among(n, self.outcomes)]
        barred = {*without, *self.personal}
        seen = {name: v for name, (v, _) in self.known_before().items() if name not in barred}
        actions: Space
        if candidates or sheets.candidates:
            actions = inference.candidates_of(sheets, {n: sheets.features[n] for n in describing})
        else:
            actions = inference.actions_of(sheets)
        observations = inference.observations_of(seen, isinstance(actions, Candidates))
        self.notes.insert(0, f"The observation is {observations.describe()}.")
        if candidates and describing:
            self.notes.append(f"These describe the action: {', '.join(describing)}.")
        if unused:
            why = "being ids, or known only after the choice"
            self.notes.append(f"Not features, {why}: {', '.join(unused[:12])}.")
        if hashed := [name for name, column in seen.items() if inference.is_hashed(name, column)]:
            self.notes.append(
                f"Stored hashed, and only the values that many units share: {', '.join(hashed)}. "
                f"If one identifies people, add --option personal={hashed[0]}."
            )
        return Spaces(observations=observations, actions=actions)

    def _without_values(self, spaces: Spaces) -> Spaces:
        """The policy that served the log may have listed some that are people's."""
        seen, columns = spaces.observations, self.sheets.features
        if not isinstance(seen, Features):
            return spaces
        known = {
            name: values
            for name, values in seen.known.items()
            if name in columns
            and name not in self.personal
            and not inference.is_hashed(name, columns[name])
        }
        safe = Features(names=seen.names, categories=seen.categories, known=known)
        return Spaces(observations=safe, actions=spaces.actions)

    def _conformed(self, space: Space, columns: dict[str, Values], what: str) -> Packed:
        lenient, own = what == "next observation", self.sheets.spaces
        if own and what.endswith("observation") and space != own.observations:
            columns = with_names(own.observations, columns)
        return conform(space, columns, self.sheets.count, what, self.sheets.fault, lenient)

    def dataset(self, spaces: Spaces, default_reward: float | None) -> Dataset:
        sheets, offers = self.sheets, None
        observations, actions = spaces.observations, spaces.actions
        if not sheets.nested and (absent := absent_features(observations, sheets.features)):
            raise UserError(f"The log has no column for the feature(s) {', '.join(absent[:12])}.")
        seen = self._conformed(observations, sheets.features, "observation")
        if isinstance(actions, Candidates):
            actions, offers, taken = self._offers(actions)
        else:
            taken = self._conformed(actions, sheets.actions, "action")
        episodic, ended = self.tells_episodes and offers is None, "ended" in self.options.assume
        labels = self._labels()
        order = order_of(sheets, episodic, default_reward, ended, labels.get("unit"))
        self.lost, ends, terminated, finals = order.left_out, order.ends, order.terminated, None
        self.left_out = sheets.left_out | {why: len(rows) for why, rows in self.lost.items()}
        if sheets.finals and ends is not None:
            finals = self._conformed(observations, sheets.finals, "next observation")
            ends = ends | _jumps(observations, seen, finals, order.rows)
        probs = self._propensities() if actions.columns.sizes.all() else None
        if order.unfinished is not None:
            labels = labels | {"unfinished": Coded(np.arange(2.0), order.unfinished.view(np.uint8))}
        return Dataset(
            observations,
            actions,
            order.rows,
            seen,
            taken,
            order.rewards,
            None if probs is None else probs[order.rows],
            self._masks(actions, taken),
            offers,
            ends,
            terminated,
            finals,
            labels,
            bool(sheets.endings().any()),
            sample_weights=self._sample_weights(actions, order, probs),
        )

    def _sample_weights(self, actions: Space, order: Order, probs: Floats | None) -> Floats | None:
        sheets = self.sheets
        if (weights := sheets.filled("sample_weight")) is None or (weights == weights[0]).all():
            return None
        heading = sheets.headings["sample_weight"]
        cause = f"{heading} must be above 0, since it says how many decisions the row stands for."
        way_out = "If it means something else, add --column sample_weight= with no name."
        sheets.refuse(~((weights > 0) & (weights < 1e12)), f"{cause} {way_out}")
        if order.ends is not None or probs is None or len(actions.columns.sizes) > 1:
            sign = "pdrop" if "event" in sheets.plain else heading
            raise UserError(
                f"{sheets.places[0].path} was thinned, as {sign} shows. That can be made up for "
                f"only with single choices and their propensities. {way_out}"
            )
        return weights[order.rows]

    def old_prints(self) -> Sequence[Coded]:
        sheets = self.sheets
        roles = {r: c.coded for r, c in sheets.plain.items() if not c.is_empty}
        telling = ["time"] if "time" in roles else ["reward", "propensity"]
        chosen = [
            column.categories() if np.isinf(column.numbers().values).any() else column.numbers()
            for column in sheets.actions.values()
        ]
        return [*(roles[r] for r in telling if r in roles), *chosen]

    def _labels(self) -> dict[str, Coded]:
        found = {role: self.sheets.plain.get(role) for role in ("time", "episode", "decision")}
        found["unit"] = self._columns[self.unit] if self.unit else None
        return {role: its.coded for role, its in found.items() if its and not its.is_empty}

    def _propensities(self) -> Floats | None:
        probs = self.sheets.filled("propensity")
        if probs is None or self.sheets.is_served:
            return probs
        if (wrong := ~((probs > 0) & (probs <= 1 + 1e-9))).any():
            value = probs[row := int(wrong.argmax())]
            cause = f"is {value:g}, but must be above 0: an action that was taken had some chance"
            if value > 1:
                cause = f"is {value:g}, but a probability is at most 1"
            elif np.isnan(value):
                cause = "is empty, though other rows have one"
            raise self.sheets.fault(
                row,
                f"{self.sheets.headings['propensity']} {cause}. To do without the column, add "
                "--column propensity= with no name.",
            )
        return probs

    def _masks(self, actions: Space, taken: Packed) -> Packed | None:
        sheets, sizes = self.sheets, actions.columns.sizes
        if not sheets.masks or not sizes.all():
            return None
        if set(sheets.masks) != set(map(str, range(sizes.sum()))):
            raise UserError(f"The log's masks must each have {sizes.sum()} true/false values.")
        flags = (sheets.masks[str(i)].numbers() for i in range(sizes.sum()))
        masks = Packed([Coded((values != 0).astype(float), codes) for values, codes in flags])
        if sheets.is_served:
            return masks
        for first, column in zip(sizes.cumsum() - sizes, taken.columns, strict=True):
            chosen = first + column.at(slice(None))
            for action in np.unique(chosen).astype(int):
                rows = np.flatnonzero(chosen == action)
                for row in rows[masks.columns[action].at(rows) == 0][:1]:
                    raise sheets.fault(int(row), "its mask does not allow its action.")
        return masks

    def _offers(self, actions: Candidates) -> tuple[Candidates, Offers, Packed]:
        sheets, features = self.sheets, actions.features
        if set(sheets.actions) != {""}:
            raise UserError("The log's action must be one candidate's id.")
        listed = sheets.candidates.get("id")
        known = [*(listed.texts or {}).values()] if listed else [c["id"] for c in actions.usual]
        named = respelled(sheets.actions[""], known)
        ids, which = named.categories()
        assert which is not None
        sheets.refuse((ids == 0)[which], f"{sheets.headings['action']} is empty. Fill it in.")
        codes = sheets.filled("offer")
        if codes is None:  # Every action in the log was on offer, as its latest row describes it.
            numbers = np.unique(ids, return_inverse=True)[1]
            latest = np.full(len(ids), -1)
            for rows in chunks(sheets.count):
                np.maximum.at(latest, numbers[which[rows]], np.arange(rows.start, rows.stop))
            places, latest = np.cumsum(latest >= 0) - 1, latest[latest >= 0]
            columns = {**sheets.features, "id": named}
            catalogue = self._conformed(features, columns, "candidate").at(latest)
            usual = tuple(_described(columns, features.names, row) for row in latest.tolist())
            entries, starts = np.arange(len(usual), dtype=np.int32), np.array([0, len(usual)])
            offered = np.zeros(sheets.count, np.int32)
            slots = places[numbers].astype(np.uint16)[which]
        else:
            sheets.refuse(np.isnan(codes), "candidates is empty, though other rows have some.")
            offered, (entries, starts), usual = codes.astype(np.int32), sheets.lists, actions.usual
            owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))

            def fault(entry: int, cause: str) -> UserError:
                return sheets.fault(int(np.isin(offered, owners[entries == entry]).argmax()), cause)

            count = int(entries.max()) + 1
            packed = conform(features, sheets.candidates, count, "candidate", fault, False)
            catalogue = packed.at(np.arange(count))
            every, numbers = np.unique(np.append(catalogue[:, 0], ids), return_inverse=True)
            keys, places = np.unique(owners * len(every) + numbers[entries], return_index=True)
            wanted = offered.astype(np.int64) * len(every) + numbers[count:][which]
            found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            slots = np.where(keys[found] == wanted, places[found] - starts[offered], -1)
            for row in np.flatnonzero(slots < 0)[:1].tolist():
                action = sheets.actions[""].plain(float(sheets.actions[""].coded.at(row)))
                raise sheets.fault(row, f"action {shown(action)} is not among its candidates.")
        catalogue = np.vstack([catalogue, np.zeros(catalogue.shape[1])])
        most = int(np.diff(starts).max())
        taken = Packed([Coded(np.arange(most, dtype=float), slots.astype(np.uint16))])
        actions = Candidates(features=features, slots=most, usual=usual)
        return actions, Offers(catalogue, entries, starts, offered), taken


def _described(columns: dict[str, Values], names: Sequence[str], row: int) -> dict[str, Any]:
    described = {
        n: columns[n].plain(float(columns[n].coded.at(row))) for n in names if n in columns
    }
    id = str(described["id"])
    return described | ({"id": int(id)} if id.isdecimal() and id == str(int(id[:15])) else {})


def _jumps(space: Space, seen: Packed, finals: Packed, rows: NDArray[np.int32]) -> Any:
    """Where the next row does not start from where this one ended, as in a table of transitions."""
    jumps = np.zeros(len(rows), bool)
    for blank, now, then in zip(blanks_of(space), seen.columns, finals.columns, strict=True):
        reached = then.at(rows[:-1])
        jumps[:-1] |= (reached != blank) & (abs(reached - now.at(rows[1:])) > 1e-6 * abs(reached))
    return jumps
