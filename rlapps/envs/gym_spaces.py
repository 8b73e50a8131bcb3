"""Gymnasium's spaces and values, to ours and back."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import islice, product
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from rlapps.errors import UserError, shown
from rlapps.spaces import (
    Box,
    Composite,
    Discrete,
    Entities,
    Floats,
    MultiDiscrete,
    OneOf,
    Space,
    Text,
)
from rlapps.spaces.nested import slices_of

MAX_ENTITIES = 64  # Of a Sequence, unless `with_room` says otherwise.
_MOST_MISSIONS = 2000
_WITHOUT_MISSION = "Wrap it in minigrid.wrappers.ImgObsWrapper or DictObservationSpaceWrapper."


def _sequences(space: spaces.Space[Any]) -> Iterator[spaces.Sequence]:
    if isinstance(space, spaces.Sequence):
        yield space
    elif isinstance(space, spaces.Dict | spaces.Tuple | spaces.OneOf):
        for part in space.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _sequences(part)


def with_room(space: spaces.Space[Any], most: int) -> spaces.Space[Any]:
    """A copy that has room for so many items in each of its Sequences."""
    copy = deepcopy(space)
    for sequence in _sequences(copy):
        vars(sequence)["max_observed_entities"] = most
    return copy


def from_gymnasium(space: spaces.Space[Any]) -> Space:
    match space:
        case spaces.Discrete():
            return Discrete(n=int(space.n), start=int(space.start))
        case spaces.MultiDiscrete():
            sizes, start = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            return MultiDiscrete(shape=space.shape, sizes=sizes, start=start)
        case spaces.MultiBinary():
            count = int(np.prod(space.shape))
            return MultiDiscrete(shape=space.shape, sizes=(2,) * count, start=(0,) * count)
        case spaces.Box() if space.dtype == np.bool_:
            return from_gymnasium(spaces.MultiBinary(space.shape))
        case spaces.Box():
            low, high = _bounds(space.low), _bounds(space.high)
            box = Box(shape=space.shape, low=low, high=high)
            floats = "float64" if space.dtype == np.float64 else "float32"
            return box.model_copy(
                update={"dtype": floats if space.low.dtype.kind == "f" else "int64"}
            )
        case spaces.Dict() if space.spaces:
            parts = tuple(map(from_gymnasium, space.spaces.values()))
            return Composite(parts=parts, keys=tuple(map(str, space.spaces)))
        case spaces.Tuple() if space.spaces:
            return Composite(parts=tuple(map(from_gymnasium, space.spaces)))
        case spaces.Sequence():
            if list(_sequences(space.feature_space)):
                raise UserError(
                    "The environment has a Sequence inside a Sequence. Give the inner one a fixed "
                    "size, or put the two side by side in a Dict."
                )
            capacity = getattr(space, "max_observed_entities", MAX_ENTITIES)
            return Entities(item=from_gymnasium(space.feature_space), capacity=capacity)
        case spaces.OneOf():
            return OneOf(parts=tuple(map(from_gymnasium, space.spaces)))
        case spaces.Text():
            shortest, longest = space.min_length, space.max_length
            return Text(characters=space.characters, min_length=shortest, max_length=longest)
        case spaces.Graph():
            raise UserError(
                "The environment uses a Graph, and no network here passes messages along edges. "
                "Wrap it to give a Dict with a Sequence of nodes and a Sequence of edges, each "
                "edge with the features of its two ends."
            )
        case _ if hasattr(space, "mission_func"):
            return _missions(space)
    raise UserError(
        f"The environment uses the space {space}, which rlapps does not know. Wrap it to use "
        "Discrete, MultiDiscrete, MultiBinary, Box, Text, Sequence, OneOf, Dict or Tuple."
    )


def _missions(space: Any) -> Discrete:
    """MiniGrid's MissionSpace, as a choice among the sentences that it can make."""
    blanks = list(islice(product(*space.ordered_placeholders or ()), _MOST_MISSIONS + 1))
    if len(blanks) > _MOST_MISSIONS:
        raise UserError(f"The environment has over {_MOST_MISSIONS:,} missions. {_WITHOUT_MISSION}")
    missions = sorted({space.mission_func(*words) for words in blanks})
    return Discrete(n=len(missions), values=tuple(missions))


def _bounds(values: Any) -> tuple[float, ...]:
    flat = np.ravel(values).astype(float)
    return tuple((flat[:1] if (flat == flat[0]).all() else flat).tolist())


def flattener(space: spaces.Space[Any]) -> Callable[[Any], Any]:
    """A quick, unchecked `encode` for an environment's own observations."""
    match space:
        case spaces.Discrete():
            start = int(space.start)
            return lambda value: (float(value) - start,)
        case spaces.MultiDiscrete():
            starts = space.start.ravel()
            return lambda value: np.ravel(value).astype(float) - starts
        case spaces.Dict() | spaces.Tuple():
            named = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space)
            parts = [(key, flattener(part)) for key, part in named]
            return lambda value: np.concatenate([flatten(value[key]) for key, flatten in parts])
    match ours := from_gymnasium(space):
        case Entities() if isinstance(space, spaces.Sequence):
            return _slots_of(space, ours)
        case OneOf() if isinstance(space, spaces.OneOf):
            each, filled = [flattener(part) for part in space.spaces], ours.filled
            return lambda value: filled(value[0], each[value[0]](value[1]))
        case Text():
            return ours.encode
        case Discrete():
            return _mission_of(ours)
    size = int(np.prod(space.shape or ()))
    return lambda value: np.asarray(value).reshape(size)


def _slots_of(space: spaces.Sequence, ours: Entities) -> Callable[[Any], Floats]:
    flatten, width = flattener(space.feature_space), len(ours.item.columns.sizes)
    is_array = isinstance(space.feature_space, spaces.Box)

    def row(value: Any) -> Floats:
        if space.stack and not is_array:
            value = list(iterate(space.stacked_feature_space, value))
        if len(value) > ours.capacity:
            raise UserError(
                f"The environment gave a Sequence of {len(value):,} items, and there is room for "
                f"{ours.capacity}. Add --option max_observed_entities=N, with the most it can give."
            )
        items = np.reshape(value, (len(value), width)) if is_array else [*map(flatten, value)]
        return ours.filled(items)

    return row


def _mission_of(missions: Discrete) -> Callable[[Any], Any]:
    places = {mission: place for place, mission in enumerate(missions.values)}

    def row(value: Any) -> tuple[int]:
        if value not in places:
            raise UserError(
                f"The environment's MissionSpace does not list {shown(value)}. {_WITHOUT_MISSION}"
            )
        return (places[value],)

    return row


def unflattener(space: spaces.Space[Any]) -> Callable[[Floats], Any]:
    """From a flat action to the value that the environment expects."""
    match space:
        case spaces.Discrete():
            start = int(space.start)
            return lambda row: int(row[0]) + start
        case spaces.MultiDiscrete():
            return lambda row: (row.reshape(space.shape) + space.start).astype(space.dtype)
        case spaces.Box() | spaces.MultiBinary():
            return lambda row: row.reshape(space.shape).astype(space.dtype)
        case spaces.Dict() | spaces.Tuple() if space.spaces:
            return _by_part(space)
    raise UserError(
        f"The environment's actions are {space}. Wrap it to take Discrete, MultiDiscrete, "
        "MultiBinary or Box actions, or a Dict or Tuple of those."
    )


def _by_part(space: "spaces.Dict | spaces.Tuple[Any]") -> Callable[[Floats], Any]:
    parts = list(space.values() if isinstance(space, spaces.Dict) else space)
    readers = [unflattener(part) for part in parts]
    places = slices_of([len(from_gymnasium(part).columns.sizes) for part in parts])

    def items(row: Floats) -> tuple[Any, ...]:
        return tuple(read(row[place]) for read, place in zip(readers, places, strict=True))

    if isinstance(space, spaces.Dict):
        return lambda row: dict(zip(space.keys(), items(row), strict=True))
    return items
