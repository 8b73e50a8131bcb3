"""Which features an observation activates: a table's row, tiles, or radial basis functions."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.tabular.settings import Tabular
from rlapps.agents.tabular.train_state import Encoded, row_of
from rlapps.compiled.jit import kernel
from rlapps.envs.env import Env
from rlapps.envs.spec import MAX_TABLE_CELLS
from rlapps.errors import UserError
from rlapps.policy.assembly import random_policy
from rlapps.policy.linear import log_rbf_along, strides_of, tile_along
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Floats, Integers
from rlapps.tasks.problem import Problem

kernel(tile_along)
kernel(log_rbf_along)

UNBOUNDED = 1e30
_MAX_RBFS, _SLIVER = 10_000, 1 / 100


class Tiling(NamedTuple):
    low: Floats
    scale: Floats
    offsets: Floats
    counts: Integers


class RBF(NamedTuple):
    low: Floats
    high: Floats
    centres: Floats
    sharpness: Floats


@kernel
def table_row(sizes: Integers, observation: Floats, encoded: Encoded, slot: int) -> None:
    encoded.features[slot, 0] = row_of(sizes, observation)


@kernel
def active_tiles(tiling: Tiling, observation: Floats, encoded: Encoded, slot: int) -> None:
    for layer in range(len(tiling.offsets)):
        row = layer
        for axis in range(len(tiling.counts)):
            low, scale, count = tiling.low[axis], tiling.scale[axis], tiling.counts[axis]
            tile = tile_along(observation[axis], low, scale, tiling.offsets[layer, axis], count)
            row = row * count + int(tile)
        encoded.features[slot, layer] = row


@kernel
def rbf_activations(rbf: RBF, observation: Floats, encoded: Encoded, slot: int) -> None:
    total = squares = 0.0
    for k in range(len(rbf.centres)):
        log = 0.0
        for axis in range(len(observation)):
            low, high, centre = rbf.low[axis], rbf.high[axis], rbf.centres[k, axis]
            log += log_rbf_along(observation[axis], low, high, centre, rbf.sharpness[axis])
        height = math.exp(log)
        encoded.features[slot, k], encoded.activity[slot, k] = k, height
        total, squares = total + height, squares + height * height
    for k in range(len(rbf.centres)):
        encoded.shares[slot, k] = encoded.activity[slot, k] * total / squares
        encoded.activity[slot, k] /= total


@dataclass(frozen=True)
class Features:
    kind: str
    encode: Callable[..., None]
    coder: Any
    count: int
    active: int
    stage: Callable[[Floats], Stage]  # The same features in a policy, given the weights.


def build_features(job: Job, settings: Tabular) -> Features:
    sizes = job.problem.observations.columns.sizes
    kind = settings.features
    if kind == "auto":
        kind = "table" if sizes.all() else "tiles"
    if (kind == "table") != bool(sizes.all()):
        has, fit = ("discrete", "table") if sizes.all() else ("continuous", "tiles or rbf")
        raise UserError(f"features={kind} does not fit {has} observations. Use {fit}.")
    if kind == "table":
        if settings.resolution or settings.low or settings.high:
            raise UserError("resolution, low and high have no effect on discrete observations.")
        rows = int(sizes.prod())
        return Features(
            kind, table_row, sizes, rows, 1, lambda w: stage(kind, sizes=sizes, values=w)
        )
    # A learned model needs one feature at a time, to stand for the state.
    tilings: int | None = getattr(settings, "tilings", None)
    if kind == "rbf" and tilings is None:
        raise UserError("A learned model needs distinct states, so use features=tiles, not rbf.")
    low, high = _ranges(job, settings)
    if kind == "tiles":
        return _tiles(job, low, high, settings.resolution, tilings or 1)
    return _rbf(sizes, low, high, settings.resolution)


def _tiles(job: Job, low: Floats, high: Floats, resolution: int | None, tilings: int) -> Features:
    sizes = job.problem.observations.columns.sizes
    smooth = sizes == 0
    finest = 8 if tilings > 1 else 40
    resolution = resolution or int(np.clip(20_000 ** (1 / smooth.sum()) - 1, 1, finest))
    counts = np.where(smooth, resolution + (tilings > 1), sizes)
    count = tilings * math.prod(counts.tolist())
    if count * int(job.problem.actions.columns.sizes[0]) > MAX_TABLE_CELLS:
        raise UserError(
            f"These tiles need {count:,} weights for each action, and the limit for all actions "
            f"is {MAX_TABLE_CELLS:,}. Lower resolution or tilings, or use a deep agent."
        )
    # Offsets by odd multiples avoid diagonal artefacts (Miller and Glanz, 1996).
    shifts = np.outer(np.arange(tilings), 2 * np.cumsum(smooth) - 1) % tilings / tilings
    scale = np.where(smooth, resolution / (high - low), 1.0)
    tiling = Tiling(low, scale, np.where(smooth, shifts, 0.5), counts)

    def as_stage(weights: Floats) -> Stage:
        return stage("tiles", **tiling._asdict(), values=weights / tilings)

    return Features("tiles", active_tiles, tiling, count, tilings, as_stage)


def _rbf(sizes: Integers, low: Floats, high: Floats, resolution: int | None) -> Features:
    smooth = sizes == 0
    resolution = max(2, resolution or int(min(256 ** (1 / smooth.sum()), 12)))
    counts = np.where(smooth, resolution, sizes)
    count = math.prod(counts.tolist())
    if count > _MAX_RBFS:
        raise UserError(
            f"These features need {count:,} basis functions, and the limit is {_MAX_RBFS:,}. "
            "Lower resolution, or use features=tiles."
        )
    spacing = np.where(smooth, (high - low) / (resolution - 1), 1.0)
    centres = low + np.arange(count)[:, None] // strides_of(counts) % counts * spacing
    # Neighbours overlap on a continuous axis, and stay apart on a discrete one.
    rbf = RBF(low, high, centres, np.where(smooth, 2 / spacing, 8.0))

    def as_stage(weights: Floats) -> Stage:
        return stage("rbf", **rbf._asdict(), values=weights)

    return Features("rbf", rbf_activations, rbf, count, count, as_stage)


def _ranges(job: Job, settings: Tabular) -> tuple[Floats, Floats]:
    columns = job.problem.observations.columns
    low, high = columns.low.copy(), columns.high.copy()
    smooth = columns.sizes == 0
    for bound, name in ((low, "low"), (high, "high")):
        given = getattr(settings, name)
        if given is not None and len(given) != len(bound):
            raise UserError(f"The setting {name} needs {len(bound)} numbers, one for each axis.")
        bound[smooth] = (bound if given is None else np.array(given))[smooth]
    if settings.low is None and settings.high is None:
        # The same walk for any seed, so that one run can start from another's policy.
        ends = narrowed(low, high, _random_observations(job.problem, 0))
        low, high = np.where(smooth, ends, [low, high])
    if (abs(np.array([low, high])) > UNBOUNDED).any():
        low, high = bounded(low, high, _random_observations(job.problem, job.rng(1)))
    if (low > high).any():
        raise UserError("The setting low must be below high on every axis.")
    return low, np.where(smooth & (low == high), low + 1, high)


def bounded(low: Floats, high: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Where the space has no bound, that of the observations `seen`."""
    margin = np.ptp(seen, axis=0) == 0
    return (
        np.where(abs(low) > UNBOUNDED, seen.min(axis=0) - margin, low),
        np.where(abs(high) > UNBOUNDED, seen.max(axis=0) + margin, high),
    )


def narrowed(low: Floats, high: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Where all that was `seen` would lie in a sliver of a tile, a range around that instead."""
    least, most, spread = seen.min(axis=0), seen.max(axis=0), np.ptp(seen, axis=0)
    ends = np.where(abs(np.array([low, high])) > UNBOUNDED, [least, most], [low, high])
    loose = (spread > 0) & (spread < _SLIVER * (ends[1] - ends[0]))
    loose &= np.ptp(seen[: len(seen) // 4 + 1], axis=0) > spread / 2  # Or else it is on its way.
    return (
        np.where(loose, np.maximum(least - spread / 2, low), low),
        np.where(loose, np.minimum(most + spread / 2, high), high),
    )


def random_walk(problem: Problem, env: Env, rng: np.random.Generator, steps: int) -> Floats:
    """The observations that random actions meet."""
    policy, frame, seen = random_policy(problem), env.frame, []
    for _ in range(steps):
        seen.append(frame.observations.copy())
        env.step(policy.decide(frame.observations, frame.masks, None, rng).actions)
    return np.concatenate(seen)


def _random_observations(problem: Problem, seed: Any, n_envs: int = 4) -> Floats:
    with closing(problem.env(n_envs)) as env:
        rng = np.random.default_rng(seed)
        env.reset(rng.integers(2**63, size=n_envs).astype(np.uint64))
        return random_walk(problem, env, rng, 500)
