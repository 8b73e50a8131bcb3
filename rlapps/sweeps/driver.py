"""Keeping the workers busy until no trial is left."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from queue import Empty, SimpleQueue

from rlapps.errors import printable
from rlapps.output import number
from rlapps.sweeps.pools import Pool
from rlapps.sweeps.processes import Reply
from rlapps.sweeps.pruning import median_curve
from rlapps.sweeps.recording import SweepRecorder
from rlapps.sweeps.records import Outcome, Trial, TrialRequest, finished
from rlapps.sweeps.stages import at, best_of, most_trials, upcoming
from rlapps.training.progress import Callback, TrainProgress, goes_on
from rlapps.training.setup import Setup
from rlapps.training.signals import Interrupted, Stop
from rlapps.training.spelling import spelled

log = logging.getLogger(__name__)


class Driver:
    def __init__(
        self, setup: Setup, recorder: SweepRecorder, pool: Pool, callback: Callback | None
    ) -> None:
        self.callback = callback
        self.setup, self.recorder, self.pool, self.history = setup, recorder, pool, recorder.history
        self.waiting = [trial for trial in self.history.trials if not trial.outcome]
        self.ended: SimpleQueue[tuple[Trial, Callable[[], Reply]]] = SimpleQueue()
        self.under_way, self.blocked = 0, False
        self.warned: set[str] = set()
        self.endings: list[float] = []

    def run(self, stop: Stop) -> None:
        self._fill()
        while self.under_way:
            ended = None
            with suppress(Empty):
                ended = self.ended.get(timeout=0.25)
            outcome = ended and self._settle(ended[0], ended[1]())
            if not stop.received:
                self._fill()  # Before MLflow hears of the last trial, so that no worker waits.
            if ended and outcome:
                self.recorder.record(ended[0], outcome)
                self._announce_end(ended[0], outcome)
                self._call_back(ended[0], outcome)
            if stop.received:
                raise Interrupted(stop.received)

    def _fill(self) -> None:
        slots, started = self.pool.slots(), []
        while self.under_way < slots and not self.blocked:
            if self.waiting:
                trial = self.waiting.pop(0)
            elif new := upcoming(self.setup, self.history):
                self.recorder.add(trial := new)
            else:
                self.blocked = True
                break
            self._start(trial)
            started.append(trial)
        for trial in started:
            self.recorder.announce(trial)

    def _start(self, trial: Trial) -> None:
        sweep = self.history.plan
        plan = trial.plan(sweep)
        request = TrialRequest(plan=plan, stage=trial.stage, validation_seed=sweep.validation_seed)
        if sweep.prune and trial.stage == "search" and trial.tuned:
            rivals = finished(at(self.history, "search", trial.entry))
            curves = [outcome.standing.curve for _, outcome in rivals]
            request.medians = median_curve(self.setup.task.score, curves, plan.recipe.steps)
        checkpoint = self.recorder.folder_of(trial).checkpoint
        self.pool.submit(
            request.model_dump_json(), checkpoint, lambda r: self.ended.put((trial, r))
        )
        self.under_way += 1

    def _settle(self, trial: Trial, reply: Reply) -> Outcome:
        crashed = Outcome(status="failed", cause=reply.crash)
        outcome = crashed if reply.crash else Outcome.model_validate_json(reply.outcome)
        self.recorder.settle(trial, outcome, reply.policy)
        self.under_way, self.blocked = self.under_way - 1, False
        self.endings.append(time.monotonic())
        return outcome

    def _call_back(self, trial: Trial, outcome: Outcome) -> None:
        """To stop ends the search. What it has found is still compared, and registered."""
        if not (self.callback and outcome.status == "finished"):
            return
        plan, ended = self.history.plan, [t.outcome for t in self.history.trials if t.outcome]
        best = best_of(self.setup.task.score, self.history.trials)
        progress = TrainProgress(
            self.recorder.run,
            trial.label(plan),
            sum(each.standing.steps for each in ended),
            sum(each.standing.train_seconds for each in ended),
            len(ended) / most_trials(self.history),
            outcome.validation["validation"],
            (best[1] if best else outcome).validation["validation"],
            outcome.validation,
        )
        if not goes_on(self.callback, progress):
            searched = (at(self.history, "search", entry) for entry in range(len(plan.entries)))
            plan.trials = min(plan.trials, max(map(len, searched)))
            self.recorder.folder.write_plan(plan)

    def _announce_end(self, trial: Trial, outcome: Outcome) -> None:
        sweep, warnings = self.history.plan, list(outcome.warnings)
        recipe = trial.plan(sweep).recipe
        theirs = {k: v for k, v in outcome.versions.items() if recipe.versions.get(k, v) != v}
        if theirs:
            others = ", ".join(f"{k} {v} (not {recipe.versions[k]})" for k, v in theirs.items())
            warnings.append(
                f"A worker has {others}, so its policies may differ from ones made here."
            )
        for warning in warnings:
            if warning not in self.warned:
                self.warned.add(warning)
                log.warning("%s", printable(warning))
        if outcome.status == "finished":
            summary = f"validation {number(outcome.validation['validation'])}"
            summary += ", beyond a limit" * bool(outcome.validation.get("beyond_limits"))
        elif outcome.status == "pruned":
            summary = f"pruned at {outcome.standing.steps / recipe.steps:.0%}"
        else:
            summary = f"failed. {outcome.cause.rstrip('.')}"
        what = f"{trial.label(sweep)}, seed {trial.seed}"
        if trial.stage == "search" and trial.tuned:
            what = " ".join([recipe.agent, *(f"{k}={spelled(v)}" for k, v in trial.tuned.items())])
        done, most = sum(bool(t.outcome) for t in self.history.trials), most_trials(self.history)
        left, gaps = "", len(self.endings) - 1  # The wait for the first is mostly start-up.
        if done < most and gaps > self.under_way:
            seconds = (self.endings[-1] - self.endings[0]) / gaps * (most - done)
            left = f", about {timedelta(seconds=round(seconds))} left"
        line = f"Trial {trial.number} ({trial.stage}), {what}: {summary}. [{done}/{most}{left}]"
        log.info("%s", printable(line))
