"""The state of an environment or a learner, as named arrays that a checkpoint can hold."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

State = dict[str, NDArray[Any]]


def copy_into(live: Mapping[str, NDArray[Any]], saved: State) -> None:
    """Fill each of the `live` arrays from the saved one of its name."""
    for name, array in live.items():
        array[...] = saved[name]


def nested(prefix: str, state: State) -> State:
    """The state with `prefix/` before each name. `part` takes it out again."""
    return {f"{prefix}/{name}": array for name, array in state.items()}


def part(prefix: str, state: State) -> State:
    """The inverse of `nested`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): v for name, v in state.items() if name.startswith(start)}


def packed(value: Any) -> NDArray[np.uint8]:
    """Any JSON value as an array."""
    return np.frombuffer(json.dumps(value, default=np.generic.item).encode(), np.uint8)


def unpacked(array: NDArray[Any]) -> Any:
    """The value that was `packed`."""
    return json.loads(array.tobytes())
