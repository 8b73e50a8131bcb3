"""How a task's observation reaches a model: one-hot, normalised, stacked, and put in its shape."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.importing.normalisers import NO_CLIP, NONE, Normaliser
from rlapps.importing.sources import Episode
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.policy.runtime import Remembering
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Box, Composite, Discrete, Floats, Integers, MultiDiscrete, Space
from rlapps.spaces.nested import slices_of

MAX_FRAMES = 64
SAME_TASK = "Name the task that it was trained on, with the same options and wrappers."
Shape = tuple[int, ...]


class Wrapping(NamedTuple):
    """What lay between the environment and the model in training. None is not stated."""

    normaliser: Normaliser | None = None
    frames: int | None = None


class Leaf(NamedTuple):
    space: Box | Discrete | MultiDiscrete
    place: slice

    @property
    def shape(self) -> Shape:
        return getattr(self.space, "shape", ())

    @property
    def is_discrete(self) -> bool:
        return not isinstance(self.space, Box)

    @property
    def is_binary(self) -> bool:
        return isinstance(self.space, MultiDiscrete) and set(self.space.sizes) == {2}


def leaves_by_key(space: Space) -> dict[str, Leaf]:
    """A Tuple's keys are its positions, and a space that has no parts has the key ""."""
    keys, parts = ("",), (space,)
    if isinstance(space, Composite):
        keys, parts = space.keys or tuple(map(str, range(len(space.parts)))), space.parts  # type: ignore[assignment]
    leaves, places = {}, slices_of([len(part.columns.sizes) for part in parts])
    for key, part, place in zip(keys, parts, places, strict=True):
        if not isinstance(part, Box | Discrete | MultiDiscrete):
            raise UserError(
                "An imported model takes arrays of a fixed size, alone or in one Dict or Tuple, "
                f"and this task has {part.describe()}. Wrap the task as it was in training."
            )
        leaves[key] = Leaf(part, place)
    return leaves


class Input(NamedTuple):
    """One of a model's tensors: these columns of the feed's rows, in this shape, scaled."""

    columns: Integers
    scale: float = 1.0
    whole: bool = False  # It takes int64.


class Feed(NamedTuple):
    stages: list[Stage]
    width: int  # Of the rows that they give.
    inputs: dict[str, Input]

    def examples(self, episodes: Sequence[Episode]) -> Floats:
        return np.vstack([through(self.stages, episode.rows) for episode in episodes])


def through(stages: Sequence[Stage], rows: Floats) -> Floats:
    """What the stages make of one episode's rows."""
    for call, arrays in stages:
        operation = load(host().operations[call.key].build)(**call.config, **arrays)
        if isinstance(operation, Remembering):
            outputs, state = [], operation.initial_state[None]
            for row in rows:
                output, state = operation.step(row[None], state)
                outputs.append(output)
            rows = np.vstack(outputs)
        else:
            rows = operation(rows)
    return rows


class Layout:
    """A row of the task's observation. If `one_hot`, it is as rlapps's own networks take it."""

    def __init__(self, space: Space, wrapping: Wrapping, one_hot: bool) -> None:
        self.leaves, self.normaliser = leaves_by_key(space), wrapping.normaliser or NONE
        self.frames, self.columns = wrapping.frames or 1, space.columns
        self.sizes = space.columns.sizes * one_hot
        widths = np.maximum(self.sizes, 1)
        self.starts, self.width = widths.cumsum() - widths, int(widths.sum())

    def values(self, key: str) -> Integers:
        """The columns with a leaf's own numbers. Of a one-hot pair, that is the second."""
        leaf = self.leaves[key]
        return np.reshape((self.starts + (self.sizes > 0))[leaf.place], leaf.shape)

    def spread(self, key: str) -> Integers:
        """All of a leaf's columns."""
        place = self.leaves[key].place
        first = int(self.starts[place.start])
        return np.arange(first, first + int(np.maximum(self.sizes[place], 1).sum()))

    def arrangements(self, columns: Integers, frames: int) -> Iterator[Integers]:
        """Stacked along the last or the first axis, and an image also with its channels first."""
        if frames == 1:
            yield columns
        each = [np.atleast_1d(columns) + frame * self.width for frame in range(frames)]
        for stacked in (np.concatenate(each, axis) for axis in (-1, 0)):
            yield stacked
            if stacked.ndim == 3:
                yield stacked.transpose(2, 0, 1)

    def shaped(self, columns: Integers, shape: Shape, frames: int = 0) -> Integers | None:
        found = self.arrangements(columns, frames or self.frames)
        return next((each for each in found if each.shape == shape), None)

    def advice(self, columns: Integers, shape: Shape) -> str:
        """For a shape that does not fit."""
        frames = int(np.prod(shape)) // columns.size
        if 0 < frames <= MAX_FRAMES and self.shaped(columns, shape, frames) is not None:
            return f"If it was trained under VecFrameStack, give --frame-stack {frames}."
        return SAME_TASK

    def feed(self, inputs: dict[str, Input]) -> Feed:
        stages = [stage("one-hot", sizes=self.sizes)] if self.sizes.any() else []
        stack = [stage("padded-stack", frames=self.frames, width=self.width)] * (self.frames > 1)
        if not self.normaliser.means:
            stages += stack
        elif early := self._normalising(inputs, 1):
            stages += [early, *stack]
        elif late := self._normalising(inputs, self.frames):
            stages += [*stack, late]
        else:
            theirs = {key: mean.shape for key, mean in self.normaliser.means.items()}
            ours = {key: leaf.shape for key, leaf in self.leaves.items()}
            raise UserError(
                f"The normaliser is for observations of shape {_shapes(theirs)}, and the task's "
                f"are {_shapes(ours)}. Give the one that was saved with this model."
            )
        return Feed(stages, self.frames * self.width, inputs)

    def _normalising(self, inputs: dict[str, Input], frames: int) -> Stage | None:
        """The shape of its statistics tells whether it saw single frames or whole stacks."""
        normaliser, width = self.normaliser, frames * self.width
        mean, scale = np.zeros(width), np.ones(width)
        clips = np.full(width, NO_CLIP)
        for key, means in normaliser.means.items():
            columns: Any = None
            if key in self.leaves:
                columns = self.shaped(self.values(key), means.shape, frames)
            if columns is None and key in inputs and frames == self.frames:
                columns = inputs[key].columns
            if columns is None or columns.shape != means.shape:
                return None
            mean[columns], scale[columns] = means, normaliser.scales[key]
            clips[columns] = normaliser.clip
        # Columns that it left alone are clipped too, if that can change nothing.
        reach = np.where(self.sizes, 1, np.maximum(-self.columns.low, self.columns.high))
        reach = np.tile(np.repeat(reach, np.maximum(self.sizes, 1)), frames)
        alike = ((clips == normaliser.clip) | (reach <= normaliser.clip)).all()
        clip = normaliser.clip if alike else clips
        return stage("normalise", mean=mean, scale=scale, clip=clip)


def _shapes(by_key: dict[str, Shape]) -> str:
    return shown(by_key.get("", by_key))
