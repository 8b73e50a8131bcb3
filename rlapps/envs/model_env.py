"""Simulating a Model, so that any problem with a known table runs compiled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import array_kernel, compiled, kernel
from rlapps.compiled.rng import Rng, uniform
from rlapps.envs.compiled_env import Dynamics
from rlapps.envs.model import Model
from rlapps.spaces import Booleans, Floats, Integers

# What one draw needs lies together, because on a large model each further place is a cache miss.
_COLUMN = np.dtype([("threshold", "f8"), ("alias", "i4")], align=True)
_OUTCOME = np.dtype(
    [*_COLUMN.descr[:2], ("successor", "i4"), ("reward", "f8"), ("ends", "?")], align=True
)


class AliasTable(NamedTuple):
    """Many discrete distributions, each drawn from in constant time (Walker's alias method)."""

    offsets: Integers
    columns: NDArray[np.void]


@array_kernel
def _thresholds_and_aliases(
    offsets: Integers, probabilities: Floats
) -> tuple[Floats, NDArray[np.int32]]:
    """Vose's construction (1991): each short column is topped up from one tall column."""
    thresholds = np.ones(len(probabilities))
    aliases = np.arange(len(probabilities)).astype(np.int32)
    widest = np.diff(offsets).max()
    heights, short, tall = np.empty(widest), np.empty(widest, np.int64), np.empty(widest, np.int64)
    for row in range(len(offsets) - 1):
        first, count = offsets[row], offsets[row + 1] - offsets[row]
        shorts = talls = 0
        for i in range(count):
            heights[i] = probabilities[first + i] * count
            if heights[i] < 1.0:
                short[shorts], shorts = i, shorts + 1
            else:
                tall[talls], talls = i, talls + 1
        while shorts and talls:
            low, high = short[shorts - 1], tall[talls - 1]
            thresholds[first + low], aliases[first + low] = heights[low], first + high
            heights[high] -= 1.0 - heights[low]
            if heights[high] < 1.0:
                short[shorts - 1], talls = high, talls - 1
            else:
                shorts -= 1
    return thresholds, aliases


def _alias_table(offsets: Integers, probabilities: Floats, **outcomes: NDArray[Any]) -> AliasTable:
    columns = np.zeros(len(probabilities), _OUTCOME if outcomes else _COLUMN)
    columns["threshold"], columns["alias"] = compiled(_thresholds_and_aliases)(
        offsets, probabilities
    )
    for name, values in outcomes.items():
        columns[name] = values
    return AliasTable(offsets, columns)


def _dense_alias_table(rows: Floats) -> AliasTable:
    return _alias_table(np.arange(0, rows.size + 1, rows.shape[-1]), rows.flatten())


@kernel
def _draw(table: AliasTable, row: int, rng: Rng) -> int:
    first = table.offsets[row]
    count = table.offsets[row + 1] - first
    if count == 1:
        return int(first)
    position = uniform(rng) * count
    column = first + int(position)
    kept = position - int(position) < table.columns[column].threshold
    return int(column if kept else table.columns[column].alias)


class Tables(NamedTuple):
    starts: AliasTable
    outcomes: AliasTable
    first_pair: Integers  # By state.
    actions: NDArray[np.int32]  # By pair.
    emissions: AliasTable
    signals: int  # How many observations a hidden state can emit; 0 if the state is visible.


@kernel
def _enter(tables: Tables, here: int, state: Floats, mask: Booleans) -> None:
    state[0] = here
    first, end = tables.first_pair[here], tables.first_pair[here + 1]
    every = end - first == len(mask)
    for action in range(len(mask)):
        mask[action] = every
    if not every:
        for pair in range(first, end):
            mask[tables.actions[pair]] = True


@kernel
def _pair(tables: Tables, here: int, move: int) -> int:
    first, last = tables.first_pair[here], tables.first_pair[here + 1] - 1
    if 0 <= move <= last - first and tables.actions[first + move] == move:
        return int(first + move)
    while first < last:
        middle = (first + last) // 2
        first, last = (middle + 1, last) if tables.actions[middle] < move else (first, middle)
    if tables.actions[first] != move:
        raise ValueError("An agent took an action that the mask forbids.")
    return int(first)


@kernel
def _reset(tables: Tables, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    here = _draw(tables.starts, 0, rng)
    _enter(tables, here, state, mask)
    # A hidden state emits nothing before the first action: that is the last observation.
    observation[0] = tables.signals if tables.signals else here


@kernel
def _step(
    tables: Tables, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    states, move = len(tables.first_pair) - 1, int(action[0])
    pair = _pair(tables, int(state[0]), move)
    outcome = tables.outcomes.columns[_draw(tables.outcomes, pair, rng)]
    there = outcome.successor
    _enter(tables, there, state, mask)
    observation[0] = there
    if tables.signals:
        observation[0] = _draw(tables.emissions, move * states + there, rng) % tables.signals
    return outcome.reward, outcome.ends


def dynamics_of(model: Model) -> Dynamics:
    emissions = np.ones((1, 1)) if model.emissions is None else model.emissions
    signals = 0 if model.emissions is None else emissions.shape[-1]
    tables = Tables(
        _dense_alias_table(model.start),
        _alias_table(
            model.offsets,
            model.probabilities,
            successor=model.successors,
            reward=model.rewards,
            ends=model.ends,
        ),
        model.pairs.offsets,
        model.pairs.actions,
        _dense_alias_table(emissions),
        signals,
    )
    return Dynamics(_reset, _step, tables, state_size=1)
