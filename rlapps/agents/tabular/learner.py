"""The Learner of every tabular agent: it picks the parts that the settings name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.reward_unit import COUNT, HIGHEST, SIZE, TINY, settling_unit, with_unit
from rlapps.agents.tabular import exploration, learned_model, logged, loop, replay, rules
from rlapps.agents.tabular.features import build_features
from rlapps.agents.tabular.settings import Tabular
from rlapps.agents.tabular.train_state import NOW, Constants, Encoded, LinearSchedule, TrainState
from rlapps.agents.transfer import Experience, no_replay
from rlapps.compiled.jit import compiled, specialised
from rlapps.envs.state import State, copy_into, nested
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.tasks.problem import Problem

_RULES = {
    "monte-carlo": rules.wait,
    "q-learning": rules.q_learning,
    "double-q": rules.double_q,
    "sarsa": rules.sarsa,
    "expected-sarsa": rules.expected_sarsa,
    "qv-learning": rules.qv_learning,
    "actor-critic": rules.actor_critic,
    "small-backups": rules.wait,
}
_STEPS_BETWEEN_GROWTH, _STEPS_BETWEEN_RAISES = 65_536, 64


class TabularLearner:
    def __init__(self, job: Job, settings: Tabular) -> None:
        self.job, self.settings = job, settings
        self.features = features = build_features(job, settings)
        constants = _constants(job, settings)
        actions = constants.actions
        extra = {"double-q": actions, "qv-learning": 1, "actor-critic": 1}.get(settings.rule, 0)
        shape = (features.count, actions + extra)
        self._actor = constants.actor
        start = settings.initial_value or 0.0
        # Without a model, the best reward that its start values allow for; 0 if they are settled.
        self.hoped = np.zeros(1)
        if settings.initial_value is None and settings.exploration == "optimistic":
            self.hoped[0] = TINY * (job.problem.model is None)
            start = _return_bound(job.problem, constants.gamma)
        traced = features.count if constants.trace_decay else 0
        # Weights and visits, traces, exploration's own tables, and a learned model's.
        bonus = exploration.INTRINSIC_REWARDS.get(settings.exploration)
        numbers = 2 + 3 * bool(traced) + 12 * bool(bonus)
        numbers += 4 * (settings.planning in ("dyna", "sweeping"))
        require_memory(8 * numbers * shape[0] * shape[1], "The tables", "Use fewer features.")
        store, self._plan = self._planner(constants, start)
        self._now = np.zeros(1, NOW)
        self.train_state = TrainState(
            constants=constants,
            now=self._now.view(np.recarray)[0],
            rng=job.rng(),
            unit=settling_unit(job.problem.model),
            encoded=_encoded(features.active, actions),
            weights=np.full(shape, start),
            visits=np.zeros(shape),
            eligibility=np.zeros((traced, shape[1])),
            eligible=np.zeros((traced * shape[1], 2), np.int64),
            coder=features.coder,
            intrinsic=exploration.new_intrinsic(features.count, actions, settings.exploration),
            store=store,
        )
        # Not 0, so that a bonus counts before any reward, and an actor can divide by it.
        self.train_state.now.reward_scale = max(
            abs(start) * self._actor / _horizon(job.problem, constants.gamma), TINY
        )
        if self._actor:  # Beside a large start value, their small differences would round away.
            self.train_state.weights[:, :actions] = 0.0
        intrinsic = exploration.no_intrinsic
        if bonus:
            intrinsic = specialised(exploration.learn_intrinsic, bonus)
        rule = _RULES[settings.rule]
        self._act = specialised(loop.act, features.encode, rule, intrinsic, self._plan)
        for name in ("rate", "epsilon", "temperature", "bonus"):
            self._now[name] = getattr(constants, name).start
        self.env = job.env(1)
        self._begin()

    def _planner(self, constants: Constants, start: float) -> tuple[Any, Callable[..., None]]:
        settings, features, problem = self.settings, self.features, self.job.problem
        if settings.planning in ("dyna", "sweeping"):
            plan = learned_model.dyna if settings.planning == "dyna" else learned_model.sweep
            return learned_model.new_counts(features.count, constants.actions, start), plan
        if settings.rule == "monte-carlo":
            capacity, plan = problem.max_steps, specialised(replay.monte_carlo, features.encode)
        elif constants.planning_steps:
            capacity = settings.model_dump()["buffer_size"]
            plan = specialised(replay.experience_replay, features.encode, _RULES[settings.rule])
        else:
            return (), replay.no_planning
        width = len(problem.observations.columns.sizes)
        size = capacity * (16 * width + 24 + constants.actions)
        require_memory(size, "The stored steps", "Lower buffer_size, or the time limit.")
        return replay.new_transitions(min(capacity, self.job.steps), width, constants.actions), plan

    def start_from(self, policy: Policy) -> None:
        ts, ours = self.train_state, self.features.stage(np.ones((1, 1))).arrays
        theirs, actions = policy.arrays_of(self.features.kind), ts.constants.actions
        same = all(
            np.array_equal(theirs.get(name, ()), ours[name]) for name in ours if name != "values"
        )
        if not same or theirs["values"].shape != (self.features.count, actions):
            raise UserError(
                f"Cannot start from {policy.name}: it does not have this agent's features."
            )
        values = theirs["values"] / ours["values"]  # Undoing any scaling for export.
        ts.weights[:, actions:] = 0.0 if self._actor else values.max(axis=1, keepdims=True)
        for first in {0, ts.constants.twin}:
            ts.weights[:, first : first + actions] = values
        ts.visits[:], self.hoped[0] = 1, 0.0
        self._begin()

    def absorb(self, experience: Experience) -> None:
        ts, settings = self.train_state, self.settings
        if settings.planning == "none":
            raise no_replay()
        if isinstance(ts.store, learned_model.Counts):
            self.train_state = logged.counted(ts, experience, self.features.encode, self._plan)
        elif ts.constants.planning_steps:
            capacity = settings.model_dump()["buffer_size"]
            self.train_state = logged.stored(ts, experience, capacity, self.job.steps)
        else:
            raise UserError("With replay_steps=0 the log would never be read. Set it higher.")
        self._begin()

    def _begin(self) -> None:
        if isinstance(self.train_state.store, replay.Transitions):
            self.train_state.store.present[:] = self.env.frame.observations[0]
        compiled(loop.begin, self.features.encode)(self.train_state, self.env.frame)

    def stay_optimistic(self) -> None:
        """Raise every value, once a reward shows that the start values were no bound."""
        ts, hoped = self.train_state, self.hoped[0]
        if hoped and ts.unit[COUNT] and ts.now.step % _STEPS_BETWEEN_RAISES == 0:
            best = max(ts.unit[SIZE], ts.unit[HIGHEST])
            if best > 1.5 * hoped:
                rise = (best - hoped) * _horizon(self.job.problem, ts.constants.gamma)
                ts.weights[:, ts.constants.actions * self._actor :] += rise
                if isinstance(ts.store, learned_model.Counts):
                    ts.store.passed_on[:] += rise
                self.hoped[0] = best

    def advance(self, steps: int) -> Progress:
        now = self.train_state.now
        while steps:
            count = min(steps, _STEPS_BETWEEN_GROWTH)
            if self.hoped[0]:
                count = min(count, _STEPS_BETWEEN_RAISES - int(now.step) % _STEPS_BETWEEN_RAISES)
            if isinstance(self.train_state.store, learned_model.Counts):
                grown = learned_model.with_room(self.train_state.store, now.outcomes + count)
                self.train_state = self.train_state._replace(store=grown)
            self.env.run(self._act, self.train_state, count)
            self.stay_optimistic()
            steps -= count
        metrics = (
            {"training_return": float(now.total_return / now.episodes)} if now.episodes else {}
        )
        return Progress(int(now.step), metrics)

    def policy(self) -> Policy:
        ts = self.train_state
        actions, twin = ts.constants.actions, ts.constants.twin
        values = (ts.weights[:, :actions] + ts.weights[:, twin : twin + actions]) / 2
        if self.features.active == 1 and not self._actor:
            # A start value is no evidence: rank an action that was never tried below the rest.
            tried = ts.visits[:, :actions] + ts.visits[:, twin : twin + actions] > 0
            worst = np.where(tried, values, values.max(axis=1, keepdims=True)).min(axis=1)[:, None]
            known = tried | ~tried.any(axis=1, keepdims=True)
            values = np.where(known, values, worst - ts.unit[SIZE] - abs(worst) / 100)
        head = DiscreteHead(scores="logits" if self._actor else "values")
        return assemble(self.job.problem, [self.features.stage(values)], head)

    def state(self) -> State:
        ts = self.train_state
        state = {"now": self._now, "rng": ts.rng, "unit": ts.unit, "hoped": self.hoped}
        state |= {
            name: getattr(ts, name) for name in ("weights", "visits", "eligibility", "eligible")
        }
        groups = {"views": ts.encoded, "drive": ts.intrinsic, "store": ts.store}
        for name, group in groups.items():
            state |= nested(name, group._asdict() if group else {})
        state["views/chances"] = state.pop("views/probs")  # As checkpoints name it.
        return {k: v.view(np.uint8) if v.dtype.names else v for k, v in state.items()}

    def restore(self, state: State, restarted: bool) -> None:
        if isinstance(self.train_state.store, learned_model.Counts):
            outcomes = np.zeros_like(state["store/outcomes"]).view(learned_model.OUTCOME)
            self.train_state = self.train_state._replace(
                store=self.train_state.store._replace(outcomes=outcomes)
            )
        copy_into(self.state(), {"hoped": np.zeros(1)} | with_unit(state))
        if restarted:
            self._begin()


def _constants(job: Job, settings: Tabular) -> Constants:
    values, method = settings.model_dump(), settings.exploration
    actions = int(job.problem.actions.columns.sizes[0])
    exploring = max(1, round(job.steps * settings.exploration_fraction))

    def schedule(name: str, steps: int, used: bool = True) -> LinearSchedule:
        start = float(values.get(name, 0)) * used
        end = values.get(f"{name}_final")
        return LinearSchedule(start, 0.0 if end is None else (end * used - start) / steps, steps)

    return Constants(
        actions=actions,
        gamma=job.gamma(settings.gamma),
        rate=schedule("learning_rate", job.steps),
        epsilon=schedule("epsilon", exploring, method not in ("boltzmann", "optimistic")),
        temperature=schedule("temperature", exploring, settings.samples),
        bonus=schedule("bonus", exploring),
        half_life=float(values.get("learning_rate_half_life") or 0),
        trace_decay=float(values.get("trace_decay", 0)),
        actor_rate=float(values.get("actor_rate", 0)),
        twin=actions if settings.rule == "double-q" else 0,
        needs_probs=settings.rule in ("expected-sarsa", "actor-critic", "monte-carlo"),
        planning_steps=values.get("planning_steps", values.get("replay_steps", 0)),
        threshold=float(values.get("threshold", 0)),
        actor=settings.rule == "actor-critic",
    )


def _encoded(active: int, actions: int, count: int = 4) -> Encoded:
    return Encoded(
        features=np.zeros((count, active), np.uint32),
        activity=np.full((count, active), 1 / active),
        shares=np.ones((count, active)),
        legal=np.zeros((count, actions + 1), np.uint32),
        values=np.zeros((count, actions)),
        probs=np.zeros((count, actions)),
        legal_count=np.zeros(count, np.int64),
        best=np.zeros(count),
    )


def _horizon(problem: Problem, gamma: float) -> float:
    return min(problem.max_steps, 1 / (1 - gamma)) if gamma < 1 else problem.max_steps


def _return_bound(problem: Problem, gamma: float) -> float:
    """No return is higher. Without a model, it rises with the rewards that are seen."""
    length, model = _horizon(problem, gamma), problem.model
    if model is None:
        return TINY * length
    pairs = np.repeat(np.arange(len(model.offsets) - 1), np.diff(model.offsets))
    probs = model.probabilities * ~model.ends
    going_on = np.bincount(pairs, probs * model.rewards) / np.bincount(pairs, probs).clip(1e-300)
    return float(going_on.max(initial=0) * length + model.rewards[model.ends].max(initial=0))
