import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from rlapps.cli.arguments import scoring_options
from rlapps.output import json_option, print_json


@click.command()
@click.argument("policy")
@scoring_options
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the episodes.  [default: 0]")
@click.option("--video", type=Path, metavar="FILE.gif", help="Film the first episode.")
@click.option(
    "--record",
    type=Path,
    metavar="FILE",
    help="Also write so many episodes as a log: .csv, .parquet or .jsonl.",
)
@click.option(
    "--explore/--no-explore",
    default=None,
    help="Sample the recorded actions; by default only a mixed strategy does.",
)
@click.option(
    "--stress/--no-stress", default=True, help="Also score it on harder forms of the task."
)
@json_option
def command(policy: str, as_json: bool, **choices: Any) -> None:
    """Score POLICY (NAME, NAME:3, NAME@ALIAS or a file) beside its task's baselines."""
    from rlapps.cli.scores import print_robustness, print_scores
    from rlapps.training.scoring import evaluate

    with redirect_stdout(sys.stderr):
        result = evaluate(policy, **choices)
    if as_json:
        print_json(result.as_json())
        return
    click.echo(f"{result.policy} on {result.task}")
    print_scores(result)
    print_robustness(result)
    for path in filter(None, (choices["video"], choices["record"])):
        click.echo(f"Wrote {path}.")
    if result.earlier_uses > 1:  # The first was its own run's.
        click.echo(
            f"The same test data was used by {result.earlier_uses} earlier evaluation(s). "
            "Choosing among policies on it flatters the winner.",
            err=True,
        )
