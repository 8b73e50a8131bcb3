"""Planning when the state is hidden. A plan is a set of vectors, each tied to an action."""

from contextlib import closing

import numpy as np

from rlapps.agents.learner import Job, require_memory
from rlapps.agents.planning.mdp import Planner, ValueIteration
from rlapps.agents.planning.settings import PointBased
from rlapps.envs import bellman
from rlapps.envs.model import Model
from rlapps.envs.state import State
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Floats, Integers
from rlapps.tasks.problem import Problem


def _dense_transitions(model: Model) -> Floats:
    """By action, state and next state."""
    states, actions = model.pairs.shape
    dense, step = np.zeros((actions, states, states)), model.transitions.tocoo()
    np.add.at(
        dense, (model.pairs.actions[step.row], model.pairs.states[step.row], step.col), step.data
    )
    return dense


def _optimal_table(model: Model, gamma: float) -> Floats:
    return model.pairs.table(bellman.optimal_scores(model, gamma))


def belief_policy(problem: Problem, vectors: Floats, actions: Integers | None = None) -> Policy:
    """With no `actions`, there is one vector for each."""
    model, actions = problem.model, np.arange(len(vectors)) if actions is None else actions
    assert model is not None
    transitions = _dense_transitions(model)
    stages = [
        stage("belief", start=model.start, transitions=transitions, emissions=model.emissions),
        stage("alpha-vectors", vectors=vectors, actions=actions, action_count=len(transitions)),
    ]
    return assemble(problem, stages, DiscreteHead(scores="values"))


def qmdp_policy(problem: Problem) -> Policy:
    """For a POMDP: act on the belief as if the state were seen from the next step on."""
    assert problem.model is not None
    return belief_policy(problem, _optimal_table(problem.model, problem.discount).T)


class Qmdp(ValueIteration):
    """Littman, Cassandra and Kaelbling (1995). Its start value is an upper bound."""

    def scores(self) -> Floats:
        return self.model.pairs.table(super().scores())

    def start_value(self) -> float:
        return float((self.model.start @ self.scores()).max())

    def policy(self) -> Policy:
        return belief_policy(self.job.problem, self.scores().T)


class Perseus(Planner):
    """Spaan and Vlassis (2005). Its start value is a lower bound, which each round raises."""

    def __init__(self, job: Job, settings: PointBased) -> None:
        super().__init__(job, settings)
        if self.gamma == 1:
            raise UserError("perseus needs a discount below 1. Try --set gamma=0.99.")
        model = self.model
        assert model.emissions is not None
        require_memory(settings.beliefs * len(model.start) * 32, "The beliefs", "Lower beliefs.")
        self.transitions = _dense_transitions(model)
        self.rewards = model.pairs.table(model.expected_rewards).T
        self.emissions = model.emissions.transpose(0, 2, 1).copy()  # Action, observation, state.
        self.beliefs = self._reachable_beliefs(settings.beliefs)
        # Repeating one action for ever is a real plan, so its value is a sound place to start.
        stay = np.eye(len(model.start)) - self.gamma * self.transitions
        self.vectors: Floats = np.linalg.solve(stay, self.rewards[..., None])[..., 0].astype(float)
        self.actions: Integers = np.arange(len(self.vectors))

    def _reachable_beliefs(self, count: int, walkers: int = 32) -> Floats:
        """Beliefs met by walkers who mix random actions with QMDP's, which head for the reward."""
        problem, rng = self.job.problem, np.random.default_rng(self.job.rng())
        scores = _optimal_table(self.model, self.gamma)
        guide = belief_policy(problem, scores.T)
        epsilons = np.linspace(0.2, 1, walkers)
        found = {self.model.start.round(6).tobytes(): self.model.start}
        length = int(min(problem.max_steps - 1, 1.5 / (1 - self.gamma))) + 1
        with closing(problem.env(walkers)) as env:
            for _ in range(10 + 4 * count // (walkers * length)):
                frame = env.reset(rng.integers(2**63, size=walkers).astype(np.uint64))
                states = guide.initial_states(walkers)
                for _ in range(length):
                    actions, _, states = guide.decide(frame.observations, None, states, None)
                    assert states is not None
                    found |= {belief.round(6).tobytes(): belief for belief in states[:, :-1]}
                    random = rng.integers(scores.shape[1], size=walkers)
                    states[:, -1] = np.where(rng.random(walkers) < epsilons, random, actions[:, 0])
                    if (env.step(states[:, -1:]).truncated | frame.terminated).any():
                        break
                if len(found) >= 2 * count:
                    break
        beliefs = np.array(list(found.values()))
        return np.vstack([beliefs[:1], rng.permutation(beliefs[1:])[: count - 1]])

    def _backup(self, belief: Floats) -> tuple[Floats, int]:
        """The best vector for `belief` that one step before the present vectors can give."""
        joint = (belief @ self.transitions)[:, None, :] * self.emissions
        best = (joint.reshape(-1, len(belief)) @ self.vectors.T).argmax(axis=1)
        future = (self.vectors[best].reshape(joint.shape) * self.emissions).sum(axis=1)
        candidates = self.rewards + self.gamma * (self.transitions @ future[..., None])[..., 0]
        action = int((candidates @ belief).argmax())
        return candidates[action], action

    def improve(self) -> bool:
        rng = np.random.default_rng([*self.job.rng(1), *self.rounds])
        values = self.beliefs @ self.vectors.T
        holders, old = values.argmax(axis=1), values.max(axis=1)
        enough = self.tolerance * (1 - self.gamma)
        # A few backups can cover every belief and gain nothing, so a quiet round is done in full.
        for thorough in (False, True):
            new, kept = np.full(len(old), -np.inf), []
            for i in rng.permutation(len(old)):
                if new[i] >= old[i] and not thorough:
                    continue
                vector, action = self._backup(self.beliefs[i])
                if vector @ self.beliefs[i] < old[i]:
                    vector, action = self.vectors[holders[i]], self.actions[holders[i]]
                if vector @ self.beliefs[i] > new[i] + enough / 2 or new[i] < old[i]:
                    new = np.maximum(
                        new, self.beliefs @ vector + 1e-12 * (self.fineness + abs(old))
                    )
                    kept.append((vector, action))
            if (gain := float((new - old).max())) > enough:
                break
        self.vectors, self.actions = (np.array(column) for column in zip(*kept, strict=True))
        return gain <= enough

    def start_value(self) -> float:
        return float((self.vectors @ self.model.start).max())

    def policy(self) -> Policy:
        return belief_policy(self.job.problem, self.vectors, self.actions)

    def state(self) -> State:
        return {"vectors": self.vectors, "actions": self.actions, "rounds": self.rounds}

    def restore(self, state: State, restarted: bool) -> None:
        self.vectors, self.actions = state["vectors"], state["actions"]
        self.rounds[:] = state["rounds"]
