import click

from rlapps.cli.delete import checkpoints_option, print_deleted
from rlapps.output import json_option


@click.command()
@click.option("--older-than", type=click.IntRange(0, 36_500), required=True, metavar="DAYS")
@checkpoints_option
@click.option("--yes", is_flag=True, help="Delete; without this, only list what would go.")
@json_option
def command(older_than: int, checkpoints: bool, yes: bool, as_json: bool) -> None:
    """Delete old runs, versions and checkpoints.

    It keeps whatever is under an alias, what a rollback would return to, the newest version of each
    name, and the runs that made them.
    """
    from rlapps.loading import registry
    from rlapps.training import cleanup

    with registry() as store:
        chosen = cleanup.by_age(store, older_than, checkpoints)
        if yes:
            cleanup.delete(store, chosen)
    print_deleted(chosen.listed(), "Deleted" if yes else "Would delete", as_json)
    if chosen.listed() and not yes:
        click.echo("Nothing was deleted. Add --yes to delete these.", err=True)
