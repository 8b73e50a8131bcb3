"""What was understood of a log, for `rlapps inspect`. Nothing is fitted."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlapps.logs import roles
from rlapps.logs.choices import sampled
from rlapps.logs.gathering import Values
from rlapps.logs.logged import TableLog, open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.paths import path_of, within_observation
from rlapps.logs.screening import screen
from rlapps.logs.sheets import Spaces
from rlapps.spaces.features import TRUTHS, Candidates
from rlapps.tables.batches import Batch
from rlapps.tables.source import Use
from rlapps.tasks.dataset import Dataset

_KINDS = {
    **dict.fromkeys(("reward", "propensity", "sample_weight", "step"), "number"),
    **dict.fromkeys(("terminated", "truncated"), "flag"),
    **dict.fromkeys(("candidates", "mask", "spaces", "own_spaces"), "JSON"),
    **dict.fromkeys(("episode", "unit", "decision", "event"), "text"),
}
_SCREENED = 50_000
_MILLISECONDS = (1e8, 1e10, 1000), (1e11, 1e13, 1), (1e14, 1e16, 1e-3), (1e17, 1e19, 1e-6)


class Inspected(NamedTuple):
    dataset: Dataset
    tells_episodes: bool
    notes: list[str]


def _kind(column: Values) -> str:
    if column.texts is None:
        return "number"
    is_flag = len(column.texts) <= 2 and all(t.lower() in TRUTHS for t in column.texts.values())
    return "flag" if is_flag else "text"


def _evident_outcomes(log: TableLog, dataset: Dataset) -> list[str]:
    columns, said = log.known_before(), {*map(path_of, log.options.keep)}
    kept = [name for name in columns if path_of(name) in said]
    return screen(dataset, sampled(len(dataset), _SCREENED), columns, None, kept).evident


def _uses(log: TableLog, spaces: Spaces, outcomes: Collection[str]) -> dict[str, Use]:
    """By path, for the columns with no role of their own."""
    sheets, known = log.sheets, log.known_before().keys() - {*outcomes}
    described = spaces.actions.features.names if isinstance(spaces.actions, Candidates) else ()
    uses = {name: Use("outcome", "") for name in sheets.unused if roles.is_outcome(name)}
    for name, column in sheets.features.items():
        role = "feature" if name in known else "outcome" if name not in log.describing else ""
        uses[name] = Use("feature of the action" if name in described else role, _kind(column))
    uses |= dict.fromkeys(log.personal, Use("personal", "text"))
    uses |= dict.fromkeys(sheets.outcomes, Use("metric", "number"))
    uses |= {log.unit: Use("unit", "text")} if log.unit else {}
    return {path_of(name): use for name, use in uses.items()}


def _record_uses(log: TableLog, file: Batch, others: dict[str, Use]) -> None:
    sheets, uses = log.sheets, file.reading.uses
    for place, heading in enumerate(file.layout.headings):
        path, earlier = path_of(heading), roles.of_next(heading)
        if sheets.nested and path and not within_observation(heading):
            is_it = path == "observation" or "observation" not in file.layout.headings
            uses |= {place: Use("observation", "JSON")} if is_it else {}
        elif earlier and (earlier in sheets.finals or (sheets.nested and sheets.finals)):
            uses[place] = Use("next observation", "")
        elif path.removeprefix("action").strip(".") in sheets.actions and path.startswith("action"):
            uses[place] = Use("action", "number")
        elif path in others and (not sheets.nested or others[path].role in ("unit", "metric")):
            uses[place] = others[path]
    for role, place in roles.positions_of(file.layout).items():
        if role == "action":
            whole = sheets.actions.get("")
            uses[place] = Use(role, _kind(whole) if whole else "")
        elif role.startswith("time"):
            also = " and feature" * (place in uses and uses[place].role == "feature")
            uses[place] = Use(role.replace(".", ": ") + also, "time")
        elif role in sheets.headings:
            uses[place] = Use(role, _KINDS.get(role, ""))


def _record(log: TableLog, spaces: Spaces, outcomes: Collection[str]) -> None:
    sheets, uses = log.sheets, _uses(log, spaces, outcomes)
    times = sheets.filled("moment") if "moment" in sheets.plain else sheets.filled("time")
    ends = np.cumsum([*map(len, sheets.places)])
    files = {
        id(place.reading): (place, end) for place, end in zip(sheets.places, ends, strict=True)
    }
    first = 0
    for file, end in files.values():
        _record_uses(log, file, uses)
        for why, rows in log.lost.items():
            file.reading.left_out[why] += int(np.sum((rows >= first) & (rows < end)))
        file.reading.times = None
        for low, high, factor in _MILLISECONDS if times is not None else ():
            assert times is not None
            if low < np.nanmax(times) < high:  # Smaller numbers only give an order.
                file.reading.times = (times[first:end] * factor).astype("datetime64[ms]")
        first = end


def inspect_log(
    options: JudgingOptions,
    paths: Sequence[Path],
    *,
    candidates: bool = False,
    default_reward: float | None = None,
) -> Inspected:
    """It reads as `log_problem` does, and fills in each file's record of its reading."""
    log = open_log(paths, options)
    spaces = log.spaces(candidates)
    dataset = log.dataset(spaces, default_reward)
    if isinstance(log, TableLog):
        if outcomes := [] if log.is_own else _evident_outcomes(log, dataset):
            spaces = log.spaces(candidates, outcomes)
        _record(log, spaces, outcomes)
    size = f"It has {len(dataset):,} decisions"
    if dataset.ends is not None:
        size += f" in {len(dataset.starts):,} episodes of up to {dataset.lengths.max():,} steps"
    action = dataset.actions.describe()
    if dataset.offers is not None:
        action = f"one of {len(np.unique(dataset.offers.catalogue[:-1, 0])):,} candidates"
    notes = [f"{size}. The action is {action}.", *log.notes]
    if dataset.propensities is None:
        notes.append("It has no propensities, so a verdict needs --assume.")
    return Inspected(dataset, log.tells_episodes, notes)
