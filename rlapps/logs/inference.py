"""The spaces that a log implies, where neither it nor a policy states them."""

import re
from itertools import islice
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.logs import people, personal, roles
from rlapps.logs.gathering import Values
from rlapps.logs.kinds import MOST_LEVELS, MOST_WHOLE_ACTIONS
from rlapps.logs.paths import within_observation
from rlapps.logs.sheets import Sheets
from rlapps.spaces import Box, Composite, Discrete, Floats, Space
from rlapps.spaces.features import MAX_CANDIDATES, Candidates, Features
from rlapps.stats.outliers import sane_range
from rlapps.tables.columns import plain_key
from rlapps.tasks.dataset import MANY_VALUES

_MOST_STATES = 100_000
_SAMPLE = 200_000


def _sample(column: Values, count: int) -> Floats:
    return column.coded.at(slice(None, None, -(-count // _SAMPLE)))


def _present(column: Values) -> list[Any]:
    return [column.plain(v) for v in column.distinct().values.tolist() if v == v]


def _discrete(column: Values, name: str = "") -> Discrete:
    if not (values := _present(column)):
        raise UserError(f"The log's column {name or 'for the action or observation'} is empty.")
    if all(re.fullmatch(r"0|-?[1-9]\d{0,14}", str(value)) for value in values):
        values = sorted(map(int, values))
        start = 0 if 0 <= values[0] <= 1 else values[0]
        if values[-1] - start < min(2 * len(values) + 16, _MOST_STATES):
            return Discrete(n=values[-1] - start + 1, start=start, name=name)
    else:
        values = [*map(str, values)]
    values = sorted({str(value).casefold(): value for value in sorted(values)}.values())
    return Discrete(n=len(values), values=tuple(values), name=name)


def _only_those_logged(column: Values) -> Discrete:
    """A number between the logged actions may be no action at all."""
    choices = _discrete(column)
    if choices.values:
        return choices
    values = sorted(map(int, _present(column)))
    if values[-1] - values[0] < len(values):
        return Discrete(n=len(values), start=values[0])
    return Discrete(n=len(values), values=tuple(values))


def is_hashed(name: str, column: Values) -> bool:
    """Whether its names must not be spelled out in a policy, since they may be people's."""
    count, texts = people.count_of(column), [*(column.texts or {}).values()][:1000]
    if count > personal.FEW and personal.look_like_people(
        name if count <= MANY_VALUES else "", texts
    ):
        return bool(name) or count > MANY_VALUES
    return people.is_named(name, column) and count > MANY_VALUES


def _has_stray_text(name: str, column: Values) -> bool:
    """Among a few categories, what was typed only once or twice may be somebody's name."""
    if any(
        personal.CONTACT.search(text[:256]) for text in islice((column.texts or {}).values(), 1000)
    ):
        return True
    if column.texts is None or not people.is_named(name, column):
        return False
    values = column.coded.at(slice(_SAMPLE))
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return bool(counts.size and counts.min() < min(personal.FEW, len(values) / 50))


def features_of(columns: dict[str, Values], first: tuple[str, ...] = ()) -> Features:
    names = (*first, *sorted(set(columns) - set(first)))
    known = {}
    for name in names:
        column = columns[name]
        if column.texts is not None or name in first or roles.is_identifier(name):
            values, counts = np.unique(column.coded.at(slice(10_000)), return_counts=True)
            # A value that few rows share may be a person's, and the policy's description is public.
            order = np.argsort(-counts, kind="stable")
            common = values[order[counts[order] >= 20 * (not first)]]
            common = common[~np.isnan(common)]
            shown = common[: 3 * (name in first or not is_hashed(name, column))]
            known[name] = tuple(str(column.plain(value)) for value in shown)
    return Features(names=names, categories=tuple(known), known=known)


def _has_blanks(column: Values) -> bool:
    values, codes = column.coded
    blank = np.isnan(values)
    return bool(blank.any() and (codes is None or np.isin(codes, np.flatnonzero(blank)).any()))


def observations_of(columns: dict[str, Values], raw: bool) -> Space:
    """If `raw`, named columns become Features whatever they hold."""
    raw = raw or any(is_hashed(*pair) or _has_stray_text(*pair) for pair in columns.items())
    if len(columns) == 1 and not (raw and next(iter(columns))):
        ((name, column),) = columns.items()
        if column.is_whole and len(column.distinct().values) <= _MOST_STATES:
            states = _discrete(column, name)
            if len(states.values) <= MANY_VALUES or not within_observation(name):
                return states
    numeric = all(column.texts is None for column in columns.values())
    places = [within_observation(name) for name in columns]
    if columns and numeric and all(re.fullmatch(r"[\d.]*", place) for place in places):
        indices = np.array(
            [[int(i) for i in (place or "0").split(".")] for place in places], object
        )
        if indices.ndim == 2 and np.prod(shape := indices.max(axis=0) + 1) == len(places):
            return Box(shape=tuple(shape))
    if "" in columns:
        raise UserError("The log's observations do not all have the same form.")
    if columns and not raw and not any(map(_has_blanks, columns.values())):
        if numeric:
            return Box(shape=(len(columns),), names=tuple(columns))
        if all(
            column.texts is not None and len(column.texts) <= 100 for column in columns.values()
        ):
            return Composite(parts=tuple(map(_discrete, columns.values())), keys=tuple(columns))
    return features_of(columns)


def is_choice(sheets: Sheets) -> bool:
    column = sheets.actions.get("")
    if column is None or len(sheets.actions) > 1:
        return False
    if column.is_whole:
        return column.texts is not None or len(column.distinct().values) <= MOST_WHOLE_ACTIONS
    # A few prices or doses, each of which had a chance of its own.
    few = len(column.distinct().values) <= min(MOST_LEVELS, sheets.count / 5)
    return few and sheets.filled("propensity") is not None


def actions_of(sheets: Sheets) -> Space:
    if is_choice(sheets):
        if sheets.masks and not _discrete(sheets.actions[""]).values:
            return Discrete(n=len(sheets.masks))
        return _only_those_logged(sheets.actions[""])
    numbers = [column.numbers().values for column in sheets.actions.values()]
    finite = [values[np.isfinite(values)] for values in numbers]
    if not finite or not all(map(len, finite)):
        raise UserError("The log's actions must each be one choice, or else all be numbers.")
    for column in sheets.actions.values():  # It would set the range that a policy may act in.
        values = column.numbers().at(slice(None))
        low, high = sane_range(values[np.isfinite(values)])
        absurd = np.isfinite(values) & ((values < low) | (values > high))
        sheets.refuse(absurd, "its action is absurdly far from all others. Mend or remove it.")
    numbered = all(re.fullmatch(r"[\d.]*", name) for name in sheets.actions)
    names = () if numbered else tuple(sheets.actions)
    least, most = (tuple(float(end(values)) for values in finite) for end in (np.min, np.max))
    return Box(shape=(len(finite),), low=least, high=most, names=names)


def candidates_of(sheets: Sheets, describing: dict[str, Values]) -> Candidates:
    if sheets.candidates:
        described = {
            name: column
            for name, column in sheets.candidates.items()
            if name == "id" or not people.is_personal(name, column, None, False)
        }
        return Candidates(features=features_of(described, ("id",)))
    if len(sheets.actions[""].distinct().values) > MAX_CANDIDATES + 1:
        raise UserError(
            f"The log has more than the limit of {MAX_CANDIDATES:,} different actions. "
            "Give each row's own in a column named candidates."
        )
    return Candidates(features=features_of({**describing, "id": sheets.actions[""]}, ("id",)))


def require_decisions(sheets: Sheets) -> None:
    """A report's clicks would pass for the reward of one decision."""
    rewards = sheets.plain["reward"].coded
    for name, column in sheets.features.items() if not sheets.spaces else ():
        counts = plain_key(name) in ("impressions", "impr", "imps") and column.texts is None
        counts = counts and bool((rewards.values > 1).any())
        if counts and not (rewards.at(slice(None)) > column.coded.at(slice(None))).any():
            raise UserError(
                f"The log's rows are totals over {name}. It needs one for each decision."
            )


def after_the_choice(sheets: Sheets) -> tuple[list[str], list[str]]:
    """Columns that only describe the action, and those that are filled in only with a reward.

    Neither was known before the choice, and as features they would bias every estimate.
    """
    if sheets.nested or len(sheets.features) < 2 or sheets.count < 50:
        return [], []
    unrewarded = _sample(sheets.plain["reward"], sheets.count) == 0
    probs = _sample(sheets.plain["propensity"], sheets.count) if "propensity" in sheets.plain else 0
    groups = np.zeros(0, np.int64)
    if is_choice(sheets) and not np.all(probs == 1):
        _, firsts, groups = np.unique(_sample(sheets.actions[""], sheets.count), True, True)
        groups = firsts[groups] if 5 * len(firsts) <= len(groups) else groups[:0]
    describing, following = [], []
    for name, column in sheets.features.items():
        values = np.nan_to_num(_sample(column, sheets.count), nan=-np.inf)
        if (values == values[0]).all():
            continue
        if len(groups) and (values == values[groups]).all():
            describing.append(name)
        elif unrewarded.mean() > 0.5:
            given = np.isfinite(values) & (values != 0)
            following += [name] * bool(given.sum() >= 10 and not given[unrewarded].any())
    return describing, following
