"""The runner: it advances a learner, validates it, keeps its best policy, and checkpoints."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from rlapps.agents.learner import Job, Learner
from rlapps.compiled.jit import work_clock
from rlapps.envs.state import nested, part
from rlapps.errors import UserError
from rlapps.evaluation.scores import measure
from rlapps.plugin.descriptors import Score, load
from rlapps.plugin.settings import checked
from rlapps.policy import sealed
from rlapps.policy.assembly import unguarded
from rlapps.policy.reading import policy_from_bytes
from rlapps.policy.runtime import Policy
from rlapps.tasks.scoring import VALIDATION, Measurement, Sample
from rlapps.training.origins import Origin, hand_over
from rlapps.training.plan import Plan, agent_of
from rlapps.training.setup import Setup
from rlapps.training.withholding import shareable

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
VALIDATIONS = 20
_SLICE_SECONDS = 0.2
_CHECKPOINT_SHARE = 0.02  # Of the time: a large checkpoint is taken less often.


class Point(BaseModel):
    steps: int
    time: float
    metrics: dict[str, float]  # Always with "validation".


class Standing(BaseModel):
    """How far a run has come."""

    format: int = CHECKPOINT_FORMAT
    steps: int = 0
    finished: bool = False
    train_seconds: float = 0.0
    curve: list[Point] = []
    best: Point | None = None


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
    def __init__(self, setup: Setup, plan: Plan, origin: Origin | None = None) -> None:
        recipe = self.recipe = plan.recipe
        self.setup, self.agent = setup, agent_of(setup, recipe.agent)
        model = load(self.agent.settings)
        settings = checked(model, model.from_stored(recipe.settings), "setting", self.agent.id)
        self.limits = (*setup.task.limits, *settings.limits())
        self.job = Job(setup.problem.seen_by(self.agent), recipe.steps, recipe.seed, plan.device)
        self.standing, self.best_file = Standing(), b""
        self.seconds_left = 0.0
        # Products this small are slower on several threads, and their sums would vary with them.
        self._one_thread = threadpool_limits(1, "blas")
        try:
            self.learner: Learner = load(self.agent.learner)(self.job, settings)
            if origin:
                hand_over(origin, self.learner, self.agent.id)
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._one_thread.restore_original_limits()
        for env in self.job.envs:
            env.close()

    def slices(self) -> Iterator[None]:
        """Train to the end, pausing several times a second where a checkpoint can be taken.

        The slices' lengths follow the clock, but validation falls on fixed steps, so neither the
        machine's speed nor an interruption changes which policy is kept.
        """
        standing, budget, size = self.standing, self.job.steps, 1
        busy, advanced = 0.0, 0
        if self.recipe.origin and not standing.curve:
            self._validate({})  # So that the run never ends with less than it was given.
        while not standing.finished:
            mark = -(-(standing.steps * VALIDATIONS // budget + 1) * budget // VALIDATIONS)
            with work_clock() as worked:
                progress = self.learner.advance(min(size, mark - standing.steps))
                seconds, done = max(worked(), 1e-6), int(progress.steps) - standing.steps
                size = max(1, int(min(done * _SLICE_SECONDS / seconds, 16 * max(size, done))))
                standing.steps += done
                standing.train_seconds += seconds
                standing.finished = bool(progress.finished) or standing.steps >= budget
                if standing.finished or progress.steps >= mark:
                    self._validate(dict(progress.metrics))
                busy, advanced = busy + worked(), advanced + done
            self.seconds_left = busy * (budget - standing.steps) / max(advanced, 1)
            yield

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
        episodes = min(task.episodes, max(16, task.episodes // 4), 256)
        sample = Sample(VALIDATION, self.recipe.seed, episodes)
        measured = measure(task, self.setup.problem, policy, sample)
        policy, metrics = measured.revised or policy, metrics | self._judged(measured)
        for env in self.job.envs:
            metrics |= env.episode_metrics()
        point = Point(steps=standing.steps, time=time.time(), metrics=metrics)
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
            kept = (limit for limit in self.limits if limit.metric in values)
            metrics["beyond_limits"] = sum(limit.excess(values[limit.metric]) for limit in kept)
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

    def save(self, path: Path) -> None:
        tensors = {"best": np.frombuffer(self.best_file, np.uint8)}
        if not self.standing.finished:  # Only scoring and registering are left to resume.
            tensors |= nested("learner", self.learner.state())
            for index, env in enumerate(self.job.envs):
                tensors |= nested(f"env{index}", env.state())
        sealed.write(path, self.standing.model_dump(), tensors)

    def _lost_guard(self) -> str:
        """Of a policy that was kept before its task had the guard."""
        problem = self.setup.problem
        if not any(each.guards for each in (problem, *problem.members.values())):
            return ""
        return unguarded(problem, policy_from_bytes(self.best_file), exactly=False)

    def restore(self, path: Path) -> None:
        header, tensors = sealed.read_intact(path, "checkpoint", CHECKPOINT_FORMAT)
        self.standing, self.best_file = Standing.model_validate(header), tensors["best"].tobytes()
        if self.best_file and (lost := self._lost_guard()):
            if self.standing.finished:
                raise UserError(f"This run's policy lacks the guard {lost}. Train it again.")
            self.standing.best, self.best_file = None, b""
        if self.standing.finished:
            return
        exact = [env.restore(part(f"env{i}", tensors)) for i, env in enumerate(self.job.envs)]
        self.learner.restore(part("learner", tensors), restarted=not all(exact))
        if not all(exact):
            log.warning(
                "The environment cannot be saved, so its open episodes restart. Learning goes on "
                "from the checkpoint, but will not match an uninterrupted run bit for bit."
            )
