"""What lets members with the same weights take different roles."""

import numpy as np

from rlapps.spaces import Floats
from rlapps.spaces.columns import checked_width


class MemberCode:
    """Appends `count` columns, of which the one at `place` is 1."""

    def __init__(self, place: int, count: int) -> None:
        self.values = (np.arange(checked_width(count)) == place).astype(np.float64)

    def __call__(self, rows: Floats) -> Floats:
        code = np.broadcast_to(self.values, (*rows.shape[:-1], len(self.values)))
        return np.concatenate([rows, code], axis=-1)
