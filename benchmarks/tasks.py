"""Every task by default, for the README's table. About two hours, or name some: tasks.py classic/cliff

Each result goes to tasks.json as it comes, and the table is rewritten from that file; `tasks.py table`
does only that. therapy/warfarin needs the IWPC data set (PharmGKB): tasks.py therapy/warfarin iwpc.csv
"""

import json
import re
import sys
from pathlib import Path

from measuring import SCRATCH, command, cpu_seconds

from rlapps.output import number
from rlapps.plugin.descriptors import Task
from rlapps.plugin.host import host

ROOT = Path(__file__).parent.parent
README, RESULTS = ROOT / "README.md", Path(__file__).with_suffix(".json")
TABLE = re.compile(r"^\| Task \| Agent \|.*\n(\|.*\n)*", re.M)
SEED = 1
EXAMPLES, LOG = ROOT / "examples/data", SCRATCH / "sepsis.parquet"
FAMILIES = {"gym:": "gym:CartPole-v1", "pettingzoo:": "pettingzoo:mpe2.simple_spread_v4"}
# How the table says what a task ran on, and the arguments for that.
GIVEN = {
    "classic/mdp": ("machine.csv", "--data", EXAMPLES / "machine.csv", "--option", "discount=0.95"),
    "classic/pomdp": ("inspection.pomdp", "--data", EXAMPLES / "inspection.pomdp"),
    "games/atari": ("8,192 steps", "--steps", 8192),
    "logs/episodes": ("20,000 sepsis stays", "--data", LOG),
    "robotics/mjcf": ("arm.xml", "--data", EXAMPLES / "arm.xml", "--option", "site=hand"),
    "trading/exposure": ("invented prices",),
    "therapy/warfarin": ("IWPC", *(f"--data={a}" for a in sys.argv if a.endswith(".csv"))),
}


def every_task() -> list[str]:
    return sorted(FAMILIES.get(id, id) for id in host().tasks)


def measured(task: str) -> dict:
    arguments = GIVEN.get(task, ("",))[1:]
    if LOG in arguments:
        command("train", "therapy/sepsis", "--agent", "clinicians", "--name", "clinicians")
        command("evaluate", "clinicians", "--episodes", 20_000, "--record", LOG)
    began = cpu_seconds()
    result = command("train", task, "--seed", SEED, *arguments, "--json")[0]
    kept = {key: result[key] for key in ("agent", "steps", "score", "baselines")}
    return kept | {"cpu_seconds": round(cpu_seconds() - began, 1)}


def row(task: Task, result: dict) -> str:
    """A rival that sees the future is no baseline that anyone could run, so it is left out."""
    sign, score = 1 if task.score.higher_is_better else -1, result["score"]
    hindsight = {baseline.id for baseline in task.baselines if baseline.policy is None}
    declared = {baseline.id for baseline in task.baselines} - hindsight
    rivals = {k: v["mean"] for k, v in result["baselines"].items() if k in declared}
    rivals = rivals or {k: v["mean"] for k, v in result["baselines"].items()}
    best = max(rivals, key=lambda name: sign * rivals[name])
    ours, seconds = number(score["mean"]), result["cpu_seconds"]
    if score["low"] is not None and score["high"] > score["low"]:
        reach = max(score["high"] - score["mean"], score["mean"] - score["low"])
        ours += f" ± {number(float(f'{reach:.2g}'))}"
    cells = (
        f"`{task.id}`" + (f" ({GIVEN[task.id][0]})" if task.id in GIVEN else ""),
        result["agent"],
        task.score.heading.replace("_", " ") + " ↓" * (sign < 0),
        ours,
        f"{best} {number(rivals[best])}",
        f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.1f} min",
    )
    return f"| {' | '.join(cells)} |\n"


def table(results: dict) -> str:
    head = "| Task | Agent | Measure | Score | Best baseline | CPU time |\n" + "|---" * 6 + "|\n"
    return head + "".join(row(host().task(id), results[id]) for id in every_task() if id in results)


def store(new: dict) -> None:
    results = json.loads(RESULTS.read_text()) | new
    lines = (f"{json.dumps(id)}: {json.dumps(results[id])}" for id in sorted(results))
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    README.write_text(TABLE.sub(lambda _: table(results), README.read_text()))


def main(named: list[str]) -> None:
    for task in named or every_task():
        if task == "table":
            store({})
        elif task == "therapy/warfarin" and len(GIVEN[task]) == 1:
            print(f"{task} keeps its old result: give the path of the IWPC data set.")
        else:
            result = measured(task)
            store({task: result})
            print(row(host().task(task), result), end="", flush=True)


if __name__ == "__main__":
    main([argument for argument in sys.argv[1:] if not argument.endswith(".csv")])
