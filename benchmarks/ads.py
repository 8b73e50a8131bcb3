"""ads/creative-test and ads/pacing. About 6 minutes.

    ads.py [PART]... [upworthy.csv]

The file is the exploratory set of the Upworthy Research Archive (Matias et al., 2021).
"""

import sys
import time
from typing import Any

from measuring import SCRATCH, SEEDS, report, run_parts, spread  # isort: skip

import pandas as pd

import rlapps


def train(task: str, **keywords: Any) -> list[dict[str, Any]]:
    results = []
    for seed in SEEDS:
        cpu, wall = time.process_time(), time.perf_counter()
        results.append(rlapps.train(task, seed=seed, **keywords).as_json())
        results[-1] |= {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
    return results


def show(results: list[dict[str, Any]], metrics: tuple[str, ...], target: str = "") -> None:
    def row(scores: list[dict[str, float]], others: list[dict[str, float]]) -> str:
        more = [f"{name} {spread((m[name] for m in others), '.3f')}" for name in metrics]
        return "; ".join([spread((score["mean"] for score in scores), ".4f"), *more])

    report("Trained", row([r["score"] for r in results], [r["metrics"] for r in results]), target)
    for name in results[0]["baselines"]:
        scores, others = (
            [r[key][name] for r in results] for key in ("baselines", "baseline_metrics")
        )
        report(f"`{name}`", row(scores, others))
    report(
        "Lead over the first baseline", spread((r["difference"]["mean"] for r in results), ".4f")
    )
    cpu, wall = (spread((r[clock] for r in results), ".0f") for clock in ("cpu", "wall"))
    report("Training and scoring", f"{cpu} CPU s, {wall} s")


def upworthy() -> None:
    files = [argument for argument in sys.argv[1:] if argument.endswith(".csv")]
    if not files:
        return report("Upworthy", "skipped: give the data set's path")
    rows = pd.read_csv(files[0])
    # The archive's authors found that randomisation failed in these weeks.
    rows[~rows["test_week"].between(201325, 201402)].to_csv(SCRATCH / "upworthy.csv", index=False)
    results = train("ads/creative-test", data=SCRATCH / "upworthy.csv", options={"held_out": 500})
    return show(results, ("replayed_lift",))


def pacing() -> None:
    show(train("ads/pacing"), ("budget_used",))


if __name__ == "__main__":
    run_parts(upworthy, pacing)
