"""Where the registry keeps things."""

import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from rlapps_registry.errors import RegistryError


@dataclass(frozen=True)
class Locations:
    home: Path
    tracking: URL | str  # A database, or the address of an MLflow server.
    database: URL
    artifacts: str

    @classmethod
    def from_environment(cls) -> Self:
        home = Path(os.environ.get("RLAPPS_HOME") or platformdirs.user_data_dir("rlapps"))
        home = home.expanduser().resolve()
        tracking = os.environ.get("MLFLOW_TRACKING_URI", "")
        artifacts = os.environ.get("RLAPPS_ARTIFACTS") or str(home / "artifacts")
        is_server = tracking.startswith(("http://", "https://"))
        return cls(
            home,
            tracking if is_server else _database("MLFLOW_TRACKING_URI", home / "mlflow.db"),
            _database("RLAPPS_DATABASE_URL", home / "rlapps.db"),
            artifacts if "://" in artifacts else Path(artifacts).expanduser().resolve().as_uri(),
        )

    @property
    def tracking_uri(self) -> str:
        """For MLflow alone: it holds the password."""
        return self.tracking if isinstance(self.tracking, str) else with_password(self.tracking)


def with_password(url: URL) -> str:
    return url.render_as_string(hide_password=False)


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def sqlite_path(url: URL) -> Path | None:
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def _database(variable: str, default: Path) -> URL:
    text = os.environ.get(variable)
    if not text:
        return sqlite_url(default)
    server = ", or an MLflow server's http://HOST:PORT" if variable.startswith("MLFLOW") else ""
    wrong = RegistryError(
        f"{variable} must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE{server}."
    )
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise wrong from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sqlite_url(Path(url.database or "").expanduser().resolve())
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise wrong
    if "@" in (url.host or ""):
        raise RegistryError(f"In {variable}, write an @ in the password as %40.")
    if importlib.util.find_spec("psycopg") is None:
        raise RegistryError(
            "PostgreSQL needs psycopg, which comes with the postgres extra. "
            'In your clone of rlapps, run: pip install ".[postgres]"'
        )
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query})
