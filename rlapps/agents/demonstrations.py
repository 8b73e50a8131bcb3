"""A teacher's episodes as a rollout, for an on-policy actor and critic to start from."""

from typing import Any

import numpy as np

from rlapps.agents import rollouts
from rlapps.agents.action_distribution import ActionDistribution
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import require_memory
from rlapps.agents.transfer import Experience
from rlapps.agents.value_normaliser import ValueNormaliser
from rlapps.compiled.jit import compiled
from rlapps.nn.network import Network
from rlapps.spaces import Booleans, Floats, Integers


def lanes_of(ended: Booleans) -> Integers:
    """Rows by step and lane. Each episode lies whole in some lane, and the rest is filled up."""
    bounds = np.append(0, np.flatnonzero(ended) + 1)
    length, firsts = int(np.diff(bounds).max()), [0]
    while firsts[-1] + length < len(ended):
        firsts.append(int(bounds[np.searchsorted(bounds, firsts[-1] + length, "right") - 1]))
    return np.add.outer(np.arange(length), firsts) % len(ended)


class Demonstrations:
    """`advised` has the teacher's own action for each step, and `heads` counts the critic's."""

    def __init__(
        self,
        experience: Experience,
        advised: Floats,
        inputs: Inputs,
        distribution: ActionDistribution,
        heads: int,
    ) -> None:
        ended = experience.breaks | experience.terminated
        ended[-1] = True
        rows = lanes_of(ended)
        require_memory(
            rows.size * (inputs.bytes_per_row + distribution.scores + 100),
            "The teacher's episodes",
            "Lower frame_stack, or leave --imitate out.",
        )
        length, self.lanes = rows.shape
        sizes = distribution.actions.columns.sizes
        self.buffer = buffer = rollouts.RolloutBuffer(length, self.lanes, inputs, sizes, heads, 0)
        buffer.lengths[:], buffer.rewards[0] = length, experience.rewards[rows]
        buffer.terminated[:], buffer.truncated[:] = experience.terminated[rows], ended[rows]
        buffer.truncated[-1] = True
        buffer.episode_starts[self.lanes :] = ended[rows[:-1]].ravel()
        buffer.rollout.masks[:] = experience.masks[rows.ravel()]
        buffer.rollout.actions[:] = distribution.parts.from_actions(advised[rows.ravel()])
        inputs.fit(experience.observations)
        self.finals = self._see(inputs, experience, rows)

    def _see(self, inputs: Inputs, experience: Experience, rows: Integers) -> list[Any]:
        """Fill the buffer's inputs. By step, it returns those that the cut episodes end with."""
        buffer, finals = self.buffer, []
        history = np.zeros((self.lanes, inputs.history.shape[1]))
        for step, seen in enumerate(buffer.inputs.reshape(*rows.shape, -1)):
            cut = buffer.truncated[step]
            now = experience.observations[rows[step]]
            last = experience.next_observations[rows[step, cut]]
            if inputs.stack:
                now, history = inputs.stack.step(now, history)
                last = inputs.stack.step(last, history[cut])[0] if len(last) else last
                history[cut] = 0
            seen[:] = inputs.encode(now)
            finals.append(inputs.encode(last) if len(last) else None)
        return finals

    def estimate_returns(
        self, network: Network, normaliser: ValueNormaliser | None, gamma: float, gae_lambda: float
    ) -> None:
        buffer, critic = self.buffer, network.for_acting()
        state = np.zeros((self.lanes, 2 * network.shape.lstm_size), np.float32)
        for step, seen in enumerate(np.split(buffer.inputs, buffer.length)):
            values, state = critic.recur(seen, state)
            buffer.values[:, step], cut = values.T, buffer.truncated[step]
            if cut.any():
                buffer.final_values[:, step, cut] = critic.recur(self.finals[step], state[cut])[0].T
                state = np.where(cut[:, None], np.float32(0), state)
        if normaliser:
            normaliser.denormalise_values(buffer)
        advantages = np.zeros(buffer.rewards.shape)  # The steps tell of no cost, so its stay 0.
        compiled(rollouts.gae)(buffer.outcomes(0), gamma, gae_lambda, advantages[0])
        returns = advantages + buffer.values[:, :-1]
        buffer.rollout.returns[:] = returns.reshape(len(returns), -1).T
        if normaliser:
            normaliser.normalise_returns(buffer, np.arange(len(buffer.inputs)))
