"""Reading what policies from version 0.3.0 and before hold in place of a set of digests.

Each task had a key of its own in the policy's facts. `old_prints` gives what that was made from.
"""

import base64
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.files import sha256_of
from rlapps.policy.runtime import Policy
from rlapps.records.digests import Records
from rlapps.records.storage import database
from rlapps.spaces import Booleans, Floats, Integers
from rlapps.tasks.dataset import Coded

_ODD = np.uint64(0x9E3779B97F4A7C15)
_DAY_MS = 86_400_000
_DOUBT = "it is from an older rlapps, whose note of what it learned from cannot rule these rows out"

Found = tuple[Booleans, bool]  # The rows, and whether the others are certainly new.


def prints_of(columns: Sequence[Coded]) -> NDArray[np.uint32]:
    """A log's `old_prints`: of its times, or else its rewards and propensities, and its actions."""
    total: Any = np.uint64(0)
    for values, codes in columns:
        bits = (np.nan_to_num(values.astype(np.float64)) + 0.0).view(np.uint64)
        total = total ^ (bits if codes is None else bits[codes])
        total = (total ^ (total >> np.uint64(29))) * _ODD
    result: NDArray[np.uint32] = (total >> np.uint64(32)).astype(np.uint32)
    return result


def _runs(prints: NDArray[np.uint32], length: int) -> Any:
    """A polynomial hash of each run of `length` rows, by its first."""
    sums = np.cumsum(prints * np.cumprod(np.broadcast_to(_ODD, len(prints))))
    runs = sums[length - 1 :] - np.append(np.uint64(0), sums[:-length])
    inverse = np.uint64(pow(int(_ODD), -1, 2**64))
    return runs * np.cumprod(np.broadcast_to(inverse, len(runs)))


def _log_marks(marks: list[list[Any]], prints: NDArray[np.uint32]) -> Found:
    """Each is a run's hash and length, and how many rows after it were learned too.

    Only the last, which ends the training rows, proves that what follows is new.
    """
    count, ended = 0, False
    for length in {length for _, length, _ in marks if 0 < length <= len(prints)}:
        reach = {int(code, 16): after for code, its, after in marks if its == length}
        runs = _runs(prints, length)
        for first in np.flatnonzero(np.isin(runs, np.array(list(reach), np.uint64), kind="sort")):
            count = max(count, int(first) + length + reach[int(runs[first])])
            ended |= int(runs[first]) == int(marks[-1][0], 16)
    return np.arange(len(prints)) < count, ended


def _listed(digests: list[str], records: Iterable[object]) -> Found:
    """Patients, or a diary's days, each as the tuple that was hashed."""
    known = set(digests)
    return np.array([sha256(repr(r).encode()).hexdigest()[:10] in known for r in records]), True


def _past_tests(text: str, counts: tuple[Floats, Floats]) -> Found:
    """From each test's impressions and rates."""
    rows = np.sort(np.nan_to_num(counts[0] * (1 + 1j * counts[1])), axis=1)
    sums = [zlib.crc32(row[row != 0].astype("<c16")) for row in rows]
    return np.isin(sums, np.frombuffer(base64.b64decode(text), "<u4")), True


def _days(spans: list[list[Any]], series: tuple[Integers, Floats]) -> Found:
    """Each span is its first day, and for each day one bit of a hash of its rounded mean."""
    days, means = series
    texts = (f"{day} {mean:.2g}" for day, mean in zip(days, means, strict=True))
    bits = [str(sha256(text.encode()).digest()[0] % 2) for text in texts]
    known = np.zeros(len(days), bool)
    for first, theirs in spans:
        common = ~np.isnan(means) & (days >= first) & (days < first + len(theirs))
        alike = sum(bits[i] == theirs[days[i] - first] for i in np.flatnonzero(common))
        known |= common & (alike >= 0.8 * common.sum() - 0.5)
    return known, True


_READERS: dict[str, Callable[[Any, Any], Found]] = {
    "log_marks": _log_marks,
    "diary_days": _listed,
    "patients": _listed,
    "learned_from": _past_tests,
    "seen": _days,
}


def keys_in(facts: Mapping[str, Any]) -> list[str]:
    """`patients` also names a simulator's virtual ones, which are no records."""
    virtual = not all(re.fullmatch(r"[0-9a-f]{10}", str(p)) for p in facts.get("patients", ()))
    keys = (key for key in (*_READERS, "test_start") if key in facts)
    return [key for key in keys if not (key == "patients" and virtual)]


def span_in(facts: Mapping[str, Any]) -> tuple[float, float] | None:
    """`test_start` is a day. The year 1 stands for the start, which was not noted."""
    return (-719_162.0 * _DAY_MS, facts["test_start"] * _DAY_MS) if "test_start" in facts else None


def _version_in(name: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"(.+):(\d+)", name)
    return (found[1], int(found[2])) if found else None


def _came_later(records: Records, name: str) -> bool:
    """Whether every record dates from after the version was trained."""
    if records.times is None or not (version := _version_in(name)):
        return False
    from rlapps_registry import digests

    with database() as url:
        trained = digests.trained_at(url, *version)
    return trained is not None and bool((records.times > trained.timestamp() * 1000).all())


def seen(
    records: Records, facts: Mapping[str, Any], old_prints: Callable[[], Any] | None, name: str
) -> tuple[Booleans, str]:
    """The rows that it learned from, and a doubt about the others."""
    key, rows, proven = keys_in(facts)[0], np.zeros(len(records), bool), False
    if (limits := span_in(facts)) and records.times is not None:
        rows, proven = records.times <= limits[1], True
    elif old_prints and key in _READERS:
        rows, proven = _READERS[key](facts[key], old_prints())
    proven = proven or (not rows.any() and _came_later(records, name))
    return rows, "" if proven else _DOUBT


def training_paths(policy: Policy) -> tuple[Path, ...]:
    """A registered version's data files, if all are still there unchanged. This imports MLflow."""
    trained, version = policy.manifest.provenance, _version_in(policy.name)
    if not trained or not version:
        return ()
    from rlapps_registry import versions
    from rlapps_registry.errors import NotFoundError
    from rlapps_registry.store import current_store, plain_errors

    with database(), plain_errors():
        try:
            tags = versions.find(current_store(), *version).tags
        except NotFoundError:
            return ()
    paths = tuple(map(Path, json.loads(tags.get("paths", "[]"))))
    sums = [path.is_file() and sha256_of(path) for path in paths]
    return paths if sums == [file.sha256 for file in trained.data] else ()
