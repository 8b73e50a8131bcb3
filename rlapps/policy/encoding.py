"""Raw columns as numbers that a model can use."""

import numpy as np

from rlapps.spaces import Floats, Integers

NUMBER, CATEGORY, ABSENT = range(3)
CLIP = 10.0


class Encode:
    """Output j reads the column `sources[j]`, as `kinds[j]` says.

    A number is centred on `centres[j]` and scaled, and is 0 where absent. A category is 1 where
    the column equals `centres[j]`, so a value that was never seen sets nothing. The third kind is
    1 where a number is absent.
    """

    ARRAYS = ("sources", "kinds", "centres", "scales")

    def __init__(self, sources: Integers, kinds: Integers, centres: Floats, scales: Floats) -> None:
        self.sources, self.kinds, self.centres, self.scales = sources, kinds, centres, scales
        self._numbers, self._absences = (
            np.flatnonzero(kinds == NUMBER),
            np.flatnonzero(kinds == ABSENT),
        )
        self._of_numbers = sources[self._numbers], centres[self._numbers], scales[self._numbers]

    def _filled(self, outputs: Floats, rows: Floats) -> Floats:
        if len(self._numbers) < len(self.sources):
            picked = rows[..., self.sources]
            outputs[...] = picked == self.centres
            if len(self._absences):
                outputs[..., self._absences] = np.isnan(picked[..., self._absences])
        if len(self._numbers):
            sources, centres, scales = self._of_numbers
            scaled = (rows[..., sources] - centres) * scales
            scaled[np.isnan(scaled)] = 0
            outputs[..., self._numbers] = np.minimum(np.maximum(scaled, -CLIP), CLIP)
        return outputs

    def __call__(self, rows: Floats) -> Floats:
        return self._filled(np.empty((*rows.shape[:-1], len(self.sources)), order="F"), rows)

    def with_one(self, rows: Floats) -> Floats:
        """A batch's outputs after a column of ones."""
        outputs = np.empty((len(rows), 1 + len(self.sources)), order="F")
        outputs[:, 0] = 1
        self._filled(outputs[:, 1:], rows)
        return outputs
