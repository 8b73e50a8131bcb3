"""networks/routing and networks/elevators. About 7 minutes.

    networks.py [PART]...

All seeds are scored on the same test episodes, so each baseline is tuned and scored once.
"""

import time
from statistics import median
from typing import Any

from measuring import SCRATCH, SEEDS, report, run_parts, spread  # isort: skip

from rlapps.api import Job, Policy
from rlapps.api.scoring import TEST, Measurement, Sample
from rlapps.evaluation.scores import measure, rivals_of
from rlapps.policy.reading import read_policy
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import Setup, set_up
from rlapps_networks.elevators.search import DispatchSearch, SearchSettings


def sample_of(setup: Setup) -> Sample:
    return Sample(TEST, 0, setup.task.episodes)


def scored(setup: Setup, policy: Policy) -> Measurement:
    return measure(setup.task, setup.problem, policy, sample_of(setup))


def trained(setup: Setup, seed: int, agent: str | None = None) -> tuple[Measurement, float]:
    """The score of the exported file, and the CPU seconds of training and validation."""
    began = time.process_time()
    with Runner(setup, make_plan(setup, agent, None, seed, None, {}, "cpu")) as runner:
        for _ in runner.slices():
            pass
    seconds = time.process_time() - began
    (SCRATCH / "policy").write_bytes(runner.best_file)
    return scored(setup, read_policy(SCRATCH / "policy")), seconds


def row(measured: list[Measurement], form: str) -> str:
    metrics = {name: median(m.metrics[name] for m in measured) for name in measured[0].metrics}
    more = (f"{name} {value:.3g}" for name, value in metrics.items())
    return "; ".join([spread((m.score.mean for m in measured), form), *more])


def compare(task: str, form: str, target: str, **options: Any) -> Setup:
    setup, label = set_up(task_of(task), options, ()), " ".join(map(str, options.values()))
    rivals = dict(rivals_of(setup.task, setup.problem, sample_of(setup)))
    runs, seconds = zip(*(trained(setup, seed) for seed in SEEDS), strict=True)
    report(f"{label}: trained, in {median(seconds):.1f} CPU s", row(list(runs), form))
    for name, rival in rivals.items():
        report(f"{label}: `{name}`", row([rival], form))
    best = min(rival.score.mean for rival in rivals.values())
    gains = spread((1 - run.score.mean / best for run in runs), ".1%")
    report(f"{label}: less than the better baseline", gains, target)
    return setup


def routing() -> None:
    for load, target in ((1, ""), (2, ""), (2.5, "9 steps"), (3, "15 steps")):
        compare("networks/routing", ".2f", target, load=load)


def elevators() -> None:
    for traffic in ("down-peak", "up-peak", "mixed"):
        setup = compare("networks/elevators", ".0f", "20%", traffic=traffic)
        start = DispatchSearch(Job(setup.problem, 1, 0), SearchSettings()).policy()
        report(f"{traffic}: before the search", row([scored(setup, start)], ".0f"))


def elevators_ppo() -> None:
    setup = set_up(task_of("networks/elevators"), {"traffic": "up-peak"}, ())
    measured, seconds = trained(setup, 0, "ppo")
    report(f"up-peak: `ppo`, one seed, in {seconds:.0f} CPU s", row([measured], ".0f"))


if __name__ == "__main__":
    run_parts(routing, elevators, elevators_ppo)
