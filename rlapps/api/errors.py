"""Messages that name a mistake and its way out."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.errors import require_extra, shown, unknown
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
