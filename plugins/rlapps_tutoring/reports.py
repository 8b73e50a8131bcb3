"""Learner models fitted to a log, with their accuracy on what the fit did not see."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlapps.api import Booleans, Floats, UserError
from rlapps_tutoring.accuracy import accuracy, auc
from rlapps_tutoring.answer_log import AnswerLog, every_fifth_learner
from rlapps_tutoring.bkt import fit_bkt, predict_bkt
from rlapps_tutoring.memory import AGAIN, DEFAULT_WEIGHTS
from rlapps_tutoring.memory_fit import fit_fsrs, predict_fsrs
from rlapps_tutoring.pfa import fit_pfa, predict_pfa
from rlapps_tutoring.review_log import ReviewLog

# With fewer than any of these, a skill's rates owe much to chance and to the fit's prior.
LEAST_LEARNERS, LEAST_ANSWERS, LEAST_OF_EACH = 25, 100, 10


def held_out_probs(log: AnswerLog, held: Booleans, model: str, **settings: Any) -> Floats:
    """What a fit to the other answers predicts for the `held` ones."""
    if held.all() or not held.any():
        raise UserError("A fit needs some learners to learn from, and others to be scored on.")
    seen, unseen = log.only(~held), log.only(held)
    if model == "pfa":
        return predict_pfa(fit_pfa(seen), unseen)
    return predict_bkt(fit_bkt(seen, **settings), unseen)


def shortages(log: AnswerLog) -> list[str]:
    """Why each skill has too little data; empty where it has enough."""
    learners, answers = log.per_skill(log.firsts), np.diff(log.offsets)
    right = log.per_skill(log.correct[log.tagged])
    faults = {
        f"under {LEAST_LEARNERS} learners": learners < LEAST_LEARNERS,
        f"under {LEAST_ANSWERS} answers": answers < LEAST_ANSWERS,
        f"under {LEAST_OF_EACH} right answers": right < LEAST_OF_EACH,
        f"under {LEAST_OF_EACH} wrong answers": answers - right < LEAST_OF_EACH,
        "few learners tried it twice": answers - learners < LEAST_LEARNERS,
    }
    return [next((why for why, has in faults.items() if has[i]), "") for i in range(len(answers))]


def _by_skill(log: AnswerLog, probs: Floats, score: Callable[..., float]) -> list[float | None]:
    groups = np.split(log.tagged, log.offsets[1:-1])
    return [score(probs[g], log.correct[g]) if len(g) else None for g in groups]


def answers_report(
    log: AnswerLog, held: Booleans | None, model: str, **settings: Any
) -> dict[str, Any]:
    """Accuracy comes from a fit without the `held` answers, and parameters from a fit to all."""
    held = every_fifth_learner(log) if held is None else held
    unseen = log.only(held)
    probs = {name: held_out_probs(log, held, name, **settings) for name in ("bkt", "pfa")}
    averages = log.only(~held)
    rates = (averages.per_skill(averages.correct[averages.tagged]) + 1) / (
        np.diff(averages.offsets) + 2
    )
    tags = np.bincount(unseen.tagged)
    probs["skill average"] = np.bincount(unseen.tagged, rates[unseen.tag_skills]) / tags
    models = {name: accuracy(its, unseen.correct) for name, its in probs.items()}
    fitted = (fit_pfa(log) if model == "pfa" else fit_bkt(log, **settings))._asdict()
    columns: dict[str, Any] = {
        "skill": log.skills,
        "learners": log.per_skill(log.firsts).astype(int).tolist(),
        "answers": np.diff(log.offsets).tolist(),
        **{name: values.tolist() for name, values in fitted.items()},
        "auc": _by_skill(unseen, probs[model], auc),
        "rmse": _by_skill(unseen, probs[model], lambda p, y: float(np.mean((p - y) ** 2) ** 0.5)),
        "too_little_data": [why or None for why in shortages(log)],
    }
    return {
        "model": model,
        **models[model],
        "learners": log.learner_count,
        "answers": len(log.correct),
        "held_out": {"learners": unseen.learner_count, "answers": len(unseen.correct)},
        "models": models,
        "skills": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "notes": list(log.notes),
    }


def reviews_report(log: ReviewLog) -> dict[str, Any]:
    """Accuracy comes from a fit to the earlier reviews, and the weights from a fit to all."""
    later, tests = log.later, log.reviews.days >= 1
    recalled, scored = log.reviews.ratings > AGAIN, later & tests
    if not scored.any():
        raise UserError("The log's last reviews all have one time, so none can be held out.")
    probs = {
        "fsrs": predict_fsrs(fit_fsrs(log, ~later), log)[scored],
        "fsrs defaults": predict_fsrs(DEFAULT_WEIGHTS, log)[scored],
        "average": np.full(np.count_nonzero(scored), recalled[tests & ~later].mean()),
    }
    models = {name: accuracy(its, recalled[scored]) for name, its in probs.items()}
    return {
        "model": "fsrs",
        **models["fsrs"],
        "cards": int(np.count_nonzero(log.reviews.days < 0)),
        "reviews": len(later),
        "held_out": {"reviews": int(np.count_nonzero(scored))},
        "models": models,
        "weights": fit_fsrs(log).tolist(),
        "notes": list(log.notes),
    }
