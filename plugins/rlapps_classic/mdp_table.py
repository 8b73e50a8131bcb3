"""A user's MDP, from a table with a row for each outcome."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from rlapps.api import (
    Booleans,
    Column,
    Discrete,
    Floats,
    Integers,
    Model,
    Problem,
    Settings,
    UserError,
    model_problem,
    read_table,
)
from rlapps.api.errors import shown, unknown
from rlapps.api.tables import Table, Texts, is_integer, name_key
from rlapps.api.tasks import horizon

_ENDING_HEADINGS = ("terminal", "done", "terminated", "ends", "end", "final", "absorbing")
_COLUMNS = (
    Column("state", also=("s", "from", "from state", "current state", "source")),
    Column("action", also=("a", "decision")),
    Column(
        "next state",
        also=("s'", "state'", "s2", "next s", "next", "to", "to state", "new state", "successor"),
    ),
    Column("probability", "number", also=("p", "prob", "chance", "transition probability")),
    Column("reward", "number", also=("r", "payoff", "rewards")),
    Column(
        "terminal",
        "flag",
        also=(*_ENDING_HEADINGS, *(f"is {word}" for word in _ENDING_HEADINGS)),
        required=False,
    ),
)
_ENDINGS = ("end", "terminal", "done", "exit", "goal")
_ROUNDING = 1.001e-3  # Three times 0.333 is meant as 1.
_LARGEST = 1e99
_UNDISCOUNTED_MAX_STEPS = 10_000


def _as_names(value: object) -> object:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [name.strip() for name in str(value).split(",")]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class Options(Settings):
    discount: float = Field(0.99, ge=0, le=1, description="Of the score")
    start: Names = Field((), description="States to start in, or all; by default the first row's")
    terminal: Names = Field((), description="States that end an episode")
    max_steps: int | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="Time limit; by default as long as rewards still count",
    )


class _Numbering:
    """Numbers for the names in some columns: in numeric order, or else as they first appear."""

    def __init__(self, role: str, *columns: Texts) -> None:
        spellings: dict[str, str] = {}
        keys = [[name_key(name) for name in column.values] for column in columns]
        for column, its_keys in zip(columns, keys, strict=True):
            for key, name in zip(its_keys, column.values, strict=True):
                if key:
                    spellings.setdefault(key, name)
        if all(map(is_integer, spellings)):
            numbers = sorted(map(int, spellings))
            self.names = [str(number) for number in numbers]
            self.space = Discrete(n=len(numbers), name=role, start=numbers[0])
            if numbers[-1] - numbers[0] >= len(numbers):
                self.space = Discrete(n=len(numbers), name=role, values=tuple(numbers))
            self.positions = {name: position for position, name in enumerate(self.names)}
        else:
            self.names = list(spellings.values())
            self.space = Discrete(n=len(self.names), name=role, values=tuple(self.names))
            self.positions = {key: position for position, key in enumerate(spellings)}
        self.columns = [
            np.array([self.positions.get(key, -1) for key in its_keys], np.int32)[column.codes]
            for column, its_keys in zip(columns, keys, strict=True)
        ]

    def find(self, names: Sequence[str], option: str) -> list[int]:
        for name in names:
            if name_key(name) not in self.positions:
                raise unknown("state", name, self.names[:5000], f"It is in the option {option}.")
        return [self.positions[name_key(name)] for name in names]


def _checked_probabilities(table: Table, real: Booleans, pairs: Integers) -> Floats:
    probs = table.numbers["probability"]
    for role in ("probability", "reward"):
        table.refuse(real & np.isnan(table.numbers[role]), f"the {role} is empty.", role)
    wrong = (probs < 0) | (probs > 1 + _ROUNDING)
    table.refuse(real & wrong, "the probability is not from 0 to 1.", "probability")
    wrong = abs(table.numbers["reward"]) > _LARGEST
    table.refuse(wrong, f"the reward is beyond the limit of {_LARGEST:g}.", "reward")
    pairs = np.unique(pairs, return_inverse=True)[1]
    totals = np.bincount(pairs, np.where(real, probs, 0))[pairs]
    for row in np.flatnonzero(real & (abs(totals - 1) > _ROUNDING))[:1]:
        state, action = (
            table.texts[r].values[table.texts[r].codes[row]] for r in ("state", "action")
        )
        raise table.fault(
            row,
            f"the probabilities of {shown(action)} in state {shown(state)} "
            f"add up to {totals[row]:.6g}, not 1.",
            "probability",
        )
    return probs / np.where(real, totals, 1)


def problem(options: Options, data: Sequence[Path]) -> Problem:
    table = read_table(data[0], _COLUMNS)
    for role in ("state", "action"):
        if not any(table.texts[role].values):
            raise table.fault(0, f"the {role} is empty.", role)
    states = _Numbering("state", table.texts["state"], table.texts["next state"])
    actions = _Numbering("action", table.texts["action"])
    (sources, targets), (moves,) = states.columns, actions.columns
    count, rewards = states.space.n, table.numbers["reward"]

    # A row with nothing but a state declares that episodes end there.
    real = (moves >= 0) | (targets >= 0) | (np.nan_to_num(rewards) != 0)
    ends = table.flags.get("terminal", np.zeros(len(table), bool))
    table.refuse(sources < 0, "the state is empty.", "state")
    table.refuse(real & (moves < 0), "the action is empty.", "action")
    table.refuse(
        real & (targets < 0) & ~ends,
        "the next state is empty, and the row is not marked terminal.",
        "next state",
    )
    targets = np.where(targets < 0, sources, targets)
    named = np.zeros(count, bool)
    named[sources[real]] = named[targets[real]] = True
    table.refuse(
        ~named[sources], "it has no action, and no other row names its state. A footnote?", "state"
    )
    probs = _checked_probabilities(table, real, sources.astype(np.int64) * actions.space.n + moves)

    described, final = np.zeros(count, bool), np.zeros(count, bool)
    described[sources] = True
    described[[states.positions[name] for name in _ENDINGS if name in states.positions]] = True
    final[states.find(options.terminal, "terminal")] = True
    for row in np.flatnonzero(real & ~ends & ~(described | final)[targets])[:1]:
        name = states.names[targets[row]]
        known = [states.names[i] for i in np.flatnonzero(described)[:5000]]
        way_out = (
            "It has no rows of its own. If episodes end there, add --option terminal=NAME, "
            "or a row with only its name."
        )
        raise table.fault(row, str(unknown("state", name, known, way_out)), "next state")

    # A state that only ever stays put, for no reward, is the textbook way to write an ending.
    eventful = real & (probs > 0) & ((targets != sources) | (rewards != 0))
    active = (np.bincount(sources[eventful], minlength=count) > 0) & ~final
    kept = real & active[sources]
    everywhere = options.start == ("all",) and "all" not in states.positions
    start = (
        active
        if everywhere
        else np.isin(np.arange(count), states.find(options.start, "start") or sources[kept][:1])
    )
    if not start.any():
        raise UserError(f"{table.path} has no state in which anything happens.")
    model = Model.from_outcomes(
        states=sources[kept],
        actions=moves[kept],
        successors=targets[kept],
        probabilities=probs[kept],
        rewards=rewards[kept],
        ends=ends[kept],
        start=start / start.sum(),
        action_count=actions.space.n,
    )
    natural = (
        min(horizon(options.discount), 10**7) if options.discount < 1 else _UNDISCOUNTED_MAX_STEPS
    )
    return model_problem(
        model,
        states.space,
        actions.space,
        max_steps=options.max_steps or natural,
        discount=options.discount,
    )


def read(options: Options, data: Sequence[Path]) -> list[str]:
    whole = problem(options, data)
    assert whole.model is not None and isinstance(whole.observations, Discrete)
    model, (states, actions) = whole.model, whole.model.pairs.shape
    starts = np.flatnonzero(model.start)
    others = f" and {len(starts) - 1:,} other state(s)" * (len(starts) > 1)
    return [
        f"An MDP of {states:,} states and {actions:,} actions, with rewards from "
        f"{model.rewards.min():g} to {model.rewards.max():g}.",
        f"Episodes start in {shown(whole.observations.decode(starts))}{others}, and "
        f"{'can' if model.ends.any() else 'never'} end before the time limit.",
    ]
