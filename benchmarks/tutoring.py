"""The tutoring plugin. About 6 minutes, or name some parts: tutoring.py speed review

The parts `accuracy` and `speed` also use public logs, given as NAME=PATH:

    cognitive_tutor   ct.csv of pyBKT's examples
    assistments       ASSISTments 2009 as split by Gervet and others (2020): the training learners,
    assistments_test  and the test learners
    anki              the review log in py-fsrs's tests
"""

import os
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from measuring import SCRATCH, SEEDS, command, report, run_parts, spread

PATHS = {name: Path(path) for name, _, path in (a.partition("=") for a in sys.argv[1:]) if path}
PREREQUISITES = Path(__file__).parent.parent / "examples/data/tutoring/prerequisites.csv"


def _scores(its: dict[str, Any]) -> str:
    return ", ".join(f"{k} {its[k]:.4f}" for k in ("auc", "rmse", "log_loss", "calibration_error"))


def _gap_to_fsrs_package(path: Path) -> float:
    import fsrs
    import numpy as np

    from rlapps_tutoring.memory_fit import fit_fsrs, predict_fsrs
    from rlapps_tutoring.review_log import read_reviews

    log = read_reviews([path])
    weights, theirs = fit_fsrs(log), []
    scheduler, card = fsrs.Scheduler(weights.tolist(), enable_fuzzing=False), None
    for rating, days, ms in zip(*log.reviews, log.times.tolist(), strict=True):
        now = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)
        card = fsrs.Card(card_id=1) if days < 0 else card
        theirs.append(scheduler.get_card_retrievability(card, now) if days >= 0 else np.nan)
        card, _ = scheduler.review_card(card, fsrs.Rating(rating), now)
    return float(np.nanmax(abs(predict_fsrs(weights, log) - theirs)))


def accuracy() -> None:
    logs = {
        "cognitive_tutor": ([], "AUC 0.695, RMSE 0.464"),
        "assistments": (["--test", PATHS.get("assistments_test")], "AUC 0.715"),
        "anki": ([], "beats the defaults"),
    }
    for name, (more, target) in logs.items():
        if name in PATHS:
            fit = command("tutoring", "fit", PATHS[name], *more, "--json")[0]
            for model, its in fit["models"].items():
                report(f"{name}, {model}", _scores(its), target * (model == fit["model"]))
    if "anki" in PATHS:
        report("Largest gap to `fsrs`", f"{_gap_to_fsrs_package(PATHS['anki']):.0e}", "1e-6")


def _large_log(path: Path, learners: int = 50_000, each: int = 100, skills: int = 200) -> None:
    """Traced learners on five skills each, with ids and ISO times as a platform writes them."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)
    prior, learn, guess, slip = rng.uniform(
        [0.1, 0.05, 0.1, 0.05], [0.6, 0.3, 0.4, 0.2], (skills, 4)
    ).T
    names, ids = (
        np.char.add("skill ", np.arange(skills).astype(str)),
        np.char.add("student-", np.arange(learners).astype(str)),
    )
    times = rng.integers(1_600_000_000_000, 1_700_000_000_000, learners)
    with path.open("wb") as file:
        for step in range(each):
            if step % 20 == 0:
                skill = (np.arange(learners) + step) % skills
                known = rng.random(learners) < prior[skill]
            correct = rng.random(learners) < np.where(known, 1 - slip[skill], guess[skill])
            known |= rng.random(learners) < learn[skill]
            times += rng.integers(5000, 90_000, learners)
            columns = {"user_id": ids, "skill": names[skill], "correct": correct.astype(int)}
            table = pa.table(columns | {"timestamp": times.astype("datetime64[ms]")})
            csv.write_csv(table, file, csv.WriteOptions(include_header=step == 0))


def speed() -> None:
    from rlapps_tutoring.answer_log import every_fifth_learner, read_answers
    from rlapps_tutoring.bkt import fit_bkt

    if "cognitive_tutor" in PATHS:
        reading, fitting = [], []
        for _ in range(6):  # The first compiles.
            began = time.process_time()
            log = read_answers([PATHS["cognitive_tutor"]])[0]
            reading.append(time.process_time() - began)
            fit_bkt(log.only(~every_fifth_learner(log)))
            fitting.append(time.process_time() - began - reading[-1])
        report("Cognitive Tutor, CPU s to read", spread(reading[1:], ".3f"))
        report("Cognitive Tutor, CPU s to fit", spread(fitting[1:], ".3f"), "1")
        report(
            "Cognitive Tutor, the whole command",
            f"{command('tutoring', 'fit', PATHS['cognitive_tutor'])[1]:.1f} s",
        )
    _large_log(SCRATCH / "large.csv")
    before = os.times()
    fit, seconds, megabytes = command("tutoring", "fit", SCRATCH / "large.csv", "--json")
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    measured = f"{seconds:.0f} s, {cpu:.0f} CPU s, {megabytes:,.0f} MB"
    report(f"{fit['answers']:,} answers, the whole command", measured, "60 s, 2 GB")


def _trained(what: str, task: str, target: str, **keywords: Any) -> None:
    import rlapps

    results, cpu = [], []
    for seed in SEEDS:
        began = time.process_time()
        results.append(rlapps.train(task, seed=seed, **keywords).evaluation)
        cpu.append(time.process_time() - began)
    for name in ("trained", *results[0].rivals):
        runs = [result.rivals.get(name, result.measured) for result in results]
        facts = [spread(run.score.mean for run in runs)]
        facts += [f"{k} {spread(run.metrics[k] for run in runs)}" for k in results[0].task.compared]
        report(f"{what}, {name}", "; ".join(facts), target * (name == "trained"))
    report(f"{what}, CPU s to train, score and register", spread(cpu, ".0f"), "180")


def next_skill() -> None:
    task = "tutoring/next-skill"
    _trained("Next skill", task, "greedy's")
    _trained("With prerequisites", task, "over greedy's", data=[PREREQUISITES])
    _trained("With forgetting", task, "over greedy's", options={"forgetting": True})


def mastery() -> None:
    _trained("Mastery", "tutoring/mastery", "the threshold's mastered, in less time")


def review() -> None:
    _trained("Review", "tutoring/review", "0.958, in 1.02 times the seconds of fsrs")


if __name__ == "__main__":
    run_parts(accuracy, speed, next_skill, mastery, review)
