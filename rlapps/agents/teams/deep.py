"""Independent PPO and DQN, and MAPPO (Yu et al., 2022), whose critics see the whole world.

Each group of members has a learner for one agent. They take turns, between steps of the team.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, Generic, TypeVar

import numpy as np

from rlapps.agents import replay
from rlapps.agents.dqn import Dqn
from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.off_policy_settings import DqnSettings
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.agents.ppo import Ppo
from rlapps.agents.teams.inputs import MemberInputs
from rlapps.agents.teams.per_agent_env import PerAgentEnv, groups_of, step_team
from rlapps.agents.teams.settings import TeamDqnSettings, TeamPpoSettings
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, nested, part
from rlapps.plugin.settings import checked
from rlapps.policy.runtime import Policy
from rlapps.policy.team import assemble_team, members_of
from rlapps.spaces import Integers
from rlapps.tasks.teams import spaces_of


class _MemberPpo(Ppo):
    inputs: MemberInputs
    env: PerAgentEnv

    def __init__(self, job: Job, settings: PpoSettings, inputs: MemberInputs) -> None:
        super().__init__(job, settings, inputs)
        if world := inputs.world:
            # The critic starts as a local one would, and takes on the rest as that proves useful.
            flat = self.critic.numpy_means()
            first = self.critic.shape.unflatten(flat)["mlp"]["weight0"]
            first[-world.width :] = 0
            first *= np.sqrt(len(first) / (len(first) - world.width))
            self.critic.means[:] = self.optimiser.asarray(flat)
        self._acted = np.zeros((self.buffer.length, settings.n_envs), bool)

    def _real_rows(self) -> Integers:
        return np.flatnonzero(self._acted)

    def collect(self) -> Iterator[None]:
        for step, _ in enumerate(super().collect()):
            self._acted[step] = self.env.present
            yield


class _MemberDqn(Dqn):
    inputs: MemberInputs
    env: PerAgentEnv

    def after_step(self) -> None:
        if len(idle := self.last_slots[~self.env.acted]):
            self.buffer.live[idle] = False
            compiled(replay.reprioritise)(self.buffer, idle, np.zeros(len(idle)))
            self.warming_up |= not self.buffer.live.any()
        super().after_step()


L = TypeVar("L", _MemberPpo, _MemberDqn)


class _Team(Generic[L]):
    def __init__(
        self, job: Job, settings: TeamPpoSettings | TeamDqnSettings, kind: type[L], central: bool
    ) -> None:
        self.job, self.n_envs = job, settings.n_envs
        seen = spaces_of(job.problem)[0]
        width = len(seen.columns.sizes) + central * len(seen.keys) * len(seen.columns.sizes)
        advice = "Lower n_envs" + (", or use independent-ppo." if central else ".")
        require_memory(64 * self.n_envs * width, "The members' observations", advice)
        self.team = job.env(self.n_envs)
        self.learners: list[L] = []
        model: Any = PpoSettings if kind is _MemberPpo else DqnSettings
        for number, group in enumerate(groups_of(job.problem, settings.shared)):
            env = PerAgentEnv(self.team, group, coded=True, central=central)
            own = settings.model_dump(exclude={"shared"}) | {"n_envs": len(env.present)}
            its = checked(model, own, "setting", "mappo")
            self.learners.append(kind(env.job(job, number), its, MemberInputs(env, its)))

    def start_from(self, policy: Policy) -> None:
        for learner in self.learners:
            learner.start_from(members_of(policy)[learner.env.names[0]])

    @property
    def _steps(self) -> int:
        first = self.learners[0]
        return int(first.steps[0]) // len(first.env.names)

    def advance(self, steps: int) -> Progress:
        metrics, goal = {}, self._steps + steps
        envs = [learner.env for learner in self.learners]
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            while self._steps < goal:
                for _ in zip(*(learner.collect() for learner in self.learners), strict=True):
                    step_team(self.team, envs)
                metrics = _means([learner.train() for learner in self.learners])
        return Progress(self._steps, metrics)

    def policy(self) -> Policy:
        policies: dict[str, Policy] = {}
        for learner in self.learners:
            policies |= learner.inputs.policies(*learner.network_and_head())
        return assemble_team(self.job.problem, policies)

    def state(self) -> State:
        state: State = {}
        for number, learner in enumerate(self.learners):
            state |= nested(str(number), learner.state())
        return state

    def restore(self, state: State, restarted: bool) -> None:
        for number, learner in enumerate(self.learners):
            learner.env.observe()
            learner.restore(part(str(number), state), restarted)


def _means(reports: Iterable[Mapping[str, float]]) -> dict[str, float]:
    values = defaultdict(list)
    for report in reports:
        for name, value in report.items():
            values[name].append(value)
    return {name: fmean(all_of_them) for name, all_of_them in values.items()}


def mappo(job: Job, settings: TeamPpoSettings) -> _Team[_MemberPpo]:
    return _Team(job, settings, _MemberPpo, central=True)


def independent_ppo(job: Job, settings: TeamPpoSettings) -> _Team[_MemberPpo]:
    return _Team(job, settings, _MemberPpo, central=False)


def independent_dqn(job: Job, settings: TeamDqnSettings) -> _Team[_MemberDqn]:
    return _Team(job, settings, _MemberDqn, central=False)
