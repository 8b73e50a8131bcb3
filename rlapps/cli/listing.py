import click

from rlapps.output import json_option, print_json, print_table
from rlapps.plugin.descriptors import AUTO
from rlapps.plugin.host import host


def _rows(kind: str) -> list[dict[str, str]]:
    if kind == "plugins":
        return [
            {"id": p.id, "distribution": p.distribution, "version": p.version}
            | {"status": "; ".join(p.faults) or "ok"}
            for p in host().plugins
        ]
    offers = host().tasks if kind == "tasks" else host().agents
    auto = [{"id": AUTO.id, "summary": AUTO.summary, "plugin": "gym"}] * (kind == "agents")
    return auto + [
        {"id": id, "summary": offer.summary, "plugin": host().owner(kind[:-1], id).id}
        for id, offer in offers.items()
    ]


@click.command()
@click.argument("kind", type=click.Choice(["tasks", "agents", "plugins"]), default="tasks")
@json_option
def command(kind: str, as_json: bool) -> None:
    """List tasks (the default), agents or plugins."""
    rows = _rows(kind)
    if as_json:
        print_json(rows)
    else:
        columns = [key for key in rows[0] if key != "plugin"]
        print_table([kind[:-1], *columns[1:]], [[row[key] for key in columns] for row in rows])
