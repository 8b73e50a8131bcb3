from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from rlapps.errors import UserError, printable
from rlapps.files import replacing
from rlapps.output import json_option, print_json, print_table


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, export or prune what `serve --log-decisions` has stored."""
    if context.invoked_subcommand is None:
        context.invoke(listing, as_json=as_json)


@command.command("list")
@json_option
def listing(as_json: bool) -> None:
    """Count each name's decisions, by the status of their rewards."""
    from rlapps.loading import decision_log
    from rlapps_registry import decisions

    with decision_log() as locations:
        logs = decisions.summaries(locations)
    if as_json:
        print_json([asdict(log) for log in logs])
    elif not logs:
        click.echo("No decisions are logged. Start with: rlapps serve POLICY --log-decisions")
    else:
        print_table(
            ["name", "decisions", "first", "last", *decisions.STATUSES],
            [[log.id, log.decisions, log.first, log.last, *log.rewards.values()] for log in logs],
        )


@command.command()
@click.argument("name")
@click.option(
    "-o", "--output", type=Path, required=True, metavar="FILE", help="Ends in .csv or .parquet."
)
@json_option
def export(name: str, output: Path, as_json: bool) -> None:
    """Write the decisions served under NAME, oldest first."""
    from rlapps.loading import LOG_PREFIX, decision_log
    from rlapps_registry.decision_files import write_csv, write_parquet

    write = {".csv": write_csv, ".parquet": write_parquet}.get(output.suffix.lower())
    if write is None:
        raise UserError("The file's name must end in .csv or .parquet.")
    name = name.removeprefix(LOG_PREFIX)
    with decision_log(name) as locations, replacing(output.expanduser()) as draft:
        count = write(locations, name, draft)
    if as_json:
        print_json({"name": name, "file": str(output), "decisions": count})
    else:
        click.echo(f"Wrote {count:,} decisions to {output}.")


@command.command()
@click.argument("name", required=False)
@click.option("--older-than", type=click.IntRange(0, 36_500), required=True, metavar="DAYS")
@click.option("--yes", is_flag=True, help="Delete; without this, only count what would go.")
@json_option
def prune(name: str | None, older_than: int, yes: bool, as_json: bool) -> None:
    """Delete old decisions, with their rewards: those of NAME, or of every name."""
    from rlapps.data import prune_snapshots
    from rlapps.loading import LOG_PREFIX, decision_log
    from rlapps_registry import decisions

    name, before = name and name.removeprefix(LOG_PREFIX), datetime.now(UTC) - timedelta(older_than)
    with decision_log(name) as locations:
        logs = decisions.summaries(locations, name, before)
        for log in logs if yes else []:
            decisions.prune(locations, log.id, before)
    if as_json:
        print_json([{"id": log.id, "decisions": log.decisions} for log in logs])
    else:
        verb = "Deleted" if yes else "Would delete"
        lines = [f"{verb} {log.decisions:,} decisions of {printable(log.id)}" for log in logs]
        click.echo("\n".join(lines) or "Nothing to delete.")
    if yes:
        for path in prune_snapshots(locations, pruned=[log.id for log in logs]):
            click.echo(f"An unfinished run needs {path}. It goes when that run does.", err=True)
    elif logs:
        click.echo("Nothing was deleted. Add --yes to delete these.", err=True)
