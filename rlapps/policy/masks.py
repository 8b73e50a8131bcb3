"""Which actions are legal: by what a policy knows from its observation, and by a request's mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.envs.pairs import Pairs
from rlapps.errors import UserError, shown
from rlapps.policy.heads import Chooser, Mixer, Scaler
from rlapps.policy.manifest import Manifest
from rlapps.spaces import Booleans, Discrete, Floats, Space, example_row, mask_columns, numbers
from rlapps.spaces.schemas import RequestField, array_schema


def _stored(tensors: Mapping[str, NDArray[Any]], space: Space, width: int) -> Booleans | Pairs:
    mask: Booleans | Pairs
    if "mask" in tensors:
        mask = tensors["mask"]
        sound = mask.dtype == np.bool_ and bool(mask.any(axis=1).all())
    else:
        mask, sound = Pairs(tensors["mask.offsets"], tensors["mask.actions"], width).checked(), True
    if not (sound and isinstance(space, Discrete) and mask.shape == (space.n, width)):
        raise ValueError("its stored mask does not fit its spaces")
    return mask


class Masking:
    def __init__(
        self,
        manifest: Manifest,
        tensors: Mapping[str, NDArray[Any]],
        head: Chooser | Scaler | Mixer,
    ) -> None:
        space, kind = manifest.observations, manifest.mask
        self.head, self.required = head, kind == "required"
        self.stored = _stored(tensors, space, head.width) if kind == "stored" else None
        self.columns = mask_columns(space) if kind == "observed" else None
        if kind == "observed" and len(example_row(space)[self.columns or slice(0)]) != head.width:
            raise ValueError("its observations hold no mask that fits its actions")

    def request_fields(self) -> dict[str, RequestField]:
        if self.head.no_mask:
            return {}
        schema = array_schema({"enum": [True, False, 1, 0]}, self.head.width)
        example = [True] * self.head.width if self.required else None
        return {"mask": RequestField(schema, self.required, example)}

    def own(self, rows: Floats) -> Booleans | None:
        """What follows from the observation, for one row or for a batch."""
        mask: Booleans | None = None
        if self.columns:
            mask = rows[..., self.columns] != 0
        elif self.stored is not None:
            mask = self.stored[rows[..., 0].astype(np.int64)]
        return mask

    def checked(self, row: Floats, mask: Any) -> Booleans | None:
        """A request's mask, narrowed by the policy's own."""
        own, head = self.own(row), self.head
        if own is not None and self.columns and not all(own[part].any() for part in head.segments):
            raise UserError("observation.action_mask allows no action.")
        if mask is None:
            if self.required:
                raise UserError(
                    f"mask is missing: this policy needs {head.width} true/false values."
                )
            return own
        if head.no_mask:
            raise UserError(f"mask does not apply: {head.no_mask}.")
        if isinstance(mask, tuple) and len(mask) == len(head.segments):
            mask = np.hstack(mask)  # Gymnasium's form: a mask for each element of the action.
        given = numbers(mask, (head.width,), "mask", flags=True)
        if (given.astype(bool) != given).any():
            raise UserError(
                f"mask is {shown(mask)}, but must hold only true and false, or 1 and 0."
            )
        legal: Booleans = given.astype(bool) if own is None else given.astype(bool) & own
        if not all(legal[part].any() for part in head.segments):
            beside = " that the policy's own mask allows" if given.any() and own is not None else ""
            raise UserError(f"mask allows no action{beside}.")
        return legal

    def legal(self, rows: Floats, masks: Booleans | None) -> Booleans | None:
        """A problem's masks, narrowed by the policy's own."""
        if (legal := self.own(rows)) is None:
            return masks
        if masks is None:  # An episode's last observation may allow nothing.
            legal = legal | ~legal.any(axis=1, keepdims=True)
        elif not (legal := legal & masks).any(axis=1).all():
            raise UserError("The task and the policy's own mask have no legal action in common.")
        return legal
