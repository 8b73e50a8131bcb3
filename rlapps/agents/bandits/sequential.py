"""A bandit's rounds on a simulator, compiled: numpy's overhead would dwarf the work of one."""

import math
from typing import NamedTuple

from rlapps.compiled.jit import kernel, vector_kernel
from rlapps.compiled.rng import Rng, normal, uniform
from rlapps.envs.frame import Frame
from rlapps.nn.matmul import axpy
from rlapps.policy.encoding import ABSENT, CATEGORY, CLIP
from rlapps.policy.hybrid import Posterior
from rlapps.spaces import Booleans, Floats, Integers

RULES = ("greedy", "upper-bound", "thompson", "inverse-gap")
_GREEDY, _UPPER_BOUND, _THOMPSON, _INVERSE_GAP = range(4)
WAITING, EARNED, UNENDED = range(3)


class Encoding(NamedTuple):
    sources: Integers
    kinds: Integers
    centres: Floats
    scales: Floats


class Live(NamedTuple):
    fit: Posterior
    context: Encoding
    traits: Encoding
    ids: Floats
    pairs: Integers
    observed: int
    each: int
    rule: int
    strength: float
    epsilon: float
    rng: Rng
    # A row for each round since the last refit: the observation, the choice and the reward. The
    # one after those is under way.
    rounds: Floats
    tallies: Floats
    # Room to work in.
    x: Floats
    z: Floats
    left: Floats  # For each slot, and two more.
    scores: Floats  # The mean, the deviation and the id's place, for each slot.
    lean: Floats


@vector_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@vector_kernel
def _form(matrix: Floats, vector: Floats) -> float:
    """v' M v for a symmetric M, from half of it."""
    total = 0.0
    for i in range(len(matrix)):
        total += vector[i] * (2 * _dot(matrix[i, :i], vector) + matrix[i, i] * vector[i])
    return total


@kernel
def _encode(encoding: Encoding, row: Floats, outputs: Floats) -> None:
    """What `Encode.with_one` gives."""
    outputs[0] = 1
    for j in range(len(encoding.sources)):
        gap, kind = row[encoding.sources[j]] - encoding.centres[j], encoding.kinds[j]
        if kind == CATEGORY:
            outputs[j + 1] = gap == 0
        elif kind == ABSENT or math.isnan(gap):
            outputs[j + 1] = kind == ABSENT and math.isnan(gap)
        else:
            outputs[j + 1] = min(max(gap * encoding.scales[j], -CLIP), CLIP)


@kernel
def _unexplained(live: Live, id: float, candidate: Floats, left: Floats) -> int:
    """The shared products, less what the id's own weights take over. It gives the id's place."""
    place, beyond = 0, len(live.ids)
    while place < beyond:
        middle = (place + beyond) // 2
        place, beyond = (middle + 1, beyond) if live.ids[middle] < id else (place, middle)
    if place < len(live.ids) and live.ids[place] != id:
        place = len(live.ids)
    _encode(live.traits, candidate, live.z)
    x, pull = live.x, live.fit.pull[place]
    for p in range(len(left)):
        left[p] = live.z[live.pairs[0, p]] * x[live.pairs[1, p]]
    for i in range(len(pull)):
        if x[i]:
            axpy(left, -x[i], pull[i])
    return place


@kernel
def predict(live: Live, row: Floats, mask: Booleans) -> int:
    """Put what `HybridLinear` gives in `scores`, and count the choices that are on offer."""
    fit, scores, common, count = live.fit, live.scores, live.left[-1], 0
    _encode(live.context, row, live.x)
    for p in range(len(common)):
        common[p] = 0
    for slot in range(len(scores)):
        candidate = row[live.observed + slot * live.each :]
        id, scores[slot, 0] = candidate[0] if live.each else slot + 1.0, -math.inf
        if id and mask[slot]:
            place = _unexplained(live, id, candidate, live.left[slot])
            scores[slot, 0] = _dot(fit.base[place], live.x) + _dot(live.left[slot], fit.beta)
            scores[slot, 2], count = place, count + 1
            axpy(common, 1.0, live.left[slot])
    for slot in range(len(scores)):
        if (live.rule == _UPPER_BOUND or live.rule == _THOMPSON) and scores[slot, 0] > -math.inf:
            axpy(live.left[slot], -1 / count, common)
            own = _form(fit.own_covariance[int(scores[slot, 2])], live.x)
            variance = own + _form(fit.covariance, live.left[slot])
            scores[slot, 1] = math.sqrt(max(variance, 0.0) * fit.noise)
    return count


@kernel
def draw(live: Live, count: int) -> int:
    """From the distribution that `Explorer` spells out."""
    scores, evenly = live.scores, uniform(live.rng) < live.epsilon
    best, top, ties = 0, -math.inf, 0
    for slot in range(len(scores)):
        if scores[slot, 0] > -math.inf:
            boldness = normal(live.rng) if live.rule == _THOMPSON else 1.0
            value = 0.0 if evenly else scores[slot, 0] + live.strength * boldness * scores[slot, 1]
            ties = 1 if value > top + 1e-12 else ties + (value >= top - 1e-12)
            if value >= top - 1e-12 and uniform(live.rng) * ties < 1:
                best, top = slot, value
    if live.rule == _INVERSE_GAP and not evenly:
        left = uniform(live.rng)
        for slot in range(len(scores)):
            if scores[slot, 0] > -math.inf:
                left -= 1 / (count + live.strength * (top - scores[slot, 0]))
                if left < 0:
                    return slot
    return best


@kernel
def choose(live: Live, frame: Frame) -> None:
    row, noted = frame.observations[0], live.rounds[int(live.tallies[WAITING])]
    slot = draw(live, predict(live, row, frame.masks[0]))
    frame.actions[0, 0], noted[live.observed] = slot, slot + 1
    for i in range(live.observed):
        noted[i] = row[i]
    for i in range(live.each):
        noted[live.observed + i] = row[live.observed + slot * live.each + i]


@kernel
def absorb(live: Live, noted: Floats) -> None:
    """Condition on one round: a Kalman update of beta, and then of the id's own weights."""
    fit, x, lean, left, gain = live.fit, live.x, live.lean, live.left[-2], live.left[-1]
    _encode(live.context, noted, x)
    place = _unexplained(live, noted[live.observed], noted[live.observed :], left)
    own, base = fit.own_covariance[place], fit.base[place]
    for i in range(len(lean)):
        lean[i] = _dot(own[i], x)
    for i in range(len(gain)):
        gain[i] = _dot(fit.covariance[i], left)
    noise, innovation = 1 + _dot(lean, x), noted[-1] - _dot(base, x)
    total = noise + _dot(left, gain)
    axpy(fit.beta, (innovation - _dot(left, fit.beta)) / total, gain)
    for i in range(len(gain)):
        axpy(fit.covariance[i], -gain[i] / total, gain)
    if place < len(live.ids):  # The last entry stands for every id that has none.
        axpy(base, innovation / noise, lean)
        for i in range(len(lean)):
            axpy(fit.pull[place, i], lean[i] / noise, left)
            axpy(own[i], -lean[i] / noise, lean)


@kernel
def act(live: Live, frame: Frame) -> None:
    noted = live.rounds[int(live.tallies[WAITING])]
    noted[-1] = frame.rewards[0]
    absorb(live, noted)
    live.tallies[WAITING] += 1
    live.tallies[EARNED] += frame.rewards[0]
    live.tallies[UNENDED] += not (frame.terminated[0] or frame.truncated[0])
    choose(live, frame)
