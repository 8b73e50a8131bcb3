"""A need of an agent that more than one trait can meet."""

from typing import Self


class Either(str):
    """It goes by the name of the usual trait, but any of the `others` will do as well."""

    others: tuple[str, ...]

    def __new__(cls, usual: str, *others: str) -> Self:
        need = super().__new__(cls, usual)
        need.others = others
        return need
