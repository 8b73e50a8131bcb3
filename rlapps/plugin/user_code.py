"""Code that the user names, as FILE.py:NAME or MODULE:NAME. A policy file may never ask for it."""

import importlib.util
import re
import sys
import traceback
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from rlapps.errors import UserError, shown, unknown

_IN_FILE = re.compile(r"(.+\.py)(?::([\w.]*))?", re.IGNORECASE)
_IN_MODULE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
FUNCTION_PREFIX = "function:"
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
    own = _defined_in(module)
    if not name:
        raise UserError(f"Say what to take from it, as {source}:NAME. It has: {', '.join(own)}.")
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise unknown("name", name, own, f"It must be defined in {source}.") from None


def _defined_in(module: ModuleType) -> list[str]:
    return [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]


@dataclass(frozen=True, eq=False)
class UserCode:
    """Something that the user has named or passed, as a task, a wrapper or a baseline."""

    role: str
    label: str  # What it goes by.
    thing: Any
    name: str  # What a run records. It has no folder, as a policy file may be passed on.
    source: str = ""  # Leads to it again from any folder, if it came from text.
    sha256: str = ""

    @property
    def record(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in ("role", "label", "name", "sha256")}

    def neighbour(self, role: str, name: str, label: str) -> Self | None:
        """What a run has recorded as `name`, if this one's own file defines it."""
        path, (file, _, attribute) = file_of_code(self.source), name.rpartition(":")
        if not (
            path and path.name == file and attribute in _defined_in(module := _loaded[path][1])
        ):
            return None
        found = {"thing": vars(module)[attribute], "source": f"{path}:{attribute}"}
        return replace(self, role=role, label=label, name=name, **found)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker runs the whole file, which may register environments as it goes."""
        if path := file_of_code(self.source):
            return _from_contents, (self.role, self.label, self.source, _loaded[path][0])
        return UserCode, tuple(vars(self).values())


def _from_contents(role: str, label: str, text: str, contents: bytes) -> UserCode:
    file, _, attribute = text.rpartition(":")
    thing = attrgetter(attribute)(_module_at(Path(file), contents))
    name = f"{Path(file).name}:{attribute}"
    return UserCode(role, label or attribute, thing, name, text, sha256(contents).hexdigest())


def user_code(role: str, given: Any, label: str = "") -> UserCode:
    if not isinstance(given, str):
        inner = getattr(given, "func", given)
        inner = inner if isinstance(inner, type) else getattr(inner, "unwrapped", inner)
        name = getattr(inner, "__name__", type(inner).__name__).strip("<>_")
        if not name.isascii() or name in ("", "lambda"):
            name = "env" if role == "task" else role
        return UserCode(role, label or name, given, FUNCTION_PREFIX + name)
    thing, attribute = named_in(given), given.rpartition(":")[2]
    if path := file_of_code(given):
        path = path.resolve()
        return _from_contents(role, label, f"{path}:{attribute}", _loaded[path][0])
    return UserCode(role, label or attribute, thing, given, given)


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


def _module_at(path: Path, source: bytes | None = None) -> ModuleType:
    """It is run once, and again only if the file has changed."""
    if source is None and not path.is_file():
        raise UserError(f"There is no file {path}.")
    source = path.read_bytes() if source is None else source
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
