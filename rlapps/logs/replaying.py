"""What a policy would have done at each of a log's decisions."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rlapps.policy.heads import Chooser, drawn
from rlapps.policy.hybrid import HybridLinear
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats, Integers
from rlapps.tasks.dataset import Dataset


class Replayed(NamedTuple):
    rows: Integers
    probs: Floats | None  # Of each choice, where the actions are discrete.
    actions: Floats | None  # One draw, where that was asked for.


def _legal(log: Dataset, rows: Integers) -> Booleans | None:
    if log.offers is None:
        return log.masks(rows)
    legal: Booleans = log.slots(rows) < len(log.offers.catalogue) - 1
    return legal


def _decide(
    log: Dataset,
    policy: Policy | None,
    rows: Integers,
    states: Floats | None,
    rng: np.random.Generator | None,
) -> tuple[Replayed, Floats | None]:
    columns = log.actions.columns
    if policy is None and not columns.sizes.all():
        draws = np.random.default_rng(rows[:1]).uniform(
            columns.low, columns.high, (len(rows), len(columns.low))
        )
        return Replayed(rows, None, draws), None
    if policy is None:
        legal = _legal(log, rows)
        legal = np.ones((1, columns.sizes.sum()), bool) if legal is None else legal
        parts = np.split(legal, columns.sizes.cumsum()[:-1], axis=1)
        even = np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])
        probs, following = np.broadcast_to(even, (len(rows), even.shape[1])), None
    else:
        inputs, explores = log.inputs(rows), policy.manifest.samples(None)
        masks = policy.legal(inputs, log.masks(rows))
        scores, following = policy.scores(inputs, states)
        policy.remember(following, log.taken(rows))  # It saw what was really done.
        if not isinstance(policy.head, Chooser) or policy.finishing:
            noise = np.random.default_rng(rows[:1]) if explores else None
            actions = policy.decide(inputs, masks, states, noise).actions.astype(np.float64)
            certain = None
            if columns.sizes.all():
                chosen = zip(columns.sizes, actions.T.astype(int), strict=True)
                certain = np.hstack([np.eye(size)[choices] for size, choices in chosen])
            return Replayed(rows, certain, actions), following
        probs = policy.head.distribution(scores, masks, explores)
    return _with_draws(log, rows, probs, rng), following


def _with_draws(
    log: Dataset, rows: Integers, probs: Floats, rng: np.random.Generator | None
) -> Replayed:
    if rng is None:
        return Replayed(rows, probs, None)
    parts = np.split(probs, log.actions.columns.sizes.cumsum()[:-1], axis=1)
    picks = [drawn(part, rng) for part in parts]
    return Replayed(rows, probs, np.stack(picks, axis=1).astype(np.float64))


def _bandit_of(policy: Policy | None) -> HybridLinear | None:
    """Its model, if that is all that there is to it."""
    if policy is None or policy.finishing or len(policy.operations) != 1:
        return None
    return model if isinstance(model := policy.operations[0], HybridLinear) else None


def _is_constant(log: Dataset, policy: Policy | None) -> bool:
    """Whether every row has the same probabilities."""
    if log.offers_vary or log.stored_masks is not None or not log.actions.columns.sizes.all():
        return False
    if policy is None:
        return True
    model = _bandit_of(policy)
    return bool(model and not len(model.context.sources) and policy.manifest.mask == "none")


def _apart(
    log: Dataset, policy: Policy | None, pieces: Iterable[Integers], rng: np.random.Generator | None
) -> Iterator[Replayed]:
    """For a policy with no memory, or a log of single decisions."""
    model, offers, scorer = _bandit_of(policy), log.offers, None
    if _is_constant(log, policy):
        probs: Any = _decide(log, policy, np.zeros(1, np.int64), None, None)[0].probs
        for rows in pieces:
            yield _with_draws(log, rows, np.broadcast_to(probs, (len(rows), probs.size)), rng)
    elif policy and model and offers and isinstance(policy.head, Chooser):
        for rows in pieces:  # Its inputs would repeat each candidate's features in every row.
            if scorer is None or log.offers_vary:
                used, slots = log.offered(rows)
                scorer = model.scorer(offers.catalogue[used], slots)
            observed, explores = log.observed(rows), policy.manifest.samples(None)
            masks = policy.legal(observed, log.masks(rows))
            probs = policy.head.distribution(scorer(observed), masks, explores)
            yield _with_draws(log, rows, probs, rng)
    else:
        for rows in pieces:
            states = policy.initial_states(len(rows)) if policy else None
            yield _decide(log, policy, rows, states, rng)[0]


def replay(
    log: Dataset, policy: Policy | None, rows: Integers | None = None, draw: bool = False
) -> Iterator[Replayed]:
    """In pieces. None is the uniform policy. `rows` is only for one-step logs."""
    rng, size = np.random.default_rng(0) if draw else None, log.rows_at_once
    if log.ends is None or policy is None or not policy.slots:
        yield from _apart(
            log, policy, log.pieces(np.arange(len(log)) if rows is None else rows), rng
        )
        return
    for first in range(0, len(log.starts), size):
        present = log.starts[first : first + size]
        states = policy.initial_states(len(present))
        while len(present) and states is not None:
            replayed, states = _decide(log, policy, present, states, rng)
            yield replayed
            going = ~log.ends[present]
            present, states = present[going] + 1, None if states is None else states[going]


def prob_of_logged(log: Dataset, replayed: Replayed) -> Floats:
    assert replayed.probs is not None
    sizes = log.actions.columns.sizes
    taken = log.taken(replayed.rows).astype(np.int64) + sizes.cumsum() - sizes
    result: Floats = np.take_along_axis(replayed.probs, taken, axis=1).prod(axis=1)
    return result
