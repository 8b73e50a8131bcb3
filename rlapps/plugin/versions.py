"""The plugin API's version, and the one that a plugin says it was written for."""

import re
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

# It rises only when a plugin that followed the docs would stop working. New names leave it alone.
API_VERSION = 2
OLDEST_VERSION = 1  # Most of its plugins use nothing that has changed since.

_DECLARATION = re.compile(rb"^RLAPPS_API\s*(?::[^=\n]+)?=\s*(\d{1,9})\b", re.MULTILINE)


def version_in_source(module: str) -> int | None:
    """For a module that cannot be imported. Its parent packages are not imported either."""
    top, *below = module.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    for name in below:
        spec = spec and PathFinder.find_spec(name, spec.submodule_search_locations or [])
    if not (spec and spec.origin and Path(spec.origin).is_file()):
        return None
    found = _DECLARATION.search(Path(spec.origin).read_bytes())
    return int(found[1]) if found else None


def refusal(version: object, distribution: str) -> str:
    """Why a plugin that declares `version` is not loaded; empty if it is."""
    if version is None:
        return f"is refused: its entry module needs the line RLAPPS_API = {API_VERSION}."
    if type(version) is not int:
        return f"is refused: its RLAPPS_API is {version!r}. Write it as RLAPPS_API = {API_VERSION}."
    if OLDEST_VERSION <= version <= API_VERSION:
        return ""
    way_out = f"Upgrade {distribution}, or port it as CHANGELOG.md describes."
    if version > API_VERSION:
        way_out = f"Upgrade rlapps, or install a release of {distribution} for API {API_VERSION}."
    return (
        f"is refused: it was written for plugin API {version}, and this rlapps has "
        f"API {API_VERSION}. {way_out}"
    )
