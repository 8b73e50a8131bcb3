"""Lining a new file up with an old one by runs of rows, as sequence aligners seed and extend."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rlapps.records.digests import Groups, Hashes, Records, among, hashes, sharing
from rlapps.spaces import Booleans, Integers
from rlapps.stats.chunks import by_chunks, chunks

_LONGEST_QUARTER, _LEAST_IN_CONTEXT = 1024, 16
_MOST_TRACED, _MOST_SCANNED = 2000, 1_000_000
_TOKEN = ("times", "contexts", "actions")


class Alignment(NamedTuple):
    partners: Integers  # Each new row's old row, or -1.
    beside: Booleans  # Rows with none that lie where learned rows are missing, so may be those.


def _doubled(runs: Hashes, length: int) -> Hashes:
    """A polynomial hash, with another odd factor for each length."""
    factor = hashes([length])[0] | np.uint64(3)
    doubled: Hashes = runs[: max(len(runs) - length, 0)] * factor + runs[length:]
    return doubled


def _seeds(signal: Hashes) -> tuple[Integers, int]:
    """The starts and the length of runs that chance would not repeat.

    Each quarter of one occurs just once, even as a bit for each row. A log that is sorted, or that
    takes turns, therefore has none.
    """
    values, codes, counts = np.unique(signal, return_inverse=True, return_counts=True)
    bits = np.zeros(len(values), np.uint64)
    bits[np.argsort(-counts, kind="stable")[::2]] = 1
    runs, length = bits[codes], 1
    while length < _LONGEST_QUARTER and 8 * length <= len(signal):
        runs, length = _doubled(runs, length), 2 * length
        if 2**length < len(signal):
            continue
        every, quarters = np.sort(runs), runs[::length]
        once = np.searchsorted(every, quarters, "right") - np.searchsorted(every, quarters) == 1
        if once.mean() >= 0.5:
            return np.flatnonzero(
                once[:-3] & once[1:-2] & once[2:-1] & once[3:]
            ) * length, 4 * length
    return np.zeros(0, np.int64), 0


def _runs(tokens: Hashes, length: int) -> Hashes:
    for power in range(length.bit_length() - 1):
        tokens = _doubled(tokens, 2**power)
    return tokens


def _latest(flags: Booleans) -> Integers:
    """For each place, the last one up to it that is flagged, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def _extended(old: Hashes, new: Hashes, partners: Integers) -> Integers:
    """Each partnered row's successors get their partners too, for as long as they agree."""
    anchor = _latest(partners >= 0)
    guess = partners[anchor] + np.arange(len(new)) - anchor
    agree = (anchor >= 0) & (guess < len(old)) & (old[guess.clip(0, len(old) - 1)] == new)
    return np.where(_latest(~agree) < anchor, guess, -1)


def _mirrored(partners: Integers, count: int) -> Integers:
    return np.where(partners < 0, -1, count - 1 - partners)[::-1]


def _following(partners: Integers, learned: Booleans) -> Booleans:
    """Unpartnered rows after a run, as many as there are learned rows missing after it."""
    taken = np.zeros(len(learned), bool)
    taken[partners[partners >= 0]] = True
    missing = np.append(np.cumsum(learned & ~taken), 0)
    resumes = np.append(np.flatnonzero(taken), len(learned))
    anchor = _latest(partners >= 0)
    left = partners[anchor]
    room = missing[resumes[np.searchsorted(resumes, left, "right")] - 1] - missing[left]
    near: Booleans = np.arange(len(partners)) - anchor <= room
    return (partners < 0) & (anchor >= 0) & near


def _aligned(
    old: Records, learned: Booleans, new: Records, order: slice | Integers
) -> Alignment | None:
    """With the `new` rows in this `order`."""
    token: tuple[str, ...] = _TOKEN
    starts, length = _seeds(old.key("actions"))
    if not len(starts):
        token, (starts, length) = (*_TOKEN, "outcomes"), _seeds(old.key("outcomes"))
    if not len(starts):
        return None
    ours, theirs = old.key(*token), new.key(*token)[order]
    seeds = _runs(ours, length)[starts]
    ranks, is_seed, hits, found = np.argsort(seeds), among(seeds), [], []
    for rows in chunks(len(theirs)):
        runs = _runs(theirs[rows.start : rows.stop + length - 1], length)
        if len(places := np.flatnonzero(is_seed(runs))):
            hits.append(rows.start + places)
            found.append(starts[ranks[np.searchsorted(seeds, runs[places], sorter=ranks)]])
    if not hits:
        return None
    partners = np.full(len(theirs), -1)
    partners[np.concatenate(hits)] = np.concatenate(found)
    partners = _mirrored(_extended(ours, theirs, partners), len(old))
    backwards = _extended(ours[::-1], theirs[::-1], partners)
    partners = _mirrored(backwards, len(old))
    beside = _following(partners, learned) | _following(backwards, learned[::-1])[::-1]
    return Alignment(partners, beside)


def _by_context(old: Records, new: Records) -> tuple[Integers, Integers]:
    """Only contexts with many rows: a few would line up after a shuffle too, each with another."""
    contexts, counts = np.unique(old.contexts, return_counts=True)
    common = contexts[counts >= _LEAST_IN_CONTEXT]

    def ordered(side: Records) -> Integers:
        rows = np.flatnonzero(sharing(Records(common), side, "contexts"))
        codes = by_chunks(
            lambda part: np.searchsorted(common, side.contexts[rows[part]]),
            len(rows),
            np.min_scalar_type(len(common)),
        )
        return rows[np.argsort(codes, kind="stable")]

    return ordered(old), ordered(new)


def align(old: Records, learned: Booleans, new: Records) -> Alignment | None:
    """As the rows stand, or reversed, or context by context, which a sort or a filter keeps."""
    best, most = None, 0.0
    theirs: slice | Integers
    for way in ("as they stand", "reversed", "by context"):
        ours, theirs = np.arange(len(old)), slice(None, None, -1 if way == "reversed" else 1)
        if way == "by context":
            ours, theirs = _by_context(old, new)
        found = _aligned(old[ours], learned[ours], new, theirs)
        if found and (count := np.count_nonzero(found.partners >= 0)) > 1.02 * most:
            best, most = Alignment(np.full(len(new), -1), np.ones(len(new), bool)), int(count)
            best.partners[theirs] = np.where(found.partners < 0, -1, ours[found.partners])
            best.beside[theirs] = found.beside
        if 1.02 * most >= min(len(old), len(new)):
            break
    return best


def _waits(old: Hashes, new: Hashes) -> tuple[int, float]:
    """Finding the new rows one after another among the old: how many can be found, and the mean
    wait for each, as a share of the wait for an independent row.
    """
    rows, places = old.tolist(), [-1]
    with suppress(ValueError):
        for token in new[:_MOST_TRACED].tolist():
            places.append(rows.index(token, places[-1] + 1))
    if not (count := len(places) - 1):
        return 0, 1.0
    groups = Groups.of(old, new[:count])
    return count, float(np.mean(np.diff(places) * groups.in_old[groups.new]) / len(old))


def is_thinned(old: Records, new: Records) -> bool:
    """Whether the new file begins as the old one with many rows filtered out."""
    old, half = old[:_MOST_SCANNED], min(len(old), _MOST_SCANNED) // 2
    for token in (("contexts", "actions", "outcomes"), ("contexts", "actions")):
        ours = old.key(*token)
        count, wait = _waits(ours, new[:_MOST_TRACED].key(*token))
        if wait > 0.6:
            continue
        # In a sorted log the waits are short anyway. Its halves then differ, or one shows as much.
        halves = Groups.of(ours[:half], ours[half:])
        within = sum(counts @ (counts - 1) for counts in (halves.in_old, halves.in_new))
        if 2 * halves.in_old @ halves.in_new < 0.9 * within or not within:
            continue
        strides = (1, max(len(old) // len(new), 1))
        ratio = wait / min(1.0, *(_waits(ours[:half], ours[half::n])[1] for n in strides))
        # Chernoff's bound for a sum of exponential waits.
        if ratio < 0.6 and count * (ratio - 1 - np.log(ratio)) > 15:
            return True
    return False
