"""What a server logged, in one form, whichever form each request had and version answered it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.logs.nesting import Parsed
from rlapps.logs.sheets import Spaces
from rlapps.spaces import Booleans, Box, Composite, Discrete, Space, plain, same_meaning
from rlapps.spaces.features import Candidates, Features, leaves

Convert = Callable[[Any], Any]  # It raises UserError for a value that does not fit.


def _usual_form(space: Space, value: Any) -> Any:
    if isinstance(space, Features):
        if isinstance(value, Mapping):  # Another version may have had further features.
            value = {name: item for name, item in leaves(value) if name in space.names}
        space.listed(value, "observation")
        return value
    row = space.encode(value)
    if isinstance(space, Composite):
        items = [value[key] for key in space.keys] if space.keys else value
        items = [*map(_usual_form, space.parts, items)]
        return dict(zip(space.keys, items, strict=True)) if space.keys else items
    return row.reshape(space.shape).tolist() if isinstance(space, Box) else plain(space.decode(row))


def _unfit(value: Any) -> Any:
    raise UserError("it was made for other spaces.")


def _converter(own: Space | None, space: Space) -> Convert:
    """From a version's `own` space. Where both name their values, those go by name."""
    if own is None or same_meaning(own, space):
        is_checked = own is not None and isinstance(space, Features)
        return (lambda value: value) if is_checked else lambda value: _usual_form(space, value)
    names, wanted = getattr(own, "names", ()), getattr(space, "names", ())
    names = (own.name,) if isinstance(own, Discrete) and own.name else names
    if isinstance(own, Box) and isinstance(space, Box) and own.units and space.units:
        units = dict(zip(names or range(len(own.units)), own.units, strict=True))
        theirs = zip(wanted or range(len(space.units)), space.units, strict=True)
        if any(units.get(name, unit) != unit for name, unit in theirs):
            return _unfit

    def convert(value: Any) -> Any:
        value = _usual_form(own, value)
        if names and wanted and not isinstance(value, Mapping):
            value = dict(zip(names, (item for _, item in leaves(value)), strict=True))
        if wanted and isinstance(value, Mapping):
            value = {name: item for name, item in leaves(value) if name in wanted}
        return _usual_form(space, value)

    return convert


def _converters(own: Spaces | None, spaces: Spaces) -> dict[str, Convert]:
    """By column. An old export does not say which spaces were a row's `own`."""
    actions = spaces.actions
    seen = _converter(own.observations if own else None, spaces.observations)
    alike = own is not None and same_meaning(own.actions, actions)

    def final(value: Any) -> Any:
        """The version that took the reward checked it, and that may have been another."""
        for convert in (_converter(None, spaces.observations), seen):
            with suppress(UserError):
                return None if value is None else convert(value)
        return None

    def mask(value: Any) -> Any:
        if value is None:
            return None
        flags = [int(item) for _, item in leaves(value) if isinstance(item, int | float)]
        fits = len(flags) == actions.columns.sizes.sum() and (alike or own is None)
        return flags if fits else _unfit(value)

    def candidates(value: Any) -> Any:
        if not isinstance(actions, Candidates):
            return None if value is None else _unfit(value)
        if not isinstance(value, list):
            return _unfit(value)
        if alike:
            return value
        return [_usual_form(actions.features, c) if isinstance(c, dict) else c for c in value]

    chosen = isinstance(actions, Candidates)
    return {
        "observation": seen,
        "final_observation": final,
        "action": (lambda id: id) if chosen else _converter(own.actions if own else None, actions),
        "mask": mask,
        "candidates": candidates,
    }


def in_one_form(
    columns: Mapping[str, Parsed], versions: Parsed, spaces: Spaces
) -> tuple[dict[str, Parsed], Booleans]:
    """The JSON `columns` as in `spaces`, and which rows fit those.

    `versions` holds the spaces of the policy that made each decision.
    """
    converters = [_converters(own, spaces) for own in versions.values]
    found, fitting = {}, np.ones(len(versions.codes), bool)
    for name, (codes, values) in columns.items():
        pairs, codes = np.unique(
            codes.astype(np.int64) * len(converters) + versions.codes, return_inverse=True
        )
        converted, fits = [None] * len(pairs), np.zeros(len(pairs), bool)
        for place, pair in enumerate(pairs.tolist()):
            value, version = divmod(pair, len(converters))
            with suppress(UserError):
                converted[place], fits[place] = converters[version][name](values[value]), True
        found[name], fitting = Parsed(codes, converted), fitting & fits[codes]
    return found, fitting
