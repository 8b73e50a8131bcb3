"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlapps.agents.deep import dense, ppo_fused, rollouts
from rlapps.agents.deep.normalisers import Inputs, new_moments, standardise
from rlapps.agents.deep.settings import PpoSettings
from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.compiled.jit import compiled
from rlapps.errors import DivergedError, UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.heads import ActionScale
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.problems.spaces import Floats
from rlapps.problems.state import State, copy_into, nested

# Above this many multiplications a minibatch, torch's threads gain more than its overhead costs.
_FUSED_LIMIT = 200_000_000


class Ppo:
    def __init__(self, job: Job, settings: PpoSettings) -> None:
        self.job, self.settings, self.gamma = job, settings, job.gamma(settings.gamma)
        sizes = job.problem.actions.columns.sizes
        self.scale = None if sizes.all() else ActionScale(job.problem.actions)
        self.inputs = Inputs(job.problem.observations, settings.normalize_observations)
        # A rollout longer than the whole budget would overshoot it many times over.
        self.length = min(settings.n_steps, -(-job.steps // settings.n_envs))
        self.rows = self.length * settings.n_envs
        self.batch_size = min(settings.batch_size, self.rows)
        self.adam, self.nets = self._networks()
        self.rollout = rollouts.new_rollout(self.rows, self.inputs.width, sizes.sum(), len(sizes))
        shape = (self.length, settings.n_envs)
        flags = np.zeros(shape, bool)
        self.outcomes = rollouts.Outcomes(np.zeros(shape), flags, flags.copy(), np.zeros(shape))
        self.return_moments = new_moments(np.ones(1, bool))
        self.running_returns = np.zeros((settings.n_envs, 1))
        self.objective = ppo_fused.Objective(
            *(getattr(settings, n) for n in ppo_fused.Objective._fields)
        )
        self.rng, self.steps = job.rng(), np.zeros(1, np.int64)
        self.update = self._choose_update()
        self.env = job.env(settings.n_envs)

    def _networks(self) -> tuple[dense.Adam, rollouts.Networks]:
        settings, sizes = self.settings, self.job.problem.actions.columns.sizes
        trunk = [self.inputs.width, *settings.net_arch]
        actor, critic = [*trunk, int(np.maximum(sizes, 1).sum())], [*trunk, 1]
        middle = dense.parameter_count(actor)
        end, room = middle + dense.parameter_count(critic), max(self.batch_size, settings.n_envs)
        per_row = 4 * self.inputs.width + 9 * actor[-1] + 50 + 8 * settings.n_epochs
        require_memory(
            self.rows * per_row + 16 * (end + room * len(actor) * max(actor[1:])),
            "The rollout and the networks",
            "Lower n_steps, n_envs or net_arch.",
        )
        adam = dense.new_adam(end + (len(sizes) if self.scale else 0))
        relu = settings.activation == "relu"
        nets = rollouts.Networks(
            actor=dense.new_dense(actor, relu, adam, 0, room),
            critic=dense.new_dense(critic, relu, adam, middle, room),
            choices=sizes[sizes > 0],
            log_stds=adam.parameters[end:],
            log_std_gradients=adam.gradients[end:],
        )
        rng = np.random.default_rng(self.job.rng(1))
        dense.initialise(nets.actor, 0.01, rng)
        dense.initialise(nets.critic, 1.0, rng)
        nets.log_stds[:] = settings.log_std_init
        return adam, nets

    def _choose_update(self) -> Callable[..., Floats]:
        choice, on_cpu = self.settings.update, self.job.device == "cpu"
        if choice == "fused" and not on_cpu:
            raise UserError("update=fused runs only on the CPU. Leave it or --device out.")
        small = len(self.adam.parameters) * self.batch_size <= _FUSED_LIMIT
        if choice == "fused" or (choice == "auto" and on_cpu and small):
            return compiled(ppo_fused.update)
        from rlapps.agents.deep import ppo_torch

        return partial(ppo_torch.update, ppo_torch.torch_device(self.job.device))

    def _values(self, observations: Floats) -> Floats:
        inputs = np.empty((len(observations), self.inputs.width), np.float32)
        features = self.inputs.spread(observations)
        compiled(standardise)(self.inputs.moments, self.inputs.clip, features, inputs)
        values: Floats = compiled(rollouts.values_of)(self.nets.critic, inputs)
        return values

    def _collect(self) -> None:
        env, frame, inputs, rollout = self.env, self.env.frame, self.inputs, self.rollout
        decide, record = compiled(rollouts.decide), compiled(rollouts.record)
        copies = self.settings.n_envs
        for step in range(self.length):
            features, first = inputs.spread(frame.observations), step * copies
            decide(
                self.nets,
                inputs.moments,
                inputs.clip,
                rollout,
                first,
                features,
                frame.masks,
                self.rng,
            )
            actions = rollout.actions[first : first + copies]
            if self.scale and not np.isfinite(actions).all():
                raise DivergedError("the policy's actions are no longer finite")
            env.step(self.scale(actions) if self.scale else actions)
            if record(self.outcomes, step, frame):
                self.outcomes.final_values[step] = self._values(frame.final_observations)

    def _estimate(self) -> None:
        rollout, outcomes, shape = self.rollout, self.outcomes, self.outcomes.rewards.shape
        if self.settings.normalize_rewards:
            scale = compiled(rollouts.scale_rewards)
            scale(outcomes, self.gamma, self.return_moments, self.running_returns)
        values = compiled(rollouts.values_of)(self.nets.critic, rollout.inputs)
        last, decay = self._values(self.env.frame.observations), self.settings.gae_lambda
        compiled(rollouts.estimate_advantages)(
            outcomes,
            values.reshape(shape),
            last,
            self.gamma,
            decay,
            rollout.advantages.reshape(shape),
        )
        np.add(values, rollout.advantages, out=rollout.returns)

    def _learn(self) -> dict[str, float]:
        settings = self.settings
        rate, final = settings.learning_rate, settings.learning_rate_final
        if final is not None:
            rate += (final - rate) * min(int(self.steps[0]) / self.job.steps, 1)
        shuffler = np.random.default_rng(self.rng)
        orders = shuffler.permuted(np.tile(np.arange(self.rows), (settings.n_epochs, 1)), axis=1)
        sums = self.update(
            self.nets, self.adam, self.objective, self.rollout, orders, self.batch_size, rate
        )
        if not (np.isfinite(sums).all() and np.isfinite(self.adam.parameters).all()):
            raise DivergedError("the loss is no longer finite; try a lower learning_rate")
        means = (sums / orders.size).tolist()
        return dict(zip(ppo_fused.STATISTICS, means, strict=True)) | {"learning_rate": rate}

    def advance(self, steps: int) -> Progress:
        metrics: dict[str, float] = {}
        for _ in range(0, steps, self.rows):
            self._collect()
            self._estimate()
            metrics = self._learn()
            self.steps += self.rows
        return Progress(int(self.steps[0]), metrics)

    def policy(self) -> Policy:
        head: Head = DiscreteHead(scores="logits")
        if self.scale:
            head = ContinuousHead(noise=np.exp(self.nets.log_stds.clip(max=50)).tolist())
        stages = [*self.inputs.stages(), dense.mlp_stage(self.nets.actor)]
        return assemble(self.job.problem, stages, head)

    def state(self) -> State:
        return (
            {"rng": self.rng, "steps": self.steps, "running_returns": self.running_returns}
            | nested("adam", self.adam._asdict())
            | nested("inputs", self.inputs.moments._asdict())
            | nested("returns", self.return_moments._asdict())
        )

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self.state(), state)
        if restarted:
            self.running_returns[:] = 0
