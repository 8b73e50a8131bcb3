"""networks/traffic against its targets.

python benchmarks/traffic.py grid                    the built-in grid, on seeds 0 to 4
python benchmarks/traffic.py sumo FILE.sumocfg [N]   a SUMO scenario, on N seeds (5)
python benchmarks/traffic.py teams                   the general team learners, on the grid
python benchmarks/traffic.py tune                    the grid's baselines, for baselines.py

The published figures are for RESCO's cologne1 and ingolstadt1, which are in the sumo-rl package.
"""

import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from measuring import SEEDS, report, spread  # isort: skip

from rlapps.evaluation.scores import baseline_policies, measure
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import Setup, set_up
from rlapps_networks.traffic import SIGNALS
from rlapps_networks.traffic.baselines import tuned
from rlapps_networks.traffic.search import scoring_family

TASK = task_of("networks/traffic")
GRID_EPISODES = 100


def trained(setup: Setup, agent: str | None, seed: int) -> tuple[Policy, float]:
    """With its CPU seconds, validation included."""
    began = time.process_time()
    with Runner(setup, make_plan(setup, agent, None, seed, None, {}, "cpu")) as runner:
        for _ in runner.slices():
            pass
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy").write_bytes(runner.best_file)
        return read_policy(Path(folder, "policy")), time.process_time() - began


def lost(setup: Setup, policy: Policy, episodes: int) -> float:
    return measure(TASK, setup.problem, policy, Sample(TEST, 0, episodes)).score.mean


def compare(name: str, setup: Setup, seeds: Iterable[int], episodes: int) -> dict[str, Policy]:
    began = time.process_time()
    policies = baseline_policies(TASK, setup.problem)
    report(f"{name}: CPU s to tune the baselines", f"{time.process_time() - began:.0f}")
    family = scoring_family(setup.problem.offers[SIGNALS])
    policies["untrained phase-scoring"] = family.policy(setup.problem, family.start)
    scores = {rival: lost(setup, policy, episodes) for rival, policy in policies.items()}
    for rival, score in scores.items():
        report(f"{name}: {rival}", f"{score:.1f}")
    runs = [trained(setup, None, seed) for seed in seeds]
    ours = [lost(setup, policy, episodes) for policy, _ in runs]
    report(f"{name}: phase-scoring", spread(ours, ".1f"))
    report(f"{name}: CPU s to train", spread((seconds for _, seconds in runs), ".0f"))
    for rival, target in (("fixed-time", "-30%"), ("max-pressure", "+10%")):
        report(f"{name}: against {rival}", f"{median(ours) / scores[rival] - 1:+.0%}", target)
    return policies | {"phase-scoring, seed 0": runs[0][0]}


def grid() -> None:
    policies = compare("grid", set_up(TASK, {}, ()), SEEDS, GRID_EPISODES)
    del policies["untrained phase-scoring"]
    for option, (value,) in TASK.stresses.items():
        harder = set_up(TASK, {option: value}, ())
        for name, policy in policies.items():
            report(
                f"grid, {option}={value:g}: {name}", f"{lost(harder, policy, GRID_EPISODES):.1f}"
            )


def sumo(path: str, seeds: str = "5") -> None:
    compare(Path(path).stem, set_up(TASK, {}, [path]), range(int(seeds)), TASK.episodes)


def teams(*agents: str) -> None:
    setup = set_up(TASK, {}, ())
    for agent in agents or ("independent-ppo", "mappo"):
        policy, seconds = trained(setup, agent, 0)
        report(f"grid: {agent}", f"{lost(setup, policy, GRID_EPISODES):.1f} in {seconds:.0f} CPU s")


def tune() -> None:
    """Fixed-time has the most parameters, and gets four times the agent's budget."""
    roads = set_up(TASK, {}, ()).problem.offers[SIGNALS]
    for name, times in (("fixed-time", 4), ("actuated", 1), ("max-pressure", 1)):
        report(name, str(tuned(roads, name, times * roads.hours).round(2).tolist()))


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["grid"]
    {"grid": grid, "sumo": sumo, "teams": teams, "tune": tune}[part](*arguments)
