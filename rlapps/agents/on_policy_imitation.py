"""Starting an actor and a critic from a teacher's episodes.

The actor is fitted to the teacher's advice (behaviour cloning), and the critic to the returns.
Without that critic, the first advantages would be noise, and would undo the cloning.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rlapps.agents import rollouts
from rlapps.agents.learner import require_memory
from rlapps.agents.ppo_loss import new_objective
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled
from rlapps.nn.network import Epochs
from rlapps.spaces import Booleans, Floats, Integers

if TYPE_CHECKING:
    from rlapps.agents.ppo import Ppo

_ROUNDS = 20  # Each begins by estimating the returns again.
_FEWEST_ROWS, _BATCH_SIZE, _LEARNING_RATE = 15_000, 128, 3e-3  # The rows are those of a round.
_LOG_STD = math.log(0.1)  # With more noise, it would learn what suits a clumsier policy.
_OTHER_CHOICES = 0.05  # About the probability that is left for what the teacher would not do.


def lanes_of(ended: Booleans) -> Integers:
    """Rows by step and lane. Each episode lies whole in some lane, and the rest is filled up."""
    bounds = np.append(0, np.flatnonzero(ended) + 1)
    length, firsts = int(np.diff(bounds).max()), [0]
    while firsts[-1] + length < len(ended):
        firsts.append(int(bounds[np.searchsorted(bounds, firsts[-1] + length, "right") - 1]))
    return np.add.outer(np.arange(length), firsts) % len(ended)


class Imitation:
    def __init__(self, ppo: "Ppo", experience: Experience, advised: Floats) -> None:
        self.ppo, ended = ppo, experience.breaks | experience.terminated
        ended[-1] = True
        rows, inputs = lanes_of(ended), ppo.inputs
        require_memory(
            rows.size * (inputs.bytes_per_row + ppo.distribution.scores + 100),
            "The teacher's episodes",
            "Lower frame_stack, or leave --imitate out.",
        )
        length, self.lanes = rows.shape
        sizes, heads = ppo.job.problem.actions.columns.sizes, len(ppo.return_moments)
        self.buffer = buffer = rollouts.RolloutBuffer(length, self.lanes, inputs, sizes, heads, 0)
        buffer.lengths[:], buffer.rewards[0] = length, experience.rewards[rows]
        buffer.terminated[:], buffer.truncated[:] = experience.terminated[rows], ended[rows]
        buffer.truncated[-1] = True
        buffer.episode_starts[self.lanes :] = ended[rows[:-1]].ravel()
        buffer.rollout.masks[:] = experience.masks[rows.ravel()]
        buffer.rollout.actions[:] = ppo.distribution.parts.from_actions(advised[rows.ravel()])
        inputs.fit(experience.observations)
        self.finals = self._see(experience, rows)
        self.lstm_states = np.zeros((2, self.lanes, ppo.lstm_states.shape[2]), np.float32)

    def _see(self, experience: Experience, rows: Integers) -> list[Any]:
        """Fill the buffer's inputs. By step, it returns those that the cut episodes end with."""
        inputs, buffer, finals = self.ppo.inputs, self.buffer, []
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

    def _estimate_returns(self, gae_lambda: float) -> None:
        buffer, critic, state = self.buffer, self.ppo.critic.for_acting(), self.lstm_states[1]
        for step, seen in enumerate(np.split(buffer.inputs, buffer.length)):
            values, state = critic.recur(seen, state)
            buffer.values[:, step], cut = values.T, buffer.truncated[step]
            if cut.any():
                buffer.final_values[:, step, cut] = critic.recur(self.finals[step], state[cut])[0].T
                state = np.where(cut[:, None], np.float32(0), state)
        if normaliser := self.ppo.value_normaliser:
            normaliser.denormalise_values(buffer)
        advantages = np.zeros(buffer.rewards.shape)  # The steps tell of no cost, so its stay 0.
        compiled(rollouts.gae)(buffer.outcomes(0), self.ppo.gamma, gae_lambda, advantages[0])
        returns = advantages + buffer.values[:, :-1]
        buffer.rollout.returns[:] = returns.reshape(len(returns), -1).T
        if normaliser:
            normaliser.normalise_returns(buffer, np.arange(len(buffer.inputs)))

    def run(self) -> None:
        ppo, buffer, settings = self.ppo, self.buffer, self.ppo.settings
        if settings.normalize_rewards:
            scaling = ppo.gamma, ppo.return_moments[0], np.zeros((self.lanes, 1))
            compiled(rollouts.scale_rewards)(buffer.outcomes(0), *scaling)
        log_stds = ppo.distribution.first_log_stds(min(settings.log_std_init, _LOG_STD))
        ppo.log_stds[:] = ppo.optimiser.asarray(log_stds)
        # At the optimum of this entropy bonus, each other choice has odds of exp(-1 / bonus).
        others = max(ppo.distribution.parts.choices.max(initial=0) - 1, 1)
        objective = new_objective(buffer.rollout, ppo.distribution, settings)._replace(
            cloning=True, ent_coef=1 / math.log(others / _OTHER_CHOICES)
        )
        rows, passes = np.arange(len(buffer.inputs)), math.ceil(_FEWEST_ROWS / len(buffer.inputs))
        for left in np.linspace(1, 0, _ROUNDS, endpoint=False).tolist():
            # Whole returns carry values furthest, and shorter ones then take out their noise.
            with ppo.actor.threads():
                self._estimate_returns(left + (1 - left) * settings.gae_lambda)
            orders = ppo.shuffled(buffer, rows, passes, _BATCH_SIZE)
            lstm = buffer.episode_starts, self.lstm_states
            step = left * _LEARNING_RATE, settings.max_grad_norm
            ppo.minimise(objective, Epochs(buffer.inputs, *orders, *lstm, *step))
