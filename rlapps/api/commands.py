"""Writing a command: its options, its files and its output."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.data import data_files
    from rlapps.errors import printable
    from rlapps.files import replacing
    from rlapps.output import interval, json_option, number, print_json
    from rlapps.tables.choosing import table_options
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
