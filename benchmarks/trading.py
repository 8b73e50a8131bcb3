"""trading/exposure. About 2 minutes.

    trading.py [PART]... [sp500.csv]

The file is the daily S&P 500 from 1999 to 2018: arch/data/sp500/sp500.csv.gz in the arch package, unzipped.
"""

import sys
import time
from typing import Any

from measuring import SCRATCH, SEEDS, report, run_parts, spread  # isort: skip

import numpy as np
from scipy.signal import lfilter

import rlapps
from rlapps.api import Job
from rlapps.api.scoring import TEST, Sample, measurement
from rlapps_trading.baselines import buy_and_hold
from rlapps_trading.options import Options, WalkForwardSettings
from rlapps_trading.problem import problem
from rlapps_trading.walk_forward import WalkForward


def bounded(estimate: dict[str, float]) -> str:
    return "{mean:.2f} ({low:.2f} to {high:.2f})".format(**estimate)


def row(score: dict[str, float], metrics: dict[str, float]) -> str:
    others = "return {annual_return:.1%}, drawdown {max_drawdown:.1%}, turnover {turnover:.1f}"
    return f"{bounded(score)}; {others.format(**metrics)}"


def train(**keywords: Any) -> dict[str, Any]:
    files = [argument for argument in sys.argv[1:] if argument.endswith(".csv")]
    if not files:
        sys.exit("Give the path of the S&P 500 series.")
    began, options = time.process_time(), {"test_start": "2012-01-01"}
    result = rlapps.train("trading/exposure", data=files[0], options=options, **keywords).as_json()
    return result | {"cpu": time.process_time() - began}


def sp500() -> None:
    result = train()  # The agent draws nothing at random, so one seed says it all.
    report("`walk-forward`", row(result["score"], result["metrics"]))
    for name, reference in {
        "buy-and-hold": "0.83, 19.8%",
        "volatility-target": "0.75, 12.6%",
    }.items():
        report(
            f"`{name}`", row(result["baselines"][name], result["baseline_metrics"][name]), reference
        )
    report("Lead over buy-and-hold", bounded(result["difference"]), result["notes"][0])
    report("Training and scoring", f"{result['cpu']:.0f} CPU s")


def ppo() -> None:
    results = sorted((train(agent="ppo", seed=s) for s in SEEDS), key=lambda r: r["score"]["mean"])
    middle = results[len(results) // 2]
    report("`ppo`, the median seed", row(middle["score"], middle["metrics"]))
    report("Its lead over buy-and-hold", bounded(middle["difference"]))
    report("All seeds", spread((r["score"]["mean"] for r in results), ".2f"))
    report("Training and scoring", f"{spread((r['cpu'] for r in results), '.0f')} CPU s")


def planted() -> None:
    """How often it is called better than buy-and-hold, on ten years with a known autocorrelation."""
    days, path = np.busday_offset("2010-01-04", np.arange(2610)), SCRATCH / "prices.csv"
    for momentum in (0.0, 0.1, 0.25):
        leads = []
        for seed in range(1000, 1020):
            shocks = np.random.default_rng(seed).normal(0, 0.01, len(days))
            closes = np.cumprod(1 + 3e-4 + lfilter([1], [1, -momentum], shocks))
            path.write_text("date,close\n" + "".join(map("{},{}\n".format, days, closes)))
            built = problem(Options(), [path])
            learner = WalkForward(Job(built, 100, 0), WalkForwardSettings())
            learner.advance(100)
            policies = learner.policy(), buy_and_hold(built)
            ours, theirs = (built.judge(policy, Sample(TEST, 0, 1)).samples for policy in policies)
            leads.append(measurement(ours - theirs, {}).score)
        better, lead = sum(lead.low > 0 for lead in leads), spread((x.mean for x in leads), ".2f")
        report(f"Autocorrelation {momentum}", f"better in {better} of {len(leads)}; lead {lead}")


if __name__ == "__main__":
    run_parts(sp500, ppo, planted)
