"""safetensors with a JSON header and a checksum: the container of policies and checkpoints."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.files import replacing

# With several keys, safetensors writes them in a random order, and equal contents would differ.
KEY = "rlapps"
ALTERED = "its contents do not match its checksum"

Tensors = Mapping[str, NDArray[Any]]


class Contents(NamedTuple):
    header: dict[str, Any]
    tensors: dict[str, NDArray[Any]]
    intact: bool


def damaged(path: Path, kind: str, cause: str) -> UserError:
    return UserError(f"{path} is damaged, or is not an rlapps {kind}: {cause}.")


def _checksum(header: Mapping[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _sealed(header: Mapping[str, Any], tensors: Tensors) -> tuple[dict[str, Any], dict[str, str]]:
    # safetensors writes the buffer as it lies in memory, whatever the array's strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    whole = {**header, "checksum": _checksum(header, arrays)}
    return arrays, {KEY: json.dumps(whole, separators=(",", ":"))}


def to_bytes(header: Mapping[str, Any], tensors: Tensors) -> bytes:
    return safetensors.numpy.save(*_sealed(header, tensors))


def write(path: Path, header: Mapping[str, Any], tensors: Tensors) -> None:
    arrays, metadata = _sealed(header, tensors)
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file(arrays, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error


def read(path: Path, kind: str, newest_format: int) -> Contents:
    if not path.is_file():
        raise UserError(f"There is no {kind} at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            text = (opened.metadata() or {}).get(KEY)
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        header = json.loads(text or "null")
    except (safetensors.SafetensorError, ValueError, TypeError, RecursionError) as error:
        raise damaged(path, kind, str(error)) from error
    if not isinstance(header, dict) or type(header.get("format")) is not int:
        raise damaged(path, kind, "it has no manifest")
    if header["format"] > newest_format:
        raise UserError(
            f"{path} is a {kind} of format {header['format']}, and this rlapps reads up to "
            f"{newest_format}. Upgrade rlapps."
        )
    checksum = header.pop("checksum", None)
    return Contents(header, tensors, checksum == _checksum(header, tensors))


def read_intact(
    path: Path, kind: str, newest_format: int
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    header, tensors, intact = read(path, kind, newest_format)
    if not intact:
        raise damaged(path, kind, ALTERED)
    return header, tensors
