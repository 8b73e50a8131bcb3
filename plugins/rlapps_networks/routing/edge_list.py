"""A user's network, from a table with a row for each link."""

import logging
import re
from pathlib import Path
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from rlapps.api import Booleans, Column, Integers, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import Table, choices_of, fault_at, is_integer, kind_of, name_key
from rlapps_networks.routing.network import Network, network_of

log = logging.getLogger(__name__)

MOST_NODES, MOST_ROWS, MOST_NEIGHBOURS, LONGEST_DELAY = 1000, 50_000, 256, 1000
_ENDS = ("source", "target")
_SOURCES = ("from", "src", "start", "origin", "node1", "node a", "from node", "from node id")
_TARGETS = ("to", "dst", "dest", "destination", "end", "node2", "node b", "to node", "to node id")
_COLUMNS = (
    Column("source", also=(*_SOURCES, "a", "u")),
    Column("target", also=(*_TARGETS, "b", "v")),
    Column("delay", "number", also=("latency", "delay ms", "latency ms"), required=False),
)


def _order(key: str) -> tuple[bool, int, str]:
    """Whole numbers by their value, and then other names by the alphabet."""
    return not key.isdecimal(), len(key) * key.isdecimal(), key


def _nodes(table: Table) -> tuple[tuple[str, ...], Integers]:
    """The names in order, and each row's two ends."""
    spellings: dict[str, str] = {}
    for role in _ENDS:
        codes, values = table.texts[role]
        empty = np.array([not name_key(value) for value in values])[codes]
        table.refuse(empty, f"the {role} is empty.", role)
        if choices_of(table.path).guessing and kind_of(values[:100]) == "time":
            raise table.fault(0, f"the {role} is a time, and so no node.", role)
    for row in range(len(table)):  # A node keeps the spelling that it first has.
        for codes, values in (table.texts[role] for role in _ENDS):
            name = normalize("NFC", " ".join(values[codes[row]].split()))
            spellings.setdefault(name_key(name), name)
    # A spreadsheet writes 7.0 for 7. Beside 7.1 or 7.10, it is a name like them.
    if not any(re.fullmatch(r"\d+[.,]\d+", key) for key in spellings):
        spellings |= {key: key for key in spellings if is_integer(key)}
    headings = [name_key(table.heading(role)) for role in _ENDS if role not in table.layout.named]
    if any(len(heading) == 1 and heading in spellings for heading in headings):
        advice = (
            "Put a row source,target above it, or add --column source=NAME --column target=NAME"
        )
        raise fault_at(table.path, table.layout.line, f"this may be a header or a link. {advice}.")
    if len(spellings) > MOST_NODES:
        raise UserError(f"{table.path} has {len(spellings):,} nodes. The most is {MOST_NODES:,}.")
    places = {key: place for place, key in enumerate(sorted(spellings, key=_order))}
    ends = [
        np.array([places[name_key(value)] for value in values])[codes]
        for codes, values in (table.texts[role] for role in _ENDS)
    ]
    return tuple(spellings[key] for key in places), np.column_stack(ends)


def _delays(table: Table, loops: Booleans, step_length: float) -> Integers:
    if np.isnan(table.numbers.get("delay", np.nan)).all():
        return np.ones(len(table), np.int64)
    delays = np.where(loops, 0.0, table.numbers["delay"])
    table.refuse(
        np.isnan(delays), "the delay is empty. Give one for every link, or for none.", "delay"
    )
    table.refuse(delays < 0, "the delay is negative.", "delay")
    table.refuse(
        delays > LONGEST_DELAY * step_length,
        f"the delay is over {LONGEST_DELAY:,} steps. Say how long a step is in the delay's unit, "
        "with --option step_length=N.",
        "delay",
    )
    exact = delays / step_length
    steps: Integers = np.maximum(exact.round(), 1).astype(np.int64)
    if (abs(steps - exact) > 0.25 * exact)[~loops].any():
        log.warning(
            "A link takes a whole number of steps, so some delays in %s change by over a quarter. "
            "A lower --option step_length keeps them closer.",
            table.path.name,
        )
    return steps


def _require_paths(path: Path, names: tuple[str, ...], ends: Integers, directed: bool) -> None:
    sources, targets = ends.astype(np.int32).T
    graph = csr_array((np.ones(len(ends)), (sources, targets)), (len(names), len(names)))
    for backwards, matrix in enumerate((graph, graph.T)):
        reached = breadth_first_order(matrix, 0, return_predecessors=False)
        if len(missed := np.setdiff1d(range(len(names)), reached)):
            start, goal = (shown(names[i]) for i in (0, missed[0])[:: -1 if backwards else 1])
            hint = "its one-way links give" if directed else "it has"
            raise UserError(
                f"{path} is not connected: {hint} no path from {start} to {goal}. Packets go "
                "between all nodes, so add a link, or put each part in a file of its own."
            )


def read_network(path: Path, directed: bool, step_length: float) -> Network:
    table = read_table(path, _COLUMNS, most_rows=MOST_ROWS)
    names, ends = _nodes(table)
    loops = ends[:, 0] == ends[:, 1]
    if loops.all():
        raise UserError(f"{path} has no link between two different nodes.")
    if loops.any():
        log.warning(table.leave_out(loops, "with a link from a node to itself"))
    delays = _delays(table, loops, step_length)[~loops]
    links: dict[tuple[int, int], int] = {}
    unequal = None
    for (source, target), delay in zip(ends[~loops].tolist(), delays.tolist(), strict=True):
        for link in ((source, target), (target, source))[: 1 if directed else 2]:
            if links.setdefault(link, delay) != delay:
                links[link], unequal = min(links[link], delay), link
    if unequal:
        log.warning(
            "%s gives some links, such as %s to %s, more than one delay. The least counts.%s",
            path.name,
            *(shown(names[node]) for node in unequal),
            "" if directed else " If each row is one way, add --option directed=true.",
        )
    _require_paths(path, names, np.array(list(links)), directed)
    degrees = np.bincount([source for source, _ in links])
    if degrees.max() > MOST_NEIGHBOURS:
        raise UserError(
            f"In {path}, {shown(names[degrees.argmax()])} has {degrees.max()} neighbours. "
            f"The most is {MOST_NEIGHBOURS}."
        )
    return network_of(names, links)
