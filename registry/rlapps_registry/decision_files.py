"""A name's decisions as a Parquet or CSV file, written as they are read."""

import codecs
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rlapps_registry import decisions
from rlapps_registry.locations import Locations

_GROUP_BYTES = 2**24
_JSON = ("observation", "mask", "state", "candidates", "action", "final_observation")
_SCHEMA = pa.schema(
    {
        "decision_id": pa.string(),
        "time": pa.timestamp("us", "UTC"),
        "policy": pa.string(),
        "episode": pa.string(),
        "step": pa.int64(),
        **dict.fromkeys(_JSON, pa.string()),
        "propensity": pa.float64(),
        "reward": pa.float64(),
        "reward_status": pa.string(),
        "terminated": pa.bool_(),
        "truncated": pa.bool_(),
        "spaces": pa.string(),
        "options": pa.string(),
        "unit": pa.string(),
        "spaces_id": pa.string(),
        "own_spaces": pa.string(),
    }
)


def write_parquet(locations: Locations, name: str, path: Path) -> int:
    """Returns the number of decisions. The same decisions give the same bytes."""
    count, size, group = 0, 0, []
    with (
        path.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, _SCHEMA, compression="zstd") as writer,
    ):
        for columns in decisions.in_order(locations, name):
            group.append(pa.table(columns, _SCHEMA))
            count, size = count + len(group[-1]), size + group[-1].nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                size, group = 0, []
        if group:
            writer.write_table(pa.concat_tables(group))
    return count


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """A spreadsheet would run an episode named =A1 as a formula; an apostrophe keeps it text.

    A leading apostrophe gets one too, so that different episodes stay different. JSON needs none:
    its text starts with a quotation mark.
    """
    for name in ("policy", "episode", "unit"):
        safe = pc.replace_substring_regex(table[name], r"^\s*[-=+@']", r"'\0")
        table = table.set_column(_SCHEMA.get_field_index(name), name, safe)
    return table


def write_csv(locations: Locations, name: str, path: Path) -> int:
    """Returns the number of decisions."""
    count = 0
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # The mark makes Excel read text as UTF-8.
        with pyarrow.csv.CSVWriter(file, _SCHEMA) as writer:
            for columns in decisions.in_order(locations, name):
                writer.write_table(_for_spreadsheets(pa.table(columns, _SCHEMA)))
                count += len(columns["decision_id"])
    return count
