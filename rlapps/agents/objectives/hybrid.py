"""The hybrid reward architecture (van Seijen et al., 2017): a value head for each reward part.

Where a part depends on only a few discrete columns, its head is a table over just those.
Otherwise the heads are the outputs of one Q-network.
"""

import math
from typing import Any

import numpy as np

from rlapps.agents.dqn import Dqn
from rlapps.agents.learner import Job, Learner, Progress, require_memory
from rlapps.agents.losses import Batch, huber_gradients, masked
from rlapps.agents.objectives.operations import PartTables
from rlapps.agents.objectives.settings import HybridSettings
from rlapps.agents.off_policy_settings import DqnSettings
from rlapps.agents.reward_unit import SIZE
from rlapps.agents.schedules import linear_schedule
from rlapps.agents.transfer import Experience
from rlapps.envs.spec import MAX_TABLE_CELLS
from rlapps.envs.state import State, copy_into, packed, unpacked
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.linear import strides_of
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Booleans, Floats
from rlapps.tasks.problem import Problem

_MOST_ROWS_BY_DEFAULT = 100_000  # A table shares nothing between rows, so each needs many visits.


class Parts:
    """A problem's parts, or else its objectives at their weights."""

    def __init__(self, problem: Problem) -> None:
        parts = problem.parts or dict.fromkeys(problem.objectives, ())
        sizes = problem.observations.columns.sizes
        self.measures = [problem.measures.index(name) for name in parts]
        self.weights = np.array(1.0 if problem.parts else problem.own_weights)
        self.columns = [list(columns or range(len(sizes))) for columns in parts.values()]
        self.rows = [math.prod(sizes[columns].tolist()) for columns in self.columns]

    def rewards(self, measures: Floats) -> Floats:
        result: Floats = measures[:, self.measures] * self.weights
        return result


def next_values(target: str, values: Any, masks: Booleans, ranking: Any) -> Any:
    """From values by row, action and head to each head's value of the next state.

    `ranking` has the same form, and picks the action for the targets that need one.
    """
    if target == "mean":
        return np.einsum("rah,ra->rh", values, masks / masks.sum(axis=1, keepdims=True))
    if target == "shared":
        ranking = ranking.sum(axis=2, keepdims=True)
    best = masked(ranking, masks[..., None]).argmax(axis=1, keepdims=True)
    return np.take_along_axis(values, best, axis=1)[:, 0]


class TableHeads:
    def __init__(self, job: Job, settings: HybridSettings, parts: Parts) -> None:
        self.job, self.settings, self.parts = job, settings, parts
        sizes, actions = job.problem.observations.columns.sizes, job.problem.actions.columns.sizes
        self.strides = np.zeros((len(sizes), len(parts.rows)), np.int64)
        for part, columns in enumerate(parts.columns):
            self.strides[columns, part] = strides_of(sizes[columns])
        values, self.visits = np.zeros((2, sum(parts.rows), actions[0]))
        self.tables = PartTables(self.strides, np.cumsum([0, *parts.rows[:-1]]), values)
        self.gamma, self.steps = job.gamma(settings.gamma), np.zeros(1, np.int64)
        self.rng, self.env = np.random.default_rng(job.rng()), job.env(settings.n_envs)

    def _step(self) -> None:
        settings, frame, values = self.settings, self.env.frame, self.tables.values
        progress = self.steps[0] / self.job.steps / settings.exploration_fraction
        epsilon = linear_schedule(1.0, settings.exploration_final_eps, progress)
        places = self.tables.places(frame.observations)
        scores = np.where(
            self.rng.random((len(places), 1)) < epsilon,
            self.rng.random(frame.masks.shape),
            values.take(places.T, axis=0).sum(axis=0),
        )
        actions = masked(scores, frame.masks).argmax(axis=1, keepdims=True)
        self.env.step(actions.astype(np.float64))
        cut = frame.truncated[:, None]  # A time limit is not a death: keep bootstrapping.
        arrivals = self.tables.places(np.where(cut, frame.final_observations, frame.observations))
        next_q = values.take(arrivals, axis=0).transpose(0, 2, 1)
        later = next_values(
            settings.target, next_q, np.where(cut, frame.final_masks, frame.masks), next_q
        )
        targets = (
            self.parts.rewards(frame.measures) + self.gamma * later * ~frame.terminated[:, None]
        )
        # Environments that meet in one cell share a single update, towards their mean.
        cells, which, counts = np.unique(
            places * values.shape[1] + actions, return_inverse=True, return_counts=True
        )
        means = np.bincount(which.ravel(), targets.ravel()) / counts
        visits = self.visits.ravel()[cells] = self.visits.take(cells) + 1
        rates = np.maximum(10 / (9 + visits), settings.table_rate)
        values.ravel()[cells] += rates * (means - values.take(cells))
        self.steps += len(places)

    def advance(self, steps: int) -> Progress:
        for _ in range(0, steps, self.settings.n_envs):
            self._step()
        return Progress(int(self.steps[0]), {})

    def start_from(self, policy: Policy) -> None:
        theirs, ours = policy.arrays_of("part-tables"), self.tables.values
        if not np.array_equal(theirs.get("strides", ()), self.strides):
            raise UserError(f"Cannot start from {policy.name}: it has no tables for these parts.")
        ours[:], self.visits[:] = theirs["values"], 90 * (theirs["values"] != 0)

    def policy(self) -> Policy:
        tables = self.tables
        summed = stage(
            "part-tables", strides=self.strides, starts=tables.starts, values=tables.values
        )
        return assemble(self.job.problem, [summed], DiscreteHead(scores="values"))

    def _arrays(self) -> State:
        return {"values": self.tables.values, "visits": self.visits, "steps": self.steps}

    def state(self) -> State:
        return self._arrays() | {"rng": packed(self.rng.bit_generator.state)}

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self._arrays(), state)
        self.rng.bit_generator.state = unpacked(state["rng"])


class NetworkHeads(Dqn):
    """The heads lie where DQN keeps an action's quantiles, which it also acts on the sum of."""

    def __init__(self, job: Job, settings: HybridSettings, parts: Parts) -> None:
        shared = settings.model_dump(include=set(DqnSettings.model_fields))
        shared |= {"n_steps": 1, "hindsight": False, "distributional": True}
        super().__init__(job, DqnSettings.model_construct(**shared, n_quantiles=len(parts.rows)))
        self.parts, self.next_action = parts, settings.target
        shape = len(self.buffer.live), len(parts.rows)
        require_memory(4 * math.prod(shape), "The replayed reward parts", "Lower buffer_size.")
        self.extras["part_rewards"] = np.zeros(shape, np.float32)

    def absorb(self, experience: Experience) -> None:
        raise UserError("hybrid-reward cannot start from a log, which holds no reward parts.")

    def after_step(self) -> None:
        self.extras["part_rewards"][self.last_slots] = self.parts.rewards(self.env.frame.measures)
        super().after_step()

    def td_targets(self, batch: Batch) -> Any:
        next_q = ranking = self.q_values(self.target, batch.next_inputs)
        if self.next_action != "mean":
            ranking = self.q_values(self.online, batch.next_inputs)
        later = next_values(self.next_action, next_q, batch.next_masks, ranking)
        rewards = self.extras["part_rewards"][self.samples.slots] / self.unit[SIZE]
        return rewards + batch.discounts[:, None] * later

    def loss_gradients(self, estimates: Any, targets: Any) -> tuple[Any, Any]:
        """Of the sum of the heads' Huber losses; and the TD error of their sum."""
        return huber_gradients(estimates, targets), (targets - estimates).sum(axis=1)


def hybrid_reward(job: Job, settings: HybridSettings) -> Learner:
    parts, actions = Parts(job.problem), int(job.problem.actions.columns.sizes[0])
    fit = all(parts.rows) and sum(parts.rows) * actions <= MAX_TABLE_CELLS
    fit &= settings.frame_stack == 1
    if settings.heads == "tables" and not fit:
        raise UserError(
            "heads=tables needs frame_stack=1, and each part of the reward to depend on only a few "
            "discrete columns. Set heads=network."
        )
    small = fit and settings.network == "auto" and max(parts.rows) <= _MOST_ROWS_BY_DEFAULT
    tabular = settings.heads == "tables" or (settings.heads == "auto" and small)
    return (TableHeads if tabular else NetworkHeads)(job, settings, parts)
