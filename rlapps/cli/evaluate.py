import sys
from contextlib import redirect_stdout
from typing import Any

import click

from rlapps.cli.arguments import scoring_options
from rlapps.cli.output import json_option, print_json


@click.command()
@click.argument("policy")
@scoring_options
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the episodes.  [default: 0]")
@json_option
def command(policy: str, as_json: bool, **choices: Any) -> None:
    """Score POLICY (NAME, NAME:3, NAME@ALIAS or a file) beside its task's baselines."""
    from rlapps.cli.scores import print_scores, reuse_note
    from rlapps.training.scoring import evaluate

    with redirect_stdout(sys.stderr):
        result = evaluate(policy, **choices)
    if as_json:
        print_json(result.as_json())
        return
    click.echo(f"{result.policy} on {result.task}")
    print_scores(result)
    if result.earlier_uses > 1:  # The first was its own run's.
        click.echo(reuse_note(result.earlier_uses), err=True)
