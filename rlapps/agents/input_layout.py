"""Which columns of an observation a network reads as an image, as a set, or as plain numbers."""

from typing import NamedTuple

import numpy as np

from rlapps.agents.settings import NetworkSettings
from rlapps.errors import UserError
from rlapps.nn.parts import EntitySet, Image
from rlapps.spaces import (
    Booleans,
    Box,
    Composite,
    Discrete,
    Entities,
    Integers,
    MultiDiscrete,
    Space,
    leaves_of,
)

_FEWEST_ORDERED = 6  # So few values are learned as quickly one by one.
_MOST_ONE_HOT = 10_000  # A whole number with more values is only a quantity.
# Adam moves each weight alike, so copies let a quantity be learned faster than its labels.
_QUANTITY_COPIES = 4


class Piece(NamedTuple):
    """Some columns of each frame. For a list, `picks` and what follows are those of one slot."""

    place: slice
    picks: Integers  # Of the columns in that place. An ordered one comes more than once.
    sizes: Integers  # Those above 0 become one-hot.
    normalised: Booleans
    slots: int = 0
    image: Image | None = None
    is_bytes: bool = False

    @property
    def width(self) -> int:
        return int(np.maximum(self.sizes, 1).sum())

    def part(self, frames: int) -> Image | EntitySet | None:
        return EntitySet(frames, self.slots, self.width) if self.slots else self.image


def image_of(space: Space, frames: int, smallest: int | None = None) -> Image | None:
    """As Stable-Baselines3 does, take the shorter of the first and last axes for the channels.

    Without the `smallest` side that will do, it must be evident that this is an image.
    """
    shape = getattr(space, "shape", ())
    full = (*shape, 1) if len(shape) == 2 else shape
    if len(full) != 3 or not (smallest or len(shape) == 3 or is_bytes(space)):
        return None
    last = full[2] <= full[0]
    (height, width), channels = (full[:2], full[2]) if last else (full[1:], full[0])
    top = float(np.abs([space.columns.low, space.columns.high]).max())
    scale = 1 / (top or 1) if _is_pixels(space) else 1.0
    image = Image(frames, height, width, channels, last, scale)
    return image if min(height, width) >= (smallest or 8) else None


def _is_pixels(space: Space) -> bool:
    """Whether its bounds say how to scale it. An image of measurements must be normalised."""
    low, high = space.columns.low.min(), space.columns.high.max()
    return bool(-255 <= low <= 0 <= high <= 255) or is_bytes(space)


def is_bytes(space: Space) -> bool:
    whole = getattr(space, "dtype", "int64") == "int64" and not isinstance(space, Composite)
    return bool(whole and space.columns.low.min() >= 0 and space.columns.high.max() <= 255)


def _is_quantity(space: Space) -> Booleans:
    """By column: whether it is a whole number, and not a name."""
    if isinstance(space, Composite):
        return np.concatenate([_is_quantity(part) for part in space.parts])
    numbered = isinstance(space, Discrete) and not (space.values or space.labels)
    result: Booleans = space.columns.sizes >= _FEWEST_ORDERED
    return result & (numbered or isinstance(space, MultiDiscrete))


def _numbers(space: Space, place: slice, kept: Integers, normalise: bool, ordered: bool) -> Piece:
    """A whole number may be a label or a quantity, so the network is given both."""
    sizes, quantities = space.columns.sizes[kept], _is_quantity(space)[kept] & ordered
    again = np.tile(kept[quantities], _QUANTITY_COPIES)
    sizes = np.append(np.where(quantities & (sizes > _MOST_ONE_HOT), 0, sizes), 0 * again)
    return Piece(place, np.append(kept, again), sizes, (sizes == 0) & normalise)


def _whole(space: Space, place: slice, normalise: bool, ordered: bool = False) -> Piece:
    if not isinstance(space, Entities):
        return _numbers(space, place, np.arange(len(space.columns.sizes)), normalise, ordered)
    item = _whole(space.item, place, normalise, ordered)
    flagged = np.append(0, item.picks + 1), np.append(0, item.sizes)
    return Piece(place, *flagged, np.append(False, item.normalised), space.capacity)


def _as_image(space: Space, place: slice, image: Image, normalise: bool) -> Piece:
    picks = np.arange(len(space.columns.sizes))
    measured = np.full(len(picks), normalise and not _is_pixels(space))
    return Piece(place, picks, 0 * picks, measured, 0, image, is_bytes(space))


def pieces_of(space: Space, settings: NetworkSettings, network: str) -> list[Piece]:
    """Images of bytes, then other images and lists, and last whatever is left."""
    normalise, pieces = settings.normalize_observations is not False, []
    ordered = normalise and settings.ordered_integers
    images = network != "mlp" and (settings.nested_images or not isinstance(space, Composite))
    left = np.ones(len(space.columns.sizes), bool)
    leaves = leaves_of(space)
    found = [image_of(leaf, settings.frame_stack) if images else None for leaf, _ in leaves]
    if network == "cnn" and images and not any(found):
        found = [image_of(leaf, settings.frame_stack, smallest=5) for leaf, _ in leaves]
    if network == "cnn" and not any(found):
        raise UserError(f"network=cnn needs an image of at least 5 by 5, not {space.describe()}.")
    for (leaf, place), image in zip(leaves, found, strict=True):
        if image:
            pieces.append(_as_image(leaf, place, image, normalise))
        elif isinstance(leaf, Entities):
            pieces.append(_whole(leaf, place, normalise, ordered))
        left[place] = not (image or isinstance(leaf, Entities))
    pieces.sort(key=lambda piece: not piece.is_bytes)
    if left.any() or not pieces:
        kept = np.flatnonzero(left)
        pieces.append(_numbers(space, slice(0, len(left)), kept, normalise, ordered))
    return pieces


def pieces_for_module(space: Space, frames: int, normalise: bool) -> list[Piece]:
    """One for each leaf of the space, in order. Its images are those of Stable-Baselines3."""
    pieces = []
    for leaf, place in leaves_of(space):
        whole = isinstance(leaf, Box) and leaf.dtype == "int64"
        pixels = isinstance(leaf, Box) and len(leaf.shape) == 3 and leaf.high == (255,) and whole
        if pixels and is_bytes(leaf) and (image := image_of(leaf, frames, smallest=1)):
            pieces.append(_as_image(leaf, place, image, False))
        else:
            pieces.append(_whole(leaf, place, normalise))
    return pieces
