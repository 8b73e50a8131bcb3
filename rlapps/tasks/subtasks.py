"""The subtasks that a task supplies to `options` and `maxq`, and their checked form as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlapps.envs.spec import MAX_TABLE_CELLS
from rlapps.errors import UserError, shown, unknown
from rlapps.spaces import Booleans, Floats, Integers
from rlapps.tasks.problem import Problem

SUBTASKS = "subtasks"  # The trait under which a problem offers its Outline.
MAX_PATHS = 10_000


@dataclass(frozen=True, eq=False)
class Call:
    """A subtask's use of a `child`: another subtask by its name, or an action by its position.

    It may be made only `where` that is true. `alike` takes the place of the subtask's own, for
    what remains to be earned once the child has finished.
    """

    child: str | int
    where: ArrayLike = True
    alike: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Subtask:
    """A part of a task, which chooses among its `children` until it `ends`.

    Each array has an entry for each observation, or one for all. It can start wherever it does not
    end, unless `starts` says otherwise. On ending it earns its `pseudo_rewards`, which shape its
    own policy and nothing else. Observations with the same number in `alike` share what it learns.
    """

    name: str
    children: Sequence[str | int | Call]
    ends: ArrayLike = False
    starts: ArrayLike | None = None
    pseudo_rewards: ArrayLike = 0.0
    alike: ArrayLike | None = None

    @property
    def calls(self) -> list[Call]:
        return [child if isinstance(child, Call) else Call(child) for child in self.children]

    @property
    def is_leaf(self) -> bool:
        return not any(isinstance(call.child, str) for call in self.calls)


class Outline(NamedTuple):
    subtasks: Sequence[Subtask]  # The first is the whole task.
    alike_rewards: Mapping[int, ArrayLike]


class Links(NamedTuple):
    """An Outline for kernels. Subtasks come before their children, and their calls lie together.

    A node is an action, or `actions` plus a subtask. Tables are by observation first.
    """

    actions: int
    first_calls: Integers  # Of each subtask, and then the number of calls.
    parents: Integers  # Each call's subtask.
    children: Integers  # Each call's node.
    allowed: Booleans  # By call: it may be made here.
    runs: Booleans  # By node: it may be under way here.
    ends: Booleans  # By node: it is over on arriving here. An action always is.
    pseudo_rewards: Floats  # By subtask.
    cells: Integers  # By call: where its value is kept. Cell 0 is for what cannot happen.
    reward_cells: Integers  # By action: likewise, for its reward.


class Hierarchy(NamedTuple):
    subtasks: list[Subtask]  # In the order of the links.
    links: Links
    paths: list[tuple[int, ...]]  # Each chain of subtasks from the root, after its own beginnings.


def with_subtasks(
    problem: Problem,
    subtasks: Sequence[Subtask],
    alike_rewards: Mapping[int, ArrayLike] | None = None,
) -> Problem:
    """`problem`, offering these subtasks. The first is the whole task, and ends with the episode.

    `alike_rewards` numbers, for an action, the observations in which it earns the same.
    """
    outline = Outline(tuple(subtasks), dict(alike_rewards or {}))
    hierarchy_of(problem.viewed, outline)
    return replace(problem, offers={**problem.offers, SUBTASKS: outline})


def _ordered(subtasks: Sequence[Subtask], actions: int) -> list[Subtask]:
    named = {subtask.name: subtask for subtask in subtasks}
    if not subtasks or len(named) < len(subtasks):
        raise UserError("There must be at least one subtask, and each needs a name of its own.")
    callers: dict[str, list[str]] = {name: [] for name in named}
    for name, subtask in named.items():
        children = [call.child for call in subtask.calls]
        if not children or len(set(children)) < len(children):
            raise UserError(f"The subtask {name} needs at least one child, and none twice.")
        for child in children:
            if isinstance(child, str):
                if child not in named:
                    raise unknown("subtask", child, named, f"It is a child of {name}.")
                callers[child].append(name)
            else:
                _require_action(child, actions, f"The subtask {name}")
    try:
        order = list(TopologicalSorter(callers).static_order())
    except CycleError as error:
        raise UserError(f"The subtasks form a cycle: {' calls '.join(error.args[1])}.") from None
    for subtask in subtasks[1:]:
        if not callers[subtask.name]:
            raise UserError(
                f"Nothing calls the subtask {subtask.name}. Only the first is the whole task."
            )
    return [named[name] for name in order]


def _require_action(action: object, actions: int, owner: str) -> None:
    if not (isinstance(action, int | np.integer) and 0 <= action < actions):
        raise UserError(f"{owner} names the action {shown(action)}, outside 0 to {actions - 1}.")


def _paths(below: list[list[int]], observations: int) -> list[tuple[int, ...]]:
    paths, most = list[tuple[int, ...]]([(0,)]), min(MAX_PATHS, MAX_TABLE_CELLS // observations)
    for path in paths:
        paths += [(*path, child) for child in below[path[-1]]]
        if len(paths) > most:
            raise UserError(f"The subtasks can be nested in more than the limit of {most:,} ways.")
    return paths


def _spread(values: ArrayLike, sizes: Integers, kinds: str, what: str) -> NDArray[Any]:
    """One entry for each observation, of one of numpy's `kinds`."""
    array, count = np.asarray(values), int(sizes.prod())
    if array.shape not in ((), (count,), tuple(sizes)):
        raise UserError(
            f"{what} has shape {list(array.shape)}, but needs an entry for each of the {count:,} "
            "observations, or one for all."
        )
    if array.dtype.kind not in kinds or not np.isfinite(array).all():
        wanted = {"b": "true or false", "biu": "whole numbers", "biuf": "finite numbers"}[kinds]
        raise UserError(f"{what} must be {wanted}.")
    return np.broadcast_to(array.ravel(), count)


def _cells(classes: Sequence[NDArray[Any]], used: Booleans) -> Integers:
    """A cell for each class of each column, counting from 1."""
    cells, taken = np.zeros(used.shape, np.int64), 1
    for column, (alike, rows) in enumerate(zip(classes, used.T, strict=True)):
        distinct, which = np.unique(alike[rows], return_inverse=True)
        cells[rows, column], taken = taken + which, taken + len(distinct)
    return cells


def _legal_actions(problem: Problem) -> Booleans:
    for need in ("a discrete observation", "one discrete action"):
        if instead := problem.lacks(need):
            raise UserError(f"Subtasks need {need}, and this problem has {instead}.")
    if problem.masked and problem.stored_mask is None:
        raise UserError(
            "Subtasks cannot follow a mask that comes with each step. If it follows from the "
            "observation, leave the problem unmasked, and give each Call its `where`."
        )
    shape = problem.observations.columns.sizes.prod(), problem.actions.columns.sizes[0]
    return np.ones(shape, bool) if problem.stored_mask is None else problem.stored_mask


def hierarchy_of(problem: Problem, outline: Outline) -> Hierarchy:
    """Check an outline against a problem. A subtask also ends where it has nothing to call."""
    legal, sizes = _legal_actions(problem), problem.observations.columns.sizes
    (count, actions), subtasks = legal.shape, _ordered(outline.subtasks, legal.shape[1])
    places = {subtask.name: place for place, subtask in enumerate(subtasks)}
    calls = [(place, call) for place, subtask in enumerate(subtasks) for call in subtask.calls]
    if count * len(calls) > MAX_TABLE_CELLS:
        raise UserError(
            f"{count:,} observations and {len(calls):,} calls are more than the "
            f"{MAX_TABLE_CELLS:,} pairs that subtasks can have."
        )
    parents = np.array([place for place, _ in calls])
    children = np.array(
        [actions + places[c.child] if isinstance(c.child, str) else int(c.child) for _, c in calls]
    )

    def alike(values: ArrayLike | None, what: str) -> NDArray[Any]:
        return np.arange(count) if values is None else _spread(values, sizes, "biu", what)

    starts = np.hstack([legal, np.zeros((count, len(subtasks)), bool)])
    ends, allowed = np.ones(starts.shape, bool), np.zeros((count, len(calls)), bool)
    pseudo_rewards, classes = np.zeros((count, len(subtasks))), [np.arange(count)] * len(calls)
    for place, subtask in reversed(list(enumerate(subtasks))):
        label, node, own = f"The subtask {subtask.name}'s", actions + place, parents == place
        for index, call in zip(np.flatnonzero(own), subtask.calls, strict=True):
            about = f"{label} call of {call.child}:"
            where = _spread(call.where, sizes, "b", f"{about} where")
            allowed[:, index] = where & starts[:, children[index]]
            shared = alike(subtask.alike, f"{label} alike")
            classes[index] = shared if call.alike is None else alike(call.alike, f"{about} alike")
        over, able = _spread(subtask.ends, sizes, "b", f"{label} ends"), allowed[:, own].any(axis=1)
        begins = ~over if subtask.starts is None else subtask.starts
        starts[:, node] = _spread(begins, sizes, "b", f"{label} starts") & able
        ends[:, node] = over | ~able
        given = _spread(subtask.pseudo_rewards, sizes, "biuf", f"{label} pseudo_rewards")
        pseudo_rewards[:, place] = given
    for row in np.flatnonzero(ends[:, actions] | ~starts[:, actions])[:1]:
        observation = problem.observations.decode(np.array(np.unravel_index(row, sizes)))
        raise UserError(
            f"{subtasks[0].name} is the whole task, so it must go on everywhere, but it ends or "
            f"has nothing to call at the observation {observation}."
        )
    for action in outline.alike_rewards:
        _require_action(action, actions, "alike_rewards")
    rewarded = [alike(outline.alike_rewards.get(a), f"alike_rewards[{a}]") for a in range(actions)]
    runs = starts | ~ends
    links = Links(
        actions,
        np.searchsorted(parents, np.arange(len(subtasks) + 1)),
        parents,
        children,
        allowed,
        runs,
        ends,
        pseudo_rewards,
        _cells(classes, runs[:, actions + parents] & runs[:, children]),
        _cells(rewarded, legal),
    )
    below = [
        [places[call.child] for call in subtask.calls if isinstance(call.child, str)]
        for subtask in subtasks
    ]
    return Hierarchy(subtasks, links, _paths(below, count))
