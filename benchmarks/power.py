"""The power tasks. Name parts to run only those: power.py speed home voltage topology

    power.py arbitrage TRAIN.csv SCORE.csv

takes two ENTSO-E exports of day-ahead prices. The published figures are for France, 2022 and 2023.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from measuring import SCRATCH, SEEDS, report, run_parts, spread  # isort: skip

import numpy as np
import pandas as pd

from rlapps.evaluation.scores import baseline_policies, difference, measure
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy
from rlapps.tasks.scoring import TEST, Measurement, Sample
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import Setup, set_up
from rlapps_power.arbitrage.options import Options
from rlapps_power.arbitrage.prices import market_prices
from rlapps_power.voltage import rural
from rlapps_power.voltage.feeder import feeder_of
from rlapps_power.voltage.flow import solve


def cpu_seconds(work: Callable[[], object]) -> list[float]:
    """Of five calls, after one that compiles."""
    seconds = []
    for _ in range(6):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return seconds[1:]


def step_rate(task: str, n_envs: int = 64, steps: int = 2000) -> list[float]:
    problem = set_up(task_of(task), {}, ()).problem
    env, columns = problem.env(n_envs), problem.actions.columns
    env.reset(np.arange(n_envs, dtype=np.uint64))
    shape = (steps, n_envs, len(columns.low))
    actions = np.random.default_rng(0).uniform(columns.low, columns.high, shape)
    return [n_envs * steps / s for s in cpu_seconds(lambda: [*map(env.step, actions)])]


def speed() -> None:
    for task in ("power/arbitrage", "power/home"):
        report(f"`{task}`, 64 copies", f"{spread(step_rate(task), ',.0f')} steps/s", "2,000,000")
    feeder, rng, cases = feeder_of(rural.network()), np.random.default_rng(0), 100_000
    demands = np.zeros((cases, len(feeder.tree.parents)), complex)
    for sign, elements in ((1, feeder.loads), (-1, feeder.generators)):
        for element in elements:
            demands[:, element.node] += sign * element.power * rng.random(cases)
    taps = rng.integers(6, 13, cases)
    rates = [cases / s for s in cpu_seconds(lambda: solve(feeder.tree, taps, demands))]
    report(
        "Power flow, 33 buses, from a flat start", f"{spread(rates, ',.0f')} solves/s", "200,000"
    )

    times = pd.date_range("2015-01-01", "2025-01-01", freq="15min", tz="Europe/Paris")
    written, path = times.strftime("%d.%m.%Y %H:%M"), SCRATCH / "ten years.csv"
    prices = rng.normal(80, 50, len(times) - 1).round(2)
    columns = {"MTU (CET/CEST)": written[:-1] + " - " + written[1:], "Price [EUR/MWh]": prices}
    pd.DataFrame(columns).to_csv(path, index=False)
    seconds = cpu_seconds(lambda: market_prices(Options(), [path]))
    report("Reading ten years at 15 minutes", f"{spread(seconds, '.2f')} s", "5 s")


def trained(setup: Setup, seed: int) -> tuple[Policy, float, float]:
    """The kept policy, and the run's CPU and wall seconds, validation included."""
    began = time.process_time(), time.perf_counter()
    with Runner(setup, make_plan(setup, None, None, seed, None, {}, "cpu")) as runner:
        for _ in runner.slices():
            pass
    (path := SCRATCH / "policy.safetensors").write_bytes(runner.best_file)
    return read_policy(path), time.process_time() - began[0], time.perf_counter() - began[1]


def compare(
    id: str, target: str, train: tuple[Path, ...] = (), score: tuple[Path, ...] = ()
) -> None:
    setup, task = set_up(task_of(id), {}, train), task_of(id)
    policies, cpu, wall = zip(*(trained(setup, seed) for seed in SEEDS), strict=True)
    problem = set_up(task, {}, score, policies[0]).problem if score else setup.problem
    sample = Sample(TEST, 0, task.episodes)
    results = sorted((measure(task, problem, p, sample) for p in policies), key=lambda m: m.score)
    rivals = {
        k: measure(task, problem, p, sample) for k, p in baseline_policies(task, problem).items()
    }
    rivals |= problem.hindsight(sample) if problem.hindsight else {}

    def figures(measured: list[Measurement]) -> str:
        columns = {"": ([m.score.mean for m in measured], ".4f")}
        columns |= {f"{k} ": ([m.metrics[k] for m in measured], ",.0f") for k in task.compared}
        shown = spread if len(measured) > 1 else lambda values, form: f"{values[0]:{form}}"
        return "; ".join(name + shown(*column) for name, column in columns.items())

    report(f"`{id}`", figures(results), target)
    report("Training", f"{spread(cpu, '.0f')} CPU s; {spread(wall, '.0f')} s", "10 min")
    for name, rival in rivals.items():
        gap = difference(results[len(results) // 2], rival)
        lead = f"the median seed leads by {gap.mean:.4f} ({gap.low:.4f} to {gap.high:.4f})"
        report(f"`{name}`", f"{figures([rival])}; {lead}")


def arbitrage() -> None:
    files = [Path(argument) for argument in sys.argv[1:] if argument.lower().endswith(".csv")]
    if len(files) == 2:
        compare("power/arbitrage", "0.85", (files[0],), (files[1],))
    else:
        print("arbitrage needs two files of prices.", file=sys.stderr)


def home() -> None:
    compare("power/home", "0.95, and no worse than `time-of-use`")


def voltage() -> None:
    compare("power/voltage", "0.995, losing less than `power-factor`")


def topology() -> None:
    compare("power/topology", "0.90")


if __name__ == "__main__":
    run_parts(speed, arbitrage, home, voltage, topology)
