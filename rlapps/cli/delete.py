import click

from rlapps.output import json_option, print_json

checkpoints_option = click.option(
    "--checkpoints", is_flag=True, help="Delete only runs' checkpoints, and keep their records."
)


def print_deleted(rows: list[dict[str, str]], verb: str, as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        click.echo(
            "\n".join(f"{verb} {row['kind']} {row['id']}" for row in rows) or "Nothing to delete."
        )


@click.command()
@click.argument("references", metavar="RUN|NAME:VERSION...", nargs=-1, required=True)
@checkpoints_option
@json_option
def command(references: tuple[str, ...], checkpoints: bool, as_json: bool) -> None:
    """Delete runs or versions, with their files. Nothing under an alias can be deleted."""
    from rlapps.loading import registry
    from rlapps.training import cleanup

    with registry() as store:
        chosen = cleanup.by_name(store, references, checkpoints)
        cleanup.delete(store, chosen)
    print_deleted(chosen.listed(), "Deleted", as_json)
