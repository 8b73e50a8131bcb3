"""Public modules whose names load on first use, so that `--help` and a served policy stay light."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any


def lazy_imports(
    module: str, submodules: bool = False
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A module's `__getattr__`, `__dir__` and `__all__`, from its `if TYPE_CHECKING:` block.

    With `submodules`, a package also answers for the names that those list.
    """
    scope = vars(sys.modules[module])
    statements = ast.parse(Path(scope["__file__"]).read_bytes()).body
    block = next(statement for statement in statements if isinstance(statement, ast.If))
    imports = (each for each in block.body if isinstance(each, ast.ImportFrom))
    homes = {alias.name: str(each.module) for each in imports for alias in each.names}

    def attribute(name: str) -> Any:
        if name in homes:
            return getattr(import_module(homes[name]), name)
        for each in iter_modules(scope["__path__"]) if submodules and name[0] != "_" else ():
            submodule = import_module(f"{module}.{each.name}")
            if name in submodule.__all__:
                return getattr(submodule, name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return attribute, lambda: sorted(homes), sorted(homes)
