"""Which of a log's columns say whom a decision was for, and which identify a person."""

from collections.abc import Mapping

import numpy as np

from rlapps.logs import roles
from rlapps.logs.gathering import Values
from rlapps.logs.paths import within_observation
from rlapps.logs.personal import (
    CONTACT,
    FEW,
    is_about_people,
    is_personal_heading,
    look_like_people,
    unit_rank,
)
from rlapps.spaces import Floats
from rlapps.tasks.dataset import owners_of_values

_SAMPLE = 200_000
_LONG_NUMBER = 100_000


def count_of(column: Values) -> int:
    """Of distinct values."""
    values = column.coded.values
    return len(np.unique(values[:_SAMPLE][~np.isnan(values[:_SAMPLE])]))


def _holds_contacts(column: Values) -> bool:
    texts = [*(column.texts or {}).values()][:200]
    return 5 * sum(bool(CONTACT.search(text[:256])) for text in texts) > len(texts)


def units_among(columns: Mapping[str, Values]) -> list[str]:
    """Those whose headings and values suit a unit, the likeliest first."""
    places = {}
    for name, column in columns.items():
        rank = unit_rank(name) or ((99, FEW) if _holds_contacts(column) else None)
        if rank and column.is_whole and count_of(column) > rank[1]:
            places[name] = rank[0]
    return sorted(places, key=places.__getitem__)


def is_named(name: str, column: Values) -> bool:
    """Whether its values are names, not amounts. What is headed as the state is no such thing."""
    return bool(within_observation(name)) and (
        column.texts is not None or roles.is_identifier(name)
    )


def is_personal(name: str, column: Values, owners: Floats | None, kept: bool) -> bool:
    """`owners` has each row's unit or episode. Only what is plainly personal cannot be `kept`."""
    if _holds_contacts(column):
        return True
    if kept:
        return False
    texts, few = [*(column.texts or {}).values()], count_of(column) <= FEW
    if (
        is_about_people(name)
        and look_like_people(name, texts)
        and (not few or "name" in name.lower())
    ):
        return True
    if few:
        return False
    # Days since the last e-mail are a small number, and a telephone's is not.
    if is_personal_heading(name) and (texts or np.nanmedian(column.coded.values) > _LONG_NUMBER):
        return True
    if owners is None or not is_named(name, column):
        return False
    values = column.coded.at(slice(_SAMPLE))
    there = ~np.isnan(values)
    return bool(np.mean(owners_of_values(values[there], owners[:_SAMPLE][there]) == 1) > 0.5)
