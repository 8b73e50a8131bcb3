"""A network's input: stacked frames, one-hot discrete columns, and the rest normalised."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.settings import DeepSettings, NetworkSettings
from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.state import State, copy_into
from rlapps.errors import UserError
from rlapps.nn.architecture import Architecture, Image
from rlapps.policy.operations import OneHot, normalised
from rlapps.policy.recurrent import FrameStack
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Composite, Float32Array, Floats, Space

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


def _image(space: Space, frames: int, network: str) -> Image | None:
    """As Stable-Baselines3 does, take the shorter of the first and last axes for the channels."""
    shape = getattr(space, "shape", ())
    full = (*shape, 1) if len(shape) == 2 else shape
    if len(full) == 3 and network != "mlp":
        last = full[2] <= full[0]
        (height, width), channels = (full[:2], full[2]) if last else (full[1:], full[0])
        top = float(np.abs([space.columns.low, space.columns.high]).max())
        evident = min(height, width) >= 8 and (len(shape) == 3 or _is_bytes(space))
        if evident or (network == "cnn" and min(height, width) >= 5):
            return Image(
                frames, height, width, channels, last, 1 / (top or 1) if _is_pixels(space) else 1.0
            )
    if network == "cnn":
        raise UserError(f"network=cnn needs an image of at least 5 by 5, not {space.describe()}.")
    return None


def _is_pixels(space: Space) -> bool:
    """Whether its bounds say how to scale it. An image of measurements must be normalised."""
    low, high = space.columns.low.min(), space.columns.high.max()
    return bool(-255 <= low <= 0 <= high <= 255) or _is_bytes(space)


def _is_bytes(space: Space) -> bool:
    whole = getattr(space, "dtype", "int64") == "int64" and not isinstance(space, Composite)
    return bool(whole and space.columns.low.min() >= 0 and space.columns.high.max() <= 255)


class Inputs:
    """Turns observations into a network's inputs, with the operations that its policy will have."""

    def __init__(self, space: Space, settings: NetworkSettings, network: str, n_envs: int) -> None:
        self.settings, frames, columns = settings, settings.frame_stack, space.columns
        self.image = _image(space, frames, network)
        self.stack = FrameStack(frames, len(columns.sizes)) if frames > 1 else None
        self.history = np.zeros((n_envs, len(self.stack.initial_state) if self.stack else 0))
        self.sizes = np.tile(columns.sizes * (self.image is None), frames)
        self._one_hot = OneHot(self.sizes) if self.sizes.any() else None
        self.width = int(np.maximum(self.sizes, 1).sum())
        self.dtype: type = np.uint8 if self.image and _is_bytes(space) else np.float32
        exact = np.float32 if getattr(space, "dtype", "") == "float32" else np.float64
        self.stored_as: type = np.uint8 if self.dtype is np.uint8 else exact
        self.bytes_per_row = self.width * np.dtype(self.dtype).itemsize
        normalise = settings.normalize_observations and not (self.image and _is_pixels(space))
        self.moments = new_moments(
            np.repeat((self.sizes == 0) & normalise, np.maximum(self.sizes, 1))
        )
        self._learning = self.moments
        self.clip = np.full(1, _CLIP if self.moments.tracked.any() else math.inf)
        self._update_moments, self._standardise = compiled(update_moments), compiled(standardise)

    @classmethod
    def of(cls, job: Job, settings: DeepSettings) -> "Inputs":
        return cls(job.problem.observations, settings, settings.network, settings.n_envs)

    def architecture(self, outputs: int) -> Architecture:
        relu = self.settings.activation == "relu"
        return Architecture(self.width, self.settings.net_arch, outputs, relu, self.image)

    def encode(self, stacked: Any, learn_from: Any = None) -> Any:
        if self.image and self.clip[0] == math.inf:
            return stacked.astype(self.dtype, copy=False)
        features = self._one_hot(stacked) if self._one_hot else stacked
        if learn_from is not None:
            self._update_moments(self._learning, features[learn_from])
        inputs = np.empty(features.shape, np.float32)
        self._standardise(self.moments, self.clip[0], features, inputs)
        return inputs

    def fit(self, rows: Floats) -> None:
        """Let the normaliser learn from logged observations."""
        for first in range(0, len(rows) * bool(self.moments.tracked.any()), 4096):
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
        self._learning = RunningMoments._make(array.copy() for array in self.moments)
        yield
        copy_into(self.moments._asdict(), self._learning._asdict())
        self._learning = self.moments

    def stages(self) -> list[Stage]:
        stages = (
            [stage("frame-stack", frames=self.stack.frames, width=self.stack.width)]
            if self.stack
            else []
        )
        if self._one_hot:
            stages.append(stage("one-hot", sizes=self.sizes))
        if self.clip[0] < math.inf:
            mean, scale = self.moments.mean, self.moments.scale
            stages.append(stage("normalise", mean=mean, scale=scale, clip=_CLIP))
        return stages

    def load(self, policy: Policy) -> None:
        """Take a policy's normaliser, and keep it: its weights mean nothing under another."""
        theirs = policy.arrays_of("normalise")
        self.moments.tracked[:], self.clip[0] = False, _CLIP if theirs else math.inf
        if theirs and theirs["mean"].shape == self.moments.mean.shape:
            self.moments.mean[:], self.moments.scale[:] = theirs["mean"], theirs["scale"]

    def state(self) -> State:
        return self.moments._asdict() | {"history": self.history, "clip": self.clip}
