"""The runner: it advances a learner, validates it, keeps its best policy, and checkpoints."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from rlapps.agents.learner import Job, Learner
from rlapps.agents.transfer import Experience, Imitating
from rlapps.compiled.jit import work_clock
from rlapps.envs.state import State, copy_into, nested, part
from rlapps.errors import UserError
from rlapps.evaluation.scores import measure
from rlapps.plugin.descriptors import Score, load
from rlapps.plugin.settings import checked
from rlapps.policy import sealed
from rlapps.policy.assembly import unguarded
from rlapps.policy.reading import policy_from_bytes
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.tasks.scoring import VALIDATION, Measurement, Sample
from rlapps.training.imitation import demonstrations, teacher_of
from rlapps.training.origins import Origin, hand_over
from rlapps.training.plan import Plan, agent_of
from rlapps.training.setup import Setup
from rlapps.training.withholding import shareable

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
VALIDATIONS = 20
_SLICE_SECONDS = 0.2
_CHECKPOINT_SHARE = 0.02  # Of the time: a large checkpoint is taken less often.
_LIMIT_MARGIN = 2.5  # In standard errors, so that a limit that holds here holds in a test too.


class Point(BaseModel):
    steps: int
    time: float
    metrics: dict[str, float]  # Always with "validation".
    error: float = 0.0  # That one's standard error.
    horizon: int = 0  # The budget that the learner was annealing towards.


class Standing(BaseModel):
    """How far a run has come."""

    format: int = CHECKPOINT_FORMAT
    steps: int = 0
    finished: bool = False
    train_seconds: float = 0.0
    curve: list[Point] = []
    best: Point | None = None
    horizon: int = 0  # Of the leg that is under way, if one is.

    @property
    def schedule(self) -> tuple[tuple[int, int], ...]:
        return tuple((point.steps, point.horizon) for point in self.curve if point.steps)


def next_mark(steps: int, budget: int, count: int) -> int:
    """The first after `steps`, of so many that are evenly spaced over the budget."""
    return -(-(steps * count // budget + 1) * budget // count)


def _standard_error(measured: Measurement) -> float:
    samples = measured.samples
    return 0.0 if samples is None else float(np.nan_to_num(samples.std() / len(samples) ** 0.5))


def _likely_ends(measured: Measurement) -> dict[str, tuple[float, float]]:
    margins = {name: _LIMIT_MARGIN * error for name, error in measured.errors.items()}
    return {k: (measured.metrics[k] - m, measured.metrics[k] + m) for k, m in margins.items()}


def merit(score: Score, metrics: Mapping[str, float]) -> tuple[float, float]:
    """More is better. Keeping to the limits comes before the score."""
    sign = 1 if score.higher_is_better else -1
    value = -metrics[score.chosen_by] if score.chosen_by else sign * metrics["validation"]
    value = metrics.get("merit", metrics.get("weighted_return", value))
    return -metrics.get("beyond_limits", 0), value


class CheckpointTimer:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._next = seconds, time.monotonic() + seconds

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def saving(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._next = now + max(self.seconds, (now - began) / _CHECKPOINT_SHARE)


class Runner:
    settled = True  # Unlike a race, it knows from the start whose curve is the run's.

    def __init__(
        self,
        setup: Setup,
        plan: Plan,
        origin: Origin | None = None,
        lessons: Callable[[], tuple[Experience, Floats]] | None = None,
    ) -> None:
        self.plan, self.recipe = plan, (recipe := plan.recipe)
        self._lessons = lessons or partial(demonstrations, setup, plan.imitate, recipe.seed)
        self.setup, self.agent = setup, agent_of(setup, recipe.agent)
        model = load(self.agent.settings)
        settings = checked(model, model.from_stored(recipe.settings), "setting", self.agent.id)
        self.limits = (*setup.task.limits, *settings.limits())
        self.job = Job(setup.problem.seen_by(self.agent), recipe.steps, recipe.seed, plan.device)
        self.standing, self.best_file = Standing(), b""
        self.seconds_left = self.validation_seconds = self.speed = self._busy = 0.0
        self._size, self._advanced, usual = 1, 0, setup.task.episodes
        episodes = plan.validation_episodes or min(usual, max(16, usual // 4), 256)
        self.sample = Sample(VALIDATION, recipe.seed, episodes)
        # Products this small are slower on several threads, and their sums would vary with them.
        self._one_thread = threadpool_limits(1, "blas")
        try:
            self.learner: Learner = load(self.agent.learner)(self.job, settings)
            if origin:
                hand_over(origin, self.learner, self.agent.id)
            if plan.imitate and teacher_of(setup) and not isinstance(self.learner, Imitating):
                raise UserError(f"{self.agent.id} cannot imitate. Use ppo, dqn, sac or auto.")
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._one_thread.restore_original_limits()
        for env in self.job.envs:
            env.close()

    def retire(self) -> None:
        """Give back its memory and its worker processes. Only its standing is of use after that."""
        while self.job.envs:
            self.job.envs.pop().close()
        vars(self).pop("learner", None)

    @property
    def finished(self) -> bool:
        return self.standing.finished

    @property
    def steps(self) -> int:
        return self.standing.steps

    @property
    def share_done(self) -> float:
        return min(self.steps / self._last_step, 1.0)

    @property
    def _last_step(self) -> int:
        return self.plan.schedule[-1][0] if self.plan.schedule else self.recipe.steps

    def curves(self) -> list[tuple[str, "Runner"]]:
        return [(self.agent.id, self)]

    def finish(self) -> None:
        self.standing.finished = True

    def slices(self) -> Iterator[None]:
        """Train to the end, pausing several times a second where a checkpoint can be taken.

        The slices' lengths follow the clock, but validation falls on fixed steps, so neither the
        machine's speed nor an interruption changes which policy is kept.
        """
        standing, budget, goal = self.standing, self.recipe.steps, self.plan.stop_at
        while not standing.finished:
            usual, best = (next_mark(standing.steps, budget, VALIDATIONS), budget), standing.best
            ahead = (leg for leg in self.plan.schedule if leg[0] > standing.steps)
            yield from self.leg(*next(ahead, usual))
            standing.finished |= standing.steps >= self._last_step
            if goal is not None and standing.best is not best and self.has_reached(goal):
                self.finish()
            yield

    def leg(
        self, until: int, horizon: int, seconds_left: Callable[[], float] = lambda: math.inf
    ) -> Iterator[None]:
        """Train until that step, or until the time is up, and validate. It pauses on the way.

        The learner's schedules anneal as if `horizon` were its budget. A run that was given a
        start first has a leg of no steps, so that it never ends with less than that.
        """
        standing = self.standing
        if not standing.curve and not standing.steps and (self.recipe.origin or self.plan.imitate):
            if self.plan.imitate:
                assert isinstance(self.learner, Imitating)
                self.learner.imitate(*self._lessons())
            self._validate({})
            yield
        standing.horizon = self.job.steps = standing.horizon or horizon  # A resumed leg keeps it.
        until, first = min(until, standing.horizon), (standing.steps, standing.train_seconds)
        while True:
            with work_clock() as worked:
                progress = self.learner.advance(min(self._size, max(until - standing.steps, 1)))
                seconds, done = max(worked(), 1e-6), int(progress.steps) - standing.steps
                standing.steps += done
                standing.train_seconds += seconds
                standing.finished = bool(progress.finished) or standing.steps >= self.recipe.steps
                aim = min(_SLICE_SECONDS, time_left := seconds_left())
                self._size = max(1, int(min(done * aim / seconds, 16 * max(self._size, done))))
                if over := standing.finished or standing.steps >= until or time_left < seconds / 2:
                    self.speed = (standing.steps - first[0]) / (standing.train_seconds - first[1])
                    self._validate(dict(progress.metrics))
                self._busy, self._advanced = self._busy + worked(), self._advanced + done
            left = self._last_step - standing.steps
            self.seconds_left = self._busy * left / max(self._advanced, 1)
            if over:
                return
            yield

    def has_reached(self, goal: float) -> bool:
        """Whether its best policy has. That was picked by its luck too, so it must show it anew."""
        score, best = self.setup.task.score, self.standing.best
        sign = 1 if score.higher_is_better else -1
        if (
            not best
            or best.metrics.get("beyond_limits")
            or sign * (best.metrics["validation"] - goal) < 0
        ):
            return False
        fresh = self.sample._replace(seed=self.sample.seed ^ (best.steps + 1))
        measured = measure(
            self.setup.task, self.setup.problem, policy_from_bytes(self.best_file), fresh
        )
        return sign * (measured.score.mean - goal) >= _standard_error(measured)

    def _validate(self, metrics: dict[str, float]) -> None:
        task, standing, policy = self.setup.task, self.standing, self.learner.policy()
        if self.agent.uses_view:
            policy = self.setup.problem.enclose(policy)
        if task.explores is not None and policy.manifest.explores != task.explores:
            if policy.manifest.explores:
                log.warning(
                    "%s chooses at random, but a policy for %s never does by default. This one "
                    "takes its likeliest action, so its score differs from the baseline's.",
                    self.agent.id, task.id,
                )  # fmt: skip
            policy = policy.amended(explores=task.explores)
        if lost := unguarded(self.setup.problem, policy):
            raise UserError(
                f"The policy of {self.agent.id} does not end with {lost}, a guard of {task.id}. "
                "Its author should build it with assemble, from the problem that they are given."
            )
        with work_clock() as worked:
            measured = measure(task, self.setup.problem, policy, self.sample)
            self.validation_seconds = worked()
        policy, metrics = measured.revised or policy, metrics | self._judged(measured)
        for env in self.job.envs:
            metrics |= env.episode_metrics()
            if env.penalty:
                env.penalty.calibrate(_likely_ends(measured))
                metrics |= env.penalty.metrics()
        metrics |= {f"validation/{k}": v for k, v in measured.metrics.items() if k in task.compared}
        point = Point(steps=standing.steps, time=time.time(), metrics=metrics)
        point.error, point.horizon, standing.horizon = (
            _standard_error(measured),
            standing.horizon,
            0,
        )
        standing.curve.append(point)
        best = (standing.best or point).metrics
        # Of two that tie, the later has learned from more.
        if merit(task.score, metrics) >= merit(task.score, best) or self.agent.improves_steadily:
            standing.best, self.best_file = point, self._stamped(policy).to_bytes()

    def validated(self, policy: Policy, sample: Sample) -> dict[str, float]:
        """The metrics that `merit` goes by."""
        return self._judged(measure(self.setup.task, self.setup.problem, policy, sample))

    def _judged(self, measured: Measurement) -> dict[str, float]:
        task = self.setup.task
        values = {task.score.name: measured.score.mean} | measured.metrics
        metrics = {"validation": measured.score.mean}
        if self.limits:
            ends = {name: (value, value) for name, value in values.items()} | _likely_ends(measured)
            kept = (limit for limit in self.limits if limit.metric in values)
            metrics["beyond_limits"] = sum(max(map(k.excess, ends[k.metric])) for k in kept)
        if decider := task.score.chosen_by:
            metrics[decider] = values[decider]
        if measured.merit is not None:
            # A sweep must not rank one agent's hypervolume against another's return.
            one_point = measured.front and not measured.front.steerable
            metrics["weighted_return" if one_point else "merit"] = measured.merit
        return metrics

    def _stamped(self, policy: Policy) -> Policy:
        provenance = shareable(self.recipe).model_copy(update={"steps": self.standing.steps})
        return policy.amended(provenance=provenance, notice=self.setup.task.notice)

    def state(self) -> State:
        tensors: State = {"best": np.frombuffer(self.best_file, np.uint8)}
        if not self.standing.finished:  # Only scoring and registering are left to resume.
            tensors |= nested("learner", self.learner.state())
            for index, env in enumerate(self.job.envs):
                tensors |= nested(f"env{index}", env.state())
                tensors |= nested(f"penalty{index}", env.penalty.state() if env.penalty else {})
        return tensors

    def save(self, path: Path) -> None:
        sealed.write(path, self.standing.model_dump(), self.state())

    def _lost_guard(self) -> str:
        """Of a policy that was kept before its task had the guard."""
        problem = self.setup.problem
        if not any(each.guards for each in (problem, *problem.members.values())):
            return ""
        return unguarded(problem, policy_from_bytes(self.best_file), exactly=False)

    def restore(self, path: Path) -> None:
        self.load(*sealed.read_intact(path, "checkpoint", CHECKPOINT_FORMAT))

    def load(self, header: Mapping[str, Any], tensors: State) -> None:
        self.standing, self.best_file = Standing.model_validate(header), tensors["best"].tobytes()
        if self.best_file and (lost := self._lost_guard()):
            if self.standing.finished:
                raise UserError(f"This run's policy lacks the guard {lost}. Train it again.")
            self.standing.best, self.best_file = None, b""
        if self.standing.finished:
            return
        exact = [env.restore(part(f"env{i}", tensors)) for i, env in enumerate(self.job.envs)]
        self.learner.restore(part("learner", tensors), restarted=not all(exact))
        for index, env in enumerate(self.job.envs):
            if env.penalty:
                copy_into(env.penalty.state(), part(f"penalty{index}", tensors))
                env.penalty.open *= exact[index]
        if not all(exact):
            log.warning(
                "The environment cannot be saved, so its open episodes restart. Learning goes on "
                "from the checkpoint, but will not match an uninterrupted run bit for bit."
            )
