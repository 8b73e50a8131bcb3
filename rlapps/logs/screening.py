"""Finding the columns of a log that were measured after the choice, or that betray its reward."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from rlapps.logs.balance import Balance, bins_of
from rlapps.logs.gathering import Values
from rlapps.logs.paths import path_of, within_observation
from rlapps.spaces import Floats, Integers
from rlapps.tasks.dataset import Dataset

_OUTCOME = re.compile(
    r"(is\.|has\.|was\.)?(visit(ed)?|open(ed)?|view(ed)?|purchased?|bought|ordered|responded"
    r"|response|redeemed|engaged|signed\.up|add(ed)?\.to\.cart|spend|refund(ed)?|churn(ed)?"
    r"|unsubscribed|bounced?|dwell(\.\w+)?|time\.on\.(page|site)|session\.(seconds|length|duration))"
)
_TRAIT = re.compile(
    r"\b(age|sex|gender|income|tenure|recency|history|prior|previous|past|baseline|severity|vip"
    r"|tier|segment|region|risk|new(bie)?)\b"
)
_OF_THE_ACTION = re.compile(
    r"\b(action|arm|treatment|treated|variant|group|ad|item|offer|creative|product|campaign|coupon"
    r"|price|discount|dose|title|headline|format|brand)\b"
)
_LEAST_EVENTS = 20
_TELLING, _GIVEN_AWAY = 0.85, 0.95


class Screened(NamedTuple):
    predictive: list[str]  # Of the action, beyond its propensity.
    outcomes: list[str]  # They look like outcomes, so if they predict the action, they follow it.
    evident: list[str]  # Outcomes both by their headings and by their values.
    revealing: list[str]  # They give the reward away.
    halves: dict[str, Integers]  # Each column's rows, in a few bins.


def is_trait(heading: str) -> bool:
    """Whether it is of a person or their past, which no choice can change."""
    return bool(_TRAIT.search(path_of(heading)))


def may_steer(heading: str) -> bool:
    """For a column with one value for each action: unless it is headed as a part of the action."""
    return not _OF_THE_ACTION.search(path_of(heading))


def _telling(values: Floats, bins: Integers, rewards: Floats) -> tuple[float, bool]:
    """How well a column tells the reward, from 0.5 to 1; and whether no reward comes without it.

    For rare or two-valued rewards that is the area under the ROC curve of its bins.
    """
    events = rewards != np.median(rewards)
    if min(events.sum(), (~events).sum()) < _LEAST_EVENTS:
        there = ~np.isnan(values)
        if there.sum() < 5 * _LEAST_EVENTS or not (
            np.ptp(values[there]) and np.ptp(rewards[there])
        ):
            return 0.5, False
        # An amount may well follow closely from a feature, so only a copy of it counts.
        is_copy = abs(np.corrcoef(values[there], rewards[there])[0, 1]) > 0.995
        return 1.0 if is_copy else 0.5, False
    hits, misses = (np.bincount(bins, flags) for flags in (events, ~events))
    order = np.argsort(hits / (hits + misses).clip(1))
    below = misses[order].cumsum() - misses[order] / 2
    blank = np.isnan(values) | (values == 0)
    needed = blank.mean() > 0.2 and blank.mean() * events.sum() > 10 and not events[blank].any()
    return float(hits[order] @ below / (hits.sum() * misses.sum())), bool(needed)


def screen(
    log: Dataset,
    rows: Integers,
    columns: Mapping[str, tuple[Values, bool]],
    balance: Balance | None,
    kept: Collection[str],
) -> Screened:
    """On these `rows`. Each column comes with whether its values are names."""
    found, rewards = Screened([], [], [], [], {}), log.rewards[rows]
    for name, (column, named) in columns.items():
        values = column.coded.at(log.order[rows])
        groupings = bins_of(values, named)
        found.halves[name] = np.minimum(groupings[-1], 3)
        if balance and balance.is_predicted_by(groupings, len(columns)):
            found.predictive.append(name)
        if name in kept:
            continue
        headed = bool(_OUTCOME.fullmatch(within_observation(name)))
        # Within an episode, a state may well settle its step's reward.
        telling, needed = (0.5, False)
        if log.ends is None and within_observation(name):
            telling, needed = _telling(values, groupings[0], rewards)
        if headed or needed or telling > _TELLING:
            found.outcomes.append(name)
        if headed and (needed or telling > _TELLING):
            found.evident.append(name)
        elif telling > _GIVEN_AWAY:
            found.revealing.append(name)
    return found
