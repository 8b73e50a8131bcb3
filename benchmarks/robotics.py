"""Each robotics task by default. About 32 minutes, or name some: robotics.py hopper swimmer

These runs are long, so each figure is from one seed that tuning never used.
"""

import sys

from measuring import command, report

TARGETS = {
    "hopper": "2,300",
    "cheetah": "3,000",
    "reacher": "-5",
    "swimmer": "330",
    "helicopter": "150 or less, no crash",
    "walker": "",
    "door": "",
}
SEEDS = {"hopper": 1, "door": 1}  # Their seed 0 had a part in tuning.


def main() -> None:
    for name in sys.argv[1:] or TARGETS:
        result, seconds, _ = command(
            "train", f"robotics/{name}", "--seed", SEEDS.get(name, 0), "--json"
        )
        score, metrics = result["score"], result["metrics"]
        facts = [f"{score['mean']:,.1f} ({score['low']:,.1f} to {score['high']:,.1f})"]
        facts += [f"{key} {metrics[key]:.0%}" for key in ("crashed", "success") if key in metrics]
        facts += [f"{rival} {its['mean']:,.1f}" for rival, its in result["baselines"].items()]
        what = f"`robotics/{name}`, `{result['agent']}`, {result['steps'] / 1e6:.1f} million steps"
        report(what, f"{'; '.join(facts)}; {seconds / 60:.1f} min", TARGETS[name])


if __name__ == "__main__":
    main()
