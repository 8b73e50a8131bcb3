"""Filling a rollout by acting."""

from collections.abc import Iterator

import numpy as np

from rlapps.agents import rollouts
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job
from rlapps.agents.towers import Tower
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State
from rlapps.errors import DivergedError
from rlapps.policy.heads import ActionScale
from rlapps.spaces import Float32Array


class Collector:
    """`heads` is 2 when the cost is learned beside the reward."""

    def __init__(
        self, job: Job, inputs: Inputs, length: int, n_envs: int, heads: int, memory: int
    ) -> None:
        problem, sizes = job.problem, job.problem.actions.columns.sizes
        self.inputs, self.length, self.n_envs = inputs, length, n_envs
        self.choices, self.rng = sizes[sizes > 0], job.rng()
        self.scale = None if sizes.all() else ActionScale(problem.actions)
        self.cost_column = problem.measures.index("cost") if heads == 2 else None
        self.rollout = rollouts.new_rollout(
            length * n_envs, inputs.width, inputs.dtype, sizes, heads
        )
        self.rewards, self.final_values = np.zeros((2, heads, length, n_envs))
        self.values = np.zeros((heads, length + 1, n_envs))
        self.terminated, self.truncated = np.zeros((2, length, n_envs), bool)
        self.lengths, self.durations = np.zeros(n_envs, np.int64), np.ones((length, n_envs))
        # The LSTM states of the actor and the critic: now, and when the rollout began.
        self.memories = np.zeros((2, n_envs, 2 * memory), np.float32)
        self.first_memories = self.memories.copy()
        self.env = job.env(n_envs)

    def outcomes(self, head: int) -> rollouts.Outcomes:
        arrays = self.rewards[head], self.values[head], self.final_values[head]
        endings = self.terminated, self.truncated
        return rollouts.Outcomes(*arrays, *endings, self.lengths, self.durations)

    def collect(
        self, actor: Tower, critic: Tower, log_stds: Float32Array, whole_episodes: bool
    ) -> Iterator[None]:
        """Take `length` steps in each copy, or else exactly one episode.

        It pauses between each action and its outcome, which may wait on a team's other members.
        """
        frame, inputs, rollout, memories = self.env.frame, self.inputs, self.rollout, self.memories
        sample, n_envs, remembers = compiled(rollouts.sample), self.n_envs, memories.size > 0
        active = np.ones(n_envs, bool) if whole_episodes else None
        self.first_memories[:], self.lengths[:] = memories, 0 if whole_episodes else self.length
        for step in range(self.length):
            rows = slice(step * n_envs, (step + 1) * n_envs)
            seen = rollout.inputs[rows] = inputs.see(frame.observations, active)
            outputs, actor_memory = actor(seen, memories[0])
            sample(outputs, frame.masks, self.choices, log_stds, self.rng, rollout, rows.start)
            values, critic_memory = critic(seen, memories[1])
            self.values[:, step] = values.T
            actions = rollout.actions[rows]
            if self.scale and not np.isfinite(actions).all():
                raise DivergedError("the policy's actions are no longer finite")
            self.env.step(self.scale(actions) if self.scale else actions, active)
            yield
            self.rewards[0, step] = frame.rewards
            self.durations[step] = self.env.problem.durations(frame.measures)
            self.terminated[step], self.truncated[step] = frame.terminated, frame.truncated
            if self.cost_column is not None:
                self.rewards[1, step] = frame.measures[:, self.cost_column]
            if np.count_nonzero(frame.truncated):
                self.final_values[:, step] = critic(
                    inputs.peek(frame.final_observations), critic_memory
                )[0].T
            if remembers or inputs.stack or active is not None:
                ended = frame.terminated | frame.truncated
                inputs.forget(ended)
                memories[:] = np.where(ended[:, None], 0, [actor_memory, critic_memory])
                if active is not None:
                    self.lengths += active
                    active &= ~ended
                    if not active.any():
                        break
        self.values[:, self.length] = critic(inputs.peek(frame.observations), memories[1])[0].T
        rollout.starts[n_envs:] = (self.terminated | self.truncated)[:-1].ravel()

    def state(self) -> State:
        return {"rng": self.rng, "memories": self.memories}
