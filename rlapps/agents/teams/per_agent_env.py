"""A team's environment as its members see it, so that learners for one agent can learn in it.

Alike members may be batched together, as further environments, and so share a learner.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.learner import Job
from rlapps.envs.env import Env
from rlapps.envs.spec import return_of
from rlapps.envs.state import State, copy_into
from rlapps.policy.assembly import random_policy
from rlapps.policy.team import TeamPolicy
from rlapps.spaces import Booleans, Box, Composite, Discrete, Floats, Integers, Space
from rlapps.spaces.nested import ACTS, CUT, OUT, Team, columns_at, layout_of
from rlapps.tasks.problem import Problem
from rlapps.tasks.teams import spaces_of


def groups_of(problem: Problem, shared: bool) -> list[list[int]]:
    """The members' positions. With `shared`, those whose rows are alike go together."""
    groups = defaultdict(list)
    for i, member in enumerate(problem.members.values()):
        groups[(layout_of(member.observations), layout_of(member.actions)) if shared else i].append(
            i
        )
    return list(groups.values())


def _world(seen: Team, group: list[int]) -> tuple[Space | None, Integers]:
    """What a central critic also sees, and by member the columns that hold it.

    That is the simulator's own state, or else the others' observations and statuses. A group's
    own members are listed from the next one on, so that they all see themselves alike.
    """
    if seen.hidden:
        return Box(shape=(seen.hidden,)), seen.statuses.stop + np.arange(seen.hidden)[None]
    rest = sorted(set(range(len(seen.keys))) - set(group))
    others = [group[place + 1 :] + group[:place] + rest for place in range(len(group))]
    if not others[0]:
        return None, np.zeros(0, np.int64)
    space = Composite(parts=(*(seen.parts[i] for i in others[0]), Box(shape=(len(others[0]),))))
    every = np.arange(len(seen.columns.sizes))
    columns = [
        np.concatenate([*(every[seen.places[i]] for i in its), every[seen.statuses][its]])
        for its in others
    ]
    return space, np.array(columns)


class PerAgentEnv(Env):
    """Row `env_id * len(names) + place` is one member in one of the team's environments.

    `step` only notes the actions, and `step_team` takes them. A member that is out has episodes of
    one step with no reward, which learners skip by `present`.

    After a member's own observation come its place, if `coded`, and the `world`, if `central`.
    """

    problem: Problem

    def __init__(
        self, team: Env, group: list[int], *, coded: bool = False, central: bool = False
    ) -> None:
        whole, n_envs = cast(Problem, team.problem), len(team.frame.rewards)
        seen, done = spaces_of(whole)
        self.team, self.names = team, [seen.keys[i] for i in group]
        self.members = [whole.members[name] for name in self.names]
        self.codes = len(group) if coded and len(group) > 1 else 0
        self._own = columns_at(seen.places, group)
        self.world: Space | None = None
        if central:
            self.world, self._extras = _world(seen, group)
        first = self.members[0]
        parts = [first.observations, Discrete(n=self.codes) if self.codes else None, self.world]
        spaces = tuple(part for part in parts if part is not None)
        observations = Composite(parts=spaces) if len(spaces) > 1 else first.observations
        problem = replace(first, observations=observations, guards=(), make_env=lambda *_: self)
        super().__init__(problem, n_envs * len(group))

        self._statuses = seen.statuses.start + np.array(group)
        self._actions, self._masks = (columns_at(p, group) for p in (done.places, done.mask_places))
        self._blank = done.blank()[self._actions]
        own = [return_of(name) for name in self.names]
        self._rewards = [*map(whole.measures.index, own)] if own[0] in whole.measures else None
        self._guarded = [(i, random_policy(m)) for i, m in enumerate(self.members) if m.guards]
        self.shell = cast(TeamPolicy, random_policy(whole)) if whole.guards else None
        self._shape = (n_envs, len(group))
        self.present = np.zeros(n_envs * len(group), bool)  # Who acts now.
        self.acted = self.present.copy()  # Who did in the step that the frame tells of.

    def job(self, whole: Job, number: int) -> Job:
        """What the learner of these members is asked to do. Its steps are the members'."""
        seed = int(whole.rng(2 + number)[0])
        return Job(self.problem, whole.steps * len(self.names), seed, whole.device)

    def _show(self, rows: Floats, masks: Booleans, observations: Floats, legal: Booleans) -> None:
        seen, width = observations.reshape(*self._shape, -1), self._own.shape[1]
        seen[..., :width] = rows[:, self._own]
        if self.codes:
            seen[..., width] = np.arange(self.codes)
        if self.world:
            seen[..., width + bool(self.codes) :] = rows[:, self._extras]
        if self.team.problem.masked:
            legal[:] = masks[:, self._masks].reshape(legal.shape)

    def observe(self) -> None:
        real, frame = self.team.frame, self.frame
        self._show(real.observations, real.masks, frame.observations, frame.masks)
        self.present[:] = (real.observations[:, self._statuses] == ACTS).ravel()

    def submit(self) -> None:
        """Hand the members' actions to the team, each through its own guards."""
        real, actions = self.team.frame, self.frame.actions.reshape(*self._shape, -1)
        actions = np.where(self.present.reshape(*self._shape, 1), actions, self._blank)
        for place, shell in self._guarded:
            acting = self.present.reshape(self._shape)[:, place]
            rows = real.observations[acting][:, self._own[place]]
            actions[acting, place] = shell.commit(actions[acting, place], rows, rows, None)
        real.actions[:, self._actions] = actions

    def receive(self) -> None:
        """Take the members' shares of the team's step."""
        real, frame = self.team.frame, self.frame
        self.acted[:], acted = self.present, self.acted.reshape(self._shape)
        rewards = (
            real.rewards[:, None] if self._rewards is None else real.measures[:, self._rewards]
        )
        frame.rewards[:] = (rewards * acted).ravel()
        rows, masks, ended = real.observations, real.masks, real.terminated | real.truncated
        if ended.any():
            rows = np.where(ended[:, None], real.final_observations, rows)
            masks = np.where(ended[:, None], real.final_masks, masks)
        statuses = rows[:, self._statuses]
        over = ~acted | (statuses == OUT) | (real.terminated[:, None] & (statuses != CUT))
        cut = ~over & ((statuses == CUT) | real.truncated[:, None])
        frame.terminated[:], frame.truncated[:] = over.ravel(), cut.ravel()
        if (over | cut).any():
            self._show(rows, masks, frame.final_observations, frame.final_masks)
        self.observe()

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.observe()

    def _step(self, active: Booleans) -> bool:
        return True

    def restore(self, state: State) -> bool:
        copy_into(self.state(), state)
        self.observe()
        return True

    def picture(self) -> NDArray[np.uint8]:
        return self.team.picture()

    def close(self) -> None:
        """The runner closes the team's environment."""


def step_team(team: Env, envs: Sequence[PerAgentEnv]) -> None:
    for env in envs:
        env.submit()
    frame, shell = team.frame, envs[0].shell
    team.step(shell.guarded(frame.actions, frame.observations) if shell else frame.actions)
    for env in envs:
        env.receive()
