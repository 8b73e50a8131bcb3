"""A bandit that learns from a log in one pass, or round by round on a simulator."""

import logging
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from rlapps.agents.bandits.model import RewardModel, Rounds, rounds_of
from rlapps.agents.bandits.sequential import (
    EARNED,
    RULES,
    UNENDED,
    WAITING,
    Encoding,
    Live,
    act,
    choose,
)
from rlapps.agents.bandits.settings import BanditSettings, Thompson
from rlapps.agents.learner import Job, Progress
from rlapps.compiled.jit import compiled
from rlapps.compiled.rng import Rng
from rlapps.envs.state import State, copy_into, nested, part
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Floats
from rlapps.tasks.dataset import LOG, REVISION, Dataset, Revision
from rlapps.tasks.problem import Problem

log = logging.getLogger(__name__)

_LARGEST_BATCH = 32_768
_EFFORT_PER_ROW = 100_000
_FIRST_REFIT = 32
_PAID = ("own_rewards", "shared_rewards", "squares")  # The sums that rewards enter.


class Bandit(ABC):
    def __init__(self, job: Job, settings: BanditSettings) -> None:
        self.job, self.settings, self.steps = job, settings, 0
        self.model = RewardModel.empty(
            job.problem.observations, job.problem.actions, settings.contextual
        )

    def start_from(self, policy: Policy) -> None:
        if not (arrays := policy.arrays_of("hybrid-linear")):
            raise UserError(
                f"Cannot start from {policy.name}: it is not a bandit. Leave --from out."
            )
        if bool(arrays["contextual"][0]) != self.settings.contextual:
            raise UserError(
                f"Cannot start from {policy.name}: only one of the two agents uses features."
            )
        self.model = self.model.holding(arrays)

    def _with(self, model: RewardModel, rounds: Rounds) -> RewardModel:
        half_life = self.settings.half_life or np.inf
        return model.plus(model.sums_of(rounds), 0.5 ** (len(rounds.rewards) / half_life))

    @abstractmethod
    def advance(self, steps: int) -> Progress: ...

    @abstractmethod
    def fitted(self) -> RewardModel: ...

    def policy(self) -> Policy:
        model = self.fitted()
        head = self.settings.head(model.sums.rounds, model.operation().posterior.noise)
        scores = stage("hybrid-linear", **model.arguments(head.rule in ("upper-bound", "thompson")))
        return assemble(self.job.problem, [scores], head)


def revised(model: RewardModel, revision: Revision, half_life: float | None) -> RewardModel:
    """With the present rewards of rows that it has learned. Those that have gone keep theirs."""
    now, then, sums = revision.log.rewards, revision.rewards, model.sums
    counts = revision.log.sample_weights
    total = len(now) if counts is None else counts.sum()
    if np.isnan(then).all() and not half_life and abs(total - sums.rounds) < 0.5:
        # What it learned is not known row by row, but every row is still here.
        then, sums = np.zeros(len(now)), sums._replace(**{k: 0 * getattr(sums, k) for k in _PAID})
    # A small budget took only the latest rows.
    weights = 0.5 ** (revision.ages / half_life) if half_life else revision.ages < sums.rounds
    changed = np.flatnonzero(weights * np.nan_to_num(now - then))
    for first in range(0, len(changed), _LARGEST_BATCH):
        rows = changed[first : first + _LARGEST_BATCH]
        gains = weights[rows] * (now[rows] - then[rows])
        rounds = rounds_of(revision.log, rows)._replace(rewards=gains)
        more, gains = model.sums_of(rounds), gains * (1 if counts is None else counts[rows])
        more.squares[:] = gains @ (now[rows] + then[rows])
        sums = sums._replace(**{k: getattr(sums, k) + getattr(more, k) for k in _PAID})
    return replace(model, sums=sums)


class LogBandit(Bandit):
    def __init__(self, job: Job, settings: BanditSettings, log: Dataset) -> None:
        super().__init__(job, settings)
        self.log = log.part(slice(-job.steps, None))  # A smaller budget takes the latest rounds.
        self.batch = min(-(-len(self.log) // 20), _LARGEST_BATCH)

    def start_from(self, policy: Policy) -> None:
        super().start_from(policy)
        if revision := self.job.problem.offers.get(REVISION):
            trained = policy.manifest.provenance
            half_life = trained.settings.get("half_life") if trained else None
            self.model = revised(self.model, revision, half_life)

    def advance(self, steps: int) -> Progress:
        if not self.steps:
            self.model = self.model.prepared_for(self.log)
        # Each pause may bring a fit for the learning curve, which must not dwarf the learning.
        stride = max(min(self.model.effort // _EFFORT_PER_ROW, len(self.log) // 2), 1)
        goal = min(-(-(self.steps + steps) // stride) * stride, len(self.log))
        while self.steps < goal:
            rounds = rounds_of(self.log, slice(self.steps, self.steps + self.batch))
            self.model = self._with(self.model, rounds)
            self.steps += len(rounds.rewards)
        return Progress(self.steps, {}, finished=self.steps == len(self.log))

    def fitted(self) -> RewardModel:
        return self.model.tuned(10) if self.steps == len(self.log) else self.model.tuned(2, exact=0)

    def state(self) -> State:
        return self.model.arrays() | {"steps": np.array([self.steps])}

    def restore(self, state: State, restarted: bool) -> None:
        self.model, self.steps = self.model.holding(state), int(state["steps"][0])


def live_of(
    model: RewardModel, settings: BanditSettings, rng: Rng, rounds: Floats, tallies: Floats
) -> Live:
    operation, slots = model.operation(), int(model.actions.columns.sizes[0])
    fit = operation.posterior
    head = settings.head(model.sums.rounds, fit.noise)
    return Live(
        fit,
        Encoding(*model.x[:4]),
        Encoding(*model.z[:4]),
        model.ids,
        np.ascontiguousarray(model.pairs),
        operation.observed,
        operation.each,
        RULES.index(head.rule),
        head.strength,
        head.epsilon,
        rng,
        rounds,
        tallies,
        x=np.zeros(1 + len(model.x.sources)),
        z=np.zeros(1 + len(model.z.sources)),
        left=np.zeros((slots + 2, len(fit.beta))),
        scores=np.zeros((slots, 3)),
        lean=np.zeros(fit.base.shape[1]),
    )


class OnlineBandit(Bandit):
    """It learns from each round at once, and now and then refits its encodings and priors."""

    def __init__(self, job: Job, settings: BanditSettings) -> None:
        super().__init__(job, settings)
        width = len(self.model.x.moments) + len(self.model.z.moments) + 1
        self.room = int(
            min(_LARGEST_BATCH, 2**22 // width + 1, (settings.half_life or np.inf) / 4 + 1)
        )
        self.rounds = np.zeros((self.room + 1, width))
        self.tallies = np.zeros(3)
        self.rng = job.rng()
        self.env, self.unchosen, self.warned = job.env(1), True, False
        self._take(self.model)

    def start_from(self, policy: Policy) -> None:
        super().start_from(policy)
        self._take(self.model)

    def _take(self, model: RewardModel) -> None:
        self.model = model
        self.live = live_of(model, self.settings, self.rng, self.rounds, self.tallies)

    @property
    def waiting(self) -> int:
        return int(self.tallies[WAITING])

    def fitted(self) -> RewardModel:
        if not self.waiting:
            return self.model
        recent, observed = self.rounds[: self.waiting], self.live.observed
        rounds = Rounds(recent[:, :observed], recent[:, observed:-1], recent[:, -1])
        # With fixed actions, slopes that all share change no choice, and early on they mislead.
        grown = self.model.grown(rounds, rounds.chosen[:, 0], shared=bool(self.live.each))
        return self._with(grown, rounds).tuned(2, afresh=False)

    def advance(self, steps: int) -> Progress:
        goal = self.steps + steps
        if self.unchosen:
            self.unchosen = False
            compiled(choose)(self.live, self.env.frame)
        while self.steps < goal:
            due = int(min(max(self.model.sums.rounds, _FIRST_REFIT), self.room))
            # A new id has no weights of its own until a refit, so it brings one forward.
            look = max(due // 16, _FIRST_REFIT) if self.live.each else due
            count = min(goal - self.steps, due - self.waiting, look - self.waiting % look)
            self.env.run(act, self.live, count)
            self.steps, ids = self.steps + count, self.rounds[: self.waiting, self.live.observed]
            if self.waiting == due or (
                self.waiting % look == 0 and not np.isin(ids[-look:], self.model.ids).all()
            ):
                self._take(self.fitted())
                self.rounds[0] = self.rounds[self.waiting]  # The round that is under way.
                self.tallies[WAITING] = 0
        if self.tallies[UNENDED] and not self.warned:
            self.warned = True
            log.warning("Episodes go on after a choice, and a bandit ignores what it leads to.")
        return Progress(self.steps, {"progressive_reward": self.tallies[EARNED] / self.steps})

    def _arrays(self) -> State:
        posterior = {k: v for k, v in self.live.fit._asdict().items() if k != "noise"}
        return nested("posterior", posterior) | {"tallies": self.tallies, "rng": self.rng}

    def state(self) -> State:
        rest = {"steps": np.array([self.steps]), "rounds": self.rounds[: self.waiting + 1]}
        return nested("model", self.model.arrays()) | self._arrays() | rest

    def restore(self, state: State, restarted: bool) -> None:
        self._take(self.model.holding(part("model", state)))
        copy_into(self._arrays(), state)
        self.steps, self.rounds[: self.waiting + 1] = int(state["steps"][0]), state["rounds"]
        self.unchosen = restarted or not self.steps


def bandit(job: Job, settings: BanditSettings) -> Bandit:
    logged = job.problem.offers.get(LOG)
    return OnlineBandit(job, settings) if logged is None else LogBandit(job, settings, logged)


def best_choice_policy(problem: Problem, rounds: int) -> Policy | None:
    """A baseline that ignores features: `thompson` after its log, or else after so many rounds."""
    job = Job(problem, len(problem.offers[LOG]) if LOG in problem.offers else rounds, seed=0)
    if not job.steps:
        return None
    learner = bandit(job, Thompson())
    learner.advance(job.steps)
    for env in job.envs:
        env.close()
    return learner.policy().amended(explores=True)
