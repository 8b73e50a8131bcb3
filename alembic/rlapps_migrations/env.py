"""Runs our migrations, on the registry's connection or, from `alembic`, on RLAPPS_DATABASE_URL."""

from contextlib import nullcontext

from alembic import context

from rlapps_registry.databases import connected
from rlapps_registry.locations import Locations
from rlapps_registry.tables import PREFIX, VERSION_TABLE, metadata


def _is_ours(name: str | None, kind: str, parents: object) -> bool:
    """The database may be MLflow's too, whose tables autogenerate would offer to drop."""
    return kind != "table" or (name or "").startswith(PREFIX)


given = context.config.attributes.get("connection")
with nullcontext(given) if given else connected(Locations.from_environment().database) as opened:
    context.configure(
        connection=opened,
        target_metadata=metadata,
        version_table=VERSION_TABLE,
        include_name=_is_ours,
        render_as_batch=True,
    )
    with context.begin_transaction():
        context.run_migrations()
