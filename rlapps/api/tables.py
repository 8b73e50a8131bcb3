"""Declaring a table's columns, and reading other formats. See docs/files.md."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.tables.batches import headings_of, kind_of_table, layout_of
    from rlapps.tables.cells import Line, parse_numbers, splittings
    from rlapps.tables.choosing import flags_for
    from rlapps.tables.columns import FLAGS, MISSING, Across, Unit, has_word, words
    from rlapps.tables.formats import typed_rows
    from rlapps.tables.layout import Layout, NoColumnError
    from rlapps.tables.members import tables_in
    from rlapps.tables.names import is_integer, name_key
    from rlapps.tables.reader import require_single
    from rlapps.tables.series import choice_of_series
    from rlapps.tables.source import DateOrder, choices_of
    from rlapps.tables.summary import kind_of
    from rlapps.tables.table import Table, Texts
    from rlapps.tables.text import fault_at, open_bytes, open_text
    from rlapps.tables.time_columns import TIMES_OF_DAY
    from rlapps.tables.times import Times, read_times
    from rlapps.tables.timestamps import Timestamps, timestamps
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
