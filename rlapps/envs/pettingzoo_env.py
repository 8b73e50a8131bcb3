"""A parallel PettingZoo environment as one Gymnasium environment, whose values are a team's rows.

So it is seeded, shared out to workers, checked and restored just as a Gymnasium one is.
"""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from rlapps.envs.gym_spaces import flattener, unflattener
from rlapps.envs.gym_sync import flat_mask
from rlapps.envs.spec import return_of
from rlapps.errors import UserError, shown
from rlapps.spaces import Floats
from rlapps.spaces.nested import ACTS, CUT, MASK_KEY, Team


def mask_in(observation: Any, info: Any) -> Any:
    """PettingZoo keeps a mask in the observation or in the info, if anywhere."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and holder.get(MASK_KEY) is not None:
            return holder[MASK_KEY]
    return None


class Parallel(gymnasium.Env[Floats, Floats]):
    """A step's reward is the mean of the members' own, which are in its info."""

    def __init__(
        self, make: Callable[[], Any], seen: Team, done: Team, masked: tuple[bool, ...]
    ) -> None:
        from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

        self.inner, self.seen, self.done, self.masked = make(), seen, done, masked
        # It ignores the actions of those who wait, whose masks may then allow nothing.
        self._in_turn = isinstance(self.inner, turn_based_aec_to_parallel_wrapper)
        self.observation_space, self.action_space = (
            gymnasium.spaces.Box(-np.inf, np.inf, space.columns.sizes.shape, np.float64)
            for space in (seen, done)
        )
        agents = self.inner.possible_agents
        self._positions = {agent: i for i, agent in enumerate(agents)}
        self._flatten = [flattener(self.inner.observation_space(agent)) for agent in agents]
        self._unflatten = [unflattener(self.inner.action_space(agent)) for agent in agents]
        self._blank, self._returns = seen.blank(), [*map(return_of, seen.keys)]
        self._acting: list[Any] = []

    def _position(self, agent: Any) -> int:
        if agent not in self._positions:
            raise UserError(f"The environment has an agent {shown(agent)} not in possible_agents.")
        return self._positions[agent]

    def _look(self, observations: Any, infos: Any, cut: list[Any]) -> tuple[Floats, dict[str, Any]]:
        row, legal = self._blank.copy(), np.ones(self.done.mask_places[-1].stop, bool)
        for status, agents in ((ACTS, self._acting), (CUT, cut)):
            for agent in agents:
                i, its = self._position(agent), observations.get(agent)
                if its is None:
                    raise UserError(f"The environment gave no observation for {agent}.")
                try:
                    row[self.seen.places[i]] = self._flatten[i](its)
                except (ValueError, TypeError, LookupError) as error:
                    wanted = self.inner.observation_space(agent)
                    raise UserError(
                        f"The observation of {agent} does not fit {wanted}: {error}"
                    ) from error
                row[self.seen.statuses.start + i], mask = status, mask_in(its, infos.get(agent))
                if status == ACTS and (mask is not None) != self.masked[i]:
                    raise UserError(
                        f"The environment must give {agent} an action_mask on every step, or never."
                    )
                if mask is not None and self.masked[i]:
                    own = legal[self.done.mask_places[i]]
                    own[:] = flat_mask(mask, len(own))
                    own |= (status == CUT or self._in_turn) and not own.any()
        if self.seen.hidden:
            row[self.seen.statuses.stop :] = np.ravel(self.inner.state())
        return row, {MASK_KEY: legal} if any(self.masked) else {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Each episode gets a seed, so that it can be played again whatever generator it uses."""
        super().reset(seed=seed)
        observations, infos = self.inner.reset(seed=int(self.np_random.integers(2**31)))
        self._acting = list(self.inner.agents)
        return self._look(observations, infos, [])

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        actions = {}
        for agent in self._acting:
            i = self._positions[agent]
            actions[agent] = self._unflatten[i](action[self.done.places[i]])
        observations, rewards, ended, timed_out, infos = self.inner.step(actions)
        cut = [agent for agent in actions if timed_out.get(agent) and not ended.get(agent)]
        self._acting = [a for a in self.inner.agents if not (ended.get(a) or timed_out.get(a))]
        row, info = self._look(observations, infos, cut)
        earned = {
            self._returns[self._position(a)]: np.asarray(r).item() for a, r in rewards.items()
        }
        over, mean = not self._acting, sum(earned.values()) / len(self._returns)
        return row, mean, over and not cut, over and bool(cut), info | earned

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()
