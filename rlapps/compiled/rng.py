"""Random numbers for kernels. A generator is one uint64 in an array, so it checkpoints as is."""

import math

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import kernel

Rng = NDArray[np.uint64]


def seeds(count: int, *entropy: int) -> NDArray[np.uint64]:
    """`count` unrelated seeds. Asking for more keeps the first ones."""
    return np.random.SeedSequence(entropy).generate_state(count, np.uint64).astype(np.uint64)


@kernel
def scramble(value: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def uniform(rng: Rng) -> float:
    """Uniform on [0, 1)."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    return float(np.int64(scramble(rng[0]) >> np.uint64(11))) * 2.0**-53


@kernel
def integer(rng: Rng, count: int) -> int:
    """Uniform on 0 to count - 1."""
    return int(uniform(rng) * count)


@kernel
def normal(rng: Rng) -> float:
    """Standard normal, by the Box-Muller transform."""
    return math.sqrt(-2.0 * math.log(1.0 - uniform(rng))) * math.cos(2.0 * math.pi * uniform(rng))
