import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import click

from rlapps.cli.arguments import log_options, scoring_options
from rlapps.output import json_option, print_json, program


@click.command()
@click.argument("policy")
@click.option("--to", required=True, metavar="ALIAS", help="The alias, such as production.")
@click.option("--force", is_flag=True, help="Promote whatever the evidence says, and record that.")
@click.option(
    "--margin",
    metavar="X|X%",
    help="The loss that need not be ruled out; by default the task's. A shown loss never passes.",
)
@scoring_options
@click.option("--seed", type=click.IntRange(0), help="Picks the episodes; by default fresh ones.")
@log_options(required=False)
@json_option
def command(policy: str, as_json: bool, **choices: Any) -> None:
    """Move an alias to POLICY, if it is shown to be no worse than the alias's holder.

    With no holder, the rival is the task's main baseline. Both play the same fresh episodes.
    With --log, both are estimated on the rows of a log that neither learned from, and with no
    holder the rival is the log itself.
    """
    from rlapps.cli.scores import evidence_in_words
    from rlapps.training.promotion import RefusedError, promote

    try:
        with redirect_stdout(sys.stderr):
            event = promote(policy, **choices)
    except RefusedError as refusal:
        if as_json:
            print_json(asdict(refusal.event))
        else:
            click.echo(evidence_in_words({**(refusal.event.evidence or {}), "faults": []}))
        raise
    if as_json:
        print_json(asdict(event))
        return
    click.echo(evidence_in_words(event.evidence))
    how = ", by force" if event.forced else ""
    click.echo(f"{event.name}@{event.alias} is now {event.name}:{event.version}{how}.")
    click.echo(f"\nNext: {program()} serve {event.name}@{event.alias}")
