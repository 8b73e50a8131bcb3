"""The forms in which a module or a graph may take an observation, the likeliest first."""

from collections.abc import Iterator, Mapping

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.importing.feeds import SAME_TASK, Input, Layout, Shape, Wrapping
from rlapps.importing.outputs import starts_of
from rlapps.spaces import Integers, Space


def layouts_of(space: Space, wrapping: Wrapping) -> list[Layout]:
    """With discrete parts as the whole numbers that they are, if those count from 0, or one-hot."""
    plain, one_hot = (Layout(space, wrapping, each) for each in (False, True))
    leaves = plain.leaves.values()
    if any(starts_of(leaf.space).any() for leaf in leaves):
        return [one_hot]
    return [one_hot] if all(x.is_binary or not x.is_discrete for x in leaves) else [plain, one_hot]


def _is_spread(layout: Layout, key: str) -> bool:
    leaf = layout.leaves[key]
    return bool(layout.sizes[leaf.place].any()) and not leaf.is_binary


def columns_of(layout: Layout, key: str) -> Integers:
    return layout.spread(key) if _is_spread(layout, key) else layout.values(key)


def flat_forms(layout: Layout) -> Iterator[Integers]:
    """All parts in one vector, as gymnasium.spaces.flatten has them. Flags may be one-hot too."""
    yield np.concatenate([columns_of(layout, key).ravel() for key in layout.leaves])
    yield np.arange(layout.width)


def matched(
    space: Space, wrapping: Wrapping, shapes: Mapping[str, Shape]
) -> tuple[Layout, dict[str, Input]]:
    """For a graph whose inputs have these shapes. They go by a Dict's keys, or else in order."""
    for layout in layouts_of(space, wrapping):
        keys = list(shapes if set(shapes) == set(layout.leaves) else layout.leaves)
        options = [{key: columns_of(layout, key) for key in keys}]
        options += [{"": columns} for columns in flat_forms(layout)]
        for option in (each for each in options if len(each) == len(shapes)):
            pairs = zip(option.items(), shapes.values(), strict=True)
            found = {key: layout.shaped(columns, shape) for (key, columns), shape in pairs}
            inputs = {key: Input(each) for key, each in found.items() if each is not None}
            if len(inputs) == len(shapes):
                return layout, inputs
    advice = SAME_TASK
    if len(shapes) == 1 and "" in layout.leaves:
        advice = layout.advice(columns_of(layout, ""), *shapes.values())
    raise UserError(
        f"The ONNX graph takes {shown(dict(shapes))}, and the task's observation is "
        f"{space.describe()}. {advice}"
    )


def guesses(space: Space, wrapping: Wrapping) -> Iterator[tuple[Layout, dict[str, Input]]]:
    """For a module, which declares nothing. It takes the first that it can run on."""
    for layout in layouts_of(space, wrapping):
        whole = {k: v.is_discrete and not layout.sizes.any() for k, v in layout.leaves.items()}
        each = [list(layout.arrangements(columns_of(layout, k), layout.frames)) for k in whole]
        for turn in range(max(map(len, each))):
            parts = zip(whole.items(), each, strict=True)
            yield layout, {k: Input(own[turn % len(own)], whole=v) for (k, v), own in parts}
        for columns in flat_forms(layout):
            yield layout, {"": Input(next(layout.arrangements(columns, layout.frames)))}
