"""A command's arguments from a TOML file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlapps.errors import UserError, unknown
from rlapps.tables.choosing import on_top
from rlapps.tables.text import open_text

Keys = Mapping[str, type | tuple[type, ...]]

TRAINING_KEYS: Keys = {
    "agent": str,
    "steps": (int, float),
    "seed": int,
    "name": str,
    "device": str,
    "start_from": str,
    "freeze": bool,
    "data": (list, str),
    "settings": dict,
    "options": dict,
    "baseline": (list, str),
    "wrappers": (list, str),
    "metrics": (list, str),
    "limits": (list, str),
    "eval_options": dict,
    "imitate": int,
    "seconds": (int, float),
    "stop_at": (int, float),
}


def read_config(path: Path | None, keys: Keys) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        with open_text(path, max_bytes=2**20) as file:
            config = tomllib.loads(file.read())
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    for key, value in config.items():
        if key not in keys:
            raise unknown("key", key, keys, f"In {path}, settings go under [settings].")
        if not isinstance(value, keys[key]):
            raise UserError(f"In {path}, {key} cannot be a {type(value).__name__}.")
    for key in config.keys() & {"baseline", "wrappers"}:
        named = [config[key]] if isinstance(config[key], str) else map(str, config[key])
        config[key] = [
            str(path.parent / n) if re.search(r"\.py:|\.safetensors$", n) else n for n in named
        ]
    files = config.get("data", [])
    files = [files] if isinstance(files, str) else files
    return config | {
        "data": [f if re.match(r"log:|[\w+]+://", f) else path.parent / f for f in map(str, files)]
    }


def with_flags(config: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Flags go first. A table takes theirs on top of its own."""
    chosen = dict(config)
    for key, value in flags.items():
        if isinstance(value, dict):
            chosen[key] = on_top(chosen.get(key, {}), value)
        elif value not in (None, ()):
            chosen[key] = value
    return chosen
