"""Which of a log's rows count, in what order, and where its episodes end."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.logs.endings import in_last_period
from rlapps.logs.retries import logged_twice, retries
from rlapps.logs.sheets import STATUSES, Sheets
from rlapps.spaces import Booleans, Floats
from rlapps.tasks.dataset import Coded


class Order(NamedTuple):
    rows: NDArray[np.int32]
    rewards: Floats
    ends: Booleans | None
    terminated: Booleans | None
    left_out: dict[str, NDArray[np.int32]]  # Rows, by the reason.
    # By stored row, where no episode has had a second step yet, and only some have ended.
    unfinished: Booleans | None = None


def has_episodes(sheets: Sheets) -> bool:
    """Steps alone tell only if they start again, unlike a count of all rows."""
    if sheets.stand_alone:
        return False
    if sheets.filled("episode") is not None or sheets.endings().any():
        return True
    steps = sheets.filled("step")
    return steps is not None and int((steps == np.nanmin(steps)).sum()) > 1


def _across_files(sheets: Sheets, ids: Floats, rows: NDArray[np.int32], over: Booleans) -> Floats:
    """An id in several files is one episode, unless such ids start, or end, in each of them."""
    apart = ids + np.repeat(np.arange(len(sheets.file_sizes)), sheets.file_sizes)
    steps = sheets.filled("step")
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
    sheets: Sheets, rows: NDArray[np.int32], ids: Floats | None, units: Coded | None
) -> tuple[NDArray[np.int32], Booleans, Booleans]:
    steps = sheets.filled("step")
    ended, cut = sheets.flags("terminated"), sheets.flags("truncated")
    changes = np.zeros(len(rows) - 1, bool)
    if ids is not None:
        if not sheets.is_served:
            sheets.refuse(np.isnan(ids), f"{sheets.headings['episode']} is empty. Fill it in.")
        elif steps is not None and np.isnan(steps).any():  # Such an episode goes by time.
            steps = np.where(np.isin(ids, ids[np.isnan(steps)]), np.nan, steps)
        if len(sheets.file_sizes) > 1 and not sheets.is_served:
            ids = _across_files(sheets, ids, rows, ended | cut)
        _, firsts, which = np.unique(
            ids[rows], return_index=True, return_inverse=True, equal_nan=False
        )
        keys = [firsts[which]] if steps is None else [steps[rows], firsts[which]]
        rows = rows[np.lexsort(keys)]
        changes = ids[rows][1:] != ids[rows][:-1]
        if steps is not None and (twice := ~changes & (np.diff(steps[rows]) == 0)).any():
            raise sheets.fault(
                int(rows[twice.argmax() + 1]),
                f"its episode has this {sheets.headings['step']} twice. If that column does not "
                "number the steps, add --column step= with no name.",
            )
    else:
        if units is not None:  # No episode runs on from one unit into another.
            _, firsts, which = np.unique(units.at(rows), True, True)
            order = np.argsort(firsts[which], kind="stable")
            rows, changes = rows[order], np.diff(which[order]) != 0
        if steps is not None:
            changes = changes | (np.diff(steps[rows]) <= 0)
    ends = np.append(changes, True) | ended[rows] | cut[rows]
    marked = "terminated" in sheets.plain and sheets.endings().any()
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
    heading = sheets.headings["reward"]
    sheets.refuse(np.isinf(rewards), f"{heading} is not finite. Mend or empty the cell.")
    status, absent = sheets.filled("status"), np.isnan(rewards)
    if status is None and absent.any():
        if default_reward is not None:
            rewards = np.where(absent, default_reward, rewards)
        elif not absent.all() and (rewards[~absent] == 1).all():
            sheets.refuse(
                absent, f"{heading} is empty, and all others are 1. Write 0 if it means that."
            )
    pending = (
        np.zeros(sheets.count, bool) if status is None else status == STATUSES.index("pending")
    )
    reasons = {"inside the reward window": pending, "without a reward": np.isnan(rewards)}
    if sheets.is_served and (probs := sheets.filled("propensity")) is not None:
        reasons["without a propensity"] = np.isnan(probs)
    rows, ends, terminated, left_out = sheets.in_time(), None, None, {}
    if (twice := logged_twice(sheets)).any():
        why = "in another file too" if sheets.is_served else "logged twice"
        rows, left_out[why] = rows[~twice[rows]], rows[twice[rows]]
    ids = sheets.filled("episode") if episodic else None
    if sheets.is_served:
        retried, ids = retries(sheets, rows, episodic)
        if retried.any():
            rows, left_out["repeated by a retry"] = rows[~retried[rows]], rows[retried[rows]]
    if episodic:
        rows, ends, terminated = _episodes(sheets, rows, ids, units)
    reasons = {reason: flags[rows] for reason, flags in reasons.items() if flags.any() or episodic}
    if ends is not None and terminated is not None:
        episode: Any = np.cumsum(ends) - ends
        # An open episode counts as far as its rewards are in. Any other needs them all.
        lacking, is_open = reasons["without a reward"], ~terminated[ends][episode]
        reasons = {reason: _from_first(flags, ends) for reason, flags in reasons.items()}
        lacking = lacking & ~is_open & ~pending[rows]
        reasons["without a reward"] |= (np.bincount(episode, lacking) > 0)[episode]
        if status is not None and not ends.all():
            broken = _broken(sheets, rows, ids, ends, terminated)
            reasons["in an episode that is not whole"] = _from_first(broken, ends)
        times = sheets.filled("time")
        if times is not None and not (all_ended or sheets.endings().any() or ends.all()):
            cut, reasons["too late to know their sequels"] = _open_by_time(times[rows], ends)
            terminated = terminated & ~cut
    kept = np.ones(len(rows), bool)
    for reason, flags in reasons.items():
        if (flags & kept).any():
            left_out[reason], kept = rows[flags & kept], kept & ~flags
    if not kept.any():
        why = ", ".join(f"{len(its):,} are {reason}" for reason, its in left_out.items())
        raise UserError(f"The log has no decisions to learn from yet: {why}.")
    if ends is not None:
        ends = ends | np.append(~kept[1:], True)
    if ends is None or terminated is None or ends[kept].all():
        unfinished = None
        if terminated is not None and 0 < terminated.sum() < len(rows):
            unfinished = np.zeros(sheets.count, bool)
            unfinished[rows] = ~terminated
        rows = rows if kept.all() else rows[kept]
        return Order(rows, rewards[rows], None, None, left_out, unfinished)
    rows, ends, terminated = rows[kept], ends[kept], terminated[kept]
    if pays_out(abs(rewards[rows]), ends & ~terminated):
        terminated = ends
    return Order(rows, rewards[rows], ends, terminated, left_out)


def pays_out(sizes: Floats, cut: Booleans) -> bool:
    """Whether the time limit is when the outcome is counted. Then it is an ending after all."""
    mostly = sizes[cut].sum() > sizes[~cut].sum()
    return bool(mostly and sizes[cut].mean() > 3 * sizes[~cut].mean())


def _broken(
    sheets: Sheets, rows: NDArray[np.int32], ids: Floats | None, ends: Booleans, ended: Booleans
) -> Booleans:
    """In a served log, the rows from which on an episode is not whole.

    A step may be lost to an outage, or come after the end. But clients number steps as they like,
    so a gap or a late start tells only where most episodes have none.
    """
    steps, firsts = sheets.filled("step"), np.roll(ends, 1)
    broken = np.zeros(len(rows), bool)
    if ids is not None:
        broken = firsts & ends & ~ended & np.isnan(ids[rows])
        if sheets.partial:
            broken |= np.isin(sheets.plain["episode"].coded.at(rows), np.hstack(sheets.partial))
    if steps is None:
        return broken
    steps = steps[rows]
    strides = np.diff(steps, prepend=np.nan)
    numbered = ~firsts & ~np.isnan(strides)
    if numbered.any() and np.mean(strides[numbered] == 1) > 0.5:
        broken |= numbered & (strides != 1)
    late = firsts & (steps > 1)
    if ids is not None:
        late |= firsts & (strides > 0) & (ids[rows] == np.roll(ids[rows], 1))
    gaps: Booleans = broken | (late & (late.sum() < 0.4 * firsts.sum()))
    return gaps
