"""Finding a policy from a reference to a file or to the registry."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlapps.errors import UserError, shown
from rlapps.files import sha256_of
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy

if TYPE_CHECKING:
    from rlapps_registry.locations import Locations
    from rlapps_registry.store import Store
    from rlapps_registry.versions import Version

NAME = r"[A-Za-z0-9_][\w.-]{0,199}"
LOG_PREFIX = "log:"


class Reference(NamedTuple):
    """`name:3`, `name@alias`, `name` for the newest version, or a file."""

    name: str
    number: int | None = None
    alias: str | None = None
    path: Path | None = None


def parse(reference: str | os.PathLike[str]) -> Reference:
    text = os.fspath(reference)
    match = re.fullmatch(rf"({NAME})(?::v?(\d{{1,9}})|@([\w-]{{1,255}}))?", text, re.ASCII)
    is_path = not isinstance(reference, str) or text.endswith(".safetensors") or os.sep in text
    if is_path or os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a long name)
        return Reference(Path(text).stem, path=Path(text).expanduser())
    if not match:
        raise UserError(f"{shown(text)} is not a policy. Write NAME, NAME:3, NAME@ALIAS or a path.")
    return Reference(match[1], None if match[2] is None else int(match[2]), match[3])


@contextmanager
def registry_errors() -> Iterator[None]:
    from rlapps_registry.errors import RegistryError
    from rlapps_registry.store import plain_errors

    try:
        with plain_errors():
            yield
    except RegistryError as error:
        raise UserError(str(error)) from None


@contextmanager
def registry() -> Iterator["Store"]:
    """The registry, whose failures become a UserError. MLflow is imported only here."""
    from rlapps_registry.store import current_store

    with registry_errors():
        yield current_store()


def version_of(store: "Store", reference: Reference) -> "Version":
    from rlapps_registry import versions

    if reference.path:
        raise UserError(f"{reference.path} is a file, and this needs a registered policy.")
    return versions.find(store, reference.name, reference.number, reference.alias)


def fetch(store: "Store", version: "Version") -> Policy:
    from rlapps_registry import versions

    with tempfile.TemporaryDirectory() as folder:
        path = versions.download(store, version, Path(folder))
        if sha256_of(path) != version.tags["sha256"]:
            raise UserError(f"The file of {version.id} is damaged: it is not the one registered.")
        policy = read_policy(path)
    policy.name = version.id
    return policy


def load_policy(reference: str | os.PathLike[str]) -> Policy:
    """Load `name`, `name:3`, `name@alias` or a file. A file needs neither MLflow nor torch."""
    parsed = parse(reference)
    if parsed.path and not parsed.path.exists() and re.fullmatch(r"[\w-]+/[\w-]+", str(reference)):
        name = str(reference).replace("/", "-")
        raise UserError(f"There is no policy file at {reference}. Did you mean the policy {name}?")
    if parsed.path:
        return read_policy(parsed.path)
    with registry() as store:
        return fetch(store, version_of(store, parsed))


@contextmanager
def registry_locations() -> Iterator["Locations"]:
    """For our own tables and folders, which need no MLflow. Their failures become a UserError."""
    from rlapps_registry.errors import RegistryError, redacted
    from rlapps_registry.locations import Locations

    try:
        yield Locations.from_environment()
    except RegistryError as error:
        raise UserError(redacted(str(error))) from None


@contextmanager
def decision_log(name: str | None = None) -> Iterator["Locations"]:
    """Where the log is, once it is known to hold `name`."""
    from rlapps_registry import decisions

    with registry_locations() as locations:
        decisions.prepare(locations)
        if name is not None:
            decisions.require_name(locations, name)
        yield locations
