import pytest

from rlapps.data import data_files
from rlapps.tables.reader import read_table


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    """Reads text as a file. The choices are those of --column, --where and --date-order."""

    def table_of(text, wanted, name="t.csv", **choices):
        path = tmp_path_factory.mktemp("table") / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        with data_files(path, **choices) as (given,):
            return read_table(given, wanted)

    return table_of
