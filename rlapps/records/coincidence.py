"""Whether two sets of records have more in common than independent samples could."""

import numpy as np
from scipy.special import gammaln

from rlapps.records.digests import Groups, Hashes, Records, hashes, sharing
from rlapps.spaces import Floats, Integers

# From a faint agreement in many cells to an exact one in a few.
_SHARPNESS = np.array([0.01, 0.04, 0.15, 0.5, 2.0, 15.0, 1e4])
# By Markov's inequality, independent samples reach this in under one test of 1,000.
_ENOUGH = np.log(1000 * len(_SHARPNESS))
_MOST_CELLS = 200_000


def _log_choose(n: Integers, k: Integers) -> Floats:
    result: Floats = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return result


def _log_e_values(rows: Integers, olds: Integers, size: Integers, drawn: Integers) -> Floats:
    """Each cell took `size` of `rows` rows, of which `olds` were old, and `drawn` of its own were.

    That is hypergeometric if the sets are independent, and nearer to its mean if they share rows.
    """
    share = olds / rows
    variance = size * share * (1 - share) * (rows - size) / (rows - 1)
    # Around this centre, the square is the unbiased count of collisions within, less those across.
    centre = (size - 1) * share + 0.5
    reach = (6 * np.sqrt(variance) + 4).astype(np.int64)
    low = np.maximum(centre.astype(np.int64) - reach, np.maximum(size - (rows - olds), 0))
    widths = np.minimum(centre.astype(np.int64) + reach, np.minimum(size, olds)) - low + 1
    cell, firsts = np.repeat(np.arange(len(rows)), widths), widths.cumsum() - widths
    counts = np.arange(len(cell)) - (firsts - low)[cell]
    log_pmf = _log_choose(olds[cell], counts) - _log_choose(rows, size)[cell]
    log_pmf += _log_choose((rows - olds)[cell], size[cell] - counts)
    scale = np.maximum(variance, 0.25)
    possible, found = (counts - centre[cell]) ** 2 / scale[cell], (drawn - centre) ** 2 / scale
    least = np.minimum.reduceat(possible, firsts)
    possible, found = possible - least[cell], found - least
    return np.array(
        [
            -s * found.sum() - np.log(np.add.reduceat(np.exp(log_pmf - s * possible), firsts)).sum()
            for s in _SHARPNESS
        ]
    )


def evidence(old: Records, new: Records, strata: tuple[str, ...], cells: tuple[str, ...]) -> Floats:
    """Log e-values that, within strata, the sets' counts in the cells agree too well.

    Each stratum's table is split into one hypergeometric draw after another (Lancaster, 1949), so
    the test is exact however sparse the table. Sets whose distributions differ only agree less.
    """
    layers = old.key(*strata), new.key(*strata)
    keys = (hashes(layer, s.key(*cells)) for layer, s in zip(layers, (old, new), strict=True))
    groups = Groups.of(*keys)
    size, stratum = groups.in_old + groups.in_new, np.zeros(len(groups.in_old), np.uint64)
    stratum[groups.old], stratum[groups.new] = layers
    order = np.lexsort((size, stratum))
    size, drawn, stratum = size[order], groups.in_old[order], stratum[order]
    first = np.searchsorted(stratum, stratum)
    rows, olds = (n.cumsum() - (n.cumsum() - n)[first] for n in (size, drawn))
    telling = np.flatnonzero((size > 1) & (size < rows) & (olds > 0) & (olds < rows))[:_MOST_CELLS]
    if not len(telling):
        return np.zeros(len(_SHARPNESS))
    return _log_e_values(rows[telling], olds[telling], size[telling], drawn[telling])


def is_enough(log_e_values: Floats | float) -> bool:
    return bool(np.max(log_e_values) > _ENOUGH)


def collision_rate(values: Hashes) -> float:
    """The chance that two rows are equal. It is never taken to be 0."""
    counts = np.unique(values, return_counts=True)[1]
    return float((counts @ (counts - 1) + 2) / (len(values) * (len(values) - 1) + 2))


def kappa(old: Records, new: Records, name: str) -> float:
    """Cohen's, between paired rows: 1 where they always agree, and 0 where only by chance."""
    ours, theirs = old.key(name), new.key(name)
    if (ours == theirs).all():
        return 1.0
    groups = Groups.of(ours, theirs)
    by_chance = groups.in_old @ groups.in_new / len(ours) ** 2
    return float(1 - (ours != theirs).mean() / (1 - by_chance))


def _is_blocked(old: Records) -> bool:
    """Whether the actions were dealt out evenly, so that any two such logs agree on them."""
    context, action = (
        np.unique(key, return_inverse=True)[1]
        for key in (old.key("times", "contexts"), old.key("actions"))
    )
    width = action.max() + 1
    cells, counts = np.unique(context * width + action, return_counts=True)
    margins = np.bincount(context)[cells // width] * np.bincount(action)[cells % width]
    chi_square = len(old) * ((counts / margins) @ counts - 1)
    return bool(np.ptp(counts) <= 1 or chi_square < 0.5 * context.max() * action.max())


def _are_copies(old: Records, new: Records) -> bool:
    """Or are these the same people and places again, with choices and outcomes of their own?"""
    ours, theirs = Groups.of(*(s.key("times", "contexts") for s in (old, new))).lone_pairs()
    if old.actions is None and old.outcomes is None:
        return len(ours) > 0
    if collision_rate(old.key("actions", "outcomes")) ** len(ours) > 0.002:
        return False
    actions, outcomes = (kappa(old[ours], new[theirs], name) for name in ("actions", "outcomes"))
    return min(actions, outcomes) >= 0.5 or (old.actions is not None and actions >= 0.95)


def overlap(old: Records, new: Records) -> bool:
    """Whether the sets share rows, in whatever order."""
    if not len(old) or not len(new):
        return False
    cells = ("contexts", "outcomes" if old.actions is None else "actions")
    # Rows whose time and context no old one has are in no pair, nor in any telling stratum.
    alike = new if (rows := sharing(old, new, "times", "contexts")).all() else new[rows]
    if _are_copies(old, alike) and is_enough(evidence(old, new, ("times",), cells)):
        return True
    outcomes = evidence(old, alike, ("times", "contexts", "actions"), ("outcomes",))
    if is_enough(outcomes):
        return True
    actions = evidence(old, alike, ("times", "contexts"), ("actions",))
    return is_enough(actions + np.maximum(outcomes, 0)) and not _is_blocked(old)
