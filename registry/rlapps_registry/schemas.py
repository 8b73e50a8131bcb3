"""Creating and upgrading the two schemas, MLflow's and ours, safely under crashes and crowds."""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from rlapps_registry.databases import connected, exclusive
from rlapps_registry.errors import RegistryError
from rlapps_registry.locations import sqlite_path, sqlite_url, with_password
from rlapps_registry.privacy import is_private
from rlapps_registry.tables import VERSION_TABLE

log = logging.getLogger("rlapps.registry")

Status = Literal["absent", "old", "current"]


@dataclass
class Schema:
    owner: str
    scripts: Path
    version_table: str
    migrate: Callable[[sa.URL], None]
    # A table whose first row is written last, so that an empty one marks a creation cut short.
    proof: str = ""

    @cached_property
    def _revisions(self) -> list[str]:
        """Newest first."""
        return [script.revision for script in ScriptDirectory(str(self.scripts)).walk_revisions()]

    def status(self, url: sa.URL) -> Status:
        path = sqlite_path(url)
        if path and not path.exists():
            return "absent"
        with connected(url) as connection:
            options = {"version_table": self.version_table}
            revision = MigrationContext.configure(connection, opts=options).get_current_revision()
            if revision is None:
                return "absent"
            if revision not in self._revisions:
                raise RegistryError(
                    f"The database {path or url} has a schema revision, {revision}, that the "
                    f"installed {self.owner} does not know. A newer {self.owner} wrote it: upgrade."
                )
            first_row = sa.select(sa.literal(1)).select_from(sa.table(self.proof)).limit(1)
            if self.proof and not connection.scalar(first_row):
                return "absent"
        return "current" if revision == self._revisions[0] else "old"


def our_schema() -> Schema:
    scripts = Path(str(files("rlapps_migrations")))

    def migrate(url: sa.URL) -> None:
        config = Config()
        config.set_main_option("script_location", str(scripts).replace("%", "%%"))
        with connected(url) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    return Schema("rlapps", scripts, VERSION_TABLE, migrate)


def mlflow_schema(artifacts: str) -> Schema:
    def migrate(url: sa.URL) -> None:
        from mlflow.store.db import utils
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        engine = utils.create_sqlalchemy_engine(with_password(url))
        if utils._get_schema_version(engine):
            utils._upgrade_db(engine)
        engine.dispose()
        SqlAlchemyStore(with_password(url), artifacts).engine.dispose()

    scripts = Path(str(files("mlflow")), "store", "db_migrations")
    return Schema("MLflow", scripts, "alembic_version", migrate, proof="experiments")


def prepare(schema: Schema, url: sa.URL, upgrade_shared: bool = False) -> Status:
    """Bring a database up to date, and say how it was found."""
    if schema.status(url) == "current":
        return "current"
    with exclusive(url, "schema"):
        found, path = schema.status(url), sqlite_path(url)
        if found == "current":
            pass
        elif path:
            _migrate_file(schema, path, keep_backup=found == "old")
        elif found == "absent" or upgrade_shared:
            schema.migrate(url)
        else:
            raise RegistryError(
                f"The shared database {url} has an older {schema.owner} schema. Others may still "
                "be using it: back it up, then run `rlapps db upgrade`."
            )
    return found


def _migrate_file(schema: Schema, path: Path, keep_backup: bool) -> None:
    """SQLite's migrations are not atomic, so they run on a draft that then takes its place."""
    draft = path.with_name(f".{path.name}.draft")
    _discard(draft)
    private = is_private(path)
    mode = 0o600 if private else 0o666
    try:
        draft.touch(mode)
        if not path.exists():
            schema.migrate(sqlite_url(draft))
            with closing(sqlite3.connect(draft)) as new:
                new.execute("PRAGMA journal_mode=WAL")
            _discard(path)  # The journal of a deleted database would corrupt this one.
            draft.replace(path)
            return
        with closing(sqlite3.connect(path, timeout=60)) as live:
            live.execute("PRAGMA journal_mode=WAL")
            unchanged = live.execute("PRAGMA data_version").fetchone()
            if keep_backup:
                stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
                backup = path.parent / "backups" / f"{path.stem}-{stamp}{path.suffix}"
                backup.parent.mkdir(0o700 if private else 0o777, exist_ok=True)
                _copy(live, draft)
                draft.replace(backup)
                draft.touch(mode)
                log.warning(
                    "Upgrading %s's tables. The old database is at %s", schema.owner, backup
                )
            _copy(live, draft)
            schema.migrate(sqlite_url(draft))
            if live.execute("PRAGMA data_version").fetchone() != unchanged:
                raise RegistryError(
                    f"Another program is writing to {path}. Stop it, and try again."
                )
            with closing(sqlite3.connect(draft)) as new:
                new.backup(live)
    finally:
        _discard(draft)


def _copy(source: sqlite3.Connection, path: Path) -> None:
    with closing(sqlite3.connect(path)) as target:
        source.backup(target)


def _discard(path: Path) -> None:
    for suffix in ("", "-journal", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
