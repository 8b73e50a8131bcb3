"""The regime task: a user's trial or records, or else the built-in trial with its true model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from rlapps.api import Booleans, Discrete, Policy, Problem, UserError
from rlapps.api.records import holding_out, seen
from rlapps.api.scoring import TEST, Measurement, Sample, measurement
from rlapps_therapy import SEQUENTIAL_TRIAL
from rlapps_therapy.regime import example
from rlapps_therapy.regime.assumptions import Assumed, doubts_of
from rlapps_therapy.regime.columns import Headings
from rlapps_therapy.regime.design import Design
from rlapps_therapy.regime.estimate import Estimator
from rlapps_therapy.regime.fitting import FittedQ
from rlapps_therapy.regime.reader import read_trial
from rlapps_therapy.regime.study import Study, design_for, laid_out, with_situations, withheld
from rlapps_therapy.regime.trial import Measured, Trial
from rlapps_therapy.regime.words import explain
from rlapps_therapy.splits import NOT_HELD_OUT, lots

_EXAMPLE_BATCH = 100_000


class Options(Headings):
    lower_is_better: bool = Field(False, description="If so, every figure is of minus the outcome")
    held_out: float = Field(0.3, ge=0.05, le=0.9, description="The share of a file's participants")
    split: int = Field(0, ge=0, description="Draws who is held out, or the built-in trial")
    participants: int = Field(2000, ge=200, le=200_000, description="In the built-in trial")
    assume: Assumed = Field((), description="What you know and the records cannot show")


def _accounting(trial: Trial) -> list[str]:
    present, lost = trial.treatments != "", np.isnan(trial.outcomes)
    counts = np.bincount(present.sum(axis=0)[lost], minlength=len(present) + 1)
    told = f"Of {len(lost):,} participants, {lost.sum():,} have no outcome"
    if lost.any():
        when = ", ".join(f"{n:,} left after stage {t}" for t, n in enumerate(counts) if n)
        told += f" ({when}). That is taken to depend only on what was recorded before"
    gaps = {name: (present[m.stage - 1] & ~m.known).sum() for name, m in trial.covariates.items()}
    missing = ", ".join(f"{name} for {count:,}" for name, count in gaps.items() if count)
    return [
        f"{told}.",
        *[f"Missing: {missing}. The plan takes being missing as a value."] * bool(missing),
    ]


def _shell(facts: Mapping[str, Any], **fields: Any) -> Problem:
    design = Design.model_validate(facts["design"])
    actions = Discrete(n=len(design.treatments), name="treatment", values=design.treatments)
    return Problem(
        design.space,
        actions,
        None,
        design.stages,
        facts=facts,
        explain=explain,
        example=design.example,
        **fields,
    )


def _to_train(study: Study, training: Booleans) -> Problem:
    study = with_situations(study, training)
    model = FittedQ(study, training, ())
    untailored, notes = model.fit()[0], []
    for regression in model.regressions:
        stage, inside = regression.situation.stage, regression.inside
        unused = np.setdiff1d(
            inside[(study.informative(stage) & training)[inside]], regression.fitted
        )
        if rare := [
            study.design.treatments[k] for k in np.unique(study.visits[stage - 1].given[unused])
        ]:
            notes.append(f"At stage {stage}, too few got {', '.join(rare)} for it to be an option.")
    facts = {
        "design": study.design.model_dump(mode="json"),
        "average_gains": untailored[:, 0].tolist(),
    }
    return _shell(facts, offers={SEQUENTIAL_TRIAL: (study, training)}, notes=tuple(notes))


def _on_true_model(options: Options) -> Problem:
    if options.lower_is_better:
        raise UserError("In the built-in trial a higher outcome is better. Give --data.")
    trial = example.example_trial(options.participants, options.split)
    study = laid_out(trial, design_for(trial))

    def valued(choose: example.Chooser, sample: Sample) -> Measurement:
        rng, count = np.random.default_rng([sample.stream, sample.seed]), sample.episodes
        sizes = [min(_EXAMPLE_BATCH, count - first) for first in range(0, count, _EXAMPLE_BATCH)]
        values = np.concatenate([example.follow(size, rng, choose)[2] for size in sizes])
        return measurement(values, {"unsupported": 0.0})  # Every option was randomised.

    def judge(policy: Policy, sample: Sample) -> Measurement:
        def choose(stage: int, history: Mapping[str, Measured], options: Any, gain: Any) -> Any:
            picks = policy.decide(study.design.rows(history, stage, len(gain)), None, None, None)
            return np.array(study.design.treatments)[picks.actions[:, 0].astype(np.int64)]

        found = valued(choose, sample)
        share = found.score.mean / valued(example.best, sample).score.mean
        return replace(found, metrics=found.metrics | {"share_of_best": share})

    def hindsight(sample: Sample) -> dict[str, Measurement]:
        coin = example.randomised(np.random.default_rng(sample.seed))
        return {"as-treated": valued(coin, sample), "optimum": valued(example.best, sample)}

    notes = (*_accounting(trial), "The trial is simulated, and plans are scored on its true model.")
    built = _to_train(study, np.ones(options.participants, bool))
    return replace(built, judge=judge, hindsight=hindsight, notes=notes + built.notes)


def _read(options: Options, path: Path) -> tuple[Trial, list[str]]:
    trial, notes = read_trial(path, options)
    notes = [*_accounting(trial), *notes]
    if "no-confounding" in options.assume:
        notes.append(
            "It is assumed that the records hold all that steered treatment. Otherwise, anything "
            "unrecorded that guided it biases both the plan and its score."
        )
    if options.lower_is_better:
        trial = replace(trial, outcomes=-trial.outcomes)
        notes.append("Lower is better, so every figure is of minus the outcome.")
    return trial, notes


def _read_to_train(options: Options, path: Path) -> tuple[Trial, list[str]]:
    trial, notes = _read(options, path)
    if left := withheld(trial):
        notes.append(f"Not used, as they could identify someone: {', '.join(left)}.")
    return trial, notes


def describe(options: Options, data: Sequence[Path]) -> list[str]:
    return _read_to_train(options, data[0])[1]


def _estimated(
    problem: Problem, trial: Trial, study: Study, held: Booleans, notes: list[str], assume: Assumed
) -> Problem:
    estimator = Estimator(study, "randomised" in assume)
    doubts = doubts_of(estimator, held, assume)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        """There are no checkpoints to choose among, so validation takes the training part."""
        found = estimator.of_policy(policy, held if sample.stream == TEST else ~held)
        return replace(found, doubts=found.doubts + doubts)

    problem = replace(
        problem,
        judge=judge,
        hindsight=lambda sample: {"as-treated": estimator.as_treated(held)},
        notes=(
            *notes,
            *problem.notes,
            "The score is a doubly robust estimate, not an observed mean.",
        ),
    )
    names = study.design.space.names
    return holding_out(
        problem,
        trial.records(names),
        held,
        "participant",
        None,
        lambda: trial.keys(names),
        NOT_HELD_OUT,
    )


def problem(options: Options, data: Sequence[Path]) -> Problem:
    if not data:
        return _on_true_model(options)
    trial, notes = _read_to_train(options, data[0])
    study = laid_out(trial, design_for(trial))
    held = lots(trial.keys(study.design.space.names), options.split) < options.held_out
    built = _to_train(study, ~held)
    if held.sum() < 2:
        raise UserError(f"{data[0]} has too few participants to hold {options.held_out:.0%} out.")
    return _estimated(built, trial, study, held, notes, options.assume)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    facts = policy.manifest.facts
    if "design" not in facts:
        raise UserError(f"{policy.name} is not a plan of therapy/regime.")
    trial, notes = _read(options, data[0])
    study = laid_out(trial, Design.model_validate(facts["design"]))
    names = study.design.space.names
    new = ~seen(trial.records(names), policy, lambda: trial.keys(names)).rows
    if not new.any():
        raise UserError(f"The plan was trained on everyone in {data[0]}, so nobody is held out.")
    if not new.all():
        notes.append(f"{(~new).sum():,} that the plan was trained on are left out.")
    shell = _shell({key: facts[key] for key in ("design", "average_gains")})
    return _estimated(shell, trial, study, new, notes, options.assume)
