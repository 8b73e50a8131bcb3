"""The loop that the replay agents share: act, store, and learn from sampled batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlapps.agents import replay
from rlapps.agents.curiosity import Curiosity
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Progress, diverged, require_memory
from rlapps.agents.losses import Batch
from rlapps.agents.networks import Networks, TwinCritics
from rlapps.agents.off_policy_settings import OffPolicySettings
from rlapps.agents.reward_unit import SIZE, new_unit, note_rewards, with_unit
from rlapps.agents.settings import SERVED_NOISE
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled
from rlapps.envs.spec import Goals
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.errors import UserError
from rlapps.nn.network import Network
from rlapps.policy.assembly import assemble
from rlapps.policy.heads import ActionScale
from rlapps.policy.manifest import ContinuousHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Float32Array, Floats

_USUAL_CAPACITY, _USUAL_BYTES = 1_000_000, 0.9e9
_FIRST_BETA = 0.4  # The power of the importance weights, which rises to 1 (Schaul et al., 2016).


class OffPolicy(ABC):
    """`actor` is the network to export. A batch's rewards are in units of a typical one."""

    actor: Network

    def __init__(self, job: Job, settings: OffPolicySettings, inputs: Inputs | None = None) -> None:
        self.job, self.settings, self.gamma = job, settings, job.gamma(settings.gamma)
        self.goals = job.problem.goals if settings.hindsight is not False else None
        if (settings.hindsight and not self.goals) or (self.goals and settings.frame_stack > 1):
            raise UserError(
                "Hindsight needs frame_stack=1 and a goal environment: one with achieved_goal and "
                "desired_goal in its observation, and a method compute_reward. Set hindsight=false."
            )
        self.inputs = inputs or Inputs.of(job, settings)
        self.logged = 0  # Steps that came from a log.
        self.buffer, rows = self._buffer(), settings.batch_size
        self.samples = replay.new_samples(self.buffer, rows, self.goals is not None)
        self.last_slots = np.zeros(settings.n_envs, np.int64)  # Of the steps just stored.
        self.rng, self.replay_rng = np.random.default_rng(job.rng(1)), job.rng()
        self.steps, self.unit, self.warming_up = np.zeros(1, np.int64), new_unit(), True
        self.networks = Networks(self.rng, settings.update, job.device, max(rows, settings.n_envs))
        self.metrics: dict[str, float] = {}
        like = self.inputs.architecture(1)
        self.curiosity = Curiosity(job, settings, like, rows) if settings.curiosity else None
        self.env = job.env(settings.n_envs)
        compiled(replay.begin)(self.buffer, self.env.frame)

    def _buffer(self) -> replay.ReplayBuffer:
        settings, problem = self.settings, self.job.problem
        width, sizes = len(problem.observations.columns.sizes), problem.actions.columns.sizes
        each = replay.slot_bytes(width, self.inputs.stored_as, sizes) + 32 * settings.prioritized
        each += 8 * bool(problem.duration)
        wanted = settings.buffer_size or min(_USUAL_CAPACITY, int(_USUAL_BYTES / each))
        require_memory(wanted * each, f"A replay buffer of {wanted:,} steps", "Lower buffer_size.")
        require_memory(
            settings.batch_size * 8 * self.inputs.bytes_per_row, "A batch", "Lower batch_size."
        )
        steps = self.job.steps + self.logged  # Each episode takes one more slot than it has steps.
        length = max(min(wanted, 2 * steps) // settings.n_envs, 4) + settings.frame_stack
        arguments = settings.n_envs, settings.frame_stack, width, self.inputs.stored_as
        duration = problem.measures.index(problem.duration) if problem.duration else None
        return replay.new_buffer(length, *arguments, sizes, settings.prioritized, duration)

    @property
    def progress(self) -> float:
        return min(int(self.steps[0]) / self.job.steps, 1.0)

    @abstractmethod
    def explore(self, inputs: Any, masks: Booleans) -> tuple[Float32Array, Floats]:
        """Actions as the networks see them, and as the environment takes them."""

    @abstractmethod
    def update(self, batch: Batch, learning_rate: float) -> Floats:
        """One gradient step. It returns each row's TD error."""

    @abstractmethod
    def update_targets(self, tau: float) -> None: ...

    @abstractmethod
    def network_and_head(self) -> tuple[list[Stage], Head]: ...

    def after_step(self) -> None:  # noqa: B027 (Only some agents need it.)
        """Called once every environment's step is stored."""

    def advance(self, steps: int) -> Progress:
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            for _ in range(0, steps, self.settings.n_envs):
                for _ in self.collect():
                    pass
                self.train()
        return Progress(int(self.steps[0]), self.metrics)

    def collect(self) -> Iterator[None]:
        """One step in each environment. As `Ppo.collect` does, it pauses before the outcome."""
        frame = self.env.frame
        self.warming_up = int(self.steps[0]) + self.logged < self.settings.learning_starts
        stored, taken = self.explore(self.inputs.see(frame.observations), frame.masks)
        self.env.step(taken)
        yield
        compiled(replay.add)(self.buffer, frame, stored, self.last_slots)
        if self.inputs.stack:
            self.inputs.forget(frame.terminated | frame.truncated)
        self.steps += self.settings.n_envs
        self.after_step()

    def train(self) -> dict[str, float]:
        settings = self.settings
        if not (self.warming_up or int(self.steps[0]) // settings.n_envs % settings.train_freq):
            for _ in range(settings.gradient_steps):
                errors = self.update(self.sample(), settings.learning_rate_at(self.progress))
                error = float(abs(errors).mean())
                self.metrics["td_error"] = error * float(self.unit[SIZE])
                if not error < 1e30:
                    raise diverged("the values are")
                if settings.prioritized:
                    compiled(replay.reprioritise)(self.buffer, self.samples.slots, errors)
        return self.metrics

    def sample(self) -> Batch:
        samples, n_steps = self.samples, 1 if self.goals else self.settings.n_steps
        compiled(replay.sample)(self.buffer, samples, self.gamma, n_steps, self.replay_rng)
        if self.goals:
            self._relabel(self.goals)
        weights = samples.probs
        if self.settings.prioritized:
            beta = _FIRST_BETA + (1 - _FIRST_BETA) * self.progress
            weights = (weights.min() / weights) ** beta
        inputs = self.inputs.encode(samples.observations)
        next_inputs = self.inputs.encode(samples.next_observations)
        single = samples.rewards if n_steps == 1 else self.buffer.rewards[samples.slots]
        compiled(note_rewards)(self.unit, single)
        rewards = samples.rewards / self.unit[SIZE]
        if self.curiosity:
            rewards += self.curiosity.bonus(next_inputs)
        outcomes = rewards, samples.discounts, next_inputs, samples.next_masks
        return Batch(inputs, samples.actions, *outcomes, weights / len(weights))

    def _relabel(self, goals: Goals) -> None:
        """Hindsight replay's "future" strategy (Andrychowicz et al., 2017)."""
        samples, durations = self.samples, self.buffer.durations
        rows = slice(round((1 - 1 / (1 + self.settings.n_sampled_goal)) * len(samples.slots)))
        arrivals = samples.next_observations[rows]
        reached = samples.later_observations[rows, goals.achieved]
        samples.observations[rows, goals.desired] = arrivals[:, goals.desired] = reached
        samples.rewards[rows], ended = goals.compute_reward(arrivals[:, goals.achieved], reached)
        if ended is not None:
            discounts = self.gamma ** (durations[samples.slots[rows]] if durations.size else 1)
            samples.discounts[rows] = np.where(ended, 0.0, discounts)

    def policy(self) -> Policy:
        network, head = self.network_and_head()
        return assemble(self.job.problem, [*self.inputs.stages(), *network], head)

    def start_from(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.load(policy)
        self.update_targets(1.0)

    def build_on(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.freeze(policy)
        self.update_targets(1.0)

    def absorb(self, experience: Experience) -> None:
        self.logged = len(experience.rewards)
        self.buffer = self._buffer()
        experience = experience.fitted_to(len(self.buffer.live), cost_of_break=1)
        self.logged = len(experience.rewards)
        self.inputs.fit(experience.observations)
        compiled(replay.fill)(self.buffer, experience)
        compiled(replay.begin)(self.buffer, self.env.frame)

    def arrays(self) -> State:
        stored = {k: v for k, v in self.buffer._asdict().items() if np.ndim(v) and v.size}
        counts = {"steps": self.steps, "draws": self.replay_rng, "unit": self.unit}
        return counts | nested("replay", stored) | nested("inputs", self.inputs.state())

    def state(self) -> State:
        state = self.arrays() | self.networks.state()
        state["rest"] = packed([self.rng.bit_generator.state, self.metrics])
        return state | (nested("curiosity", self.curiosity.state()) if self.curiosity else {})

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self.arrays(), with_unit(state))
        self.rng.bit_generator.state, self.metrics = unpacked(state["rest"])
        self.networks.restore(state)
        if self.curiosity:
            self.curiosity.restore(part("curiosity", state))
        if restarted:
            self.inputs.forget(np.ones(self.settings.n_envs, bool))
            compiled(replay.begin)(self.buffer, self.env.frame)


class OffPolicyActorCritic(OffPolicy):
    """What SAC and TD3 share: twin critics, and an actor that tanh squashes to the action range.

    Inside, actions run from -1 to 1, so noise has the same meaning for each.
    """

    def __init__(self, job: Job, settings: OffPolicySettings, outputs_per_action: int) -> None:
        self.scale = ActionScale(job.problem.actions)
        if not self.scale.bounded.all():
            raise UserError(
                "This agent needs bounds on every action. Give the space some, or use ppo."
            )
        super().__init__(job, settings)
        self.width = len(self.scale.low)
        shape = self.inputs.architecture(outputs_per_action * self.width)
        self.actor = self.networks.add("actor", shape)
        self.critics = TwinCritics(self.networks, shape, self.width)

    def noise(self, rows: int) -> Float32Array:
        return self.rng.standard_normal((rows, self.width), np.float32)

    @abstractmethod
    def sample_actions(self, inputs: Any) -> Float32Array: ...

    def explore(self, inputs: Any, masks: Booleans) -> tuple[Float32Array, Floats]:
        if self.warming_up:
            actions = 2 * self.rng.random((len(inputs), self.width), np.float32) - 1
        elif not np.isfinite(actions := self.sample_actions(inputs)).all():
            raise diverged("the policy's actions are")
        return actions, self.scale(actions)

    def update_targets(self, tau: float) -> None:
        self.critics.polyak_update(tau)

    def network_and_head(self) -> tuple[list[Stage], Head]:
        stages = [*self.actor.stages(), stage("squash", width=self.width)]
        return stages, ContinuousHead(noise=(SERVED_NOISE,) * self.width)

    def absorb(self, experience: Experience) -> None:
        super().absorb(experience._replace(actions=self.scale.inverse(experience.actions)))
