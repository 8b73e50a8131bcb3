import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from rlapps.cli.arguments import pairs_option, task_options
from rlapps.errors import printable
from rlapps.output import json_option, print_json, print_table, program


@click.group()
def command() -> None:
    """Start a plugin of your own, or check one."""


@command.command()
@click.argument("name")
@json_option
def new(name: str, as_json: bool) -> None:
    """Write the package rlapps-NAME, with a working task, in a new folder of that name."""
    from rlapps.authoring.scaffold import write_plugin

    made, rlapps = write_plugin(name, Path()), program()
    if as_json:
        print_json({"id": made.id, "folder": str(made.folder.absolute()), "task": made.task})
        return
    pip = "pip" if rlapps == "rlapps" else Path(rlapps).with_name("pip")
    click.echo(
        f"Wrote {made.folder}. Its README says what to change. To try it as it is:\n\n"
        f"  {pip} install -e ./{made.folder}\n"
        f"  {rlapps} train {made.task}\n"
        f"  {rlapps} serve {made.id}-example"
    )


@command.command()
@click.argument("name")
@task_options
@pairs_option("--set", "settings", "A setting of the agent.")
@click.option("--steps", default=1000, show_default=True, help="To play in each copy of a task.")
@json_option
def check(
    name: str,
    options: Mapping[str, Any],
    data: tuple[str, ...],
    settings: Mapping[str, Any],
    steps: int,
    as_json: bool,
) -> None:
    """Find the usual faults in an installed plugin, or in one task or agent.

    It says how to mend each, and exits with 1 if there are any.
    """
    from rlapps.authoring.checking import inspect

    def announce(id: str) -> None:
        click.echo(printable(f"Checking {id}"), err=True)

    with redirect_stdout(sys.stderr):  # A simulator may print.
        report = inspect(name, data, options, settings, steps, announce)
    if as_json:
        print_json(report.as_json())
    else:
        passed: dict[str, list[str]] = {finding.subject: [] for finding in report.findings}
        for finding in report.findings:
            passed[finding.subject] += [finding.check] * (finding.status == "passed")
        print_table(["", "passed"], [[id, ", ".join(checks)] for id, checks in passed.items()])
        for status, label in (("passed", "Note"), ("skipped", "Skipped"), ("fault", "FAULT")):
            for finding in report.findings:
                if finding.status == status and finding.message:
                    click.echo(printable(f"\n{label}: {finding}"))
        click.echo(f"\nFaults: {len(report.faults)}. Skipped: {len(report.skipped)}.")
    sys.exit(1 if report.faults else 0)
