"""Independent Q-learning (Tan, 1993): each member takes the others for part of its world."""

import numpy as np

from rlapps.agents.learner import Job, Progress
from rlapps.agents.tabular.features import bounded, narrowed, random_walk
from rlapps.agents.tabular.learner import TabularLearner
from rlapps.agents.teams.per_agent_env import PerAgentEnv, groups_of, step_team
from rlapps.agents.teams.settings import TeamQSettings
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, nested, part
from rlapps.policy.assembly import assemble
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.policy.team import assemble_team, members_of
from rlapps.spaces import Floats
from rlapps.spaces.nested import ACTS
from rlapps.tasks.teams import spaces_of

_SHARED = ("weights", "visits")
_SCOUTING_STEPS = 1000


class _MemberQ(TabularLearner):
    env: PerAgentEnv

    def __init__(self, job: Job, settings: TeamQSettings) -> None:
        super().__init__(job, settings)
        self._learn = compiled(self._act)

    def learn_and_act(self, step: int) -> None:
        """Learn from the team's last step, and choose the next action."""
        if self.env.acted[0]:
            self._learn(self.train_state, self.env.frame)
            self.stay_optimistic()
        elif self.env.present[0]:
            self.train_state.now.step = step  # Its schedules keep up with the team's.
            self._begin()


class IndependentQ:
    def __init__(self, job: Job, settings: TeamQSettings) -> None:
        self.job, self.steps, self.team = job, np.zeros(1, np.int64), job.env(1)
        columns, own = job.problem.observations.columns, spaces_of(job.problem)[0].statuses.start
        scouted, rng = None, np.random.default_rng(job.rng(1))
        if not columns.sizes[:own].all():
            scouted = random_walk(job.problem, self.team, rng, _SCOUTING_STEPS)
            self.team.episode_metrics()
        self.groups: list[list[_MemberQ]] = []
        for group in groups_of(job.problem, settings.shared):
            its, learners = self._with_ranges(settings, group, scouted), []
            for member in group:
                env = PerAgentEnv(self.team, [member])
                learners.append(learner := _MemberQ(env.job(job, member), its))
                tables = {name: getattr(learners[0].train_state, name) for name in _SHARED}
                learner.train_state = learner.train_state._replace(**tables)
                learner.hoped = learners[0].hoped
            self.groups.append(learners)
        self.learners = [learner for group in self.groups for learner in group]

    def _with_ranges(
        self, settings: TeamQSettings, group: list[int], rows: Floats | None
    ) -> TeamQSettings:
        """Where bounds are no guide, features span what the group sees in random play."""
        space = spaces_of(self.job.problem)[0]
        columns = space.parts[group[0]].columns
        if rows is None or columns.sizes.all():
            return settings
        seen = [rows[rows[:, space.statuses][:, i] == ACTS, space.places[i]] for i in group]
        met = np.concatenate(seen) if any(map(len, seen)) else rows[:, space.places[group[0]]]
        low, high = bounded(*narrowed(columns.low, columns.high, met), met)
        ranges = {"low": settings.low or tuple(low), "high": settings.high or tuple(high)}
        return settings.model_copy(update=ranges)

    def start_from(self, policy: Policy) -> None:
        for first, *_ in self.groups:
            first.start_from(members_of(policy)[first.env.names[0]])

    def advance(self, steps: int) -> Progress:
        envs = [learner.env for learner in self.learners]
        for step in range(int(self.steps[0]), int(self.steps[0]) + steps):
            step_team(self.team, envs)
            for learner in self.learners:
                learner.learn_and_act(step + 1)
        self.steps += steps
        return Progress(int(self.steps[0]), {})

    def policy(self) -> Policy:
        policies = {}
        for group in self.groups:
            table = group[0].policy()
            stages = [Stage(table.manifest.operations[0], table.arrays_at(0))]
            for env in (learner.env for learner in group):
                policies[env.names[0]] = assemble(env.members[0], stages, table.manifest.head)
        return assemble_team(self.job.problem, policies)

    def state(self) -> State:
        state = {"steps": self.steps}
        for number, group in enumerate(self.groups):
            for place, learner in enumerate(group):
                own = {k: v for k, v in learner.state().items() if not (place and k in _SHARED)}
                state |= nested(f"{number}/{place}", own | {"action": learner.env.frame.actions})
        return state

    def restore(self, state: State, restarted: bool) -> None:
        self.steps[:] = state["steps"]
        for number, group in enumerate(self.groups):
            for place, learner in enumerate(group):
                own = part(f"{number}/0", state) | part(f"{number}/{place}", state)
                learner.env.frame.actions[:] = own["action"]
                learner.env.observe()
                learner.restore(own, restarted)
