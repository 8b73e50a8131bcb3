"""The sheets of a workbook and the files of an archive, for a reader that joins several tables."""

import zipfile
from contextlib import suppress
from pathlib import Path

from rlapps.errors import UserError
from rlapps.tables.source import WORKBOOKS, choices_of, file_of, source
from rlapps.tables.text import MAX_BYTES, users_files
from rlapps.tables.workbooks import filled_sheets

_MOST_FILES = 2000


def _files_in(path: Path) -> list[str]:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        names = users_files(archive)
        if len(names) > _MOST_FILES or sum(f.file_size for f in archive.infolist()) > MAX_BYTES:
            raise UserError(
                f"{path} is over the limit of {_MOST_FILES:,} files, or of 16 GB unpacked."
            )
        return names if len(names) > 1 or "".join(names).lower().endswith(WORKBOOKS) else []
    return []


def tables_in(path: Path) -> list[Path]:
    """Each as `FILE#PART`, with the user's choices. A path that names one table stands alone."""
    name = str(path).lower() if file_of(path)[0].is_file() else ""
    parts = _files_in(path) if name.endswith(".zip") else []
    parts = filled_sheets(path) if name.endswith(WORKBOOKS) else parts
    inner = (source(Path(f"{path}#{part}"), choices_of(path)) for part in parts)
    return [member for each in inner for member in tables_in(each)] or [path]
