"""The loop that the replay agents share: act, store, and learn from sampled batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.agents import replay, sequence_replay
from rlapps.agents.curiosity import Curiosity
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Progress, diverged, require_memory
from rlapps.agents.losses import Batch
from rlapps.agents.networks import Networks
from rlapps.agents.off_policy_settings import OffPolicySettings
from rlapps.agents.reward_unit import SIZE, new_unit, note_rewards, with_unit
from rlapps.agents.schedules import linear_schedule
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled
from rlapps.envs.spec import Goals
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.errors import UserError
from rlapps.nn.architecture import Architecture
from rlapps.nn.network import Network
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Booleans, Float32Array, Floats

_USUAL_CAPACITY, _USUAL_BYTES = 1_000_000, 0.9e9
_FIRST_BETA = 0.4  # The power of the importance weights, which rises to 1 (Schaul et al., 2016).
# Updates that learn a teacher's values before training: for a small MLP, and for any other network.
_REHEARSALS, _DEAR_REHEARSALS, _SMALL_MLP = 4000, 400, 50_000
_REHEARSAL_TAU = 0.1  # The policy holds still meanwhile, so its targets can follow quickly.
_LAST_GUIDANCE = 0.01


class OffPolicy(ABC):
    """`actor` is the network to export. A batch's rewards are in units of a typical one.

    A `teacher` is a copy of the actor as `start_from` or `imitate` left it. With one, no step is
    taken at random, values are learned first, and the actor is let go of it only by degrees.
    """

    actor: Network

    def __init__(
        self,
        job: Job,
        settings: OffPolicySettings,
        inputs: Inputs | None = None,
        action_width: int | None = None,
    ) -> None:
        self.job, self.settings, self.gamma = job, settings, job.gamma(settings.gamma)
        self.lstm_size = settings.lstm_size if settings.network == "lstm" else 0
        self.goals = job.problem.goals if settings.hindsight is not False else None
        remembers = settings.frame_stack > 1 or self.lstm_size
        if (settings.hindsight and not self.goals) or (self.goals and remembers):
            raise UserError(
                "Hindsight needs frame_stack=1, no LSTM, and a goal environment: one with "
                "achieved_goal and desired_goal in its observation, and a method compute_reward. "
                "Set hindsight=false."
            )
        self.inputs = inputs or Inputs.of(job, settings)
        self.logged = 0  # Steps that came from a log.
        self._action_width = action_width or len(job.problem.actions.columns.sizes)
        self.capacity, self._budget = self._capacity(), job.steps
        self.extras: State = {}  # What else an agent keeps for each slot of the replay.
        self._empty_replay(self._length())
        rows = settings.batch_size
        self.samples = replay.new_samples(self.buffer, rows, self.goals is not None)
        self.windows = sequence_replay.new_windows(settings.sequence_length, settings.burn_in, rows)
        self.last_slots = np.zeros(settings.n_envs, np.int64)  # Of the steps just stored.
        self.lstm_state = np.zeros(
            (settings.n_envs, 2 * self.lstm_size), np.float32
        )  # The actor's.
        self.rng, self.replay_rng = np.random.default_rng(job.rng(1)), job.rng()
        self.steps, self.unit, self.warming_up = np.zeros(1, np.int64), new_unit(), True
        self.networks = Networks(self.rng, settings.update, job.device, max(rows, settings.n_envs))
        self.teacher: Network | None = None
        self.metrics: dict[str, float] = {}
        like = self.inputs.architecture(1)
        self.curiosity = Curiosity(job, settings, like, rows) if settings.curiosity else None
        self.env = job.env(settings.n_envs)
        compiled(replay.begin)(self.buffer, self.env.frame)

    def _capacity(self) -> int:
        """The most steps that the replay may hold."""
        settings, problem = self.settings, self.job.problem
        width, sizes = len(problem.observations.columns.sizes), problem.actions.columns.sizes
        each = replay.slot_bytes(width, self.inputs.stored_as, sizes, self._action_width)
        each += 32 * settings.prioritized + 8 * bool(problem.duration)
        wanted = settings.buffer_size or min(_USUAL_CAPACITY, int(_USUAL_BYTES / each))
        require_memory(wanted * each, f"A replay buffer of {wanted:,} steps", "Lower buffer_size.")
        rows, row_bytes = settings.batch_size, self.inputs.bytes_per_row + 16 * self.lstm_size
        if self.lstm_size:
            rows *= 2 + (settings.burn_in + settings.n_steps) // settings.sequence_length
        require_memory(rows * 8 * row_bytes, "A batch", "Lower batch_size.")
        return wanted

    def _length(self) -> int:
        """The slots for each environment that the budget calls for. A run may raise its budget."""
        steps = self.job.steps + self.logged  # Each episode takes one more slot than it has steps.
        slots = min(self.capacity, 2 * steps) // self.settings.n_envs
        return max(slots, 4) + self.settings.frame_stack

    def _empty_replay(self, length: int) -> None:
        settings, problem = self.settings, self.job.problem
        width, sizes = len(problem.observations.columns.sizes), problem.actions.columns.sizes
        arguments = settings.n_envs, settings.frame_stack, width, self.inputs.stored_as
        duration = problem.measures.index(problem.duration) if problem.duration else None
        self.buffer = replay.new_buffer(
            length, *arguments, sizes, settings.prioritized, duration, self._action_width
        )
        slots = len(self.buffer.live)
        self.extras = {k: np.zeros((slots, v.shape[1]), v.dtype) for k, v in self.extras.items()}

    def _follow_budget(self) -> None:
        self._budget = self.job.steps
        if (length := self._length()) > self.buffer.length:
            old, extras = self.buffer, self.extras
            self._empty_replay(length)
            places = replay.move(old, self.buffer)
            for name, array in extras.items():
                self.extras[name][places] = array

    def architecture(self, outputs: int) -> Architecture:
        return replace(self.inputs.architecture(outputs), lstm_size=self.lstm_size)

    @property
    def progress(self) -> float:
        return min(int(self.steps[0]) / self.job.steps, 1.0)

    @property
    def guidance(self) -> float:
        """How firmly a teacher still holds the actor, from 1 down to 0."""
        fraction = self.settings.teacher_fraction
        return _LAST_GUIDANCE ** (self.progress / fraction) if self.progress < fraction else 0.0

    @abstractmethod
    def explore(self, inputs: Any, masks: Booleans) -> tuple[Float32Array, Floats]:
        """Actions as the networks see them, and as the environment takes them."""

    @abstractmethod
    def update(self, batch: Batch, learning_rate: float) -> Floats:
        """One gradient step. It returns each row's TD error."""

    @abstractmethod
    def rehearse(self, batch: Batch, advised: Float32Array | None, learning_rate: float) -> None:
        """One step on the values. The actor's choices stay, or move to the `advised`."""

    @abstractmethod
    def update_targets(self, tau: float) -> None: ...

    @abstractmethod
    def network_and_head(self) -> tuple[list[Stage], Head]: ...

    def after_step(self) -> None:  # noqa: B027 (Only some agents need it.)
        """Called once every environment's step is stored."""

    def advance(self, steps: int) -> Progress:
        # Divergence gets its own message.
        with np.errstate(over="ignore", invalid="ignore"), self.actor.threads():
            for _ in range(0, steps, self.settings.n_envs):
                for _ in self.collect():
                    pass
                self.train()
        return Progress(int(self.steps[0]), self.metrics)

    def actor_outputs(self, inputs: Any) -> Float32Array:
        """For the step that `explore` is asked about."""
        return self._recalled if self.lstm_size else self.actor.forward(inputs)

    def collect(self) -> Iterator[None]:
        """One step in each environment. As `Ppo.collect` does, it pauses before the outcome."""
        if self.job.steps != self._budget:
            self._follow_budget()
        frame = self.env.frame
        self.warming_up = int(self.steps[0]) + self.logged < self.settings.learning_starts
        inputs = self.inputs.see(frame.observations)
        if self.lstm_size:  # The memory takes in every step, even one that is taken at random.
            self._recalled, lstm_state = self.actor.recur(inputs, self.lstm_state)
        stored, taken = self.explore(inputs, frame.masks)
        self.env.step(taken)
        yield
        compiled(replay.add)(self.buffer, frame, stored, self.last_slots)
        if self.inputs.stack:
            self.inputs.forget(frame.terminated | frame.truncated)
        if self.lstm_size:
            self.lstm_state[:] = lstm_state * ~(frame.terminated | frame.truncated)[:, None]
        self.steps += self.settings.n_envs
        self.after_step()

    def train(self) -> dict[str, float]:
        settings = self.settings
        if not (self.warming_up or int(self.steps[0]) // settings.n_envs % settings.train_freq):
            if self.teacher and self.networks.untrained:
                self.learn_values(None)
            for _ in range(settings.gradient_steps):
                errors = self.update(self.sample(), settings.learning_rate_at(self.progress))
                error = float(abs(errors).mean())
                self.metrics["td_error"] = error * float(self.unit[SIZE])
                if not error < 1e30:
                    raise diverged("the values are")
                if settings.prioritized:
                    compiled(replay.reprioritise)(self.buffer, self.samples.slots, errors)
        return self.metrics

    def learn_values(self, advice: Float32Array | None) -> None:
        """Of the teacher, from the replay as it is. `advice` has its action for each slot."""
        shape, first = self.actor.shape, self.settings.learning_rate
        most = _REHEARSALS if shape.is_plain and shape.size <= _SMALL_MLP else _DEAR_REHEARSALS
        updates = min(most, 2 * (int(self.steps[0]) + self.logged))
        for done in range(updates):
            batch = self.sample(hindsight=advice is None)  # The advice is for the real goals.
            advised = None if advice is None else advice[self.samples.slots]
            self.rehearse(batch, advised, linear_schedule(first, first / 10, done / updates))
            self.update_targets(_REHEARSAL_TAU)
        self.update_targets(1.0)

    def sample(self, hindsight: bool = True) -> Batch:
        samples, n_steps = self.samples, 1 if self.goals else self.settings.n_steps
        inputs: Any
        if self.lstm_size:
            drawn = self.buffer, samples, self.windows
            compiled(sequence_replay.sample)(*drawn, self.gamma, n_steps, self.replay_rng)
            inputs, next_inputs = sequence_replay.sequences(*drawn, self.inputs)
        else:
            compiled(replay.sample)(self.buffer, samples, self.gamma, n_steps, self.replay_rng)
            if self.goals and hindsight:
                self._relabel(self.goals)
            inputs = self.inputs.encode(samples.observations)
            next_inputs = self.inputs.encode(samples.next_observations)
        weights = samples.probs
        if self.settings.prioritized:
            beta = _FIRST_BETA + (1 - _FIRST_BETA) * self.progress
            weights = (weights.min() / weights) ** beta
        if self.lstm_size:
            weights = weights * self.windows.shares / self.windows.shares.mean()
        single = samples.rewards if n_steps == 1 else self.buffer.rewards[samples.slots]
        compiled(note_rewards)(self.unit, single)
        rewards = samples.rewards / self.unit[SIZE]
        if self.curiosity:
            arrivals = next_inputs.inputs[next_inputs.rows] if self.lstm_size else next_inputs
            rewards += self.curiosity.bonus(arrivals)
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
        self._keep_as_teacher()

    def _keep_as_teacher(self) -> None:
        self.teacher = self.networks.add("teacher", self.actor.shape)
        self.teacher.polyak_update(self.actor)

    def build_on(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.freeze(policy)
        self.update_targets(1.0)

    def absorb(self, experience: Experience) -> None:
        self.logged = len(experience.rewards)
        self._empty_replay(self._length())
        experience = experience.fitted_to(len(self.buffer.live), cost_of_break=1)
        self.logged = len(experience.rewards)
        self.inputs.fit(experience.observations)
        self._logged_slots = np.zeros(self.logged, np.int64)
        compiled(replay.fill)(self.buffer, experience, self._logged_slots)
        compiled(replay.begin)(self.buffer, self.env.frame)

    def imitate(self, experience: Experience, advised: Floats) -> None:
        self.absorb(experience)
        advice = np.zeros_like(self.buffer.actions)
        advice[self._logged_slots] = advised[len(advised) - self.logged :]
        with np.errstate(over="ignore", invalid="ignore"), self.actor.threads():
            self.learn_values(advice)
        self._keep_as_teacher()

    def arrays(self) -> State:
        stored = {k: v for k, v in self.buffer._asdict().items() if np.ndim(v) and v.size}
        counts: State = {"steps": self.steps, "draws": self.replay_rng, "unit": self.unit}
        counts |= {"lstm_state": self.lstm_state} if self.lstm_size else {}
        return (
            counts | self.extras | nested("replay", stored) | nested("inputs", self.inputs.state())
        )

    def state(self) -> State:
        state = self.arrays() | self.networks.state()
        state["rest"] = packed([self.rng.bit_generator.state, self.metrics])
        return state | (nested("curiosity", self.curiosity.state()) if self.curiosity else {})

    def restore(self, state: State, restarted: bool) -> None:
        length, self._budget = len(state["replay/live"]) // self.settings.n_envs, 0
        if length != self.buffer.length:  # The budget was another then.
            self._empty_replay(length)
        if part("teacher", state):
            self._keep_as_teacher()
        elif self.teacher:  # The run began without one.
            self.teacher = None
            del self.networks.named["teacher"]
        copy_into(self.arrays(), with_unit(state))
        self.rng.bit_generator.state, self.metrics = unpacked(state["rest"])
        self.networks.restore(state)
        if self.curiosity:
            self.curiosity.restore(part("curiosity", state))
        if restarted:
            self.inputs.forget(np.ones(self.settings.n_envs, bool))
            self.lstm_state[:] = 0
            compiled(replay.begin)(self.buffer, self.env.frame)
