"""Participants' histories, whatever they were read from."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Floats
from rlapps.api.records import Records, hashes

NO_TREATMENT = "none"


def is_treatment(name: str) -> bool:
    """Whether a variable is an earlier treatment, as a Trial's history names them."""
    return bool(re.fullmatch(r"treatment_\d+", name))


class Measured(NamedTuple):
    stage: int  # It is known before this stage's treatment. Stages count from 1.
    values: NDArray[Any]  # Numbers with NaN for a missing one, or texts with "".

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    @property
    def known(self) -> Booleans:
        result: Booleans = self.values != "" if self.is_text else ~np.isnan(self.values)
        return result


@dataclass(frozen=True, eq=False)
class Trial:
    ids: NDArray[np.str_]  # All empty if the file has none.
    covariates: Mapping[str, Measured]
    treatments: NDArray[np.str_]  # By stage and participant; "" for one who was not there.
    outcomes: Floats  # NaN for one who dropped out.
    propensities: Floats  # Of each treatment that was given; NaN where it is not recorded.

    @property
    def history(self) -> dict[str, Measured]:
        """The covariates and the earlier treatments, in the order that they become known."""
        given = {
            f"treatment_{t}": Measured(t + 1, row) for t, row in enumerate(self.treatments[:-1], 1)
        }
        return dict(sorted({**given, **self.covariates}.items(), key=lambda item: item[1].stage))

    def keys(self, names: Collection[str]) -> list[object]:
        """To draw lots by: what is known at entry, which a later or wider copy will still hold.

        With no ids it takes the whole record, and equal ones are numbered, so order is no matter.
        """
        if (self.ids == "").all():
            named = [m.values for n, m in sorted(self.covariates.items()) if n in names]
            whole = (*self.treatments, abs(self.outcomes), *named)  # Either way may be better.
            records = map(repr, zip(*(column.tolist() for column in whole), strict=True))
            numbers: dict[str, count[int]] = defaultdict(count)
            return [(record, next(numbers[record])) for record in records]
        first = [
            m.values for n, m in sorted(self.covariates.items()) if m.stage == 1 and n in names
        ]
        columns = (self.ids, self.treatments[0], *first)
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def records(self, names: Collection[str]) -> Records:
        """All that follows the first treatment counts as the outcome: it may yet grow."""
        used = [m for n, m in sorted(self.covariates.items()) if n in names]
        first, later = ([m.values for m in used if (m.stage > 1) == late] for late in (False, True))
        course = hashes(abs(self.outcomes), *self.treatments, *later) >> np.uint64(11)
        return Records(
            hashes(np.zeros(len(self.ids)), *first),
            hashes(self.treatments[0]),
            course.astype(np.float64),
            ids=None if (self.ids == "").all() else hashes(self.ids),
        )
