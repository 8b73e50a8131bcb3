"""Rows that tell of the same decision: requests that were sent again, and events logged twice."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.logs.sheets import STATUSES, Sheets
from rlapps.records import hashes
from rlapps.spaces import Booleans, Floats

_RARE = 0.1


def _contents(sheets: Sheets, rows: NDArray[Any], *roles: str) -> NDArray[np.uint64]:
    """A hash of what each of these rows was asked, and of its `roles`."""
    columns = [*sheets.features.values()]
    columns += [sheets.plain[role] for role in ("offer", *roles) if role in sheets.plain]
    return hashes(np.zeros(len(rows)), *(column.coded.at(rows) for column in columns))


def _same_as_before(keys: NDArray[Any]) -> Booleans:
    return np.append(False, keys[1:] == keys[:-1])[: len(keys)]


def logged_twice(sheets: Sheets) -> Booleans:
    """A served decision counts once, with its most settled reward. So does an event of DSJSON.

    An EventId that different decisions have identifies none, so those all count.
    """
    twice = np.zeros(sheets.count, bool)
    if len(sheets.file_sizes) > 1 and (ids := sheets.filled("decision")) is not None:
        rows = np.lexsort([sheets.plain["status"].coded.at(slice(None)), ids])
        twice[rows] = _same_as_before(ids[rows])
    if (ids := sheets.filled("event")) is not None:
        rewards = np.nan_to_num(abs(sheets.plain["reward"].coded.at(slice(None))), nan=-1)
        rows = np.lexsort([-rewards, ids])
        again = _same_as_before(ids[rows])
        repeated = again | np.roll(again, -1)
        rows, again = rows[repeated], again[repeated]
        chosen = (column.coded.at(rows) for column in sheets.actions.values())
        other = again & ~_same_as_before(hashes(_contents(sheets, rows, "time"), *chosen))
        twice[rows] = again & ~np.isin(ids[rows], ids[rows[other]])
    return twice


def _with_repeated_steps(ids: Floats, steps: Floats, rows: NDArray[Any]) -> list[NDArray[Any]]:
    """The rows of each episode that has a step more than once, in their order."""
    ordered = rows[np.lexsort([steps[rows], ids[rows]])]
    twice = _same_as_before(ids[ordered]) & _same_as_before(steps[ordered])
    rows = rows[np.isin(ids[rows], ids[ordered[twice]])]
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(ids[rows])) + 1) if len(rows) else []


def retries(
    sheets: Sheets, rows: NDArray[np.int32], episodic: bool
) -> tuple[Booleans, Floats | None]:
    """Which of a served log's `rows`, in time order, had replies that went unused; and the ids.

    Of two requests for one step, the one that was rewarded counts, or else the later. An episode
    that starts again under its old id gets a new one.
    """
    ids, steps = sheets.filled("episode"), sheets.filled("step")
    unused = np.zeros(sheets.count, bool)
    if ids is None or steps is None:
        return unused, ids
    numbered = rows[~np.isnan(ids[rows] + steps[rows])]
    if not (episodes := _with_repeated_steps(ids, steps, numbered)):
        return unused, ids
    ids, asked, doubtful = ids.copy(), np.zeros(sheets.count, np.uint64), np.concatenate(episodes)
    asked[doubtful] = _contents(sheets, doubtful)
    paid = ~np.isnan(sheets.plain["reward"].coded.at(slice(None)))
    paid &= sheets.plain["status"].coded.at(slice(None)) != STATUSES.index("default")
    over = sheets.endings()
    # Some clients give all of a person's decisions one episode and step. To drop the unrewarded
    # ones among those would flatter every action.
    alike = sum(len(its) - 1 for its in episodes if not np.ptp(steps[its]))
    habitual = alike > max(_RARE * len(numbered), 2)
    for its in episodes:
        numbers = steps[its].tolist()
        least, varied = min(numbers), min(numbers) < max(numbers)
        run, id, ended = dict[float, int](), ids[its[0]], False
        for place, (row, step) in enumerate(zip(its.tolist(), numbers, strict=True)):
            if ended and step == least and step not in run:
                run, id, ended = {}, -1.0 - row, False
            if (held := run.get(step)) is not None:
                same, both_paid = asked[row] == asked[held], paid[row] and paid[held]
                at_once = same and step == numbers[place - 1]
                replayed = any(n != step and n in run for n in numbers[place + 1 : place + 2])
                is_retry = same and not (both_paid or replayed) and (varied or not habitual)
                if episodic and varied and not is_retry:
                    is_retry = at_once and not over[held] if step == least else at_once or not ended
                if not is_retry:
                    run, id, ended = {}, -1.0 - row, False
                elif paid[held] and not paid[row]:
                    unused[row] = True
                    continue
                else:
                    unused[held] = True
            run[step], ids[row], ended = row, id, ended or over[row]
    return unused, ids
