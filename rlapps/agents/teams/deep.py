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
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.ppo import OnPolicy
from rlapps.agents.settings import DeepSettings, DqnSettings, PpoSettings
from rlapps.agents.teams.inputs import SeatInputs
from rlapps.agents.teams.seats import PerAgentEnv, groups_of, step_team
from rlapps.agents.teams.settings import TeamDqnSettings, TeamPpoSettings
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, nested, part
from rlapps.plugin.settings import checked
from rlapps.policy.runtime import Policy
from rlapps.policy.team import assemble_team, members_of
from rlapps.spaces import Integers
from rlapps.tasks.teams import spaces_of


class _SeatedPpo(OnPolicy):
    inputs: SeatInputs

    def __init__(self, seats: PerAgentEnv, job: Job, settings: PpoSettings) -> None:
        self.seats = seats
        super().__init__(job, settings)
        if world := self.inputs.world:
            # The critic starts as a local one would, and takes on the rest as that proves useful.
            first = self.critic.views(self.nets.critic.parameters)["mlp"]["weight0"]
            first[-world.width :] = 0
            first *= np.sqrt(len(first) / (len(first) - world.width))
        self._acted = np.zeros((self.collector.length, self.collector.n_envs), bool)

    def _inputs(self, settings: DeepSettings) -> Inputs:
        return SeatInputs(self.seats, settings, settings.network)

    def _real_rows(self) -> Integers:
        return np.flatnonzero(self._acted)

    def turns(self) -> Iterator[None]:
        """Fill a rollout. It pauses wherever the team must take a step."""
        for step, _ in enumerate(self._collecting()):
            self._acted[step] = self.seats.present
            yield

    def digest(self) -> dict[str, float]:
        self._estimate()
        with self.threads(self.actor):
            metrics = self._learn() if self._acted.any() else {}
        self.steps += self._acted.size
        return metrics


class _SeatedDqn(Dqn):
    inputs: SeatInputs

    def __init__(self, seats: PerAgentEnv, job: Job, settings: DqnSettings) -> None:
        self.seats = seats
        super().__init__(job, settings)

    def _inputs(self, settings: DeepSettings) -> Inputs:
        return SeatInputs(self.seats, settings, settings.network)

    def turns(self) -> Iterator[None]:
        frame, ring = self.seats.frame, self.ring
        self._warming_up = int(self.steps[0]) < self.settings.learning_starts
        inputs = self.inputs.see(frame.observations)
        learned, frame.actions[:] = self.explore(inputs, frame.masks, self._warming_up)
        slots = np.arange(len(ring.written)) * ring.length + (ring.written - 1) % ring.length
        yield
        compiled(replay.add)(ring, frame, learned)
        if len(idle := slots[~self.seats.acted]):
            ring.live[idle] = False
            compiled(replay.reprioritise)(ring, idle, np.zeros(len(idle)))
        self.inputs.forget(frame.terminated | frame.truncated)

    def digest(self) -> dict[str, float]:
        settings = self.settings
        self.steps += settings.n_envs
        self.after_step()
        due = int(self.steps[0]) // settings.n_envs % settings.train_freq == 0
        if due and not self._warming_up and self.ring.live.any():
            for _ in range(settings.gradient_steps):
                self._learn()
        return self.metrics


L = TypeVar("L", _SeatedPpo, _SeatedDqn)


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
        model: Any = PpoSettings if kind is _SeatedPpo else DqnSettings
        for number, group in enumerate(groups_of(job.problem, settings.shared)):
            seats = PerAgentEnv(self.team, group, coded=True, central=central)
            own = settings.model_dump(exclude={"shared"}) | {"n_envs": len(seats.present)}
            its = checked(model, own, "setting", "mappo")
            self.learners.append(kind(seats, seats.job(job, number), its))

    def start_from(self, policy: Policy) -> None:
        for learner in self.learners:
            learner.start_from(members_of(policy)[learner.seats.names[0]])

    @property
    def _steps(self) -> int:
        first = self.learners[0]
        return int(first.steps[0]) // len(first.seats.names)

    def advance(self, steps: int) -> Progress:
        metrics, goal = {}, self._steps + steps
        everyone = [learner.seats for learner in self.learners]
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            while self._steps < goal:
                for _ in zip(*(learner.turns() for learner in self.learners), strict=True):
                    step_team(self.team, everyone)
                metrics = _means([learner.digest() for learner in self.learners])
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
            learner.seats.look()
            learner.restore(part(str(number), state), restarted)


def _means(reports: Iterable[Mapping[str, float]]) -> dict[str, float]:
    values = defaultdict(list)
    for report in reports:
        for name, value in report.items():
            values[name].append(value)
    return {name: fmean(all_of_them) for name, all_of_them in values.items()}


def mappo(job: Job, settings: TeamPpoSettings) -> _Team[_SeatedPpo]:
    return _Team(job, settings, _SeatedPpo, central=True)


def independent_ppo(job: Job, settings: TeamPpoSettings) -> _Team[_SeatedPpo]:
    return _Team(job, settings, _SeatedPpo, central=False)


def independent_dqn(job: Job, settings: TeamDqnSettings) -> _Team[_SeatedDqn]:
    return _Team(job, settings, _SeatedDqn, central=False)
