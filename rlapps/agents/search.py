"""Black-box search, for tuning a controller's few parameters on paired episodes.

It is an evolution strategy with mirrored sampling. `search` runs one to its end. A learner, which
must stop and resume anywhere, draws each `generation` itself and steps along its gradient.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rlapps.spaces import Floats

# From members, one in each row, to how good each is. With the generator it draws the episodes,
# which both members of a pair should meet. The second half of the rows mirrors the first.
Fitness = Callable[[Floats, np.random.Generator], Floats]


class Generation(NamedTuple):
    """The `fitness` of the mean plus each of the `changes`, and then of the mean minus each."""

    changes: Floats
    fitness: Floats

    @property
    def gains(self) -> Floats:
        result: Floats = np.subtract(*np.split(self.fitness, 2))
        return result

    def direction(self, largest_gain: float = np.inf) -> Floats:
        """Uphill, and about as long as one change, whatever the unit of fitness (Mania, Guy and
        Recht, 2018). With `largest_gain`, one disaster does not decide all.
        """
        gains = self.gains.clip(-largest_gain, largest_gain)
        result: Floats = gains @ self.changes / (np.linalg.norm(gains) or 1)
        return result


def generation(
    fitness: Fitness, mean: Floats, sigmas: Floats | float, pairs: int, rng: np.random.Generator
) -> Generation:
    """Try so many `pairs` of opposite changes to `mean`, with the deviations `sigmas`."""
    changes = sigmas * rng.standard_normal((pairs, *mean.shape))
    return Generation(changes, fitness(mean + np.concatenate([changes, -changes]), rng))


def search(
    fitness: Fitness,
    start: ArrayLike,
    sigmas: ArrayLike,
    *,
    pairs: int,
    generations: int,
    seed: int = 0,
    adaptation: float = 0.15,
) -> Floats:
    """The parameters of highest fitness, from `start`, with first changes of about `sigmas`.

    The mean moves to the best quarter of each generation, weighted by rank, and the variances
    follow theirs at the rate `adaptation`. The result averages the last quarter of the means.
    A `start` with several rows makes as many searches at once, with a fitness for each.
    """
    mean, rng = np.array(start, float), np.random.default_rng(seed)
    spread, means, elites = np.broadcast_to(sigmas, mean.shape), [], max(pairs // 2, 1)
    weights = np.log(elites + 0.5) - np.log(np.arange(1, elites + 1))
    weights /= weights.sum()
    for _ in range(generations):
        changes, scores = generation(fitness, mean, spread, pairs, rng)
        ranked = np.argsort(-scores, axis=0)[:elites, ..., None]
        best = np.take_along_axis(np.concatenate([changes, -changes]), ranked, 0)
        variances = np.tensordot(weights, best**2, 1)
        spread = np.sqrt((1 - adaptation) * spread**2 + adaptation * variances)
        means.append(mean := mean + np.tensordot(weights, best, 1))
    result: Floats = np.mean(means[-generations // 4 :] or [mean], axis=0)
    return result
