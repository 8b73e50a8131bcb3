"""Small, seeded changes to a text, to JSON or to a policy file, that keep most of its form."""

import gzip
import io
import json
import re
import tempfile
import zipfile
from copy import deepcopy
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.policy import sealed
from rlapps.policy.manifest import FORMAT

_SIZES = [0, 1, 2, 3, -1, -2, 7, 100, 3000, 9999, 10**5, 10**7, 2 * 10**9, 2**63, 10**30]
_REALS = [0.0, 0.5, -0.5, 1.5, 1e-9, 1e-320, 1e12, 1e308, -1e308]
_NUMERALS = [
    *map(str, _SIZES + _REALS),
    *("nan", "inf", "-inf", "1e999", "-0", "1.", ".", "1,5", "0x10", "1_0", "\u0663", "\u00b2"),
    "9" * 400,
    "9" * 5000,
]
_MARKS = [*"\"'\\#*:;,|=%$/()[]{}<>\t\r\n \0\x1b\ufeff\u2028\u00e9\u0130", "\r\n", "", "NA", "null"]
_ODD_VALUES = [
    None,
    True,
    "",
    "x",
    "1",
    "\ud800",
    [],
    {},
    [[]],
    [None],
    {"": 0},
    float("nan"),
    "Infinity",
]
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\w+|.", re.DOTALL)


def _rearranged(items: list[Any], rng: Random) -> None:
    """Drop, repeat, move or overwrite some of them."""
    if not items:
        return
    here, there = rng.randrange(len(items)), rng.randrange(len(items))
    match rng.randrange(7):
        case 0:
            del items[here]
        case 1:
            del items[here : here + rng.choice([2, 5, len(items)])]
        case 2:
            items.insert(here, deepcopy(items[there]))
        case 3:
            times = min(rng.choice([2, 30, 2000]), 1 + 200_000 // len(str(items[here])))
            items[here:here] = [deepcopy(items[here]) for _ in range(times)]
        case 4:
            items[here], items[there] = items[there], items[here]
        case _:
            items[here] = deepcopy(items[there])


def mutated_text(contents: bytes, rng: Random) -> bytes:
    text = contents.decode(errors="surrogateescape")
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        step = rng.random()
        parts = text.splitlines(keepends=True) if step < 0.2 else _TOKEN.findall(text)
        numerals = [i for i, part in enumerate(parts) if part[0].isdigit()]
        if step < 0.5:
            _rearranged(parts, rng)
        elif step < 0.8 and numerals:
            old, new = parts[place := rng.choice(numerals)], rng.choice(_NUMERALS)
            parts[place] = new
            if rng.random() < 0.2:
                parts = [new if part == old else part for part in parts]
        else:
            place = rng.randint(0, len(parts))
            parts[place : place + rng.randrange(2)] = rng.choice(_MARKS) * rng.choice(
                [1, 1, 2, 20_000]
            )
        text = "".join(parts)[:1_000_000]
    encoded = text.encode(errors="surrogateescape")
    return mutated_bytes(encoded, rng) if rng.random() < 0.05 else encoded


def mutated_bytes(contents: bytes, rng: Random) -> bytes:
    place = rng.randint(0, len(contents))
    rest = rng.choice([b"", contents[place:], *[contents[place + 1 :]] * 3])
    return contents[:place] + rng.randbytes(rng.choice([0, 1, 1, 8])) + rest


def _places(value: Any, weight: float = 1.0) -> list[tuple[Any, Any, float]]:
    """Each container and key within. The items of a long list share the weight of a few."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    weight *= min(1, 3 / max(len(keys), 1)) if isinstance(value, list) else 1
    found = [(value, key, weight) for key in keys]
    for key in keys:
        if isinstance(value[key], dict | list):
            found += _places(value[key], weight)
    return found


def _mutate_value(root: Any, rng: Random) -> None:
    if not (places := _places(root)):
        return
    parent, key, _ = rng.choices(places, [weight for *_, weight in places])[0]
    value, step = parent[key], rng.random()
    if step < 0.07:
        del parent[key]
    elif step < 0.2:
        parent[key] = deepcopy(rng.choice(_ODD_VALUES))
    elif isinstance(value, bool):
        parent[key] = not value
    elif isinstance(value, int) and step < 0.9:
        parent[key] = rng.choice([*_SIZES, value + 1, value - 1, 2 * value])
    elif isinstance(value, float) and step < 0.9:
        parent[key] = rng.choice([*_REALS, -value, 10 * value, float("inf")])
    elif isinstance(value, list) and step < 0.9:
        _rearranged(value, rng)
    else:
        alike = [p[k] for p, k, _ in places if type(p[k]) is type(value)]
        parent[key] = deepcopy(rng.choice(alike))


def mutated_json(contents: bytes, rng: Random) -> bytes:
    """One of its lines, each of which is JSON; or now and then the text itself."""
    if rng.random() < 0.15:
        return mutated_text(contents, rng)
    lines = contents.splitlines()
    place = rng.randrange(len(lines))
    root = [json.loads(lines[place])]
    for _ in range(rng.choice([1, 1, 2, 4])):
        _mutate_value(root, rng)
    lines[place] = json.dumps(root[0] if root else None).encode()
    return b"\n".join(lines)


def zipped(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(contents := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return contents.getvalue()


def mutated_file(contents: bytes, rng: Random) -> bytes:
    """Mostly within its container or its encoding, if it has one."""
    if contents.startswith(b"PAR1") or rng.random() < 0.2:
        return mutated_bytes(contents, rng)
    if contents.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        (name,) = rng.choices([*members], [*map(len, members.values())])
        return zipped(members | {name: mutated_text(members[name], rng)})
    if contents.startswith(b"\x1f\x8b"):
        return gzip.compress(mutated_text(gzip.decompress(contents), rng), mtime=0)
    if contents.startswith(b"\xff\xfe"):
        text = mutated_text(contents.decode("utf-16").encode(), rng)
        return text.decode(errors="replace").encode("utf-16")
    return (mutated_json if contents[:1] in b"[{" else mutated_text)(contents, rng)


def _mutated_array(array: NDArray[Any], rng: Random) -> NDArray[Any]:
    axis, step = rng.randrange(array.ndim), rng.randrange(8)
    if step < 2 and array.size:
        return np.take(
            array,
            np.arange(rng.choice([0, 1, array.shape[axis] - 1, array.shape[axis] + 1])),
            axis,
            mode="wrap",
        )
    if step == 2:
        return rng.choice([array.T, array.ravel(), array[None], array[::-1]])
    with np.errstate(all="ignore"):
        if step == 3:
            return array.astype(rng.choice(["f2", "f4", "f8", "i1", "i8", "u8", "?"]))
        changed = array.copy()
        place = rng.randrange(array.size) if array.size and step < 7 else slice(None)
        odd = rng.choice(_REALS if array.dtype.kind == "f" else _SIZES[:-2])
        changed.flat[place] = np.array(odd).astype(array.dtype)
    return changed


def mutated_policy(contents: bytes, rng: Random) -> bytes:
    """With a checksum that matches, so that the change reaches the operations."""
    if rng.random() < 0.03:
        return mutated_bytes(contents, rng)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(contents)
        header, tensors, _ = sealed.read(Path(file.name), "policy file", FORMAT)
    configs = [call["config"] for call in header["operations"] + header.get("finishing", [])]
    provenance = header.pop("provenance", None) if rng.random() < 0.95 else None
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        step = rng.random()
        if step < 0.4 and tensors:
            name = rng.choice(sorted(tensors))
            tensors[name] = _mutated_array(tensors[name], rng)
            if rng.random() < 0.05:
                del tensors[name]
        else:
            _mutate_value(rng.choice(configs) if step < 0.65 and all(configs) else header, rng)
    return sealed.to_bytes({"provenance": provenance} | header, tensors)
