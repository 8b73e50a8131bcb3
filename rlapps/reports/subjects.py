"""What is known of each run, sweep or policy that a report names.

A registered policy comes with the score, pictures and curve that its run stored, so its data need
not be at hand. Any other policy is scored now.
"""

import io
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from scipy.special import ndtri

from rlapps.data import Data, PathLike, as_paths
from rlapps.errors import UserError
from rlapps.evaluation.across_seeds import Scored, Scores
from rlapps.evaluation.scores import evaluation_of
from rlapps.loading import LOG_PREFIX, fetch, load_policy, parse, registry, version_of
from rlapps.plugin.descriptors import Task, load
from rlapps.plugin.settings import by_field
from rlapps.policy.manifest import Provenance
from rlapps.policy.reading import policy_from_bytes
from rlapps.policy.runtime import Policy
from rlapps.serving.disclosure import disclosure_of
from rlapps.stats.intervals import Estimate
from rlapps.sweeps.recording import history_of
from rlapps.sweeps.results import Standings
from rlapps.tables.choosing import NAMES
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.folders import status_of
from rlapps.training.own_tasks import CodeLike, TaskLike, code_option, option_flags, task_named
from rlapps.training.plan import Plan
from rlapps.training.recording import CURVE, SAMPLES
from rlapps.training.scoring import pictures_of, scores_of, setup_for, with_inputs
from rlapps.training.setup import Setup, conditions
from rlapps.training.withholding import shareable_options
from rlapps_registry import evaluations, runs, versions
from rlapps_registry.errors import NotFoundError, RegistryError

if TYPE_CHECKING:
    from rlapps_registry.store import Store

Curve = list[tuple[int, float]]

_UNCHECKED = "an earlier version judged it, without today's checks of a log; run `rlapps estimate`"


class Scoring(NamedTuple):
    """What the user has said to score a policy on. They are the last arguments of `setup_for`."""

    task: TaskLike | None = None
    options: Mapping[str, Any] = {}
    data: Data = ()
    baseline: CodeLike = ()
    wrappers: CodeLike = ()

    @property
    def is_new(self) -> bool:
        """Whether it asks for more than a run has stored."""
        return bool(self.baseline or self.wrappers or self.options.keys() - set(NAMES))


@dataclass
class Subject:
    label: str
    task: Task
    recipe: Provenance | None  # What it was trained with.
    plan: Plan | None = None  # Only a run knows its budget, and where its data was.
    run: str = ""
    aliases: tuple[str, ...] = ()
    curve: Curve = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)  # As --json prints it; empty if unscored.
    scores: Scores | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)
    state: str = ""  # Why it has no score, to follow its label.
    cautions: list[str] = field(default_factory=list)
    # If it has no plan, `rlapps evaluate`'s arguments. Files are paths, and all else is text.
    scoring: list[str | Path] = field(default_factory=list)
    sweep: str = ""
    standings: Standings | None = None

    @property
    def test(self) -> dict[str, Any]:
        """Subjects are compared only where this is the same."""
        trained = self.recipe.model_dump(mode="json") if self.recipe else {}
        facts = trained | self.result
        hashes = [file["sha256"] for file in facts.get("data", [])]
        # Where what is held out depends on what a policy has seen, that is part of the test.
        learned = [file["sha256"] for file in trained.get("data", [])] * bool(self.task.problem_for)
        origin = (trained.get("origin") or {}).get("sha256") if self.task.problem_from else None
        return {
            "task": self.task.id,
            "options": conditions(self.task, facts.get("options", {})),
            "data": (hashes, learned, origin),
        }


def estimate_of(stored: dict[str, Any]) -> Estimate:
    """JSON has null for an infinite number."""
    blanks = {"mean": math.nan, "low": -math.inf, "high": math.inf}
    return Estimate(*(blank if stored[k] is None else stored[k] for k, blank in blanks.items()))


def _task_of(recipe: Provenance) -> Task:
    task = task_named(recipe.task, recipe.options)
    amended: Task = load(task.options).model_construct(**recipe.options).task_with_these(task)
    return amended


def _from_intervals(result: dict[str, Any]) -> Scores:
    """With no samples to pair, each score's noise is taken from its interval, as independent."""

    def scored(stored: dict[str, Any], metrics: dict[str, Any], doubts: list[str]) -> Scored:
        score, known = estimate_of(stored), {k: v for k, v in metrics.items() if v is not None}
        deviation = (score.high - score.low) / 2 / float(ndtri(0.975))
        return Scored(score=score, metrics=known, doubts=tuple(doubts), variance=deviation**2)

    theirs = result.get("baseline_metrics", {})
    return Scores(
        policy=scored(result["score"], result["metrics"], result.get("doubts", [])),
        baselines={k: scored(v, theirs.get(k, {}), []) for k, v in result["baselines"].items()},
        played=False,
    )


def _withhold(subject: Subject, policy: Policy | None) -> None:
    """With no policy to say which values are personal, a note keeps none of those that it lists."""
    notes = subject.result.get("notes", [])
    if policy is None:
        notes = [note for note in notes if " is one of " not in note]
    subject.result["notes"] = [*map(disclosure_of(policy).text, notes)] if policy else notes


def _score_now(subject: Subject, setup: Setup, policy: Policy) -> None:
    task, agent = setup.task, subject.recipe.agent if subject.recipe else policy.name
    evaluation = evaluation_of(task, setup.problem, policy, Sample(TEST, 0, task.episodes))
    subject.result = with_inputs(evaluation, setup.options, setup.data)
    _withhold(subject, policy)
    subject.cautions += [
        f"Its run was compared with {name}, which is not here." for name in setup.missing
    ]
    subject.task, subject.scores = task, scores_of(setup.problem, evaluation)
    for name, figure in pictures_of(setup.problem, policy, evaluation, agent).items():
        figure.savefig(png := io.BytesIO(), format="png")
        subject.pictures[name] = png.getvalue()


def _of_policy(policy: Policy, reference: str | Path, scoring: Scoring) -> Subject:
    setup, (task, options, data, *_) = setup_for(policy, None, *scoring), scoring
    subject = Subject(policy.name or "The policy", setup.task, policy.manifest.provenance)
    _score_now(subject, setup, policy)
    named = ["--task", setup.task.id] if isinstance(task, str) else []
    files: list[str | Path] = []
    for path in as_paths(data):
        files += ["--data", str(path) if str(path).startswith(LOG_PREFIX) else Path(path)]
    given = by_field(load(setup.task.options), options, setup.task.id) | code_option(setup.task)
    files += [word for pair in option_flags(shareable_options(given)) for word in pair]
    typed = all(each.source for each in setup.task.code)
    subject.scoring = [reference, *named, *files] if reference and typed else []
    return subject


def _samples_again(store: "Store", subject: Subject, version: versions.Version) -> Scores | None:
    """For a run that stored none. They count only if they give the stored score."""
    with suppress(UserError):
        policy = fetch(store, version)
        setup, stored = setup_for(policy, version, None, None, ()), subject.result
        sample = Sample(TEST, 0, setup.task.episodes)
        evaluation = evaluation_of(setup.task, setup.problem, policy, sample)
        rivals = {name: rival.score.mean for name, rival in evaluation.rivals.items()}
        now = [evaluation.measured.score.mean, *map(rivals.get, stored["baselines"])]
        then = [each["mean"] for each in (stored["score"], *stored["baselines"].values())]
        if now == then and len(rivals) == len(stored["baselines"]):
            return scores_of(setup.problem, evaluation)
    return None


def _of_run(
    store: "Store", run: runs.RunRecord, version: versions.Version | None, task: TaskLike | None
) -> Subject:
    files = runs.files(store, run.id, "plan.json", SAMPLES, "*.png")
    if "plan.json" not in files:
        raise UserError(f"The files of the run {run.id} cannot be read from here.")
    plan = Plan.model_validate_json(files["plan.json"])
    subject = Subject(f"Run {run.id[:8]}", _task_of(plan.recipe), plan.recipe, plan, run.id)
    subject.curve = runs.history(store, run.id, "validation")
    made = versions.of_run(store, run.id)
    stored = next(filter(None, (evaluations.at_training(store, each) for each in made)), None)
    status, cause = status_of(store, run), run.tags.get("cause", "")
    if stored:
        version = version or made[0]
        subject.label, subject.aliases, subject.result = version.id, version.aliases, stored
        policy = None
        with suppress(UserError, RegistryError):
            policy = fetch(store, version) if stored.get("notes") else None
        _withhold(subject, policy)
        pictures = {name: png for name, png in files.items() if name.endswith(".png")}
        subject.pictures = {Path(name).stem: png for name, png in pictures.items() if name != CURVE}
        if SAMPLES in files:
            subject.scores = Scores.model_validate_json(files[SAMPLES])
        elif not stored["exact"]:
            subject.scores = _samples_again(store, subject, version)
        subject.scores = scores = subject.scores or _from_intervals(stored)
        if "estimator" in stored and "verdict" not in stored:
            doubts = (*scores.policy.doubts, _UNCHECKED)
            doubted = scores.policy.model_copy(update={"doubts": doubts})
            subject.scores = scores.model_copy(update={"policy": doubted})
        if status == "failed":
            subject.cautions.append(f"{version.id} is the best of a run that failed. {cause}")
    elif "sweep" in run.tags and "score" in run.tags:
        _score_trial(store, run, subject, plan, task)
    elif status == "finished":
        subject.state = (
            "was only a trial of a search" if "sweep" in run.tags else "has lost its policy"
        )
    elif status == "failed":
        subject.state = f"failed ({cause.rstrip('.')})"
    else:
        done = int(run.tags.get("steps", 0)) / plan.recipe.steps
        subject.state = f"is {status}, at {done:.0%} of its budget"
        if status == "interrupted":
            subject.cautions.append(f"To finish it: rlapps resume {run.tags.get('sweep', run.id)}")
    return subject


def _score_trial(
    store: "Store", run: runs.RunRecord, subject: Subject, plan: Plan, task: TaskLike | None
) -> None:
    contents = b"".join(runs.files(store, run.id, "best.safetensors").values())
    policy = policy_from_bytes(contents, subject.label)
    setup = setup_for(policy, None, task, plan.recipe.options, plan.paths)
    if [file.sha256 for file in setup.data] != [file.sha256 for file in plan.recipe.data]:
        raise UserError(f"The data of the trial {run.id} has changed. Report on its sweep instead.")
    _score_now(subject, setup, policy)
    if setup.problem.to_tune and run.tags["stage"] != "final":
        subject.cautions.append(
            f"{subject.label} learned from less data than `rlapps train` would, since its sweep "
            "held some out to choose by."
        )


def _of_sweep(store: "Store", sweep: runs.RunRecord) -> Subject:
    history, status = history_of(store, sweep), status_of(store, sweep)
    if status == "finished":
        subject = _of_run(store, runs.get(store, sweep.tags["winner"]), None, None)
    else:
        recipe, cause = history.plan.base.recipe, sweep.tags.get("cause", "")
        subject = Subject(f"Sweep {sweep.id[:8]}", _task_of(recipe), recipe, run=sweep.id)
        subject.state = f"failed ({cause.rstrip('.')})" if status == "failed" else f"is {status}"
        if status == "interrupted":
            subject.cautions.append(f"To finish it: rlapps resume {sweep.id}")
    baselines = list(subject.scores.baselines.items()) if subject.scores else []
    subject.sweep = sweep.id
    subject.standings = Standings.of(subject.task.score, history, baselines)
    return subject


def is_loose(reference: PathLike | Policy) -> bool:
    """Whether it is a policy from outside the registry."""
    return isinstance(reference, Policy) or parse(reference).path is not None


def subject_of(reference: PathLike | Policy, scoring: Scoring) -> Subject:
    if isinstance(reference, Policy):
        return _of_policy(reference, "", scoring)
    if path := parse(reference).path:
        return _of_policy(load_policy(reference), path, scoring)
    with registry() as store:
        version = None
        try:
            run = runs.get(store, str(reference))
        except NotFoundError as no_run:
            try:
                version = version_of(store, parse(reference))
            except NotFoundError:
                if re.fullmatch(r"[0-9a-f]{4,32}", str(reference)):
                    raise no_run from None
                raise
            try:
                run = runs.get(store, version.run)
            except NotFoundError:  # It was deleted in MLflow.
                paths = json.loads(version.tags.get("paths", "[]"))
                return _of_policy(fetch(store, version), version.id, scoring._replace(data=paths))
        is_sweep = runs.kind_of(run) == "sweep"
        subject = _of_sweep(store, run) if is_sweep else _of_run(store, run, version, scoring.task)
        if scoring.is_new and (made := versions.of_run(store, subject.run)):
            policy = fetch(store, version := version or made[0])
            subject.standings = None  # Its trials were scored on other terms.
            _score_now(subject, setup_for(policy, version, *scoring._replace(data=())), policy)
        return subject
