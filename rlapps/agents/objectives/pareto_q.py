"""Pareto Q-learning (Van Moffaert and Nowé, 2014).

As in the paper, it learns each action's mean reward apart from the undominated totals that can
follow. It remembers where each action led, so the set backups are replayed until they settle, and
its steps are free to go wherever something is still untried.
"""

import logging
from itertools import islice
from typing import NamedTuple

import numpy as np

from rlapps.agents.learner import Job, Progress
from rlapps.agents.objectives.pareto_sets import END, FIRST, LENGTH, UNTRIED, sweeps
from rlapps.agents.objectives.settings import ParetoSettings
from rlapps.envs.state import State, packed, unpacked
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.policy.trade_offs import TradeOff
from rlapps.spaces import Booleans, Floats, Integers

log = logging.getLogger(__name__)

_MOST_PLANS = 1_000_000  # In a policy, before neighbouring steps have to share theirs.


class EmpiricalModel(NamedTuple):
    """By state, and then by action."""

    keys: Floats
    openings: Integers  # How many episodes began there.
    legal: Booleans
    visits: Integers
    rewards: Floats
    successors: Integers
    votes: Integers  # For the successor, by Boyer and Moore's count, so that a majority stays.
    distances: Floats  # Steps to an untried action, as far as is known (Korf, 1990).


class Tally(NamedTuple):
    steps: int = 0
    surprises: int = 0  # Steps that did not lead where the same action had led before.
    longest: int = 1


class ParetoQ:
    def __init__(self, job: Job, settings: ParetoSettings) -> None:
        problem = job.problem
        self.job, self.settings, self.tally = job, settings, Tally()
        self.columns = [problem.measures.index(name) for name in problem.objectives]
        self.rng, self.env = np.random.default_rng(job.rng()), job.env(settings.n_envs)
        self.places: dict[bytes, int] = {}
        self.model, self._warned = self._blank(64), set[str]()

    def _blank(self, states: int) -> EmpiricalModel:
        frame = self.env.frame
        shape = states, frame.masks.shape[1]
        return EmpiricalModel(
            np.zeros((states, frame.observations.shape[1])),
            np.zeros(states, np.int64),
            np.zeros(shape, bool),
            np.zeros(shape, np.int64),
            np.zeros((*shape, len(self.columns))),
            np.full(shape, UNTRIED),
            np.zeros(shape, np.int64),
            np.zeros(shape),
        )

    def _place(self, observation: Floats, mask: Booleans) -> int:
        key, count = (observation + 0.0).tobytes(), len(self.places)
        if key not in self.places:
            if count >= self.settings.max_states:
                raise UserError(
                    f"pareto-q has met over {count:,} different observations. "
                    "Use --agent conditioned-ppo, or raise max_states."
                )
            if count == len(self.model.keys):
                self.model = EmpiricalModel._make(
                    map(np.concatenate, zip(self.model, self._blank(count + 1), strict=True))
                )
            self.places[key], self.model.keys[count] = count, observation + 0.0
            self.model.legal[count] = mask
        return self.places[key]

    def _nearest(self, state: int) -> float:
        return float(self.model.distances[state][self.model.legal[state]].min())

    def _learn(self, env_id: int, state: int, action: int) -> bool:
        """It says whether the step was a surprise."""
        frame = self.env.frame
        onward = after = self._place(frame.observations[env_id], frame.masks[env_id])
        if frame.terminated[env_id]:
            after = END
        elif frame.truncated[env_id]:
            onward = after = self._place(
                frame.final_observations[env_id], frame.final_masks[env_id]
            )
        model, pair = self.model, (state, action)
        model.visits[pair] += 1
        error = frame.measures[env_id, self.columns] - model.rewards[pair]
        model.rewards[pair] += error / model.visits[pair]
        model.distances[pair] = 1 + self._nearest(onward)
        expected = int(model.successors[pair])
        if not model.votes[pair]:
            model.successors[pair] = after
        model.votes[pair] += 1 if model.successors[pair] == after else -1
        return expected not in (after, UNTRIED)

    def _step(self) -> None:
        frame, lengths = self.env.frame, self.env.stats.lengths
        states = np.array([*map(self._place, frame.observations, frame.masks)])
        np.add.at(self.model.openings, states[lengths == 0], 1)
        directed = self.rng.random((len(states), 1)) >= self.settings.epsilon
        costs = self.model.distances[states] * directed + self.rng.random(frame.masks.shape)
        actions = np.where(frame.masks, costs, np.inf).argmin(axis=1)
        longest = max(self.tally.longest, int(lengths.max()) + 1)
        self.env.step(actions[:, None].astype(np.float64))
        surprises = sum(map(self._learn, range(len(states)), states.tolist(), actions.tolist()))
        self.tally = Tally(
            self.tally.steps + len(states), self.tally.surprises + surprises, longest
        )

    def _warn_once(self, cause: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            log.warning(
                "%s pareto-q plans for the commonest, so it may miss policies. conditioned-ppo "
                "allows for chance.", cause,
            )  # fmt: skip

    def advance(self, steps: int) -> Progress:
        for _ in range(0, steps, self.settings.n_envs):
            self._step()
        steps, surprises, _ = self.tally
        if surprises:
            self._warn_once("The same action has led from one observation to different ones.")
        if np.count_nonzero(self.model.openings) > 1:
            self._warn_once("Episodes have begun with different observations.")
        return Progress(steps, {"states": len(self.places), "surprises": surprises / steps})

    def _known(self) -> EmpiricalModel:
        return EmpiricalModel._make(array[: len(self.places)] for array in self.model)

    def _layers(self, model: EmpiricalModel) -> tuple[list[tuple[Floats, Integers]], Integers]:
        """Packed sets, and which of them serves each step of an episode.

        One serves for all, unless plans are still gaining from more steps at the time limit.
        """
        horizon, arrays = self.tally.longest, (model.successors, model.rewards)
        for sets in islice(sweeps(*arrays, self.settings.points), horizon):
            if not sets.moved.any():
                return [sets.packed()], np.zeros(1, np.int64)
        every = -(-horizon * int(sets.sizes.sum()) // _MOST_PLANS)
        kept = islice(sweeps(*arrays, self.settings.points), (horizon - 1) % every, horizon, every)
        return [sets.packed() for sets in kept][::-1], np.arange(horizon) // every

    def policy(self) -> Policy:
        problem, model = self.job.problem, self._known()
        packed_sets, layers = self._layers(model)
        plans, sizes = (np.concatenate(parts) for parts in zip(*packed_sets, strict=True))
        starts, opening = np.append(0, sizes.cumsum()), int(model.openings.argmax())
        aims = plans[starts[opening] : starts[opening + 1], :LENGTH]
        spans = np.ptp(plans[:, :LENGTH], axis=0)
        tracking = stage(
            "track-point",
            keys=model.keys,
            layers=layers,
            starts=starts,
            totals=plans[:, :LENGTH],
            firsts=plans[:, FIRST].astype(np.int64),
            rewards=np.concatenate([model.rewards, 0 * model.rewards[:1]]),
            scales=np.where(spans > 0, spans, 1.0),
        )
        return assemble(
            problem,
            [tracking],
            DiscreteHead(scores="values"),
            trade_off=TradeOff.untried(problem.objectives, problem.own_weights, "totals", aims),
        )

    def state(self) -> State:
        return self._known()._asdict() | {
            "rest": packed([self.rng.bit_generator.state, self.tally])
        }

    def restore(self, state: State, restarted: bool) -> None:
        self.model = EmpiricalModel._make(state[name].copy() for name in EmpiricalModel._fields)
        self.places = {key.tobytes(): place for place, key in enumerate(self.model.keys)}
        self.rng.bit_generator.state, tally = unpacked(state["rest"])
        self.tally = Tally(*tally)
