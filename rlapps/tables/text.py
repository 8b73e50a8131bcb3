"""Opening a user's file, which may be compressed, and pointing at a line of it."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, TextIO

from rlapps.errors import UserError, unknown
from rlapps.tables.source import file_of

MAX_BYTES = 16 * 2**30
COMPRESSED = (".gz", ".bz2", ".zst")
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError, ValueError)
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_SAMPLE_BYTES = 2**16


def fault_at(path: Path, line: int, cause: str) -> UserError:
    """An error that names the file and the line."""
    return UserError(f"{path}, line {line}: {cause}")


def chosen_part(file: Path, kind: str, wanted: str, names: list[str]) -> str:
    """The sheet or member that was named, or the only one."""
    if not names:
        raise UserError(f"{file} is empty.")
    if not wanted and len(names) > 1:
        raise UserError(
            f"{file} has several {kind}s: {', '.join(names[:30])}. "
            f'Name one, as in "{file.name}#{names[0]}".'
        )
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if wanted and not alike:
        raise unknown(f"{kind} of {file}", wanted, names)
    return wanted if wanted in names else (alike or names)[0]


class _Limited(io.RawIOBase):
    """An archive's size says little about what it holds."""

    def __init__(self, stream: IO[bytes], path: Path, max_bytes: int) -> None:
        self.stream, self.path, self.max_bytes, self.count = stream, path, max_bytes, 0

    def require_room(self, size: int) -> None:
        if size > self.max_bytes:
            limit = f"{self.max_bytes / 2**20:,.0f} MB"
            raise UserError(f"{self.path} is over the limit of {limit} for such a file.")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self.stream.readinto(buffer)  # type: ignore[attr-defined]
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
            raise UserError(f"{self.path} is damaged: {error}") from None
        self.count += size
        self.require_room(self.count)
        return size


@contextmanager
def open_bytes(path: Path, max_bytes: int = MAX_BYTES) -> Iterator[io.BufferedReader]:
    """The contents. Their `raw.name` is the name that the file has when unpacked."""
    file, member = file_of(path)
    suffix, name, size = file.suffix.lower(), file.name, file.stat().st_size
    with ExitStack() as stack:
        if suffix == ".zip":
            try:
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = users_files(archive)
                name = chosen_part(
                    file, "file", member and file_of(Path(member))[0].as_posix(), names
                )
                stream, size = archive.open(name), archive.getinfo(name).file_size
            except UserError:
                raise
            except ZIP_FAULTS as error:
                raise UserError(f"{file} cannot be unpacked: {error}.") from None
        elif suffix in COMPRESSED:
            import pyarrow as pa

            codec = pa.Codec.detect(suffix)
            stream, name = pa.input_stream(str(file), compression=codec.name), file.stem
        else:
            stream = file.open("rb")
        limited = _Limited(stack.enter_context(stream), path, max_bytes)
        limited.name = name  # type: ignore[attr-defined]
        limited.require_room(size)
        yield io.BufferedReader(limited, 2**20)


def users_files(archive: zipfile.ZipFile) -> list[str]:
    """Neither folders, nor what macOS adds to an archive."""
    names = archive.namelist()
    return [n for n in names if not n.endswith("/") and not PurePath(n).name.startswith(".")]


def _telling_sample(file: IO[bytes]) -> bytes:
    """The first block that is not ASCII, with no character cut in two at its end."""
    blocks = iter(lambda: file.read(_SAMPLE_BYTES), b"")
    sample = next((block for block in blocks if not block.isascii()), b"")
    while sample[-1:] > b"\x7f" and len(sample) < 2**20 and (more := file.read(2)):
        sample += more
    return sample


@contextmanager
def open_text(path: Path, max_bytes: int = MAX_BYTES) -> Iterator[TextIO]:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    with open_text_as(path, encoding_of(path, max_bytes), max_bytes) as file:
        yield file


def encoding_of(path: Path, max_bytes: int = MAX_BYTES) -> str:
    from charset_normalizer import from_bytes

    with open_bytes(path, max_bytes) as file:
        sample = _telling_sample(file)
    # A table is no prose, so no encoding is ruled out for looking messy.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return min(possible, key=_ENCODINGS.index, default="utf_8")


@contextmanager
def open_text_as(path: Path, encoding: str, max_bytes: int = MAX_BYTES) -> Iterator[TextIO]:
    try:
        with open_bytes(path, max_bytes) as file:
            yield io.TextIOWrapper(file, "utf_8_sig" if encoding == "utf_8" else encoding)
    except UnicodeError:
        raise UserError(
            f'{path} is not text in one encoding. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
