"""The statistics that a model's observations were normalised by."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.importing.pickles import Call, array_of, items_of, parsed
from rlapps.importing.sources import existing, reading, require_size
from rlapps.spaces import Floats

NO_CLIP = 1e30
_DEFAULTS = {"clip_obs": 10.0, "epsilon": 1e-8}  # VecNormalize's.
_UNUSED = ("count", "clip_reward", "gamma", "norm_reward")
_MAX_BYTES = 2**28
_KIND = "a saved VecNormalize, or statistics in .npz or .json"


class Normaliser(NamedTuple):
    """clip((observation - mean) * scale). The keys are a Dict's, or else there is only ""."""

    means: dict[str, Floats]
    scales: dict[str, Floats]
    clip: float


NONE = Normaliser({}, {}, NO_CLIP)


def normaliser_of(given: Any) -> Normaliser:
    """From a file, a mapping, a VecNormalize or Gymnasium's NormalizeObservation."""
    if given is False or (isinstance(given, str) and given.lower() == "none"):
        return NONE
    if isinstance(given, str | os.PathLike):
        path = existing(Path(given).expanduser())
        require_size(path.stat().st_size, path, _MAX_BYTES)
        with reading(path, _KIND):
            return _from_numbers(_read(path), str(path))
    if isinstance(given, Mapping):
        return _from_numbers(given, "The normaliser")
    if not getattr(given, "norm_obs", True):
        return NONE
    if not hasattr(given, "obs_rms"):
        raise UserError(
            f"The normaliser is a {type(given).__name__}. Give a VecNormalize, the file that it "
            "saved, or a mapping with mean and var."
        )
    moments = given.obs_rms if isinstance(given.obs_rms, dict) else {"": given.obs_rms}
    values: dict[str, Any] = {key: {"mean": m.mean, "var": m.var} for key, m in moments.items()}
    values |= {"clip_obs": getattr(given, "clip_obs", NO_CLIP), "epsilon": given.epsilon}
    return _from_numbers(values, "The normaliser")


def _read(path: Path) -> Mapping[str, Any]:
    contents = path.read_bytes()
    if contents.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            require_size(sum(each.file_size for each in archive.infolist()), path, _MAX_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    if not contents.startswith(b"\x80"):
        return dict(json.loads(contents))
    state = parsed(contents).state
    if not state["norm_obs"]:
        return {"norm_obs": False}
    moments = state["obs_rms"]
    whole = isinstance(moments, Call) and moments.state
    return {name: array_of(state[name]) for name in _DEFAULTS} | {
        key: {name: array_of(each.state[name]) for name in ("mean", "var")}
        for key, each in ({"": moments} if whole else items_of(moments)).items()
    }


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        elif name not in _UNUSED and not f"{prefix}{name}".startswith("ret_rms"):
            yield f"{prefix}{name}".removeprefix("obs_rms.").lstrip("."), value


def _from_numbers(values: Mapping[str, Any], owner: str) -> Normaliser:
    arrays: dict[str, Floats] = {}
    for name, value in (_DEFAULTS | dict(_dotted(values))).items():
        try:
            arrays[name] = np.array(value, np.float64)
        except (TypeError, ValueError):
            raise UserError(f"{owner} has {shown(name)}, which is not all numbers.") from None
    if not arrays.pop("norm_obs", np.ones(())).all():
        return NONE
    clip, epsilon = arrays.pop("clip_obs"), arrays.pop("epsilon")
    stems = [name.removesuffix("mean") for name in arrays if name.rpartition(".")[2] == "mean"]
    if not stems or set(arrays) != {stem + name for stem in stems for name in ("mean", "var")}:
        raise UserError(
            f"{owner} holds {shown(sorted(arrays))}. It needs mean and var, or KEY.mean and "
            "KEY.var for each key of a Dict, and may have clip_obs and epsilon."
        )
    if clip.ndim or epsilon.ndim or not (clip > 0 and 0 <= epsilon < np.inf):
        raise UserError(f"{owner} needs one clip_obs above 0, and one epsilon of at least 0.")
    means, scales = {}, {}
    for stem in stems:
        mean, variance = arrays[f"{stem}mean"], arrays[f"{stem}var"]
        sound = mean.shape == variance.shape and np.isfinite([mean, variance]).all()
        if not (sound and (variance >= 0).all() and (variance + epsilon > 0).all()):
            raise UserError(
                f"{owner} needs {stem}mean and {stem}var of one shape, with finite numbers and no "
                "variance below 0."
            )
        means[stem[:-1]], scales[stem[:-1]] = mean, 1 / np.sqrt(variance + epsilon)
    return Normaliser(means, scales, min(float(clip), NO_CLIP))
