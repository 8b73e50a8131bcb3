"""The Learner behind `options` and `maxq`: its tables, its policy, and what it can start from."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from rlapps.agents.hierarchy.calls import TrainState
from rlapps.agents.hierarchy.machine import MACHINE
from rlapps.agents.hierarchy.settings import SubtaskSettings
from rlapps.agents.hierarchy.stepping import Stepping, schedules_of
from rlapps.agents.learner import Job, require_memory
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Floats, Integers, same_meaning
from rlapps.tasks.subtasks import Hierarchy, Outline, hierarchy_of


def _below(values: Floats, counted: Any) -> Floats:
    """For each row, a number below all of its counted values."""
    lowest = np.where(counted, values, 0.0).min(axis=1, keepdims=True)
    result: Floats = lowest - 1 - abs(lowest) / 100
    return result


def successors_of(hierarchy: Hierarchy, chosen: Integers) -> Integers:
    """By path and observation, the path that acts. `chosen` is by observation and subtask."""
    links, paths, rows = hierarchy.links, hierarchy.paths, np.arange(len(chosen))
    places = {path: place for place, path in enumerate(paths)}
    entered = np.tile(np.arange(len(paths))[:, None], len(rows))
    deciding = entered.copy()
    for place, path in reversed(list(enumerate(paths))[1:]):  # Down through the chosen calls.
        taken = links.children[chosen[:, path[-2]]] == links.actions + path[-1]
        entered[places[path[:-1]], taken] = entered[place, taken]
    for place, path in list(enumerate(paths))[1:]:  # Up to the last subtask that has not ended.
        parent = places[path[:-1]]
        over = (deciding[parent] != parent) | links.ends[:, links.actions + path[-1]]
        deciding[place, over] = deciding[parent, over]
    result: Integers = entered[deciding, rows]
    return result


def _machine_of(policy: Policy) -> dict[str, Any]:
    configs = [call.config for call in policy.manifest.operations if call.id == MACHINE]
    return configs[0] | policy.arrays_of(MACHINE) if configs else {}


class SubtaskLearner(Stepping):
    train_state: TrainState
    LEARNED: ClassVar[tuple[str, ...]]  # The fields of its train state that a policy keeps.

    def __init__(
        self,
        job: Job,
        settings: SubtaskSettings,
        outline: Outline,
        thorough: bool,
        begin: Callable[..., None],
        act: Callable[..., None],
    ) -> None:
        self.settings, self.thorough = settings, thorough
        self.hierarchy = hierarchy_of(job.problem, outline)
        self.names = [subtask.name for subtask in self.hierarchy.subtasks]
        self.frozen: dict[int, Floats] = {}  # By subtask, the scores that it came with.
        super().__init__(job, settings, begin, act)

    def new_train_state(self, now: Any) -> TrainState:
        job, links, start = self.job, self.hierarchy.links, self.settings.initial_value
        cells, length = links.cells.max() + 1, min(job.problem.max_steps, job.steps)
        require_memory(16 * length, "An episode's steps", "Lower the time limit.")
        split = "completions" in self.LEARNED
        return TrainState(
            links=links,
            schedules=schedules_of(job, self.settings),
            thorough=self.thorough,
            now=now,
            rng=job.rng(),
            sizes=job.problem.observations.columns.sizes.copy(),
            values=np.full(cells, start),
            tried=np.zeros(cells, bool),
            completions=np.full(cells, start * split),
            rewards=np.zeros(links.reward_cells.max() + 1),
            node_values=np.zeros(links.ends.shape[1]),
            fixed=np.full(links.pseudo_rewards.shape, -1),
            stack=np.zeros(len(self.names), np.int64),
            began=np.zeros(len(self.names), np.int64),
            trail=np.zeros(length, np.int64),
            earned=np.zeros(length),
        )

    def _calls(self, subtask: int) -> Integers:
        return np.flatnonzero(self.hierarchy.links.parents == subtask)

    def _greedy(self) -> tuple[Integers, Floats]:
        """Each subtask's call at each observation, and its scores for the actions."""
        ts, links = self.train_state, self.hierarchy.links
        rows, actions = np.arange(len(links.cells)), links.actions
        node_values, chosen = np.zeros(links.ends.shape), ts.fixed.copy()
        node_values[:, :actions] = ts.rewards[links.reward_cells]
        scores = np.zeros((len(self.names), len(rows), actions))
        for subtask in reversed(range(len(self.names))):
            calls = self._calls(subtask)
            cells, children, allowed = (
                t[..., calls] for t in (links.cells, links.children, links.allowed)
            )
            ranks, known = ts.values[cells] + node_values[:, children], ts.tried[cells] & allowed
            # A start value is no evidence: rank a call that was never tried below the rest.
            known |= ~known.any(axis=1, keepdims=True)
            ranks = np.where(known, ranks, _below(ranks, known))
            scores[subtask] = _below(ranks, True)
            ranks, direct = np.where(allowed, ranks, scores[subtask, :, :1]), children < actions
            scores[subtask][:, children[direct]] = ranks[:, direct]
            if subtask in self.frozen:
                scores[subtask] = self.frozen[subtask]
            else:
                chosen[:, subtask] = calls[ranks.argmax(axis=1)]
            best = chosen[:, subtask]
            rest = ts.completions[links.cells[rows, best]]
            node_values[:, actions + subtask] = node_values[rows, links.children[best]] + rest
        return chosen, scores

    def policy(self) -> Policy:
        (chosen, scores), paths = self._greedy(), self.hierarchy.paths
        machine = stage(
            MACHINE,
            names=["/".join(self.names[subtask] for subtask in path) for path in paths],
            sizes=self.train_state.sizes,
            successors=successors_of(self.hierarchy, chosen).astype(np.int16),
            tables=np.array([path[-1] for path in paths]),
            scores=scores.astype(np.float32),
            subtasks=self.names,
            **{name: getattr(self.train_state, name) for name in self.LEARNED},
        )
        return assemble(self.job.problem, [machine], DiscreteHead(scores="values"))

    def start_from(self, policy: Policy) -> None:
        ours, theirs = _machine_of(self.policy()), _machine_of(policy)
        if (ours.keys(), ours["names"]) != (theirs.keys(), theirs.get("names")) or any(
            ours[name].shape != theirs[name].shape for name in self.LEARNED
        ):
            raise UserError(
                f"Cannot start from {policy.name}: it does not have this agent's tables for these "
                "subtasks. Add --freeze to keep only its lowest subtasks, or leave --from out."
            )
        for name in self.LEARNED:
            getattr(self.train_state, name)[:] = theirs[name]
        self.begin()

    def build_on(self, policy: Policy) -> None:
        """Keep the policies of the lowest subtasks that have the same names."""
        ts, links, theirs = self.train_state, self.hierarchy.links, _machine_of(policy)
        same_actions = same_meaning(policy.actions, self.job.problem.actions)
        skills = theirs.get("subtasks", [])[1:] if same_actions else []
        for place, subtask in list(enumerate(self.hierarchy.subtasks))[1:]:
            if subtask.is_leaf and subtask.name in skills:
                scores = self.frozen[place] = theirs["scores"][1 + skills.index(subtask.name)]
                calls = self._calls(place)
                ranks, allowed = scores[:, links.children[calls]], links.allowed[:, calls]
                ts.fixed[:, place] = calls[np.where(allowed, ranks, -np.inf).argmax(axis=1)]
                cells = links.cells[:, calls][allowed]
                ts.values[cells], ts.tried[cells] = ranks[allowed], True
        if not self.frozen:
            raise UserError(
                f"Cannot freeze the subtasks of {policy.name}: it has none of this task's lowest "
                "ones, with the same actions. Train it with options or maxq, or leave --from out."
            )
        self.begin()
