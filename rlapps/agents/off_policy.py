"""The loop that the replay agents share: act, store, and learn from drawn batches."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents import replay
from rlapps.agents.curiosity import Curiosity
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.reward_unit import SIZE, new_unit, note_rewards, with_unit
from rlapps.agents.settings import DeepSettings, OffPolicySettings
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled
from rlapps.envs.spec import Goals
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.errors import DivergedError, UserError
from rlapps.nn.architecture import Architecture
from rlapps.nn.network import Network, new_network
from rlapps.spaces import Booleans, Float32Array, Floats

_USUAL_CAPACITY, _USUAL_BYTES = 1_000_000, 0.9e9
_FIRST_CORRECTION = 0.4  # The power of the importance weights, which rises to 1 (Schaul et al.).


class Batch(NamedTuple):
    """A batch, ready for the networks. Its rewards are in units of a typical one."""

    inputs: Any
    actions: Float32Array
    rewards: Floats
    discounts: Floats
    next_inputs: Any
    next_masks: Booleans
    weights: Floats  # Of each row in the loss; they add up to 1 unless replay is prioritised.


class OffPolicy(ABC):
    def __init__(self, job: Job, settings: OffPolicySettings) -> None:
        self.job, self.basics, self.gamma = job, settings, job.gamma(settings.gamma)
        problem = job.problem
        self.goals = problem.goals if settings.hindsight is not False else None
        if (settings.hindsight and not self.goals) or (self.goals and settings.frame_stack > 1):
            raise UserError(
                "Hindsight needs frame_stack=1 and a goal environment: one with achieved_goal and "
                "desired_goal in its observation, and a method compute_reward. Set hindsight=false."
            )
        self.inputs = self._inputs(settings)
        self.logged = 0  # Steps that came from a log.
        self.ring = self._ring()
        self.batch = replay.new_batch(self.ring, settings.batch_size, self.goals is not None)
        self.rng, self.draws = np.random.default_rng(job.rng(1)), job.rng()
        self.steps, self.unit = np.zeros(1, np.int64), new_unit()
        self.networks: dict[str, Network] = {}
        self.metrics: dict[str, float] = {}
        like = self.inputs.architecture(1)
        self.curiosity = (
            Curiosity(job, settings, like, settings.batch_size) if settings.curiosity else None
        )
        self.env = job.env(settings.n_envs)
        compiled(replay.begin)(self.ring, self.env.frame)

    def _inputs(self, settings: DeepSettings) -> Inputs:
        return Inputs(self.job.problem.observations, settings, settings.network, settings.n_envs)

    def _ring(self) -> replay.ReplayBuffer:
        settings, problem = self.basics, self.job.problem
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
        clock = problem.measures.index(problem.duration) if problem.duration else None
        return replay.new_ring(length, *arguments, sizes, settings.prioritized, clock)

    def absorb(self, experience: Experience) -> None:
        self.logged = len(experience.rewards)
        self.ring = self._ring()
        experience = experience.fitted_to(len(self.ring.live), cost_of_break=1)
        self.logged = len(experience.rewards)
        for first in range(0, self.logged * bool(self.inputs.moments.tracked.any()), 4096):
            rows = experience.observations[first : first + 4096]
            self.inputs.encode(np.tile(rows, self.basics.frame_stack), slice(None))
        compiled(replay.fill)(self.ring, experience)
        compiled(replay.begin)(self.ring, self.env.frame)

    def network(self, name: str, shape: Architecture, noisy: bool = False) -> Network:
        rows = max(self.basics.batch_size, self.basics.n_envs)
        size = 32 * shape.size + 8 * rows * max(shape.dense_sizes[1:]) * len(shape.dense_sizes)
        require_memory(6 * size, "The networks", "Lower net_arch or batch_size.")
        self.networks[name] = new_network(
            shape, self.rng, self.basics.update, self.job.device, rows, noisy
        )
        return self.networks[name]

    @property
    def progress(self) -> float:
        return min(int(self.steps[0]) / self.job.steps, 1.0)

    @abstractmethod
    def explore(self, inputs: Any, masks: Booleans, at_random: bool) -> tuple[Float32Array, Floats]:
        """Actions as the networks see them, and as the environment takes them."""

    @abstractmethod
    def update(self, lesson: Batch, rate: float) -> Floats:
        """One gradient step. It returns each row's error."""

    def _relabel(self, goals: Goals) -> None:
        """Hindsight replay's "future" strategy (Andrychowicz et al., 2017)."""
        batch, share = self.batch, 1 - 1 / (1 + self.basics.n_sampled_goal)
        rows = slice(round(share * len(batch.slots)))
        reached = batch.later_observations[rows, goals.achieved]
        batch.observations[rows, goals.desired] = batch.next_observations[rows, goals.desired] = (
            reached
        )
        batch.rewards[rows], ended = goals.compute_reward(
            batch.next_observations[rows, goals.achieved], reached
        )
        if ended is not None:
            durations = self.ring.durations[batch.slots[rows]] if self.ring.durations.size else 1
            batch.discounts[rows] = np.where(ended, 0.0, self.gamma**durations)

    def lesson(self) -> Batch:
        batch, lookahead = self.batch, 1 if self.goals else self.basics.n_steps
        compiled(replay.draw)(self.ring, batch, self.gamma, lookahead, self.draws)
        if self.goals:
            self._relabel(self.goals)
        weights = batch.probs
        if self.basics.prioritized:
            correction = _FIRST_CORRECTION + (1 - _FIRST_CORRECTION) * self.progress
            weights = (weights.min() / weights) ** correction
        inputs, following = (
            self.inputs.encode(batch.observations),
            self.inputs.encode(batch.next_observations),
        )
        single = batch.rewards if lookahead == 1 else self.ring.rewards[batch.slots]
        compiled(note_rewards)(self.unit, single)
        rewards = batch.rewards / self.unit[SIZE]
        if self.curiosity:
            rewards += self.curiosity.bonus(following)
        return Batch(
            inputs,
            batch.actions,
            rewards,
            batch.discounts,
            following,
            batch.next_masks,
            weights / len(weights),
        )

    def _learn(self) -> None:
        errors = self.update(self.lesson(), self.basics.rate_at(self.progress))
        error = float(abs(errors).mean())
        self.metrics["td_error"] = error * float(self.unit[SIZE])
        if not error < 1e30:
            raise DivergedError("the values are no longer finite; try a lower learning_rate")
        if self.basics.prioritized:
            compiled(replay.reprioritise)(self.ring, self.batch.slots, errors)

    def after_step(self) -> None:  # noqa: B027 (Only some agents need it.)
        """Called once every copy has taken a step."""

    def advance(self, steps: int) -> Progress:
        settings, frame, add = self.basics, self.env.frame, compiled(replay.add)
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            for _ in range(0, steps, settings.n_envs):
                warming_up = int(self.steps[0]) + self.logged < settings.learning_starts
                learned, taken = self.explore(
                    self.inputs.see(frame.observations), frame.masks, warming_up
                )
                self.env.step(taken)
                add(self.ring, frame, learned)
                if self.inputs.stack:
                    self.inputs.forget(frame.terminated | frame.truncated)
                self.steps += settings.n_envs
                self.after_step()
                if (
                    not warming_up
                    and int(self.steps[0]) // settings.n_envs % settings.train_freq == 0
                ):
                    for _ in range(settings.gradient_steps):
                        self._learn()
        return Progress(int(self.steps[0]), self.metrics)

    def arrays(self) -> State:
        ring = {name: v for name, v in self.ring._asdict().items() if isinstance(v, np.ndarray)}
        ring = {name: array for name, array in ring.items() if array.size}
        counts = {"steps": self.steps, "draws": self.draws, "unit": self.unit}
        return counts | nested("replay", ring) | nested("inputs", self.inputs.state())

    def state(self) -> State:
        state = self.arrays() | {"rest": packed([self.rng.bit_generator.state, self.metrics])}
        for name, network in self.networks.items():
            state |= nested(name, network.state())
        return state | (nested("curiosity", self.curiosity.state()) if self.curiosity else {})

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self.arrays(), with_unit(state))
        self.rng.bit_generator.state, self.metrics = unpacked(state["rest"])
        for name, network in self.networks.items():
            network.restore(part(name, state))
        if self.curiosity:
            self.curiosity.restore(part("curiosity", state))
        if restarted:
            self.inputs.forget(np.ones(self.basics.n_envs, bool))
            compiled(replay.begin)(self.ring, self.env.frame)
