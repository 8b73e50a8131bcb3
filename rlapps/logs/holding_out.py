"""Which of a log's rows a policy has learned from, and which are kept to score the next."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.logs.logged import Log, open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.study import Study, spaces_of
from rlapps.policy.runtime import Policy
from rlapps.records import (
    Hashes,
    Records,
    Seen,
    hashes,
    learned,
    learned_units,
    prints_of,
    seen,
    suspects,
    training_paths,
)
from rlapps.spaces import Booleans, Floats
from rlapps.stats.chunks import by_chunks
from rlapps.tasks.dataset import Dataset

_FEW_CENSORED = 0.02


def _owner_names(log: Dataset) -> Floats | None:
    return log.label("unit" if "unit" in log.labels or log.ends is None else "episode")


def _contexts(log: Dataset, rows: slice) -> Hashes:
    observed = log.observed(rows)
    return reduce(hashes, observed.T, hashes(np.zeros(len(observed))))


def _actions(log: Dataset, rows: slice) -> Hashes:
    return hashes(log.offers.catalogue[log.chosen(rows), 0] if log.offers else log.taken(rows))


def records_of(log: Dataset) -> Records:
    contexts, actions = (
        by_chunks(partial(part, log), len(log), np.uint64) for part in (_contexts, _actions)
    )
    units, ids = _owner_names(log), log.label("decision")
    return Records(
        contexts,
        actions,
        log.rewards,
        log.label("time"),
        *(None if column is None else hashes(column) for column in (units, ids)),
    )


def _seen(source: Log, log: Dataset, policy: Policy) -> Seen:
    by_time = "time" in log.labels and "decision" not in log.labels
    if not by_time or (rows := suspects(log.labels["time"].at(log.order), policy)).all():
        return _recognised(source, log, policy)
    whole = Seen.of(np.zeros(len(log), bool))
    if not rows.any():
        return whole
    found = _recognised(source, log.part(rows), policy)
    whole.rows[rows] = found.rows
    whole.outcomes[rows] = found.outcomes
    whole.ages[rows] = found.ages
    return replace(whole, doubt=found.doubt)


def _recognised(source: Log, log: Dataset, policy: Policy) -> Seen:
    records = records_of(log)

    def old_prints() -> Any:
        return prints_of(source.old_prints())[log.order]

    found = seen(records, policy, old_prints)
    if records.units is None or "unit" in log.labels:
        return found
    # Episodes may have been numbered anew, and then their numbers hide what their steps show.
    more = seen(replace(records, units=None), policy, old_prints)
    return found if found.rows.sum() >= 0.8 * more.rows.sum() else more


def seen_by(study: Study, log: Dataset, policy: Policy) -> Seen:
    """`log` is the study's, in the policy's spaces."""
    found = _seen(study.log, log, policy)
    if found.doubt and (paths := training_paths(policy)):
        # Its own marks find its rows in the files that it learned from, which are still here.
        source = open_log(paths, JudgingOptions(), [policy])
        then = source.dataset(spaces_of(policy), policy.manifest.default_reward)
        if not (before := _seen(source, then, policy)).doubt:
            found = learned(records_of(then), ~before.rows).seen(records_of(log))
            found = Seen.of(found.rows)  # The rewards that it learned are not in the policy.
    if found.doubt and "fresh" not in study.options.assume:
        return replace(found, doubt=f"{found.doubt}. If they are all new, add --assume fresh")
    return replace(found, doubt="")


def spoiled(study: Study, policy: Policy, rows: Booleans) -> Booleans:
    """The `rows` that it learned from, with the rest of their episodes.

    Where each unit keeps to one choice, its other rows only repeat what it has shown.
    """
    log = study.dataset
    if log.ends is not None:
        return np.repeat(np.logical_or.reduceat(rows, log.starts), log.lengths)
    if not study.sticky or log.units is None:
        return rows
    if (names := log.label("unit")) is not None and "fresh" not in study.options.assume:
        rows = rows | (learned_units(records_of(log), policy) & ~np.isnan(names))
    return (np.bincount(log.units, rows) > 0)[log.units]


def unseen_rows(
    study: Study, learners: Sequence[tuple[Policy, Seen]], notes: list[str]
) -> Booleans:
    unseen = np.ones(len(study.dataset), bool)
    for policy, found in learners:
        name, rows = policy.name, spoiled(study, policy, found.rows) & unseen
        others = bool((rows & ~found.rows).any() and study.sticky)
        if not (unseen := unseen & ~rows).any():
            if others:
                raise UserError(
                    f"{name} has already learned from every unit in this log, and each keeps to "
                    "one action. If they were drawn anew, or are other people, add --assume fresh."
                )
            raise UserError(
                f"{name} has already learned from all of this log, or from rows that cannot be "
                "told from the rest. Give a newer one."
            )
        if count := int(rows.sum()):
            first = "the first " * bool(rows[:count].all())
            which = "whose units" if others else "which"
            notes.append(f"Left out: {first}{count:,} decision(s), {which} {name} learned from.")
    return unseen


def held_out(study: Study, log: Dataset, share: float) -> Booleans:
    """Of this part of the study, the latest rows, unless those would mislead. Then it is by lot.

    A unit that keeps to one choice must be all on one side. And where episodes are still open,
    the latest are the ones that have hardly begun. A sorted log has no latest.
    """
    count = len(log.starts)
    kept, places = max(round(count * share), 2), np.arange(count)
    if study.sticky or log.is_sorted or log.censored.sum() > _FEW_CENSORED * count:
        names = log.label("cluster") if "cluster" in log.labels else _owner_names(log)
        own = np.full(count, np.nan) if names is None else names[log.starts]
        lots = hashes(np.where(np.isnan(own), places, own))
        return np.repeat(lots >= np.sort(lots)[-min(kept, count)], log.lengths)
    return np.repeat(places >= count - kept, log.lengths)
