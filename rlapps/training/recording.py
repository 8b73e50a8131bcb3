"""What a run writes to the registry, while it trains and when it ends."""

import json
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rlapps.errors import UserError
from rlapps.evaluation.scores import Evaluation, evaluation_of
from rlapps.files import sha256_of, write_atomically
from rlapps.loading import registry_errors
from rlapps.plugin.descriptors import Agent
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy
from rlapps.records import LEARNED
from rlapps.stats.intervals import Estimate
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import TEST, Measurement, Sample
from rlapps.training.folders import HEARTBEAT_SECONDS, RunFolder
from rlapps.training.plan import Plan, agent_of
from rlapps.training.results import TrainResult
from rlapps.training.runner import Standing
from rlapps.training.scoring import pictures_of, record_evaluation, scores_of, warn_of_limits
from rlapps.training.setup import Setup
from rlapps.training.withholding import shareable
from rlapps_registry import digests, runs, table_copies, versions
from rlapps_registry.store import Store

log = logging.getLogger(__name__)

CURVE, SAMPLES = "learning_curve.png", "sample_for_tests.json"


def score_metrics(score: Estimate) -> dict[str, float]:
    """MLflow would store a missing bound as a huge number."""
    bounds = {"score_low": score.low, "score_high": score.high}
    return {"score": score.mean} | {name: end for name, end in bounds.items() if math.isfinite(end)}


def sample_for_test(setup: Setup, plan: Plan) -> Sample:
    return Sample(TEST, 0, plan.test_episodes or setup.task.episodes)


class Recorder:
    def __init__(
        self,
        store: Store,
        run: str,
        folder: RunFolder,
        plan: Plan,
        rivals: dict[str, Measurement] | None = None,
    ) -> None:
        self.store, self.run, self.folder, self.plan = store, run, folder, plan
        self._points_sent, self._warned = 0, False
        self.rivals = rivals  # If they were scored before training.

    def begin(self) -> None:
        recipe = shareable(self.plan.recipe)
        parameters = {
            **recipe.settings,
            **{f"option.{name}": value for name, value in recipe.options.items()},
            **{f"version.{name}": value for name, value in recipe.versions.items()},
            **{f"data.{i}": f"{f.name} sha256:{f.sha256}" for i, f in enumerate(recipe.data)},
            **recipe.model_dump(include={"task", "agent", "seed", "steps"}),
            "device": self.plan.device,
        }
        runs.set_status(self.store, self.run, "running")
        runs.log(
            self.store,
            self.run,
            parameters=parameters,
            tags={"heartbeat": str(time.time()), "cause": ""},
        )
        self._log_plan()

    def follow(self, plan: Plan) -> None:
        """Take the plan that a race has come to in place of the one that it began with."""
        if plan.recipe.agent != self.plan.recipe.agent:
            chosen = {"agent": plan.recipe.agent, **plan.recipe.settings}
            parameters = {f"chosen.{name}": value for name, value in chosen.items()}
            runs.log(self.store, self.run, parameters=parameters, tags={"agent": plan.recipe.agent})
        self.plan = plan
        self._log_plan()

    def _log_plan(self) -> None:
        plan = self.plan.model_copy(update={"recipe": shareable(self.plan.recipe)})
        self.store.mlflow.log_text(self.run, plan.model_dump_json(indent=2), self.folder.plan.name)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Other machines cannot see the run's lock, so they go by its heartbeat."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                with suppress(UserError), registry_errors():
                    runs.log(self.store, self.run, tags={"heartbeat": str(time.time())})

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def send(self, standing: Standing) -> None:
        points = [(p.steps, p.time, p.metrics) for p in standing.curve[self._points_sent :]]
        runs.log(self.store, self.run, points=points, tags={"steps": str(standing.steps)})
        self._points_sent = len(standing.curve)

    def curves(self, standing: Standing) -> None:
        """Send the new points. They are in the checkpoint, so a failure need not stop training."""
        try:
            with registry_errors():
                self.send(standing)
        except UserError as error:
            if not self._warned:
                self._warned = True
                log.warning("%s Training goes on, and will record its curves later.", error)

    def end(self, status: str, cause: str = "") -> None:
        """The registry may be the very thing that failed, and that error must not be hidden."""
        with suppress(UserError), registry_errors():
            runs.log(self.store, self.run, tags={"cause": cause})
            runs.set_status(self.store, self.run, status)

    def keep_best(self, file: bytes) -> None:
        write_atomically(self.folder.best, file)

    def publish(
        self, setup: Setup, standing: Standing, file: bytes, agent: Agent | None = None
    ) -> TrainResult:
        """Score the policy's file and register it. A resumed run may repeat any part of this."""
        agent = agent or agent_of(setup, self.plan.recipe.agent)
        assert standing.best is not None
        self.keep_best(file)
        policy = read_policy(self.folder.best)
        sample = sample_for_test(setup, self.plan)
        evaluation = evaluation_of(setup.task, setup.problem, policy, sample, self.rivals)
        warn_of_limits(evaluation, policy)
        last = standing.curve[-1].metrics
        reports = {name: last[name] for name in agent.reports if name in last}

        self.send(standing)
        self._draw(setup.problem, agent, standing, policy, evaluation)
        if not evaluation.exact:  # For a report, which pairs them with another policy's.
            samples = scores_of(setup.problem, evaluation).model_dump_json()
            self.store.mlflow.log_text(self.run, samples, SAMPLES)
        score = evaluation.measured.score
        final = score_metrics(score)
        final |= {f"baseline/{name}": rival.score.mean for name, rival in evaluation.rivals.items()}
        final |= {f"test/{name}": value for name, value in evaluation.measured.metrics.items()}
        final |= {"train_seconds": standing.train_seconds}
        runs.log(self.store, self.run, points=[(standing.steps, standing.curve[-1].time, final)])

        known = setup.problem.offers.get(LEARNED)
        if known and known.facts:  # First, so that no version is without.
            with self.store.locked(), self.store.sql() as connection:
                digests.keep(connection, known.id, self.run, known.chunks())
        made = versions.of_run(self.store, self.run)
        version = made[0] if made else self._register(evaluation)
        earlier_uses = record_evaluation(
            self.store, version, "train", evaluation, setup.options, setup.data
        )
        tags = {
            "policy": version.id,
            "score": repr(score.mean),
            "score_name": setup.task.score.name,
        }
        runs.log(self.store, self.run, tags=tags)
        return TrainResult(
            version.id,
            agent.id,
            evaluation,
            earlier_uses,
            run=self.run,
            steps=standing.steps,
            train_seconds=standing.train_seconds,
            reports=reports,
            points=[
                {"steps": point.steps, **point.metrics, "kept": point == standing.best}
                for point in standing.curve
            ],
        )

    def _draw(
        self,
        problem: Problem,
        agent: Agent,
        standing: Standing,
        policy: Policy,
        evaluation: Evaluation,
    ) -> None:
        from rlapps.evaluation import plots

        assert standing.best is not None
        curve = [{"steps": point.steps, **point.metrics} for point in standing.curve]
        if standing.best.metrics:  # An imported policy has no curve.
            figure = plots.learning_curve(
                curve, evaluation, agent.id, agent.step_unit, standing.best.steps
            )
            self.store.mlflow.log_figure(self.run, figure, CURVE)
        for name, figure in pictures_of(problem, policy, evaluation, agent.id).items():
            self.store.mlflow.log_figure(self.run, figure, f"{name}.png")
        if evaluation.notes:
            words = "\n".join([*evaluation.notes, evaluation.task.notice])
            self.store.mlflow.log_text(self.run, words, "notes.txt")

    def _register(self, evaluation: Evaluation) -> versions.Version:
        facts = shareable(self.plan.recipe).model_dump(mode="json", exclude={"steps"})
        facts |= {"score": evaluation.as_json()["score"], "sha256": sha256_of(self.folder.best)}
        facts |= {"paths": self.plan.paths}
        table_copies.keep(self.store.locations, self.run, self.plan.paths)
        tags = {key: v if isinstance(v, str) else json.dumps(v) for key, v in facts.items()}
        loader, notice = "rlapps.serving.pyfunc", evaluation.task.notice
        return versions.register(
            self.store, self.plan.name, self.run, self.folder.best, loader, tags, notice
        )
