"""How simulated patients differ."""

from rlapps.api import kernel, normal
from rlapps.api.kernels import Rng

WIDEST = 2.5


@kernel
def usual_normal(rng: Rng) -> float:
    """Standard normal, but within 2.5: a fitted model's far tails hold no real patients."""
    while True:
        value = normal(rng)
        if abs(value) <= WIDEST:
            return value
