import json
from typing import Any

import click

from rlapps.output import json_option, print_json, print_table

_FACTS = ("score", "seed", "settings", "options", "data", "versions", "origin")


@click.command()
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the registered versions of every policy, or of NAME."""
    from rlapps.loading import parse, registry
    from rlapps_registry.versions import every

    with registry() as store:
        found = sorted(every(store, name and parse(name).name), key=lambda v: (v.name, v.number))
    rows: list[dict[str, Any]] = [
        {
            "id": v.id,
            "name": v.name,
            "version": v.number,
            "aliases": v.aliases,
            "created": v.created,
        }
        | {"run": v.run, "task": v.tags.get("task"), "agent": v.tags.get("agent")}
        | {fact: json.loads(v.tags.get(fact, "null")) for fact in _FACTS}
        | {"transfer": None if (kind := v.tags.get("transfer")) == "null" else kind}
        for v in found
    ]
    if as_json:
        print_json(rows)
    elif rows:
        table = []
        for v, row in zip(found, rows, strict=True):
            score = (row["score"] or {}).get("mean")
            table.append([v.id, ", ".join(v.aliases), row["task"], row["agent"], score, v.created])
        print_table(["policy", "aliases", "task", "agent", "score", "created"], table)
    else:
        click.echo("No policies yet. Start with: rlapps train therapy/sepsis")
