"""PPO (Schulman et al., 2017), and the two agents that it contains.

On fresh steps PPO's ratio is 1, so one gradient step on a whole rollout is A2C (Mnih et al., 2016).
On whole episodes with lambda 1, that is REINFORCE with a learned baseline (Williams, 1992).
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from rlapps.agents import ppo_fused, rollouts, towers
from rlapps.agents.collector import Collector
from rlapps.agents.curiosity import Curiosity
from rlapps.agents.inputs import Inputs, new_moments
from rlapps.agents.lagrangian import Constraint
from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.settings import DeepSettings, OnPolicySettings, PpoSettings
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, copy_into, nested, part
from rlapps.errors import DivergedError, UserError
from rlapps.nn import dense
from rlapps.nn.architecture import Architecture
from rlapps.nn.network import is_fused
from rlapps.nn.representation import take_representation
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Floats

_CURIOSITY_ROWS = 512


def _as_ppo(job: Job, given: OnPolicySettings) -> PpoSettings:
    once = {"n_epochs": 1, "batch_size": 2**24, "gae_lambda": 1.0, "n_steps": job.problem.max_steps}
    return PpoSettings.model_validate(once | given.model_dump())


class OnPolicy:
    def __init__(self, job: Job, given: OnPolicySettings) -> None:
        self.job, self.whole_episodes = job, given.whole_episodes
        self.settings = settings = _as_ppo(job, given)
        self.gamma, n_envs, sizes = (
            job.gamma(settings.gamma),
            settings.n_envs,
            job.problem.actions.columns.sizes,
        )
        if settings.cost_limit is not None and "cost" not in job.problem.measures:
            raise UserError(
                'cost_limit needs a task with a cost, such as info["cost"] in Gymnasium.'
            )
        self.constraint = (
            None if settings.cost_limit is None else Constraint(settings.cost_limit, n_envs)
        )
        heads = 2 if self.constraint else 1

        self.inputs = self._inputs(settings)
        memory = settings.lstm_size if settings.network == "lstm" else 0
        self.actor = replace(
            self.inputs.architecture(int(np.maximum(sizes, 1).sum())), memory=memory
        )
        # Any inputs after the actor's are for the critic alone.
        self.critic = replace(
            self.actor, outputs=heads, extra=self.inputs.width - self.actor.inputs
        )
        # A rollout longer than the whole budget would overshoot it many times over.
        length = (
            settings.n_steps
            if self.whole_episodes
            else min(settings.n_steps, -(-job.steps // n_envs))
        )
        self.batch_size = min(settings.batch_size, length * n_envs)
        room, widest = max(self.batch_size, n_envs), max(self.actor.dense_sizes[1:])
        per_row = self.inputs.bytes_per_row + 9 * self.actor.outputs + 90 + 8 * settings.n_epochs
        require_memory(
            length * n_envs * per_row
            + 32 * self.actor.size
            + 16 * room * widest * len(self.actor.dense_sizes),
            "The rollout and the networks",
            "Lower n_steps, n_envs or net_arch.",
        )
        self.fused = is_fused(settings.update, job.device, self.actor, min(self.batch_size, 4096))
        self.threads: Callable[[Architecture], AbstractContextManager[object]] = nullcontext
        if not self.fused:
            from rlapps.nn.torch_layers import threads_for, torch_device

            self.threads = threads_for
            self.device = torch_device(job.device)
        self.adam, self.nets = self._networks(room if self.fused else n_envs)
        self.frozen = 0  # How many of the actor's first weights never change.
        self.objective = ppo_fused.Objective(
            *(getattr(settings, n) for n in ppo_fused.Objective._fields)
        )
        self.curiosity = (
            Curiosity(job, settings, self.actor, _CURIOSITY_ROWS) if settings.curiosity else None
        )
        self.return_moments = [new_moments(np.ones(1, bool)) for _ in range(heads)]
        self.running_returns, self.steps = np.zeros((heads, n_envs, 1)), np.zeros(1, np.int64)
        self.collector = Collector(job, self.inputs, length, n_envs, heads, memory)

    def _inputs(self, settings: DeepSettings) -> Inputs:
        return Inputs(self.job.problem.observations, settings, settings.network, settings.n_envs)

    def _networks(self, room: int) -> tuple[dense.Adam, ppo_fused.Networks]:
        sizes, middle = self.job.problem.actions.columns.sizes, self.actor.size
        end = middle + self.critic.size
        adam = dense.new_adam(end + int((sizes == 0).sum()))
        weights, gradients = (
            np.split(flat, [middle, end]) for flat in (adam.parameters, adam.gradients)
        )
        rng = np.random.default_rng(self.job.rng(1))
        self.actor.initialise(weights[0], rng, last_gain=0.01)
        self.critic.initialise(weights[1], rng, last_gain=1.0)
        weights[2][:] = self.settings.log_std_init
        actor = dense.new_dense(self.actor, weights[0], gradients[0], room)
        critic = dense.new_dense(self.critic, weights[1], gradients[1], room)
        return adam, ppo_fused.Networks(actor, critic, sizes[sizes > 0], weights[2], gradients[2])

    def start_from(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.load(self.nets.actor.parameters, policy)
        head = policy.manifest.head
        if isinstance(head, ContinuousHead) and all(head.noise):
            self.nets.log_stds[:] = np.log(head.noise)

    def build_on(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.frozen = take_representation(self.actor, self.nets.actor.parameters, policy)

    def _collect(self) -> None:
        for _ in self._collecting():
            pass

    def _collecting(self) -> Iterator[None]:
        pairs = (self.actor, self.nets.actor), (self.critic, self.nets.critic)
        actor, critic = (
            towers.fused_tower(net)
            if shape.is_plain
            else towers.torch_tower(shape, net.parameters, self.job.device)
            for shape, net in pairs
        )
        return self.collector.collect(actor, critic, self.nets.log_stds, self.whole_episodes)

    def _real_rows(self) -> np.ndarray:
        return np.flatnonzero(np.arange(self.collector.length)[:, None] < self.collector.lengths)

    def _estimate(self) -> None:
        collector, rollout = self.collector, self.collector.rollout
        if self.constraint:
            self.constraint.update(collector.outcomes(1))
        advantages = np.zeros(collector.rewards.shape)
        for head, moments in enumerate(self.return_moments):
            outcomes = collector.outcomes(head)
            if self.settings.normalize_rewards:
                compiled(rollouts.scale_rewards)(
                    outcomes, self.gamma, moments, self.running_returns[head]
                )
            if self.curiosity and head == 0:
                self._add_curiosity(self.curiosity, outcomes.rewards.ravel())
            compiled(rollouts.estimate_advantages)(
                outcomes, self.gamma, self.settings.gae_lambda, advantages[head]
            )
            rollout.returns[:, head] = (advantages[head] + outcomes.values[:-1]).ravel()
        combined = self.constraint.combine(*advantages) if self.constraint else advantages[0]
        rollout.advantages[:] = combined.ravel()

    def _add_curiosity(self, curiosity: Curiosity, rewards: Floats) -> None:
        """A step earns the novelty of the observation that it led to."""
        rollout, n_envs = self.collector.rollout, self.collector.n_envs
        arrivals = self._real_rows()
        arrivals = arrivals[(arrivals >= n_envs) & ~rollout.starts[arrivals]]
        arrivals = np.random.default_rng(self.collector.rng).permutation(arrivals)
        for first in range(0, len(arrivals), _CURIOSITY_ROWS):
            rows = arrivals[first : first + _CURIOSITY_ROWS]
            rewards[rows - n_envs] += curiosity.bonus(rollout.inputs[rows])

    def _learn(self) -> dict[str, float]:
        settings, collector, rows = self.settings, self.collector, self._real_rows()
        rate, size = settings.rate_at(int(self.steps[0]) / self.job.steps), self.batch_size
        if self.actor.memory:  # An LSTM learns from whole sequences, so copies are shuffled.
            rows, size = np.arange(collector.n_envs), max(1, size // collector.length)
        orders = np.random.default_rng(collector.rng).permuted(
            np.tile(rows, (settings.n_epochs, 1)), axis=1
        )
        arguments = self.objective, collector.rollout, orders, size, rate
        if self.fused:
            free = [*(flat[self.frozen :] for flat in self.adam[:4]), self.adam.updates]
            sums = compiled(ppo_fused.update)(self.nets, dense.Adam._make(free), *arguments)
        else:
            from rlapps.agents import ppo_torch

            shapes, memories = (self.actor, self.critic), collector.first_memories
            sums = ppo_torch.update(
                self.device, shapes, memories, self.nets, self.adam, *arguments, self.frozen
            )
        if not (np.isfinite(sums).all() and np.isfinite(self.adam.parameters).all()):
            raise DivergedError("the loss is no longer finite; try a lower learning_rate")
        metrics = dict(zip(ppo_fused.STATISTICS, (sums / orders.size).tolist(), strict=True))
        return (
            metrics
            | {"learning_rate": rate}
            | (self.constraint.metrics() if self.constraint else {})
        )

    def advance(self, steps: int) -> Progress:
        metrics, goal = {}, self.steps[0] + steps
        while self.steps[0] < goal:
            with self.threads(self.actor):
                self._collect()
                self._estimate()
                metrics = self._learn()
            self.steps += self.collector.lengths.sum()
        return Progress(int(self.steps[0]), metrics)

    def network_and_head(self) -> tuple[list[Stage], Head]:
        head: Head = DiscreteHead(scores="logits")
        if self.collector.scale:
            head = ContinuousHead(noise=np.exp(self.nets.log_stds.clip(max=50)).tolist())
        return self.actor.stages(self.nets.actor.parameters), head

    def policy(self) -> Policy:
        network, head = self.network_and_head()
        return assemble(self.job.problem, [*self.inputs.stages(), *network], head)

    def _arrays(self) -> State:
        state = {
            "steps": self.steps,
            "running_returns": self.running_returns,
        } | self.collector.state()
        state |= nested("adam", self.adam._asdict()) | nested("inputs", self.inputs.state())
        for head, moments in enumerate(self.return_moments):
            state |= nested(f"returns{head}", moments._asdict())
        return state | (nested("constraint", self.constraint.state()) if self.constraint else {})

    def state(self) -> State:
        return self._arrays() | (
            nested("curiosity", self.curiosity.state()) if self.curiosity else {}
        )

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self._arrays(), state)
        if self.curiosity:
            self.curiosity.restore(part("curiosity", state))
        if restarted:
            self.running_returns[:] = self.collector.memories[:] = 0
            self.inputs.forget(np.ones(self.collector.n_envs, bool))
