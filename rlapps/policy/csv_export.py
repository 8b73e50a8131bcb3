"""A tabular policy as a table that a person can read."""

import csv
import io
from collections.abc import Iterator

import numpy as np

from rlapps.errors import UserError
from rlapps.policy.heads import Chooser
from rlapps.policy.linear import SparseTable, Table
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.spaces import Composite, Discrete, MultiDiscrete, Space


def _text(value: object) -> object:
    """A spreadsheet would run a name such as =A1 as a formula; an apostrophe keeps it text."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def _axes(space: Space) -> list[Discrete]:
    if isinstance(space, Composite):
        return [axis for part in space.parts for axis in _axes(part)]
    if isinstance(space, MultiDiscrete):
        return [
            Discrete(n=n, start=start) for n, start in zip(space.sizes, space.start, strict=True)
        ]
    assert isinstance(space, Discrete)
    return [space]


def _headings(space: Discrete, name: str) -> list[str]:
    return [name, f"{name} label"] if space.labels else [name]


def _cells(space: Discrete, position: int) -> list[object]:
    value = _text(space.decode([position]))
    return [value, _text(space.labels[position])] if space.labels else [value]


def to_csv(policy: Policy) -> bytes:
    """A team's tables follow one another, each with its header and its member's name."""
    out = io.StringIO()
    writer = csv.writer(out)
    if policy.members:
        for name in policy.members:
            for number, row in enumerate(_rows(policy.member(name))):
                writer.writerow([_text(name) if number else "member", *row])
    else:
        writer.writerows(_rows(policy))
    return out.getvalue().encode("utf-8-sig")  # The mark makes Excel read names as UTF-8.


def _rows(policy: Policy) -> Iterator[list[object]]:
    """A row for each observation: its best action, then each action's score, blank if illegal.

    A strategy that must sample has no best action.
    """
    table, head = policy.operations[0], policy.head
    if (
        len(policy.manifest.calls) > 1
        or not isinstance(table, Table | SparseTable)
        or not isinstance(head, Chooser)
    ):
        kinds = ", ".join(call.id for call in policy.manifest.calls)
        raise UserError(f"Only a tabular policy can be a CSV table, and this one is: {kinds}.")
    axes, (actions,) = _axes(policy.observations), _axes(policy.actions)
    if isinstance(table, SparseTable):
        yield from _pair_rows(table, axes[0], actions)
        return
    names = (
        ["state"] if len(axes) == 1 else [f"state{n}" for n in policy.observations.columns.names]
    )
    kind = {"values": "value", "logits": "preference", "probabilities": "probability"}
    assert isinstance(head.head, DiscreteHead)
    greedy = policy.manifest.explores != "always"
    yield list[object](
        [
            heading
            for axis, name in zip(axes, names, strict=True)
            for heading in _headings(axis, name)
        ]
        + _headings(actions, "action") * greedy
        + [f"{kind[head.head.scores]} of {actions.label(i)}" for i in range(actions.n)]
    )
    mask = policy.stored_mask
    legal = np.ones(table.values.shape, bool) if mask is None else mask[np.arange(axes[0].n)]
    best = head.greedy(table.values, legal)[:, 0].tolist()
    for row, positions in enumerate(np.ndindex(*table.sizes)):
        scores = zip(table.values[row].tolist(), legal[row].tolist(), strict=True)
        yield (
            [cell for pair in zip(axes, positions, strict=True) for cell in _cells(*pair)]
            + _cells(actions, best[row]) * greedy
            + [f"{score:.6g}" if allowed else "" for score, allowed in scores]
        )


def _pair_rows(table: SparseTable, states: Discrete, actions: Discrete) -> Iterator[list[object]]:
    """A row for each legal action of each state, since a column for each would be nearly blank."""
    pairs = table.pairs
    yield [*_headings(states, "state"), *_headings(actions, "action"), "value", "best"]
    best = np.isin(np.arange(len(table.values)), pairs.best(table.values))
    columns = (column.tolist() for column in (pairs.states, pairs.actions, table.values, best))
    for state, action, value, first in zip(*columns, strict=True):
        yield [*_cells(states, state), *_cells(actions, action), f"{value:.6g}", first]
