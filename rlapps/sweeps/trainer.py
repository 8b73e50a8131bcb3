"""Training one trial after another, on a problem that is built once."""

import logging
import math
import os
import pickle
import socket
from contextlib import suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from rlapps.compiled import jit
from rlapps.errors import DivergedError, UserError
from rlapps.evaluation.across_seeds import Scored
from rlapps.evaluation.scores import measure
from rlapps.plugin import user_code
from rlapps.policy.manifest import Provenance
from rlapps.policy.reading import policy_from_bytes
from rlapps.sweeps.processes import WorkerConfig
from rlapps.sweeps.pruning import is_behind
from rlapps.sweeps.records import Outcome, TrialRequest
from rlapps.tasks.scoring import VALIDATION, Sample
from rlapps.training.origins import policy_of, read_origin
from rlapps.training.own_tasks import task_with
from rlapps.training.plan import package_versions
from rlapps.training.race import course_of
from rlapps.training.recording import sample_for_test
from rlapps.training.runner import CheckpointTimer
from rlapps.training.setup import set_up

_CHECKPOINT_SECONDS = 5.0


def compile_in_turn() -> None:
    """Of the workers that need one kernel, the first compiles it and the others load it."""
    at_once = Dispatcher.compile

    def in_turn(dispatcher: Any, signature: Any) -> Any:
        # A kernel that only other kernels call has no cache of its own.
        if dispatcher.py_func.__module__ != jit.__name__ or not dispatcher.stats.cache_path:
            return at_once(dispatcher, signature)
        # Under numba's lock, the wait does not count as training time.
        with global_compiler_lock, FileLock(Path(dispatcher.stats.cache_path, "lock")):
            return at_once(dispatcher, signature)

    Dispatcher.compile = in_turn  # type: ignore[method-assign, assignment]


class Trainer:
    def __init__(self, config: WorkerConfig) -> None:
        # Warnings go back with the outcome, so that the user reads each of them once.
        self.warnings = BufferingHandler(1000)
        logging.getLogger("rlapps").addHandler(self.warnings)
        recipe = Provenance.model_validate_json(config.recipe)
        self.origin = read_origin(recipe, Path(config.origin))
        user_code.given.update(pickle.loads(config.classes))
        task = task_with(*pickle.loads(config.task))
        self.whole = set_up(task, recipe.options, config.paths, origin=policy_of(self.origin))
        if [file.sha256 for file in self.whole.data] != [file.sha256 for file in recipe.data]:
            raise UserError("a data file has changed since the sweep started.")
        problem = self.whole.problem
        self.to_tune = replace(self.whole, problem=(problem.to_tune or (lambda p: p))(problem))
        self.versions = package_versions()

    def run(self, text: str, checkpoint: str | None) -> tuple[str, bytes]:
        """From a TrialRequest to an Outcome, both as JSON, and the policy's file."""
        request, file = TrialRequest.model_validate_json(text), b""
        worker = f"{socket.gethostname()}:{os.getpid()}"
        outcome = Outcome(status="finished", worker=worker, versions=self.versions)
        self.warnings.flush()
        try:
            file = self._train(request, Path(checkpoint) if checkpoint else None, outcome)
        except DivergedError as error:
            outcome.cause = f"Training diverged: {error}."
        except UserError as error:
            outcome.cause = str(error)
        except Exception as error:
            outcome.cause = f"{type(error).__name__}: {error}"
        if outcome.cause:
            outcome.status = "failed"
        outcome.warnings = list(dict.fromkeys(r.getMessage() for r in self.warnings.buffer))
        return outcome.model_dump_json(), file

    def _train(self, request: TrialRequest, checkpoint: Path | None, outcome: Outcome) -> bytes:
        setup = self.whole if request.stage == "final" else self.to_tune
        task, plan = setup.task, request.plan.with_recipe(versions=self.versions)
        with course_of(setup, plan, self.origin) as runner:
            if checkpoint and checkpoint.exists():
                runner.restore(checkpoint)
            standing = outcome.standing = runner.standing
            timer = CheckpointTimer(_CHECKPOINT_SECONDS)
            for _ in runner.slices():
                if runner.finished:
                    break
                if is_behind(task.score, standing.curve, plan.recipe.steps, request.medians):
                    outcome.status = "pruned"
                    return b""
                if checkpoint and timer.due:
                    with timer.saving(), suppress(OSError):  # A full disk is not the trial's fault.
                        runner.save(checkpoint)
            policy = policy_from_bytes(runner.best_file)
            shared = Sample(
                VALIDATION, request.validation_seed, (test := sample_for_test(setup, plan)).episodes
            )
            outcome.validation = runner.curves()[0][1].validated(policy, shared)
            if any(map(math.isnan, outcome.validation.values())):
                raise UserError("Its validation score is not a number.")
            if request.stage == "search":
                return b""
            outcome.test = Scored.of(measure(task, setup.problem, policy, test))
            return runner.best_file
