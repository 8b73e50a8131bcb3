"""`auto` for two minutes, beside Stable-Baselines3's defaults for ten. About 45 minutes.

The peer's returns are kept in sb3_defaults.jsonl. Any that are missing there are measured first,
which takes nearly four hours for all.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import simulators
from measuring import SEEDS, command, report, run_parts, spread
from sb3_defaults import EPISODES, agents_for
from scipy import stats

import rlapps

HERE = Path(__file__).parent
STORED = HERE / "sb3_defaults.jsonl"
OUR_SECONDS, PEER_SECONDS = 120, 600
TUNED_ON = "lunar_lander", "door_key", "repeat_previous", "Inventory", "Fares", "Dispatch"
HELD_OUT = "bipedal_walker", "highway", "lava_gap", "noisy_cartpole", "Sequencing", "Staffing"


def named(name: str) -> str:
    return f"{HERE / 'simulators.py'}:{name}"


def peer_returns(name: str, agent: str) -> np.ndarray:
    for run in map(json.loads, STORED.read_text().splitlines()):
        if (run["simulator"], run["agent"]) == (name, agent):
            return np.array(run["returns"])
    line = [sys.executable, HERE / "sb3_defaults.py", name, agent, str(PEER_SECONDS)]
    printed = subprocess.check_output(line, text=True).splitlines()[-1]
    with STORED.open("a") as file:
        print(printed, file=file)
    return peer_returns(name, agent)


def trained(name: str, seconds: int, *more: object) -> tuple[dict, float]:
    return command("train", named(name), "--time", seconds, *more, "--json")[:2]


def standing(gaps: np.ndarray) -> str:
    margin = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
    word = "level" if abs(gaps.mean()) <= margin else "ahead" if gaps.mean() > 0 else "behind"
    return f"{word}: {gaps.mean():+.4g} ± {margin:.2g}"


def by_auto(name: str) -> tuple[list[float], str]:
    """Its returns on the peer's test episodes, and what it chose."""
    result, seconds = trained(name, OUR_SECONDS)
    scored = rlapps.evaluate(result["policy"], named(name), episodes=EPISODES)
    chosen = next(e["label"] for e in result["race"]["entrants"] if e["outcome"] == "chosen")
    return scored.evaluation.measured.samples.round(3).tolist(), f"{chosen}, {seconds:.0f} s"


def compare(name: str) -> None:
    ours, chosen = by_auto(name)
    peers = {agent: peer_returns(name, agent) for agent in agents_for(getattr(simulators, name)())}
    theirs = ", ".join(f"{agent} {returns.mean():.5g}" for agent, returns in peers.items())
    gaps = ours - max(peers.values(), key=np.mean)
    report(f"`{name}`", " | ".join([f"{np.mean(ours):.5g}", chosen, theirs, standing(gaps)]))


def tuned_on() -> None:
    for name in TUNED_ON:
        compare(name)


def held_out() -> None:
    for name in HELD_OUT:
        compare(name)


def lunar_lander() -> None:
    scores = [trained("lunar_lander", OUR_SECONDS, "--seed", s)[0]["score"]["mean"] for s in SEEDS]
    solved = sum(score >= 200 for score in scores)
    report("`lunar_lander`, 120 s", f"{spread(scores, '.0f')}; {solved} of 5 at 200", "4 of 5")


def inventory() -> None:
    rule = "--baseline", named("base_stock"), "--metric", "fill_rate"
    for flags in ((), ("--imitate",), *(("--limit", f"fill_rate>={x}") for x in (0.95, 0.98))):
        result, seconds = trained("Inventory", 60, *rule, *flags)
        gap = result["difference"]
        report(
            " ".join(["`Inventory`, 60 s", *(f"`{flag}`" for flag in flags)]),
            f"{result['score']['mean']:,.0f}, fill rate {result['metrics']['fill_rate']:.3f}; "
            f"{gap['mean']:+,.0f} ({gap['low']:+,.0f} to {gap['high']:+,.0f}) on the rule's "
            f"{result['baselines']['base_stock']['mean']:,.0f}; {seconds:.0f} s",
        )


if __name__ == "__main__":
    for simulator in ("Inventory", "Fares", "Dispatch"):  # They compile, and make the registry.
        command("train", named(simulator), "--steps", 100_000, "--seed", 100)
    run_parts(tuned_on, held_out, lunar_lander, inventory)
