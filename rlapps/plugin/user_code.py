"""Code that the user names, as FILE.py:NAME or MODULE:NAME. A policy file may never ask for it."""

import importlib.util
import re
import sys
import traceback
from hashlib import sha256
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from rlapps.errors import UserError, shown, unknown

_IN_FILE = re.compile(r"(.+\.py)(?::([\w.]*))?", re.IGNORECASE)
_IN_MODULE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
given: dict[str, type] = {}  # Classes from Python by name, since not all can be imported by it.


def name_for(kind: type) -> str:
    """The text that stands for a class in this process, and in the workers of its sweeps."""
    name = f"{kind.__module__}:{kind.__qualname__.replace('<locals>.', '')}"
    given[name] = kind
    return name


def file_of_code(text: str) -> Path | None:
    """The FILE of FILE.py:NAME."""
    found = _IN_FILE.fullmatch(text)
    return Path(found[1]).expanduser() if found else None


def names_code(text: str) -> bool:
    return bool(_IN_FILE.fullmatch(text) or _IN_MODULE.fullmatch(text))


def named_in(text: str) -> Any:
    if text in given:
        return given[text]
    if not names_code(text):
        raise UserError(f"{shown(text)} names no code. Write it as FILE.py:NAME.")
    found, path = _IN_FILE.fullmatch(text), file_of_code(text)
    source, name = found.groups() if found else text.split(":")
    try:
        module = _module_at(path.resolve()) if path else _imported(source)
    except (Exception, SystemExit) as error:
        raise _not_loaded(source, error) from error
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    if not name:
        raise UserError(f"Say what to take from it, as {source}:NAME. It has: {', '.join(own)}.")
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise unknown("name", name, own, f"It must be defined in {source}.") from None


def _not_loaded(source: str, error: BaseException) -> UserError:
    if isinstance(error, UserError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if place.filename.startswith("<") else f" ({place.filename}, line {place.lineno})"
    return UserError(f"Cannot load {source}: {type(error).__name__}: {error}{where}")


def _search_last(folder: Path) -> None:
    """As Python finds a script's neighbours, but so that none can hide an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _imported(name: str) -> ModuleType:
    _search_last(Path.cwd())
    return import_module(name)


def _module_at(path: Path) -> ModuleType:
    """It is run once, and again only if the file has changed."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    source = path.read_bytes()
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]
    _search_last(path.parent)
    # A name of its own, since another folder or an installed package may have the same stem.
    name = re.sub(r"\W", "_", path.stem) + "_" + sha256(bytes(path)).hexdigest()[:8]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not through the cache of bytecode, which misses an edit within the same second.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    cloudpickle.register_pickle_by_value(module)  # A worker process cannot import that name.
    _loaded[path] = source, module
    return module
