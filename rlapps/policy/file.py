"""The policy file. Reading one parses JSON and arrays, and runs nothing that the file names."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from rlapps.errors import UserError, shown
from rlapps.plugin.host import host
from rlapps.policy import sealed
from rlapps.policy.manifest import FORMAT, Manifest, OperationCall

_KIND = "policy file"


def damaged(path: Path, cause: str) -> UserError:
    return sealed.damaged(path, _KIND, cause)


def plugins_of(calls: Iterable[OperationCall]) -> tuple[str, ...]:
    return tuple(sorted({host().owner("operation", call.key).distribution for call in calls}))


def to_bytes(manifest: Manifest, tensors: sealed.Tensors) -> bytes:
    return sealed.to_bytes(json.loads(manifest.model_dump_json()) | {"format": FORMAT}, tensors)


def read(path: Path) -> tuple[Manifest, sealed.Tensors]:
    header, tensors, intact = sealed.read(path, _KIND, FORMAT)
    try:
        manifest = Manifest.model_validate(header)
    except ValidationError as error:
        fault = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    for call in manifest.calls:
        if call.key not in host().operations:
            raise UserError(
                f"{path} needs the operation {shown(call.id)}, version {call.version}, which no "
                f"installed plugin provides. It was made with {shown(list(manifest.plugins))}."
            )
    if not intact:
        raise damaged(path, sealed.ALTERED)
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise damaged(path, "it holds numbers that are not finite")
    return manifest, tensors
