"""The therapy tasks by default. About 10 minutes, or name some: therapy.py speed propofol

`warfarin` needs the path of the IWPC data set (PharmGKB) as a CSV file: therapy.py warfarin iwpc.csv
The insulin runs are long, so each figure is from one seed that tuning never used.
"""

import sys
import time
from pathlib import Path
from typing import Any

from measuring import SEEDS, report, run_parts, spread

# isort: split
import numpy as np

import rlapps
from rlapps.api import seeds
from rlapps.api.scoring import TEST, Sample
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import set_up
from rlapps_therapy.insulin.patients import COHORTS

PICTURES = Path(__file__).parent.parent / "docs/pictures"


def train(task: str, **keywords: Any) -> dict[str, Any]:
    """Its JSON, with the seconds that all of it took, compiling and scoring included."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = rlapps.train(f"therapy/{task}", **keywords).as_json()
    return result | {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def rows(results: list[dict[str, Any]], metrics: tuple[str, ...], target: str) -> None:
    """The policy and each baseline, as medians over the results."""

    def median(values: list[float]) -> str:
        return spread(values, ".3f") if len(set(values)) > 1 else f"{values[0]:.3f}"

    first = results[0]
    for name in (first["agent"], *first["baselines"]):
        scores = [r["baselines"].get(name, r["score"])["mean"] for r in results]
        own = [r["baseline_metrics"].get(name, r["metrics"]) for r in results]
        figures = [median(scores), *(f"{m} {median([its[m] for its in own])}" for m in metrics)]
        report(f"`{first['task']}`, {name}", "; ".join(figures), target * (name == first["agent"]))
    cpu, wall = (spread([r[clock] for r in results], ".0f") for clock in ("cpu", "wall"))
    report(f"{first['steps']:,} steps", f"{cpu} CPU s; {wall} s", "10 minutes")


def speed() -> None:
    env = set_up(task_of("therapy/insulin"), {}, ()).problem.env(1024)
    frame = env.reset(seeds(1024, 0))
    basal, rates = frame.observations[:, 4:5] / 12, []
    env.step(basal)
    for _ in range(5):
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(288):
            env.step(basal)
        rates.append(1024 * 288 / np.array([time.process_time() - cpu, time.perf_counter() - wall]))
    by_cpu, by_wall = (spread(column, ",.0f") for column in np.transpose(rates))
    report("Insulin steps a second", f"{by_cpu} by CPU time; {by_wall} by the clock", "400,000")


_BY_COHORT = (
    *(f"{c}_{m}" for c in COHORTS for m in ("in_range", "below_70")),
    "below_54",
    "risk_index",
    "worst_patient",
)


def insulin() -> None:
    result = train("insulin")
    rows([result], _BY_COHORT, "0.86, 0.75 and 0.75, each with under 0.02 below 70")
    problem = set_up(task_of("therapy/insulin"), {}, ()).problem
    figures = problem.pictures(rlapps.load_policy(result["policy"]), Sample(TEST, 0, 600))
    figures["glucose_profile"].savefig(PICTURES / "therapy-glucose.png", dpi=80)


def held_out() -> None:
    rows([train("insulin", options={"hold_out": [8, 9, 10]})], _BY_COHORT, "")


def propofol() -> None:
    metrics = "overshoot", "induction_minutes", "median_error"
    rows([train("propofol", seed=seed) for seed in SEEDS], metrics, "pid's, with no more overshoot")


def titration() -> None:
    results = [train("titration", seed=seed) for seed in SEEDS]
    rows(results, ("toxic", "first_day_in_range"), "more than the nomogram")


def warfarin() -> None:
    if not (paths := [argument for argument in sys.argv[1:] if Path(argument).is_file()]):
        report("`therapy/warfarin`", "skipped: give the path of the IWPC data set")
        return
    results = [train("warfarin", seed=s, data=paths[0], options={"split": s}) for s in SEEDS]
    rows(results, ("too_high", "two_bands_off"), "0.68")


def regime() -> None:
    results = [train("regime", seed=seed, options={"split": seed}) for seed in SEEDS]
    rows(results, (), "9.8")
    report("Share of the best", spread([r["metrics"]["share_of_best"] for r in results]), "0.98")


def intervals() -> None:
    """How often each stage's interval holds a true effect, over 100 trials of 1,000."""
    truths, covered = [(0, "severity", -0.45), (1, "adherence", -12.0)], []
    for trial in range(100):
        setup = set_up(task_of("therapy/regime"), {"split": trial, "participants": 1000}, ())
        with Runner(setup, make_plan(setup, None, 200, 0, None, {}, "cpu")) as runner:
            runner.learner.advance(200)
        design, bounds = runner.learner.design, runner.learner.policy().tensors["0.bounds"]
        for situation, name, true in truths:
            term = max(i for i, t in enumerate(design.terms, 1) if t.variable.name == name)
            low, high = bounds[:, situation, term, design.situations[situation].treatments[1]]
            covered.append(low <= true <= high)
    first, second = np.reshape(covered, (-1, 2)).mean(axis=0)
    report("Intervals that hold the truth", f"stage 1 {first:.2f}; stage 2 {second:.2f}", "0.95")


if __name__ == "__main__":
    run_parts(speed, insulin, held_out, propofol, titration, warfarin, regime, intervals)
