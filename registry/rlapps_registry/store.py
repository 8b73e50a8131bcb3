"""Opening the registry."""

import getpass
import logging
import os
import socket
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from rlapps_registry import schemas
from rlapps_registry.databases import connected, exclusive
from rlapps_registry.errors import RegistryError, redacted
from rlapps_registry.locations import Locations
from rlapps_registry.privacy import make_private
from rlapps_registry.relocation import follow_artifacts

T = TypeVar("T")
TAG = "rlapps."  # Before the names of our tags in MLflow.


class Store:
    """Both stores, created on first use."""

    def __init__(self, locations: Locations, upgrade_shared: bool = False) -> None:
        self.locations = locations
        self.found: dict[str, schemas.Status] = {}
        make_private(locations)
        # MLflow goes first: in a shared database it must not find tables of ours.
        if isinstance(locations.tracking, sa.URL):
            schema = schemas.mlflow_schema(locations.artifacts)
            self.found["MLflow"] = schemas.prepare(schema, locations.tracking, upgrade_shared)
            follow_artifacts(locations.home, locations.tracking)
        self.found["rlapps"] = schemas.prepare(
            schemas.our_schema(), locations.database, upgrade_shared
        )
        self.mlflow = MlflowClient(locations.tracking_uri, locations.tracking_uri)

    def sql(self) -> AbstractContextManager[sa.Connection]:
        return connected(self.locations.database)

    def artifacts(self, uri: str) -> ArtifactRepository:
        return get_artifact_repository(uri, self.locations.tracking_uri)

    def locked(self) -> AbstractContextManager[None]:
        """Held while a version is made or deleted, or an alias moves."""
        return exclusive(self.locations.database, "registry")


@cache
def _store_at(locations: Locations) -> Store:
    return Store(locations)


def current_store() -> Store:
    return _store_at(Locations.from_environment())


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the stores' failures into a RegistryError of one line, with no password in it."""
    try:
        yield
    except RegistryError as error:
        raise type(error)(redacted(str(error))) from None
    except (MlflowException, SQLAlchemyError, sqlite3.Error, RequestException) as error:
        cause = redacted(str(error)).strip().splitlines()[0]
        if "Max retries exceeded" in cause:
            address = redacted(os.environ.get("MLFLOW_TRACKING_URI", ""))
            cause = f"no answer from the MLflow server at {address}"
        raise RegistryError(f"The registry failed: {cause[:400]}") from None


def if_it_exists(get: Callable[..., T], *arguments: str) -> T | None:
    try:
        return get(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def our_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(TAG): value for key, value in tags.items() if key.startswith(TAG)}


def pages(search: Callable[..., PagedList[T]], size: int, **arguments: Any) -> Iterator[T]:
    """Everything that one of MLflow's searches finds, not only its first page."""
    token = None
    while True:
        page = search(max_results=size, page_token=token, **arguments)
        yield from page
        if not (token := page.token):
            return


def who() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        user = f"uid {os.getuid()}"
    return os.environ.get("RLAPPS_USER") or f"{user}@{socket.gethostname()}"


# MLflow narrates its migrations, and logs a traceback for each error that it also raises.
for _name in ("mlflow.store", "alembic"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)
