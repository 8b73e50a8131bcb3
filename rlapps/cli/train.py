from pathlib import Path
from typing import Any

import click

from rlapps.cli.arguments import Count, pace_options, pairs_option, simulator_options, task_options
from rlapps.cli.config import TRAINING_KEYS, read_config, with_flags
from rlapps.output import json_option
from rlapps.training.spelling import value_of

_KEYS = {**TRAINING_KEYS, "tensorboard": str, "schedule": list, "validation_episodes": int}


@click.command()
@click.argument("task")
@click.option(
    "--agent", help="An agent, or one of the task's baselines; by default the task's own, or auto."
)
@click.option("--steps", type=Count(), help="The budget; by default the task's own.")
@click.option("--seed", type=int, help="The same seed gives the same weights.  [default: 0]")
@click.option("--name", help="The name to register; by default from the task's id.")
@pairs_option("--set", "settings", "A setting of the agent.")
@task_options
@simulator_options
@pace_options
@click.option("--validation-episodes", type=int, metavar="N", help="For each validation.")
@click.option(
    "--schedule",
    metavar="JSON",
    callback=lambda _, __, text: text and value_of(text),
    help="Where to validate, as a config file has it. It repeats a run that had --time.",
)
@click.option("--tensorboard", metavar="DIR", help="Also write the curves there.")
@click.option("--config", type=Path, metavar="FILE.toml", help="Any of the above; flags go first.")
@click.option(
    "--from",
    "start_from",
    metavar="POLICY|LOG",
    help="Start from a policy's weights, or with a log's steps in the replay.",
)
@click.option(
    "--freeze", is_flag=True, default=None, help="Keep its representation fixed, under a new head."
)
@click.option("--device", help="cpu or cuda.  [default: cpu]")
@click.option("-o", "--output", metavar="FILE.toml", help="A new file for the run's recipe.")
@json_option
@click.pass_obj
def command(
    began: float | None, /, task: str, config: Path | None, as_json: bool, **flags: Any
) -> None:
    """Train a policy on TASK, score it beside the task's baselines, and register it.

    TASK is an id from `rlapps list`, gym:ID, or FILE.py:NAME for an environment of your own.
    `rlapps describe TASK` and `rlapps describe AGENT` list the options and settings.
    """
    from rlapps.cli.progress import watch_and_report
    from rlapps.training.runs import train

    chosen = with_flags(read_config(config, _KEYS), flags)
    watch_and_report(lambda watch: train(task, **chosen, watch=watch, began=began), as_json)
