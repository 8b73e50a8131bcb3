import sys
from contextlib import redirect_stdout
from typing import Any

import click

from rlapps.cli.arguments import simulator_options, task_options
from rlapps.errors import printable
from rlapps.output import json_option, print_json


@click.command()
@click.argument("references", metavar="RUN|SWEEP|POLICY...", nargs=-1, required=True)
@click.option("-o", "--output", default="report.html", metavar="FILE.html", show_default=True)
@click.option("--task", help="For a policy file: the task to score it on, if not its own.")
@task_options
@simulator_options
@json_option
def command(references: tuple[str, ...], output: str, as_json: bool, **flags: Any) -> None:
    """Write one self-contained page, for someone who must decide whether to use a policy.

    The verdict is on the first reference. Others on the same task, options and data are compared
    with it, and runs that differ only in their seed are taken together. A policy file is
    scored now, and so is a run if it is given a baseline, a metric, a limit or other options.
    """
    from rlapps.reports.page import report

    with redirect_stdout(sys.stderr):  # An environment may print.
        written = report(*references, output=output, **flags)
    if as_json:
        print_json(written.as_json())
        return
    for part in written.parts:
        click.echo(printable("\n  ".join([part.verdict.headline, *part.verdict.points])))
    click.echo(f"Wrote {output}.")
