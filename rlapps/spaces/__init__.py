"""Observation and action spaces, and their flat form.

Inside rlapps every value is a row of float64 columns, with discrete columns counting from 0.
`encode` checks a user's value and gives that row; `decode` goes the other way.
"""

from typing import Any

import numpy as np

from rlapps.spaces.basic import Box, Discrete, MultiDiscrete, numbers
from rlapps.spaces.columns import (
    LARGEST,
    ROUNDING,
    Booleans,
    Columns,
    Float32Array,
    Floats,
    Integers,
    joined,
)
from rlapps.spaces.features import Candidates, Features
from rlapps.spaces.nested import MASK_KEY, Composite, Entities, OneOf, Space, Team, leaves_of
from rlapps.spaces.notation import Notation
from rlapps.spaces.text import Text

__all__ = [
    "LARGEST", "Booleans", "Box", "Candidates", "Composite", "Discrete", "Entities", "Features",
    "Float32Array", "Floats", "Integers", "MultiDiscrete", "Notation", "OneOf", "Space", "Team",
    "Text", "leaves_of", "numbers",
]  # fmt: skip


def mask_columns(space: Space) -> slice | None:
    """Where an observation holds its own action mask, if it does."""
    if not (isinstance(space, Composite) and MASK_KEY in space.keys):
        return None
    return space.place_of(MASK_KEY)


def example_row(space: Space) -> Floats:
    """A valid row: the first of each choice, the middle of each range, and one item of a list."""
    if isinstance(space, Features):
        return space.example
    if isinstance(space, Entities):
        return space.filled([example_row(space.item)])
    if isinstance(space, OneOf):
        return space.filled(0, example_row(space.parts[0]))
    if isinstance(space, Composite):
        return np.concatenate([example_row(leaf) for leaf, _ in leaves_of(space)])
    columns = space.columns
    bounded = np.isfinite(columns.low) & np.isfinite(columns.high) & (columns.sizes == 0)
    middle = np.where(bounded, columns.low, 0) / 2 + np.where(bounded, columns.high, 0) / 2
    return np.clip(middle.round(3), columns.low, columns.high)


def input_columns(observations: Space, actions: Space) -> Columns:
    """What a policy decides on: the observation, and then any candidates."""
    if not isinstance(actions, Candidates):
        return observations.columns
    parts = [observations.columns] + [actions.features.columns] * actions.slots
    return joined(parts, ["", *(f"candidate {i} " for i in range(actions.slots))])


def example_action(space: Space, mask: Booleans | None) -> Floats:
    """As `example_row`, but with the first choices that the mask allows."""
    row, sizes = example_row(space), space.columns.sizes
    if mask is not None and len(mask):
        row[sizes > 0] = [part.argmax() for part in np.split(mask, sizes[sizes > 0].cumsum()[:-1])]
    return row


def plain(value: Any) -> Any:
    """A decoded value with lists in place of arrays, as JSON needs."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def same_meaning(first: Space, second: Space) -> bool:
    """Whether a row means the same in both. Names and units count only where both give them."""
    if type(first) is not type(second):
        return False
    if isinstance(first, Composite | Team) and isinstance(second, Composite | Team):
        alike = first.keys == second.keys and len(first.parts) == len(second.parts)
        return alike and all(map(same_meaning, first.parts, second.parts))
    if isinstance(first, Entities) and isinstance(second, Entities):
        return first.capacity == second.capacity and same_meaning(first.item, second.item)
    if isinstance(first, Box) and isinstance(second, Box):
        ours, theirs = first.columns, second.columns
        return (
            (first.shape, first.dtype == "int64") == (second.shape, second.dtype == "int64")
            and np.allclose([ours.low, ours.high], [theirs.low, theirs.high], ROUNDING, 0)
            and (not first.names or second.names in ((), first.names))
            and (not first.units or second.units in ((), first.units))
        )
    if isinstance(first, Candidates) and isinstance(second, Candidates):
        return same_meaning(first.features, second.features)
    words = {"name", "labels", "known", "summary", "example"}
    return first.model_dump(exclude=words) == second.model_dump(exclude=words)


def keeps_clients(new: Space, old: Space) -> bool:
    """Whether a client that was written for `old` works with `new`."""
    if isinstance(new, Candidates) and isinstance(old, Candidates):
        return keeps_clients(new.features, old.features) and bool(new.usual or not old.usual)
    if isinstance(new, Features) and isinstance(old, Features):
        return set(old.names) <= set(new.names) and all(
            name in new.categories for name in old.categories
        )
    words = {"summary", "example"}
    return new.model_dump(exclude=words) == old.model_dump(exclude=words)
