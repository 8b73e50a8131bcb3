"""Which of a log's rows count, in what order, and where its episodes end."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.logs.endings import in_last_period
from rlapps.logs.reading import NOT_A_STEP, STATUSES, Sheets
from rlapps.problems.dataset import Coded
from rlapps.problems.spaces import Booleans, Floats


class Order(NamedTuple):
    rows: NDArray[np.int32]
    rewards: Floats
    ends: Booleans | None
    terminated: Booleans | None
    left_out: dict[str, int]  # Decisions, by the reason.


def filled(sheets: Sheets, role: str) -> Floats | None:
    """A role's column, unless there is none or it is all empty."""
    if role not in sheets.plain or np.isnan(sheets.plain[role].coded.values).all():
        return None
    return sheets.plain[role].coded.at(slice(None))


def _flags(sheets: Sheets, role: str) -> Booleans:
    values = filled(sheets, role)
    return np.zeros(sheets.count, bool) if values is None else values > 0


def has_episodes(sheets: Sheets) -> bool:
    """Steps alone tell only if they start again, unlike a count of all rows."""
    if filled(sheets, "episode") is not None:
        return True
    if marks_endings(sheets):
        return True
    steps = filled(sheets, "step")
    return steps is not None and int((steps == np.nanmin(steps)).sum()) > 1


def marks_endings(sheets: Sheets) -> bool:
    return any(_flags(sheets, role).any() for role in ("terminated", "truncated"))


def _repeats(sheets: Sheets) -> Booleans:
    """A served decision that is in several exports counts once, with its most settled reward."""
    repeats = np.zeros(sheets.count, bool)
    if len(sheets.file_sizes) > 1 and (ids := filled(sheets, "decision")) is not None:
        rows = np.lexsort([sheets.plain["status"].coded.at(slice(None)), ids])
        repeats[rows[1:]] = ids[rows[1:]] == ids[rows[:-1]]
    return repeats


def _in_time(sheets: Sheets) -> NDArray[np.int32]:
    times = filled(sheets, "time")
    if times is None or (times[1:] >= times[:-1]).all():
        return np.arange(sheets.count, dtype=np.int32)
    sheets.refuse(np.isnan(times), "time is empty, so the row's place in the log is unknown.")
    if (times[1:] <= times[:-1]).all():  # Newest first, ties included.
        return np.arange(sheets.count, dtype=np.int32)[::-1]
    return np.argsort(times, kind="stable").astype(np.int32)


def _across_files(sheets: Sheets, ids: Floats, rows: NDArray[np.int32], over: Booleans) -> Floats:
    """An id in several files is one episode, unless such ids start, or end, in each of them."""
    apart = ids + np.repeat(np.arange(len(sheets.file_sizes)), sheets.file_sizes)
    steps = filled(sheets, "step")
    once = over if steps is None else steps == np.nanmin(steps)
    marked = rows[once[rows]] if once.any() else rows
    if len(np.unique(apart[marked])) == len(np.unique(ids[marked])):
        return ids
    if not once.any():
        _, firsts, which = np.unique(ids, True, True, equal_nan=False)
        sheets.refuse(
            apart > apart[firsts[which]],
            "its episode is in an earlier file too. If it is the same one, number its steps in a "
            "column named step. If not, give it another id.",
        )
    return apart


def _episodes(
    sheets: Sheets, rows: NDArray[np.int32], units: Coded | None
) -> tuple[NDArray[np.int32], Booleans, Booleans]:
    ids, steps = filled(sheets, "episode"), filled(sheets, "step")
    ended, cut = _flags(sheets, "terminated"), _flags(sheets, "truncated")
    changes = np.zeros(len(rows) - 1, bool)
    if ids is not None:
        if "status" not in sheets.plain:
            sheets.refuse(np.isnan(ids), "episode is empty.")
        if len(sheets.file_sizes) > 1:
            ids = _across_files(sheets, ids, rows, ended | cut)
        _, firsts, which = np.unique(
            ids[rows], return_index=True, return_inverse=True, equal_nan=False
        )
        keys = [firsts[which]] if steps is None else [steps[rows], firsts[which]]
        rows = rows[np.lexsort(keys)]
        changes = ids[rows][1:] != ids[rows][:-1]
        if steps is not None and (twice := ~changes & (np.diff(steps[rows]) == 0)).any():
            row = int(rows[twice.argmax() + 1])
            raise sheets.fault(row, f"its episode has this step twice. {NOT_A_STEP}")
    else:
        if units is not None:  # No episode runs on from one unit into another.
            _, firsts, which = np.unique(units.at(rows), True, True)
            order = np.argsort(firsts[which], kind="stable")
            rows, changes = rows[order], np.diff(which[order]) != 0
        if steps is not None:
            changes = changes | (np.diff(steps[rows]) <= 0)
    ends = np.append(changes, True) | ended[rows] | cut[rows]
    marked = "terminated" in sheets.plain and marks_endings(sheets)
    return rows, ends, (ended[rows] if marked else ends) & ~cut[rows]


def _from_first(flags: Booleans, ends: Booleans) -> Booleans:
    """Each episode's rows from its first flagged one on."""
    counts = flags.cumsum()
    result: Booleans = counts > np.append(0, counts[ends])[np.cumsum(ends) - ends]
    return result


def _open_by_time(times: Floats, ends: Booleans) -> tuple[Booleans, Booleans]:
    """The rows at which episodes are cut off, and those after them.

    Whether one went on is unknown in the log's last period. So that this does not depend on the
    answer, each is cut at its first row there. One that was as long as any is complete.
    """
    lengths = np.diff(np.flatnonzero(ends), prepend=-1)
    late = _from_first(in_last_period(times, ends), ends)
    late &= np.repeat(lengths < lengths.max(), lengths)
    after = late & np.append(False, (late & ~ends)[:-1])
    return late & ~after, after


def order_of(
    sheets: Sheets,
    episodic: bool,
    default_reward: float | None,
    all_ended: bool,
    units: Coded | None,
) -> Order:
    rewards = sheets.plain["reward"].coded.at(slice(None))
    sheets.refuse(np.isinf(rewards), "reward is not finite.")
    status, absent = filled(sheets, "status"), np.isnan(rewards)
    if status is None and absent.any():
        if default_reward is not None:
            rewards = np.where(absent, default_reward, rewards)
        elif not absent.all() and (rewards[~absent] == 1).all():
            sheets.refuse(
                absent, "reward is empty, and all others are 1. Write 0 if it means that."
            )
    pending = (
        np.zeros(sheets.count, bool) if status is None else status == STATUSES.index("pending")
    )
    reasons = {"inside the reward window": pending, "without a reward": np.isnan(rewards)}
    rows, ends, terminated, left_out = _in_time(sheets), None, None, {}
    if (repeats := _repeats(sheets)).any():
        rows, left_out["in another file too"] = rows[~repeats[rows]], int(repeats.sum())
    if episodic:
        rows, ends, terminated = _episodes(sheets, rows, units)
    reasons = {reason: flags[rows] for reason, flags in reasons.items()}
    if ends is not None and terminated is not None:
        episode: Any = np.cumsum(ends) - ends
        # An open episode counts as far as its rewards are in. Any other needs them all.
        lacking, is_open = reasons["without a reward"], ~terminated[ends][episode]
        reasons = {reason: _from_first(flags, ends) for reason, flags in reasons.items()}
        lacking = lacking & ~is_open & ~pending[rows]
        reasons["without a reward"] |= (np.bincount(episode, lacking) > 0)[episode]
        if status is not None and not ends.all():
            broken = np.bincount(episode, _broken(sheets, rows, ends, terminated)) > 0
            reasons["in an episode that is not whole"] = broken[episode]
        times = filled(sheets, "time")
        if times is not None and not (all_ended or marks_endings(sheets) or ends.all()):
            cut, reasons["too late to know their sequels"] = _open_by_time(times[rows], ends)
            terminated = terminated & ~cut
    kept = np.ones(len(rows), bool)
    for reason, flags in reasons.items():
        if count := int((flags & kept).sum()):
            left_out[reason], kept = count, kept & ~flags
    if not kept.any():
        why = ", ".join(f"{count:,} are {reason}" for reason, count in left_out.items())
        raise UserError(f"The log has no decisions to learn from yet: {why}.")
    if ends is not None:
        ends = ends | np.append(~kept[1:], True)
    if ends is None or terminated is None or ends[kept].all():
        return Order(rows[kept], rewards[rows[kept]], None, None, left_out)
    rows, ends, terminated = rows[kept], ends[kept], terminated[kept]
    if pays_out(abs(rewards[rows]), ends & ~terminated):
        terminated = ends
    return Order(rows, rewards[rows], ends, terminated, left_out)


def pays_out(sizes: Floats, cut: Booleans) -> bool:
    """Whether the time limit is when the outcome is counted. Then it is an ending after all."""
    mostly = sizes[cut].sum() > sizes[~cut].sum()
    return bool(mostly and sizes[cut].mean() > 3 * sizes[~cut].mean())


def _broken(
    sheets: Sheets, rows: NDArray[np.int32], ends: Booleans, terminated: Booleans
) -> Booleans:
    """In a served log: rows that name no episode, or whose episode lost steps to an outage."""
    steps, ids = filled(sheets, "step"), filled(sheets, "episode")
    broken = ends & ~terminated & (False if ids is None else np.isnan(ids[rows]))
    if steps is not None:
        expected = np.where(
            np.append(True, ends[:-1]), np.nanmin(steps), np.roll(steps[rows], 1) + 1
        )
        broken |= abs(steps[rows] - expected) > 0
    return broken
