"""A sweep's trials, in its folder and as nested runs in MLflow.

The folder is written first. Whatever MLflow lacks after a kill is sent again from there, and a
trial's run is looked up by its number before one is made.
"""

import time
from contextlib import suppress

from pydantic import ValidationError

from rlapps.errors import UserError
from rlapps.files import write_atomically
from rlapps.loading import registry_errors
from rlapps.sweeps.records import History, Outcome, SweepPlan, Trial
from rlapps.training.folders import RunFolder, folder_of
from rlapps.training.recording import Recorder, score_metrics
from rlapps.training.withholding import shareable
from rlapps_registry import runs
from rlapps_registry.store import Store

HISTORY, TRIAL = "sweep.json", "trial.json"


def read_folder(folder: RunFolder) -> History:
    try:
        plan = SweepPlan.model_validate_json(folder.plan.read_bytes())
        trials = [Trial.model_validate_json(p.read_bytes()) for p in folder.path.glob(f"*/{TRIAL}")]
    except ValidationError as error:
        raise UserError(f"{folder.path} is damaged, or is from a newer rlapps.") from error
    return History(plan=plan, trials=sorted(trials, key=lambda trial: trial.number))


def history_of(store: Store, sweep: runs.RunRecord) -> History:
    """Up to now if it is unfinished on this machine, and otherwise as of its last stop."""
    with suppress(FileNotFoundError):
        return read_folder(folder_of(store, sweep))
    if not (stored := runs.files(store, sweep.id, HISTORY)):
        raise UserError(f"The files of the sweep {sweep.id} cannot be read from here.")
    try:
        return History.model_validate_json(stored[HISTORY])
    except ValidationError as error:
        raise UserError(f"The sweep {sweep.id} is damaged, or is from a newer rlapps.") from error


class SweepRecorder:
    def __init__(self, store: Store, run: str, folder: RunFolder) -> None:
        self.store, self.run, self.folder = store, run, folder
        self.history = read_folder(folder)
        self.plan = self.history.plan
        self.parent = Recorder(store, run, folder, self.plan.base)

    def folder_of(self, trial: Trial) -> RunFolder:
        return RunFolder(self.folder.path / str(trial.number))

    def recorder_of(self, trial: Trial) -> Recorder:
        return Recorder(self.store, trial.run, self.folder_of(trial), trial.plan(self.plan))

    def _write(self, trial: Trial) -> None:
        write_atomically(self.folder_of(trial).path / TRIAL, trial.model_dump_json().encode())

    def _upload(self) -> None:
        history = self.history.model_copy(deep=True)
        for entry in history.plan.entries:
            entry.plan = entry.plan.model_copy(update={"recipe": shareable(entry.plan.recipe)})
        self.store.mlflow.log_text(self.run, history.model_dump_json(), HISTORY)

    def begin(self) -> None:
        """Mark the sweep as running, and send what a kill kept from MLflow."""
        runs.set_status(self.store, self.run, "running")
        facts = self.plan.model_dump(include={"trials", "seeds", "prune"})
        for entry in self.plan.entries:
            agent = entry.plan.recipe.agent
            facts |= {f"range.{agent}.{name}": span for name, span in entry.ranges.items()}
        tags = {"heartbeat": str(time.time()), "cause": ""}
        runs.log(self.store, self.run, parameters=facts, tags=tags)
        known = {int(run.tags["trial"]): run for run in runs.trials_of(self.store, self.run)}
        for trial in self.history.trials:
            run = known.get(trial.number)
            trial.run = run.id if run else ""
            if trial.outcome and not (run and run.status in ("finished", "failed")):
                self.announce(trial)
                self.record(trial, trial.outcome)
        self._upload()

    def add(self, trial: Trial) -> None:
        folder = self.folder_of(trial)
        folder.path.mkdir(exist_ok=True)
        folder.write_plan(trial.plan(self.plan))
        self._write(trial)
        self.history.trials.append(trial)

    def announce(self, trial: Trial) -> None:
        if not trial.run:
            plan = trial.plan(self.plan)
            title = f"{trial.number}: {trial.label(self.plan)}, {trial.stage}, seed {trial.seed}"
            tags = {"sweep": self.run, "trial": str(trial.number), "stage": trial.stage}
            tags |= {"agent": plan.recipe.agent, "seed": str(trial.seed), "name": plan.name}
            trial.run = runs.start(self.store, plan.recipe.task, title, tags)
        self.recorder_of(trial).begin()

    def settle(self, trial: Trial, outcome: Outcome, policy: bytes) -> None:
        folder = self.folder_of(trial)
        if policy:
            write_atomically(folder.best, policy)
        trial.outcome = outcome
        self._write(trial)
        folder.checkpoint.unlink(missing_ok=True)

    def record(self, trial: Trial, outcome: Outcome) -> None:
        """The status goes last: a run that has one is whole."""
        recorder, standing = self.recorder_of(trial), outcome.standing
        recorder.send(standing)
        final = {f"shared/{name}": value for name, value in outcome.validation.items()}
        final |= {"train_seconds": standing.train_seconds}
        tags = {"cause": outcome.cause, "worker": outcome.worker}
        if outcome.status == "pruned":
            tags["pruned"] = "true"
        if outcome.status == "finished":
            tags["validation"] = repr(outcome.validation["validation"])
        if outcome.test:
            score = outcome.test.score
            final |= score_metrics(score)
            tags["score"] = repr(score.mean)
            self.store.mlflow.log_artifact(trial.run, str(recorder.folder.best))
        moment = standing.curve[-1].time if standing.curve else 0.0
        runs.log(self.store, trial.run, tags=tags, points=[(standing.steps, moment, final)])
        runs.set_status(self.store, trial.run, "failed" if outcome.cause else "finished")
        steps = sum(t.outcome.standing.steps for t in self.history.trials if t.outcome)
        runs.log(self.store, self.run, tags={"steps": str(steps)})

    def finish(self, tags: dict[str, str], score: float) -> None:
        self._upload()
        runs.log(self.store, self.run, tags=tags, points=[(0, time.time(), {"score": score})])
        runs.set_status(self.store, self.run, "finished")
        self.folder.remove()

    def end(self, status: str, cause: str = "") -> None:
        with suppress(UserError, OSError), registry_errors():
            for trial in self.history.trials:
                if trial.run and not trial.outcome:
                    runs.set_status(self.store, trial.run, "interrupted")
            self._upload()
        self.parent.end(status, cause)
