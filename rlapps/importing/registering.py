"""`import_policy`: a model is converted, scored as a trained policy is, and registered."""

import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlapps.data import Data
from rlapps.errors import UserError
from rlapps.files import sha256_of
from rlapps.importing.conversion import imported, source_of, wrapping_of
from rlapps.loading import registry
from rlapps.plugin.descriptors import Agent
from rlapps.policy.manifest import Provenance
from rlapps.training.folders import folder_named
from rlapps.training.origins import IMPORTED
from rlapps.training.own_tasks import CodeLike, TaskLike, sources_of, task_of
from rlapps.training.plan import Plan, checked_name, package_versions
from rlapps.training.recording import Recorder
from rlapps.training.results import Result, TrainResult
from rlapps.training.runner import Point, Standing
from rlapps.training.setup import Setup, set_up
from rlapps.training.spelling import Words, with_shorthands
from rlapps.training.withholding import shareable
from rlapps_registry import runs

_AGENT = Agent(IMPORTED, "A model that was trained elsewhere", "", 1)


@dataclass(frozen=True, repr=False, kw_only=True)
class ImportResult(Result):
    run: str
    model: str  # What it was.
    checked_steps: int  # On which the policy acted as the model did. A zip cannot be run.
    continues_with: str | None  # The agent that can train it further.
    notes: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        ours = {"model": self.model, "checked_steps": self.checked_steps}
        ours |= {"continues_with": self.continues_with, "import_notes": list(self.notes)}
        return {"run": self.run} | super().as_json() | ours


def _as_given(normaliser: Any) -> str | None:
    """With no folder, since a policy file may be passed on."""
    if isinstance(normaliser, str | os.PathLike):
        return Path(normaliser).name
    return None if normaliser is None else "none" if normaliser is False else "FILE"


def _published(setup: Setup, plan: Plan, contents: bytes) -> TrainResult:
    with registry() as store:
        folder = folder_named(store, secrets.token_hex(16))
        try:
            with folder.held():
                tags = {"agent": IMPORTED, "name": plan.name} | folder.tags()
                run = runs.start(store, setup.task.id, IMPORTED, tags)
                recorder, end = (
                    Recorder(store, run, folder, plan),
                    Point(steps=0, time=time.time(), metrics={}),
                )
                try:
                    with recorder.beating():
                        recorder.begin()
                        standing = Standing(finished=True, curve=[end], best=end)
                        result = recorder.publish(setup, standing, contents, _AGENT)
                except BaseException as error:  # There is nothing to resume.
                    recorder.end("failed", str(error) or type(error).__name__)
                    raise
                runs.set_status(store, run, "finished")
                return result
        finally:
            folder.remove()


def import_policy(
    model: Any,
    task: TaskLike,
    *,
    name: str | None = None,
    normaliser: Any = None,
    frame_stack: int | None = None,
    output: str | None = None,
    options: Mapping[str, Any] | None = None,
    data: Data = (),
    baseline: CodeLike = (),
    metrics: Words = (),
    limits: Words = (),
    eval_options: Mapping[str, Any] | None = None,
    wrappers: CodeLike = (),
) -> ImportResult:
    """Score and register a Stable-Baselines3 model or its zip, a torch module, or an ONNX file.

    `normaliser` is a VecNormalize, its file, or its statistics, and `frame_stack` the count of a
    VecFrameStack; a live model's are found by themselves. `output` says what a module or a graph
    gives, where that is not evident: "logits", "values", "actions" or "unit".
    """
    source, wrapping = source_of(model), wrapping_of(normaliser, frame_stack)
    options = with_shorthands(options, metrics=metrics, limits=limits, eval_options=eval_options)
    setup = set_up(task_of(task, baseline, wrappers), options, data)
    name = checked_name(name, setup.task.id)
    if setup.problem.make_env is None:
        raise UserError(
            f"An import is scored in a simulator, and {setup.task.id} has only records."
        )
    found = imported(source, setup.problem, wrapping, output)
    given = {"normaliser": _as_given(normaliser), "frame_stack": wrapping.frames, "output": output}
    facts = {"model": found.about, "file": source.name or None}
    facts |= {"file_sha256": sha256_of(source.file) if source.file else None}
    recipe = Provenance(
        task=setup.task.id,
        options=setup.options,
        data=setup.data,
        agent=IMPORTED,
        settings=found.further | {"source": {k: v for k, v in (facts | given).items() if v}},
        seed=0,
        steps=0,
        versions=package_versions(),
    )
    policy = found.policy.amended(provenance=shareable(recipe), notice=setup.task.notice)
    paths, code = tuple(map(str, setup.paths)), sources_of(setup.task)
    plan = Plan(name=name, device="cpu", paths=paths, code=code, recipe=recipe)
    result = _published(setup, plan.with_recipe(steps=1), policy.to_bytes())
    return ImportResult(
        result.policy,
        IMPORTED,
        result.evaluation,
        result.earlier_uses,
        run=result.run,
        model=found.about,
        checked_steps=found.checked_steps,
        continues_with=found.further.get("agent"),
        notes=found.notes,
    )
