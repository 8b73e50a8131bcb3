"""Gymnasium's spaces and values, to ours and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlapps.errors import UserError
from rlapps.spaces import Box, Composite, Discrete, Floats, MultiDiscrete, Space
from rlapps.spaces.nested import slices_of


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
    raise UserError(
        f"The environment uses the space {space}, which has no fixed size. "
        "Wrap it to use Discrete, MultiDiscrete, MultiBinary, Box, Dict or Tuple."
    )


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
    size = int(np.prod(space.shape or ()))
    return lambda value: np.asarray(value).reshape(size)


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


def _by_part(space: spaces.Dict | spaces.Tuple) -> Callable[[Floats], Any]:
    parts = list(space.values() if isinstance(space, spaces.Dict) else space)
    readers = [unflattener(part) for part in parts]
    places = slices_of([len(from_gymnasium(part).columns.sizes) for part in parts])

    def items(row: Floats) -> tuple[Any, ...]:
        return tuple(read(row[place]) for read, place in zip(readers, places, strict=True))

    if isinstance(space, spaces.Dict):
        return lambda row: dict(zip(space.keys(), items(row), strict=True))
    return items
