"""The spaces that a Stable-Baselines3 model was trained on, matched with the task's."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlapps.errors import UserError, shown
from rlapps.importing.feeds import SAME_TASK, Input, Layout, Leaf, Shape
from rlapps.importing.outputs import action_leaf, starts_of
from rlapps.spaces import Floats, Space

_KINDS = "Box|Discrete|MultiDiscrete|MultiBinary"


class Part(NamedTuple):
    """A space, as far as a zip tells. A bound is flat, or one for all, or NaN where unknown."""

    kind: str
    shape: Shape
    low: Floats
    high: Floats
    dtype: str = "int64"

    @property
    def is_one_hot(self) -> bool:
        return self.kind in ("Discrete", "MultiDiscrete")

    @property
    def is_image(self) -> bool:
        pixels = self.dtype == "uint8" and (self.low == 0).all() and (self.high == 255).all()
        return bool(pixels and len(self.shape) == 3)

    def __str__(self) -> str:
        if self.is_one_hot:
            sizes = (self.high - self.low + 1).astype(int).tolist()
            return f"{self.kind}({shown(sizes if self.shape else sizes[0])})"
        return f"a {self.kind} of shape {self.shape}"


def _choices(kind: str, shape: Shape, sizes: Any, start: Any) -> Part:
    low = np.ravel(start).astype(float)
    return Part(kind, shape, low, low + np.ravel(sizes) - 1)


def parts_of(space: Any) -> dict[str, Part]:
    match space:
        case spaces.Dict():
            return {key: parts_of(part)[""] for key, part in space.items()}
        case spaces.Box():
            bounds = (bound.ravel().astype(float) for bound in (space.low, space.high))
            return {"": Part("Box", space.shape, next(bounds), next(bounds), str(space.dtype))}
        case spaces.Discrete():
            return {"": _choices("Discrete", (), space.n, space.start)}
        case spaces.MultiDiscrete():
            return {"": _choices("MultiDiscrete", space.shape, space.nvec, space.start)}
        case spaces.MultiBinary():
            return {"": _choices("MultiBinary", space.shape, 2, 0)}
    raise UserError(f"The model has the space {shown(space)}, which cannot be imported.")


def _printed(text: Any) -> Floats:
    """The numbers of an array as numpy prints it, which leaves out the middle of a long one."""
    words = re.findall(r"[^\s\[\](),]+", str(text).replace("True", "1").replace("False", "0"))
    numbers = np.array([word for word in words if word != "..."], float)
    if "..." in words:
        return numbers[:1] if (numbers == numbers[0]).all() else np.full(1, np.nan)
    return numbers


def _shape(text: Any) -> Shape:
    return tuple(_printed(text).astype(int).tolist())


def _from_repr(kind: str, text: str) -> Part:
    if kind == "Box":
        found = re.match(r"([^,]+), ([^,]+), (\([\d, ]*\)), (\w+)", text)
        assert found, "a Box is not described"
        return Part(kind, _shape(found[3]), _printed(found[1]), _printed(found[2]), found[4])
    sizes, _, start = text.partition(")")[0].partition("dtype=")[0].partition("start=")
    if kind == "MultiBinary":
        return _choices(kind, _shape(sizes), 2, 0)
    shape = () if kind == "Discrete" else _printed(sizes).shape
    return _choices(kind, shape, _printed(sizes), _printed(start or 0))


def parts_in(fields: Mapping[str, Any]) -> dict[str, Part]:
    """From the readable fields that a zip has beside a space's pickle."""
    kind = fields[":type:"].rpartition(".")[2].rstrip("'>")
    if kind == "Dict":
        pieces = re.split(rf"""['"]([^'"]{{0,200}})['"][:,] ({_KINDS})\(""", fields["spaces"])
        described = zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
        return {key: _from_repr(name, text) for key, name, text in described}
    shape = _shape(fields.get("_shape", fields.get("shape")))
    if kind == "Box":
        bounds = _printed(fields["low"]), _printed(fields["high"])
        return {"": Part(kind, shape, *bounds, fields["dtype"])}
    sizes = 2 if kind == "MultiBinary" else _printed(fields.get("nvec", fields.get("n")))
    return {"": _choices(kind, shape, sizes, _printed(fields.get("start", 0)))}


def _require_kind(part: Part, leaf: Leaf, what: str) -> None:
    """Of one that is discrete on either side, everything; and of a Box, only that it is one."""
    if part.is_one_hot and (part.low.any() or starts_of(leaf.space).any()):
        raise UserError(
            f"Stable-Baselines3 counts choices from 0, and the {what} does not. Wrap the task so "
            "that it does."
        )
    fits = not part.is_one_hot
    if leaf.is_discrete:
        same = part.shape == leaf.shape and np.size(part.high) in (1, math.prod(leaf.shape))
        fits = same and bool((part.high + 1 == leaf.space.columns.sizes).all())
        fits &= part.is_one_hot or leaf.is_binary
    elif part.kind != "Box":
        fits = False
    if not fits:
        raise _mismatch(part, leaf, what)


def _mismatch(part: Part, leaf: Leaf, what: str, advice: str = SAME_TASK) -> UserError:
    return UserError(
        f"The model's {what} is {part}, and the task's is {leaf.space.describe()}. {advice}"
    )


def _require_range(part: Part, leaf: Leaf, what: str, frames: int = 1) -> None:
    """A stack or a transposed image has the same bounds in another order."""
    columns, moved = leaf.space.columns, part.shape != leaf.shape
    for side, theirs, ours in (
        ("lower", part.low, columns.low),
        ("upper", part.high, columns.high),
    ):
        ours = np.tile(ours, frames)
        theirs, ours = (np.sort(each) if moved else each for each in (theirs, ours))
        theirs = np.broadcast_to(theirs, ours.shape)
        close = np.isclose(theirs.clip(-1e30, 1e30), ours.clip(-1e30, 1e30), 1e-5, 1e-7)
        for i in np.flatnonzero(~close & ~np.isnan(theirs)):
            raise UserError(
                f"The model's {what} has the {side} bound {theirs[i]:g} where the task's has "
                f"{ours[i]:g}. {SAME_TASK}"
            )


def require_actions(parts: Mapping[str, Part], actions: Space) -> None:
    part, leaf = parts[""], action_leaf(actions)
    _require_kind(part, leaf, "action")
    if part.shape != leaf.shape:
        raise _mismatch(part, leaf, "action")
    _require_range(part, leaf, "action")


def inputs_for(parts: Mapping[str, Part], layout: Layout, scales_images: bool) -> dict[str, Input]:
    """The tensors that a features extractor takes."""
    if set(parts) != set(layout.leaves):
        theirs, ours = (
            "one array" if "" in keys else f"a Dict of {shown(sorted(keys))}"
            for keys in (parts, layout.leaves)
        )
        raise UserError(
            f"The model's observation is {theirs}, and the task's is {ours}. {SAME_TASK}"
        )
    inputs = {}
    for key, part in parts.items():
        leaf, what = layout.leaves[key], f"observation {key}".strip()
        _require_kind(part, leaf, what)
        if part.is_one_hot:
            inputs[key] = Input(layout.spread(key))
            continue
        if (columns := layout.shaped(layout.values(key), part.shape)) is None:
            raise _mismatch(part, leaf, what, layout.advice(layout.values(key), part.shape))
        if not (key in layout.normaliser.means and len(part.shape) == 3):  # It gives new bounds.
            _require_range(part, leaf, what, layout.frames)
        inputs[key] = Input(columns, 1 / 255 if scales_images and part.is_image else 1.0)
    return inputs
