"""Following the home folder when it moves: MLflow stores absolute paths to artifacts."""

from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import sqlalchemy as sa

from rlapps_registry.databases import connected
from rlapps_registry.locations import sqlite_path

_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def _folder(uri: str) -> Path:
    return Path(url2pathname(urlparse(uri).path))


def follow_artifacts(home: Path, tracking: sa.URL) -> None:
    """The artifacts folder holds a list of the places where it has been."""
    here, trail = (home / "artifacts").as_uri(), home / "artifacts" / "locations.txt"
    places = trail.read_text().split() if trail.exists() else []
    if here not in places:
        trail.parent.mkdir(parents=True, exist_ok=True)
        with trail.open("a") as file:
            file.write(f"\n{here}\n")
    database = sqlite_path(tracking)
    moved_along = database is not None and database.is_relative_to(home)
    for old in set(places) - {here}:
        # A database elsewhere may still serve the original, of which this home is a copy.
        if old.endswith("/artifacts") and (moved_along or not _folder(old).exists()):
            _repoint(tracking, f"{old}/", f"{here}/")


def _repoint(tracking: sa.URL, old: str, new: str) -> None:
    def starts_old(column: sa.ColumnClause[str]) -> sa.ColumnElement[bool]:
        return sa.func.substr(column, 1, len(old)) == old

    with connected(tracking) as connection:
        any_left = sa.select(sa.literal(1)).select_from(sa.table("experiments"))
        if not connection.scalar(any_left.where(starts_old(sa.column("artifact_location")))):
            return
        for table, names in _COLUMNS.items():
            for name in names:
                column = sa.column(name, sa.String)
                moved = sa.literal(new, sa.String) + sa.func.substr(
                    column, len(old) + 1, type_=sa.String
                )
                connection.execute(
                    sa.table(table, column).update().where(starts_old(column)).values({name: moved})
                )
