from pathlib import Path
from typing import Any

import click

from rlapps.cli.arguments import Count, pace_options, pairs_option, simulator_options, task_options
from rlapps.cli.config import TRAINING_KEYS, read_config, with_flags
from rlapps.output import json_option

_KEYS = {
    **TRAINING_KEYS,
    "agent": (list, str),
    "trials": int,
    "seeds": int,
    "prune": bool,
    "ranges": dict,
    "workers": int,
    "cluster": str,
}


@click.command()
@click.argument("task")
@click.option("--agent", multiple=True, help="May be repeated; by default the task's own.")
@click.option("--trials", type=int, metavar="N", help="Tune each agent with so many trials first.")
@click.option("--seeds", type=int, metavar="N", help="For each comparison.  [default: 5]")
@pairs_option("--range", "ranges", "Where to look: LOW..HIGH, LOW..HIGH:log, or A,B,C.")
@pairs_option("--set", "settings", "Pin a setting. AGENT.NAME means one agent's, here and above.")
@click.option("--prune/--no-prune", default=None, help="Stop trials that lag.  [default: prune]")
@click.option("--steps", type=Count(), help="Each trial's budget; by default the task's own.")
@click.option("--seed", type=int, help="The first of the seeds.  [default: 0]")
@click.option("--name", help="The name to register; by default from the task's id.")
@task_options
@simulator_options
@pace_options
@click.option("--from", "start_from", metavar="POLICY|LOG", help="Start each trial from this.")
@click.option("--freeze", is_flag=True, default=None, help="Keep its representation fixed.")
@click.option("--device", help="cpu or cuda.  [default: cpu]")
@click.option("--workers", type=int, metavar="N", help="Trials at once; by default one a core.")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, as tcp://HOST:8786.")
@click.option("--config", type=Path, metavar="FILE.toml", help="Any of the above; flags go first.")
@click.option("-o", "--output", metavar="FILE.toml", help="A new file for the winner's recipe.")
@json_option
@click.pass_obj
def command(
    began: float | None, /, task: str, config: Path | None, as_json: bool, **flags: Any
) -> None:
    """Compare agents on TASK, or tune them, and register the winner.

    The winner is chosen on validation, trained again on fresh seeds, and written as a file that
    `rlapps train --config` takes. `rlapps describe AGENT` shows the ranges that are searched.
    """
    from rlapps.cli.progress import watch_and_report
    from rlapps.sweeps.sweeping import sweep

    stored = read_config(config, _KEYS)
    ranges = stored.get("ranges", {}).items()
    stored["ranges"] = {name: span for name, span in ranges if name not in flags["settings"]}
    chosen = with_flags(stored, flags)
    agents = chosen.pop("agent", ())
    watch_and_report(lambda _: sweep(task, agents, **chosen, began=began), as_json)
