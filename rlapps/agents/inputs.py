"""A network's input: stacked frames, one-hot discrete columns, and the rest normalised."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.input_layout import Piece, is_bytes, pieces_for_module, pieces_of
from rlapps.agents.learner import Job
from rlapps.agents.settings import BUILT_IN_NETWORKS, DeepSettings, NetworkSettings
from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.state import State, copy_into, nested
from rlapps.errors import UserError
from rlapps.nn.architecture import Architecture
from rlapps.nn.parts import Extractor
from rlapps.plugin.user_code import named_in
from rlapps.policy.operations import OneHot, normalised
from rlapps.policy.recurrent import FrameStack
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import LARGEST, Booleans, Float32Array, Floats, Integers, Space, leaves_of
from rlapps.spaces.nested import is_wide, slices_of

kernel(normalised)

_CLIP = 10.0


class RunningMoments(NamedTuple):
    """Running moments of some columns. One that is not `tracked` stays at mean 0 and scale 1."""

    tracked: Booleans
    seen: Floats
    mean: Floats
    squares: Floats
    scale: Floats


def new_moments(tracked: Booleans) -> RunningMoments:
    zeros = np.zeros(len(tracked))
    return RunningMoments(tracked, np.zeros(1), zeros, zeros.copy(), zeros + 1)


@kernel
def update_moments(moments: RunningMoments, rows: Floats) -> None:
    """Welford's update (1962), which stays exact when the mean dwarfs the deviation."""
    seen = moments.seen[0]
    moments.seen[0] += len(rows)
    for column in range(len(moments.mean)):
        if moments.tracked[column]:
            mean, squares = moments.mean[column], moments.squares[column]
            for row in range(len(rows)):
                gap = rows[row, column] - mean
                mean += gap / (seen + row + 1)
                squares += gap * (rows[row, column] - mean)
            moments.mean[column], moments.squares[column] = mean, squares
            variance = squares / moments.seen[0]
            # A column that has never varied would otherwise blow the least noise up to the clip.
            rounding = min(1e-8, (1e-6 * mean) ** 2)
            moments.scale[column] = 1 / math.sqrt(variance + rounding) if variance > 1e-24 else 1.0


@kernel
def standardise(moments: RunningMoments, clip: float, rows: Floats, out: Float32Array) -> None:
    for row in range(len(rows)):
        for i in range(len(moments.mean)):
            out[row, i] = normalised(rows[row, i], moments.mean[i], moments.scale[i], -clip, clip)


class _Block:
    """A piece of the observation on its way to the network. A list's slots share a normaliser."""

    def __init__(self, piece: Piece, frames: int) -> None:
        self.piece, self.frames = piece, frames
        self.repeats, within = (frames * piece.slots, 1) if piece.slots else (1, frames)
        self.sizes = np.tile(piece.sizes, within)
        self._one_hot = OneHot(self.sizes) if self.sizes.any() else None
        self.width = self.repeats * within * piece.width
        tracked = np.repeat(np.tile(piece.normalised, within), np.maximum(self.sizes, 1))
        self.moments = self.learning = new_moments(tracked)
        self.clip = np.full(1, _CLIP if tracked.any() else math.inf)
        self._each = (piece.place.stop - piece.place.start) // (piece.slots or 1)
        in_order = np.array_equal(piece.picks, np.arange(self._each))
        self._picks = slice(None) if in_order else piece.picks
        self._update_moments, self._standardise = compiled(update_moments), compiled(standardise)

    def columns(self, width: int) -> Integers:
        """Those that it reads, in a stack of frames that are so wide."""
        starts = np.arange(self.piece.place.start, self.piece.place.stop, self._each)
        starts = np.add.outer(width * np.arange(self.frames), starts)
        return np.add.outer(starts, self.piece.picks).ravel()

    def encode(self, frames: Any, learn_from: Any) -> Any:
        """`frames` go by row, frame and column."""
        own = frames[..., self.piece.place]
        if self.piece.slots:
            return self._slots(own.reshape(len(own), self.repeats, self._each), learn_from)
        rows = own[..., self._picks].reshape(len(own), len(self.sizes))
        if self.piece.image and self.clip[0] == math.inf:
            return rows.astype(np.uint8 if self.piece.is_bytes else np.float32, copy=False)
        return self._standardised(rows, learn_from)

    def _slots(self, slots: Floats, learn_from: Any) -> Float32Array:
        filled = slots[..., 0] != 0
        learning = np.zeros(len(slots), bool)
        if learn_from is not None:
            learning[learn_from] = True
        chosen = np.flatnonzero(np.repeat(learning, filled.sum(axis=1)))
        # One empty slot goes last, and stands for all of them.
        entities = np.vstack([slots[filled], np.zeros(self._each)])[:, self._picks]
        encoded = self._standardised(entities, chosen if len(chosen) else None)
        inputs = np.tile(encoded[-1], (len(slots), self.repeats))
        inputs.reshape(*filled.shape, len(encoded[-1]))[filled] = encoded[:-1]
        return inputs

    def _standardised(self, rows: Any, learn_from: Any) -> Float32Array:
        features = self._one_hot(rows) if self._one_hot else np.ascontiguousarray(rows)
        if learn_from is not None:
            self._update_moments(self.learning, features[learn_from])
        inputs = np.empty(features.shape, np.float32)
        self._standardise(self.moments, self.clip[0], features, inputs)
        return inputs

    def state(self) -> State:
        return self.moments._asdict() | {"clip": self.clip}


class Inputs:
    """Turns observations into a network's inputs, with the operations that its policy will have.

    Where there are images of bytes, the inputs are bytes too: each other number is four of them.
    """

    def __init__(self, space: Space, settings: NetworkSettings, network: str, n_envs: int) -> None:
        self.settings, frames = settings, settings.frame_stack
        self._columns_in_frame = len(space.columns.sizes)
        self.stack = FrameStack(frames, self._columns_in_frame) if frames > 1 else None
        self.history = np.zeros((n_envs, len(self.stack.initial_state) if self.stack else 0))
        self.extractor: Extractor | None = None
        if network in BUILT_IN_NETWORKS:
            self._blocks = [_Block(piece, frames) for piece in pieces_of(space, settings, network)]
        else:
            self._use_module(space, network)
        pieces = [block.piece for block in self._blocks]
        alone = len(pieces) == 1 and not self.extractor
        self.image = pieces[0].image if alone else None
        encoded = not (self.image or self.extractor or network == "mlp")
        self.parts = tuple(part for piece in pieces if encoded and (part := piece.part(frames)))
        self.pixels = sum(block.width for block in self._blocks if block.piece.is_bytes)
        numbers = sum(block.width for block in self._blocks) - self.pixels
        self.width = self.pixels + numbers * (4 if self.pixels else 1)
        self.dtype: type = np.uint8 if self.pixels else np.float32
        self.bytes_per_row = self.width * np.dtype(self.dtype).itemsize
        exact = all(is_bytes(leaf) or not is_wide(leaf) for leaf, _ in leaves_of(space))
        narrow = getattr(space, "dtype", "") == "float32" or (self.parts and exact)
        self.stored_as: type = np.float32 if narrow else np.float64
        if self.pixels and not numbers:
            self.stored_as = np.uint8
        self.moments = self._blocks[-1].moments

    def _use_module(self, space: Space, network: str) -> None:
        from rlapps.nn.own_module import Leaf, OwnModule, takes_space  # It imports torch.

        kind, frames = named_in(network), self.settings.frame_stack
        normalise = self.settings.normalize_observations
        normalise = not takes_space(kind) if normalise is None else normalise
        blocks = [_Block(piece, frames) for piece in pieces_for_module(space, frames, normalise)]
        self._blocks = sorted(blocks, key=lambda block: not block.piece.is_bytes)
        places = slices_of([block.width for block in self._blocks])
        leaves = [Leaf(places[self._blocks.index(b)], b.piece.part(frames)) for b in blocks]
        self.extractor = OwnModule(kind, space, frames, leaves)

    @classmethod
    def of(cls, job: Job, settings: DeepSettings) -> "Inputs":
        return cls(job.problem.observations, settings, settings.network, settings.n_envs)

    @property
    def normalises(self) -> bool:
        return any(block.moments.tracked.any() for block in self._blocks)

    def architecture(self, outputs: int) -> Architecture:
        settings = self.settings
        shared = settings.share_features_extractor if isinstance(settings, DeepSettings) else False
        if shared is None:
            shared = bool(self.extractor) or any(block.piece.image for block in self._blocks)
        return Architecture(
            self.width,
            settings.net_arch,
            outputs,
            settings.activation == "relu",
            self.image,
            parts=self.parts,
            extractor=self.extractor,
            pixels=self.pixels,
            shares_torso=shared,
        )

    def encode(self, stacked: Any, learn_from: Any = None) -> Any:
        frames = stacked.reshape(len(stacked), self.settings.frame_stack, self._columns_in_frame)
        if len(self._blocks) == 1:
            return self._blocks[0].encode(frames, learn_from)
        return np.hstack([b.encode(frames, learn_from).view(self.dtype) for b in self._blocks])

    def fit(self, rows: Floats) -> None:
        """Let the normaliser learn from logged observations."""
        for first in range(0, len(rows) * self.normalises, 4096):
            self.encode(np.tile(rows[first : first + 4096], self.settings.frame_stack), slice(None))

    def see(self, rows: Floats, active: Booleans | None = None) -> Any:
        """The inputs for the next observations, which join their stacks and the statistics."""
        if self.stack:
            rows, self.history[:] = self.stack.step(rows, self.history)
        return self.encode(rows, slice(None) if active is None else active)

    def peek(self, rows: Floats) -> Any:
        """As `see`, but nothing changes."""
        return self.encode(self.stack.step(rows, self.history)[0] if self.stack else rows)

    def forget(self, ended: Booleans) -> None:
        self.history[ended] = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        """What is seen inside changes the normaliser only afterwards."""
        for block in self._blocks:
            block.learning = RunningMoments._make(array.copy() for array in block.moments)
        yield
        for block in self._blocks:
            copy_into(block.moments._asdict(), block.learning._asdict())
            block.learning = block.moments

    def _gathered(self) -> Integers | None:
        """The columns of a stack of frames that the blocks read, unless that is each in turn."""
        width = self._columns_in_frame
        columns = np.concatenate([block.columns(width) for block in self._blocks])
        in_order = np.array_equal(columns, np.arange(self.settings.frame_stack * width))
        return None if in_order else columns

    def stages(self) -> list[Stage]:
        blocks, stages = self._blocks, []

        def joined(arrays: Any) -> Any:
            return np.hstack([np.tile(x, b.repeats) for x, b in zip(arrays, blocks, strict=True)])

        if self.stack:
            stages.append(stage("frame-stack", frames=self.stack.frames, width=self.stack.width))
        if (columns := self._gathered()) is not None:
            stages.append(stage("gather", columns=columns))
        if (sizes := joined(block.sizes for block in blocks)).any():
            stages.append(stage("one-hot", sizes=sizes))
        clips = joined(np.repeat(b.clip.clip(max=LARGEST), len(b.moments.mean)) for b in blocks)
        if (clips < LARGEST).any():
            mean = joined(block.moments.mean for block in blocks)
            scale = joined(block.moments.scale for block in blocks)
            clip = clips[0] if (clips == clips[0]).all() else clips
            stages.append(stage("normalise", mean=mean, scale=scale, clip=clip))
        return stages

    def load(self, policy: Policy) -> None:
        """Take a policy's normaliser, and keep it: its weights mean nothing under another."""
        ours, gathered = self._gathered(), policy.arrays_of("gather").get("columns")
        if not np.array_equal(() if ours is None else ours, () if gathered is None else gathered):
            raise UserError(
                f"Cannot start from {policy.name}: it reads the observation in another way. Leave "
                "network, frame_stack, ordered_integers and nested_images unset, and set "
                "normalize_observations as it was for that policy."
            )
        theirs, widths = policy.arrays_of("normalise"), [block.width for block in self._blocks]
        fits = bool(theirs) and theirs["mean"].shape == (sum(widths),)
        calls = (call for call in policy.manifest.operations if call.id == "normalise")
        whole_clip = next((call.config.get("clip", _CLIP) for call in calls), _CLIP)
        for block, place in zip(self._blocks, slices_of(widths), strict=True):
            moments, own = block.moments, slice(place.start, place.start + len(block.moments.mean))
            clip = theirs["clip"][own.start] if fits and "clip" in theirs else whole_clip
            clipped = fits and clip < LARGEST
            moments.tracked[:] = False
            block.clip[0] = clip if clipped and not block.piece.is_bytes else math.inf
            if fits:
                moments.mean[:], moments.scale[:] = theirs["mean"][own], theirs["scale"][own]

    def state(self) -> State:
        state = self._blocks[-1].state() | {"history": self.history}
        for i, block in enumerate(self._blocks[:-1]):
            state |= nested(f"part{i}", block.state())
        return state
