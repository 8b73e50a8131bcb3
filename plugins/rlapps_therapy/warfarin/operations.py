"""A warfarin patient's chart, the three bands of dose, and the stages of a policy."""

from typing import NamedTuple

import numpy as np

from rlapps.api import Box, Composite, Discrete, Floats
from rlapps_therapy.dosing import named

LOW_BELOW, HIGH_ABOVE = 21.0, 49.0  # mg a week
LOW, MEDIUM, HIGH = range(3)

# The first of each is the reference in the IWPC's formulas.
RACES = ("white", "asian", "black", "unknown")
VKORC1 = ("G/G", "A/G", "A/A", "unknown")
CYP2C9 = ("*1/*1", "*1/*2", "*1/*3", "*2/*2", "*2/*3", "*3/*3", "unknown")
RANGES = {"age": (10, 110, "years"), "height": (100, 230, "cm"), "weight": (20, 300, "kg")}


class Chart(NamedTuple):
    age: Floats
    height: Floats
    weight: Floats
    race: Floats
    vkorc1: Floats
    cyp2c9: Floats
    enzyme_inducer: Floats
    amiodarone: Floats


OBSERVATIONS = Composite(
    keys=Chart._fields,
    parts=(
        *(
            Box(shape=(1,), low=(low,), high=(high,), names=(name,), units=(unit,))
            for name, (low, high, unit) in RANGES.items()
        ),
        *(Discrete(n=len(values), values=values) for values in (RACES, VKORC1, CYP2C9)),
        Discrete(n=2),
        Discrete(n=2),
    ),
)
ACTIONS = Discrete(
    n=3,
    name="dose",
    values=("low", "medium", "high"),
    labels=("under 21 mg a week", "21 to 49 mg a week", "over 49 mg a week"),
)


def _flags(column: Floats, values: tuple[str, ...]) -> Floats:
    return np.where(column == np.arange(1, len(values)), 1.0, 0.0)


class Terms:
    """Those of the IWPC's formulas, in their order. Age counts in whole decades.

    With `products`, each pair of the main influences follows. The medium band is right in the
    middle of their range, which a straight line cannot say.
    """

    def __init__(self, products: bool) -> None:
        self.products = products

    def __call__(self, rows: Floats) -> Floats:
        now = named(Chart, rows)
        vkorc1, cyp2c9 = _flags(now.vkorc1, VKORC1), _flags(now.cyp2c9, CYP2C9)
        decades = np.floor(np.minimum(now.age, 99.0) / 10)
        terms = [decades, now.height, now.weight, vkorc1, cyp2c9, _flags(now.race, RACES)]
        terms += [now.enzyme_inducer, now.amiodarone]
        if self.products:
            # Variant alleles, of which CYP2C9*3 counts double; and an unknown as about average.
            main = [(decades - 6) / 1.5, (now.weight - 80) / 20]
            main += [vkorc1 @ [[1], [2], [1]] - 1, cyp2c9 @ [[1], [2], [2], [3], [4], [0.4]] - 0.4]
            terms += [a * b for i, a in enumerate(main) for b in main[i:]]
        return np.hstack(terms)


class Limits:
    """The guard: never the high band for a genotype that makes a patient very sensitive.

    That is VKORC1 A/A, or two reduced-function alleles of CYP2C9.
    """

    def __call__(self, bands: Floats, observations: Floats, features: Floats) -> Floats:
        now = named(Chart, observations)
        slow = (now.cyp2c9 >= CYP2C9.index("*2/*2")) & (now.cyp2c9 <= CYP2C9.index("*3/*3"))
        sensitive = slow | (now.vkorc1 == VKORC1.index("A/A"))
        return np.where(sensitive, np.minimum(bands, MEDIUM), bands)
