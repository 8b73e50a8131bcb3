"""Scoring a policy on a known model, with no sampling error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rlapps.compiled.jit import array_kernel, compiled
from rlapps.envs.model import Model
from rlapps.envs.pairs import Pairs
from rlapps.envs.spec import EnvSpec
from rlapps.policy.heads import Chooser
from rlapps.policy.linear import SparseTable
from rlapps.policy.operations import Constant
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats, Integers

_ROWS_AT_ONCE, _SCORES_AT_ONCE = 4096, 2**20
_MOST_LINKS = 5_000_000  # Between the nodes of a chain that has more than the model's states.
_NEGLIGIBLE = 1e-18


class Chain(NamedTuple):
    """The Markov chain that a policy makes of a model.

    Its first nodes are the model's states, as an episode would start in them. Any others are states
    with another observation, or another memory of the policy.
    """

    transitions: "csr_array[np.float64]"
    rewards: Floats
    likeliest: Integers  # The action, by node.
    start: Floats


def chain_of(problem: EnvSpec, policy: Policy) -> Chain | None:
    """None if the problem has no model, or the chain would have too many nodes."""
    if (model := problem.model) is None:
        return None
    if model.emissions is None and not policy.slots:
        return _over_states(model, policy)
    if problem.measures or policy.finishing or policy.manifest.choices:
        return None
    if not all(getattr(policy.operations[index], "few_states", False) for index in policy.slots):
        return None
    return _over_situations(model, policy)


def _probs(policy: Policy, rows: Floats, scores: Floats, masks: Booleans) -> Floats:
    assert isinstance(policy.head, Chooser)
    legal = policy.legal(rows, masks)
    return policy.head.distribution(scores, legal, policy.manifest.samples(None))


def _pair_scores(pairs: Pairs, policy: Policy) -> Floats | None:
    """Its score for each pair, if it can tell them without scoring every action in every state."""
    own, (first, *later) = policy.stored_mask, policy.operations
    if later or not (isinstance(own, Pairs) and own.same(pairs)):
        return None
    if isinstance(first, SparseTable) and first.pairs.same(pairs):
        return first.values
    return first.values[pairs.actions] if isinstance(first, Constant) else None


def _pair_probs(pairs: Pairs, policy: Policy) -> Floats:
    probs, count = np.empty(len(pairs.actions)), pairs.shape[0]
    if (scores := _pair_scores(pairs, policy)) is not None:
        assert isinstance(policy.head, Chooser)
        degrees = np.diff(pairs.offsets)
        for degree in np.unique(degrees):
            block = pairs.offsets[:-1][degrees == degree, None] + np.arange(degree)
            probs[block] = policy.head.distribution(
                scores[block], None, policy.manifest.samples(None)
            )
        return probs
    step = min(_ROWS_AT_ONCE, 1 + _SCORES_AT_ONCE // pairs.action_count)
    for first in range(0, count, step):
        states = np.arange(first, min(first + step, count))
        rows, legal = states[:, None].astype(float), pairs[states]
        table = _probs(policy, rows, policy.scores(rows)[0], legal)
        probs[pairs.offsets[first] : pairs.offsets[states[-1] + 1]] = table[legal]
    return probs


def _over_states(model: Model, policy: Policy) -> Chain:
    pairs = model.pairs
    probs = _pair_probs(pairs, policy)
    taken = np.flatnonzero(probs).astype(np.int32)
    shape = len(model.start), len(probs)
    choice = csr_array((probs[taken], (pairs.states[taken], taken)), shape)
    likeliest = pairs.actions[pairs.best(probs)].astype(np.int64)
    rewards = np.asarray(choice @ model.expected_rewards)
    return Chain(choice @ model.transitions, rewards, likeliest, model.start)


def _over_situations(model: Model, policy: Policy) -> Chain | None:
    """A node is a row of a state, its observation and the policy's memory. Breadth first."""
    count, emissions = len(model.start), model.emissions
    numbers = model.pairs.table(np.arange(len(model.pairs.actions)))
    signals = 1 if emissions is None else emissions.shape[-1]
    seen = np.arange(count) if emissions is None else np.full(count, signals)
    fresh = np.column_stack([np.arange(count), seen, np.tile(policy.first_state, (count, 1))])
    places, outcomes = {row.tobytes(): i for i, row in enumerate(fresh)}, np.diff(model.offsets)
    layers, room = [], _MOST_LINKS
    while len(fresh):
        states, rows, known = fresh[:, 0].astype(np.int64), fresh[:, 1:2], len(places)
        scores, memories = policy.scores(rows, fresh[:, 2:])
        assert memories is not None
        probs = _probs(policy, rows, scores, model.mask[states])
        nodes, moves = np.nonzero(probs)
        pairs, memories = numbers[states[nodes], moves], memories[nodes]
        if (room := room - signals * int(outcomes[pairs].sum())) < 0:
            return None
        policy.remember(memories, moves[:, None].astype(np.float64))
        step = model.transitions[pairs].tocoo()
        live = step.data > 0
        taken, reached, weights = step.row[live], step.col[live], step.data[live]
        seen = reached
        if emissions is not None:
            outcome, seen = np.nonzero(likely := emissions[moves[taken], reached])
            taken, reached = taken[outcome], reached[outcome]
            weights = weights[outcome] * likely[outcome, seen]
        arrivals = np.column_stack([reached, seen, memories[taken]])
        distinct, which = np.unique(arrivals, axis=0, return_inverse=True)
        targets = np.array([places.setdefault(row.tobytes(), len(places)) for row in distinct], int)
        sources = known - len(fresh) + nodes[taken]
        weights = weights * probs[nodes, moves][taken]
        layers.append((states, probs, sources, targets[which.ravel()], weights))
        fresh = distinct[targets >= known]
    states, probs, sources, targets, weights = map(np.concatenate, zip(*layers, strict=True))
    return Chain(
        csr_array((weights, (sources, targets)), (len(places), len(places))),
        (probs * model.expected_rewards[numbers[states]]).sum(axis=1),
        probs.argmax(axis=1),
        np.pad(model.start, (0, len(places) - count)),
    )


@array_kernel
def _propagate(
    offsets: NDArray[np.int64],
    successors: NDArray[np.int32],
    probs: Floats,
    rewards: Floats,
    start: Floats,
    discount: float,
    max_steps: int,
) -> tuple[float, float, float]:
    """Push the distribution over states forward, touching only those that hold some of it."""
    mass, next_mass = start.copy(), np.zeros(len(start))
    held, next_held = np.empty(len(start), np.int64), np.empty(len(start), np.int64)
    count = int(np.count_nonzero(start))
    held[:count] = np.nonzero(start)[0]
    earned, length, alive, weight = 0.0, 0.0, 1.0, 1.0
    for step in range(max_steps):
        gain, next_alive, next_count = 0.0, 0.0, 0
        for state in held[:count]:
            gain += mass[state] * rewards[state]
            for entry in range(offsets[state], offsets[state + 1]):
                moved, successor = mass[state] * probs[entry], successors[entry]
                if moved > _NEGLIGIBLE:
                    if next_mass[successor] == 0:
                        next_held[next_count], next_count = successor, next_count + 1
                    next_mass[successor] += moved
                    next_alive += moved
        earned, length = earned + weight * gain, length + alive
        survival, drift = next_alive / alive, 0.0
        for state in held[:count]:
            drift += abs(next_mass[state] - survival * mass[state])
            mass[state] = 0.0
        if drift <= 1e-13 * alive and (next_count == count or next_count == 0):
            # The distribution only shrinks from here on, so the rest is a geometric series.
            for _ in range(step + 1, max_steps):
                weight, gain, alive = weight * discount, gain * survival, alive * survival
                earned, length = earned + weight * gain, length + alive
                if alive < _NEGLIGIBLE:
                    break
            return earned, length, alive * survival
        mass, next_mass, held, next_held = next_mass, mass, next_held, held
        count, alive, weight = next_count, next_alive, weight * discount
    return earned, length, alive


def expectations(problem: EnvSpec, chain: Chain) -> tuple[float, float, float]:
    """The expected return and length of an episode, and its probability of being truncated."""
    matrix, rewards, _, start = chain
    arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, rewards
    earned, length, alive = compiled(_propagate)(
        *arrays, start, problem.discount, problem.max_steps
    )
    return earned, length, min(round(alive, 12), 1.0)


def state_values(problem: EnvSpec, chain: Chain) -> Floats:
    """The expected return from every node, to the precision of a picture."""
    values = change = chain.rewards
    for _ in range(problem.max_steps - 1):
        change = problem.discount * np.asarray(chain.transitions @ change)
        values = values + change
        if abs(change).max() <= 1e-4 * abs(values).max():
            break
    return values
