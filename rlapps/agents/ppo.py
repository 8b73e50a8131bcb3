"""Proximal policy optimisation (Schulman et al., 2017), and the two agents that it contains.

With ratio = pi(a | s) / pi_old(a | s), and advantages A by GAE (Schulman et al., 2016):

    loss = mean(-min(ratio * A, clip(ratio, 1 - clip_range, 1 + clip_range) * A)
                + vf_coef * (V(s) - return)^2 - ent_coef * entropy(pi(. | s)))

On fresh steps the ratio is 1, so one gradient step on a whole rollout is A2C (Mnih et al., 2016).
On whole episodes with lambda 1, that is REINFORCE with a learned baseline (Williams, 1992).
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np

from rlapps.agents import rollouts
from rlapps.agents.action_distribution import ActionDistribution
from rlapps.agents.curiosity import Curiosity
from rlapps.agents.demonstrations import Demonstrations
from rlapps.agents.inputs import Inputs, new_moments
from rlapps.agents.lagrangian import Lagrangian
from rlapps.agents.learner import Job, Progress, diverged, require_memory
from rlapps.agents.on_policy_settings import OnPolicySettings, PpoSettings
from rlapps.agents.ppo_loss import (
    ROWS,
    STATISTICS,
    TOO_FAR,
    WITHIN_LIMIT,
    Objective,
    new_objective,
    ppo_deltas,
)
from rlapps.agents.state_dependent_noise import StateDependentNoise, feature_count
from rlapps.agents.transfer import Experience
from rlapps.agents.value_normaliser import ValueNormaliser
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, copy_into, nested, part
from rlapps.errors import DivergedError, UserError
from rlapps.nn.architecture import Architecture
from rlapps.nn.backends import new_actor_critic
from rlapps.nn.network import Epochs
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Floats, Integers

_ADAM_EPSILON, _CURIOSITY_ROWS = 1e-5, 512
# Imitation goes in rounds of at least so many rows. Each begins by estimating the returns again.
_ROUNDS, _ROUND_ROWS, _CLONING_BATCH_SIZE, _CLONING_RATE = 20, 15_000, 128, 3e-3
_CLONED_LOG_STD = math.log(0.1)  # With more noise, it would learn what suits a clumsier policy.
_OTHER_CHOICES = 0.05  # About the probability that is left for what the teacher would not do.


def _as_ppo(job: Job, given: OnPolicySettings) -> PpoSettings:
    once = {"n_epochs": 1, "batch_size": 2**24, "gae_lambda": 1.0, "n_steps": job.problem.max_steps}
    return PpoSettings.model_validate(once | given.model_dump())


class Ppo:
    def __init__(self, job: Job, given: OnPolicySettings, inputs: Inputs | None = None) -> None:
        self.job, self.whole_episodes, problem = job, given.whole_episodes, job.problem
        self.settings = settings = _as_ppo(job, given)
        n_envs, sizes, limit = settings.n_envs, problem.actions.columns.sizes, settings.cost_limit
        if limit is not None and "cost" not in problem.measures:
            raise UserError(
                'cost_limit needs a task with a cost, such as info["cost"] in Gymnasium.'
            )
        if limit is not None and "cost" in problem.means:
            raise UserError("cost_limit is on an episode's total. Give --metric cost:sum, or none.")
        self.lagrangian = None if limit is None else Lagrangian(limit, n_envs)
        self.gamma, self.rng, heads = job.gamma(settings.gamma), job.rng(), 1 + (limit is not None)
        self.inputs = inputs or Inputs.of(job, settings)
        features = feature_count(settings, problem.actions)
        self.distribution = distribution = ActionDistribution(
            problem.actions, settings.ordered, self.inputs.image is not None, features
        )
        # A rollout longer than the whole budget would overshoot it many times over.
        length = settings.n_steps
        if not self.whole_episodes:
            length = min(length, -(-job.steps // n_envs))
        self.batch_size = min(settings.batch_size, length * n_envs)

        lstm_size = settings.lstm_size if settings.network == "lstm" else 0
        actor = replace(self.inputs.architecture(distribution.outputs), lstm_size=lstm_size)
        # Any inputs after the actor's are for the critic alone.
        critic = replace(actor, outputs=heads, extra=self.inputs.width - actor.inputs)
        if settings.critic_arch is not None:
            critic = replace(critic, hidden=settings.critic_arch)
        per_row = self.inputs.bytes_per_row + 9 * distribution.scores + 4 * features + 90
        networks = sum(net.training_bytes(max(self.batch_size, n_envs)) for net in (actor, critic))
        require_memory(
            length * n_envs * (per_row + 8 * settings.n_epochs) + networks,
            "The rollout and the networks",
            "Lower n_steps, n_envs or net_arch.",
        )
        self._networks(actor, critic)
        self.sde = StateDependentNoise(self.actor, settings.sde_sample_freq) if features else None
        # The actor's and the critic's: now, and when the rollout began.
        self.lstm_states, self.first_lstm_states = np.zeros(
            (2, 2, n_envs, 2 * lstm_size), np.float32
        )
        self.curiosity = (
            Curiosity(job, settings, actor, _CURIOSITY_ROWS) if settings.curiosity else None
        )

        self.buffer = rollouts.RolloutBuffer(length, n_envs, self.inputs, sizes, heads, features)
        self.return_moments = [new_moments(np.ones(1, bool)) for _ in range(heads)]
        self.value_normaliser = ValueNormaliser(heads) if settings.normalize_values else None
        self.running_returns, self.steps = np.zeros((heads, n_envs, 1)), np.zeros(1, np.int64)
        self.env = job.env(n_envs)

    def _networks(self, actor: Architecture, critic: Architecture) -> None:
        """One optimiser holds the actor, the critic, and then any `log_stds`."""
        job, settings = self.job, self.settings
        log_stds = self.distribution.first_log_stds(settings.log_std_init)
        rng, rows = np.random.default_rng(job.rng(1)), min(self.batch_size, 4096)
        self.optimiser, self.actor, self.critic, self.log_stds = new_actor_critic(
            actor, critic, log_stds, rng, settings.update, job.device, rows, _ADAM_EPSILON
        )

    def advance(self, steps: int) -> Progress:
        metrics, goal = {}, self.steps[0] + steps
        while self.steps[0] < goal:
            with self.actor.threads():
                for _ in self.collect():
                    pass
            metrics = self.train()
        return Progress(int(self.steps[0]), metrics)

    def collect(self) -> Iterator[None]:
        """Fill the buffer, or else play exactly one episode in each environment.

        It pauses between each action and its outcome, which may wait on a team's other members.
        """
        frame, inputs, buffer, states = self.env.frame, self.inputs, self.buffer, self.lstm_states
        actor, critic = self.actor.for_acting().recur, self.critic.for_acting().recur
        sample, log_stds = compiled(rollouts.sample), self.optimiser.numpy(self.log_stds)
        n_envs, rollout, problem = self.settings.n_envs, buffer.rollout, self.env.problem
        layout, parts = self.distribution.layout, self.distribution.parts
        draws = np.zeros((n_envs, parts.continuous * self.distribution.features))
        active = np.ones(n_envs, bool) if self.whole_episodes else None
        self.first_lstm_states[:] = states
        buffer.lengths[:] = 0 if self.whole_episodes else buffer.length
        for step in range(buffer.length):
            rows = slice(step * n_envs, (step + 1) * n_envs)
            seen = buffer.inputs[rows] = inputs.see(frame.observations, active)
            if self.sde:
                self.sde.redraw(step, self.rng, draws)
                self.sde.write_features(seen, states[0], rollout.features[rows])
            outputs, actor_state = actor(seen, states[0])
            sample(outputs, frame.masks, layout, log_stds, draws, self.rng, rollout, rows.start)
            values, critic_state = critic(seen, states[1])
            buffer.values[:, step], actions = values.T, rollout.actions[rows]
            if parts.continuous and not np.isfinite(actions).all():
                raise DivergedError("the policy's actions are no longer finite")
            self.env.step(parts.to_actions(actions), active)
            yield
            buffer.rewards[0, step] = frame.rewards
            buffer.durations[step] = problem.durations(frame.measures)
            buffer.terminated[step], buffer.truncated[step] = frame.terminated, frame.truncated
            if self.lagrangian:
                buffer.rewards[1, step] = frame.measures[:, problem.measures.index("cost")]
            if np.count_nonzero(frame.truncated):
                finals = inputs.peek(frame.final_observations)
                buffer.final_values[:, step] = critic(finals, critic_state)[0].T
            if states.size or inputs.stack or active is not None:
                ended = frame.terminated | frame.truncated
                inputs.forget(ended)
                states[:] = np.where(ended[:, None], 0, [actor_state, critic_state])
                if active is not None:
                    buffer.lengths += active
                    active &= ~ended
                    if not active.any():
                        break
        buffer.values[:, -1] = critic(inputs.peek(frame.observations), states[1])[0].T
        buffer.episode_starts[n_envs:] = (buffer.terminated | buffer.truncated)[:-1].ravel()

    def train(self) -> dict[str, float]:
        rows = self._real_rows()
        if self.value_normaliser:
            self.value_normaliser.denormalise_values(self.buffer)
        self.estimate_advantages(rows)
        explained = self._explained_variance(rows) if len(rows) else {}
        if self.value_normaliser:
            self.value_normaliser.normalise_returns(self.buffer, rows)
        metrics = self.update(rows) | explained if len(rows) else {}
        self.steps += self.buffer.lengths.sum()
        return metrics

    def _explained_variance(self, rows: Integers) -> dict[str, float]:
        """Of the returns, by the values from before the update. It needs returns that vary."""
        returns = self.buffer.rollout.returns[rows, 0]
        errors, variance = returns - self.buffer.values[0].ravel()[rows], returns.var()
        return {"explained_variance": float(1 - errors.var() / variance)} if variance > 0 else {}

    def _real_rows(self) -> Integers:
        return np.flatnonzero(np.arange(self.buffer.length)[:, None] < self.buffer.lengths)

    def estimate_advantages(self, rows: Integers) -> None:
        settings, buffer, lagrangian = self.settings, self.buffer, self.lagrangian
        if lagrangian:
            lagrangian.update(buffer.outcomes(1))
        advantages = np.zeros(buffer.rewards.shape)
        for head, moments in enumerate(self.return_moments):
            outcomes, running = buffer.outcomes(head), self.running_returns[head]
            if settings.normalize_rewards:
                compiled(rollouts.scale_rewards)(outcomes, self.gamma, moments, running)
            if self.curiosity and head == 0:
                self._add_curiosity(self.curiosity, rows, outcomes.rewards.ravel())
            compiled(rollouts.gae)(outcomes, self.gamma, settings.gae_lambda, advantages[head])
            buffer.rollout.returns[:, head] = (advantages[head] + outcomes.values[:-1]).ravel()
        combined = lagrangian.combine(*advantages) if lagrangian else advantages[0]
        buffer.rollout.advantages[:] = combined.ravel()

    def _add_curiosity(self, curiosity: Curiosity, rows: Integers, rewards: Floats) -> None:
        """A step earns the novelty of the observation that it led to."""
        buffer, n_envs = self.buffer, self.settings.n_envs
        arrivals = rows[(rows >= n_envs) & ~buffer.episode_starts[rows]]
        arrivals = np.random.default_rng(self.rng).permutation(arrivals)
        for first in range(0, len(arrivals), _CURIOSITY_ROWS):
            batch = arrivals[first : first + _CURIOSITY_ROWS]
            rewards[batch - n_envs] += curiosity.bonus(buffer.inputs[batch])

    def update(self, rows: Integers) -> dict[str, float]:
        """`n_epochs` passes over those rows of the buffer, in shuffled minibatches."""
        settings, buffer = self.settings, self.buffer
        learning_rate = settings.learning_rate_at(int(self.steps[0]) / self.job.steps)
        orders, batch_size = self._shuffled(buffer, rows, settings.n_epochs, self.batch_size)
        objective = new_objective(buffer.rollout, self.distribution, settings)
        lstm = buffer.episode_starts, self.first_lstm_states
        epochs = Epochs(
            buffer.inputs, orders, batch_size, *lstm, learning_rate, settings.max_grad_norm
        )
        if settings.target_kl:
            self._minimise_within_kl_limit(objective, epochs)
        else:
            self.minimise(objective, epochs)
        parameters = self.optimiser.numpy(self.optimiser.adam.parameters)
        if not (np.isfinite(objective.sums).all() and np.isfinite(parameters).all()):
            raise diverged("the loss is")
        means = objective.sums / max(objective.counts[ROWS], 1)
        metrics = dict(zip(STATISTICS, means.tolist(), strict=True))
        metrics["learning_rate"] = learning_rate
        return metrics | (self.lagrangian.metrics() if self.lagrangian else {})

    def _shuffled(
        self, buffer: rollouts.RolloutBuffer, rows: Integers, epochs: int, batch_size: int
    ) -> tuple[Integers, int]:
        """An order for each epoch, and how much of one is a minibatch."""
        if self.actor.shape.lstm_size:  # It learns from whole sequences, so those are shuffled.
            rows, batch_size = np.arange(len(buffer.lengths)), max(1, batch_size // buffer.length)
        rng = np.random.default_rng(self.rng)
        return rng.permuted(np.tile(rows, (epochs, 1)), axis=1), batch_size

    def minimise(self, objective: Objective, epochs: Epochs) -> None:
        self.optimiser.minimise(ppo_deltas, objective, (self.actor, self.critic), epochs)

    def _minimise_within_kl_limit(self, objective: Objective, epochs: Epochs) -> None:
        """As Stable-Baselines3 does, take no step on the first minibatch past it, nor any later.

        A backend runs whole epochs, so the one that goes too far is taken again up to there.
        """
        sums, counts = objective.sums, objective.counts
        for order in epochs.orders[:, None]:
            counts[WITHIN_LIMIT] = 0
            before = deepcopy((self.optimiser.state(), sums, counts))
            self.minimise(objective, epochs._replace(orders=order))
            if counts[TOO_FAR]:
                kept = order[:, : counts[WITHIN_LIMIT] * epochs.batch_size].copy()
                state, sums[:], counts[:] = before
                self.optimiser.restore(state)
                if kept.size:
                    self.minimise(objective, epochs._replace(orders=kept))
                return

    def network_and_head(self) -> tuple[list[Stage], Head]:
        log_stds, distribution = self.optimiser.numpy(self.log_stds), self.distribution
        return distribution.folded(self.actor.stages(), log_stds), distribution.head(log_stds)

    def policy(self) -> Policy:
        network, head = self.network_and_head()
        return assemble(self.job.problem, [*self.inputs.stages(), *network], head)

    def start_from(self, policy: Policy) -> None:
        self.inputs.load(policy)
        weights, log_stds = self.distribution.unfolded(policy, self.optimiser.numpy(self.log_stds))
        self.actor.load(weights)
        self.log_stds[:] = self.optimiser.asarray(log_stds)

    def imitate(self, experience: Experience, advised: Floats) -> None:
        """Clone the advice. An untrained critic would undo that, so it learns the returns too."""
        settings, distribution, heads = self.settings, self.distribution, len(self.return_moments)
        shown = Demonstrations(experience, advised, self.inputs, distribution, heads)
        buffer, rows = shown.buffer, np.arange(len(shown.buffer.inputs))
        if settings.normalize_rewards:
            scaling = self.gamma, self.return_moments[0], np.zeros((shown.lanes, 1))
            compiled(rollouts.scale_rewards)(buffer.outcomes(0), *scaling)
        log_stds = distribution.first_log_stds(min(settings.log_std_init, _CLONED_LOG_STD))
        self.log_stds[:] = self.optimiser.asarray(log_stds)
        # At the optimum of this entropy bonus, each other choice has odds of exp(-1 / bonus).
        others = max(distribution.parts.choices.max(initial=0) - 1, 1)
        objective = new_objective(buffer.rollout, distribution, settings)._replace(
            cloning=True, ent_coef=1 / math.log(others / _OTHER_CHOICES)
        )
        states = np.zeros((2, shown.lanes, self.lstm_states.shape[2]), np.float32)
        for left in np.linspace(1, 0, _ROUNDS, endpoint=False).tolist():
            # Whole returns carry values furthest, and shorter ones then take out their noise.
            gae_lambda = left + (1 - left) * settings.gae_lambda
            with self.actor.threads():
                shown.estimate_returns(self.critic, self.value_normaliser, self.gamma, gae_lambda)
            orders = self._shuffled(buffer, rows, -(-_ROUND_ROWS // len(rows)), _CLONING_BATCH_SIZE)
            step = left * _CLONING_RATE, settings.max_grad_norm
            lstm = buffer.episode_starts, states
            self.minimise(objective, Epochs(buffer.inputs, *orders, *lstm, *step))

    def build_on(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.freeze(policy)

    def _arrays(self) -> State:
        state: State = {"steps": self.steps, "rng": self.rng, "memories": self.lstm_states}
        state |= {"running_returns": self.running_returns} | nested("inputs", self.inputs.state())
        for head, moments in enumerate(self.return_moments):
            state |= nested(f"returns{head}", moments._asdict())
        if self.value_normaliser:
            state |= nested("values", self.value_normaliser.state())
        return state | (nested("constraint", self.lagrangian.state()) if self.lagrangian else {})

    def state(self) -> State:
        state = self._arrays() | nested("adam", self.optimiser.state())
        return state | (nested("curiosity", self.curiosity.state()) if self.curiosity else {})

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self._arrays(), state)
        self.optimiser.restore(part("adam", state))
        if self.curiosity:
            self.curiosity.restore(part("curiosity", state))
        if restarted:
            self.running_returns[:] = self.lstm_states[:] = 0
            self.inputs.forget(np.ones(self.settings.n_envs, bool))
            if self.lagrangian:
                self.lagrangian.spent[:] = 0
