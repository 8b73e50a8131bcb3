"""A problem whose every episode has weights of its own, which the learner sees."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled
from rlapps.envs.env import Env, record_steps
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.spaces import Booleans, Box, Composite
from rlapps.tasks.problem import Problem

# Shares of the budget: how far back the scales look, and from when on they stay as they are.
_WINDOW, _SETTLED = 0.1, 0.5


def weighted(problem: Problem, concentration: float) -> Problem:
    shares = Box(shape=(len(problem.objectives),), low=(0,), high=(1,))
    return replace(
        problem,
        observations=Composite(parts=(problem.observations, shares)),
        make_env=partial(WeightedEnv, problem, concentration),
        guards=(),
        opening=None,
        example=None,
    )


class WeightedEnv(Env):
    """Shares are drawn for the objectives in units of their `scales`, so that none drowns the rest.

    A scale follows the spread of recent episodes' totals, which comes to span the front.
    """

    def __init__(
        self, whole: Problem, concentration: float, problem: Problem, n_envs: int, steps: int
    ) -> None:
        super().__init__(problem, n_envs)
        count = len(whole.objectives)
        self.real, self.concentrations = whole.env(n_envs, steps), np.full(count, concentration)
        self.columns = [whole.measures.index(name) for name in whole.objectives]
        self.shares, self.totals = np.zeros((2, n_envs, count))
        self.scales, self.sums = np.ones(count), np.zeros((3, count))  # Of 1, totals and squares.
        self.steps_to_settle = np.full(1, _SETTLED * steps)
        self.decay = np.exp(-n_envs / max(_WINDOW * steps, n_envs))
        self.rng = np.random.default_rng(0)

    def _begin(self, env_ids: Booleans) -> None:
        self.shares[env_ids] = self.rng.dirichlet(self.concentrations, np.count_nonzero(env_ids))
        self.totals[env_ids] = 0

    def _look(self) -> None:
        real, frame = self.real.frame, self.frame
        np.concatenate([real.observations, self.shares], axis=1, out=frame.observations)
        frame.masks[:] = real.masks

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.real.reset(seeds)
        self.rng = np.random.default_rng(seeds)
        self._begin(self._everyone)
        self._look()

    def _rescale(self, ended: Booleans) -> None:
        self.sums *= self.decay
        if len(totals := self.totals[ended]):
            self.sums += (totals ** np.arange(3)[:, None, None]).sum(axis=1)
        mean, square = self.sums[1:] / np.maximum(self.sums[0], 1e-300)
        # A total that hardly varies yet may well come to, so a third of its size counts too.
        spread = np.sqrt(square - mean**2 * 8 / 9)
        if not spread.all():  # No episode has ended with any of it.
            spread = np.where(spread, spread, np.sqrt((self.totals**2).mean(axis=0)))
        self.scales[:] = np.where(spread, spread, self.scales)

    def _step(self, active: Booleans) -> bool:
        real, frame = self.real.step(self.frame.actions, active), self.frame
        earned, ended = real.measures[:, self.columns], active & (real.terminated | real.truncated)
        self.totals += earned * active[:, None]
        if self.steps_to_settle[0] > 0:
            self.steps_to_settle -= len(active)
            self._rescale(ended)
        frame.rewards[:] = (earned * self.shares) @ (1 / self.scales)
        frame.measures[:], frame.terminated[:] = real.measures, real.terminated
        frame.truncated[:] = real.truncated
        if ended.any():
            frame.final_observations[ended] = np.hstack([real.final_observations, self.shares])[
                ended
            ]
            frame.final_masks[ended] = real.final_masks[ended]
            self._begin(ended)
        self._look()
        return bool(compiled(record_steps)(frame, self.stats, np.flatnonzero(active)))

    def _own(self) -> State:
        names = ("shares", "totals", "scales", "sums", "steps_to_settle")
        return super().state() | {name: getattr(self, name) for name in names}

    def state(self) -> State:
        rest = {"rng": packed(self.rng.bit_generator.state)}
        return self._own() | rest | nested("real", self.real.state())

    def restore(self, state: State) -> bool:
        copy_into(self._own(), state)
        self.rng.bit_generator.state = unpacked(state["rng"])
        if not (exact := self.real.restore(part("real", state))):
            self.stats.lengths[:], self.stats.returns[:], self.totals[:] = 0, 0.0, 0.0
            self._look()
        return exact

    def picture(self) -> NDArray[np.uint8]:
        return self.real.picture()

    def close(self) -> None:
        self.real.close()
