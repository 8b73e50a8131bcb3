"""Reading a drug's TOML file, and naming its faults."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from rlapps.api import Settings, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import open_text
from rlapps_therapy.titration.drug import Drug
from rlapps_therapy.titration.unit_slips import slip_in


def heparin_text() -> str:
    return files("rlapps_therapy").joinpath("data/heparin.toml").read_text()


def read_drug(path: Path | None) -> Drug:
    """Heparin, if there is no file."""
    text = heparin_text()
    if path:
        with open_text(path, 2**20) as file:
            text = file.read()
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not TOML: {str(error)[:200]}.") from None
    except (ValueError, RecursionError):
        raise UserError(f"{path} has a number too long, or brackets too deep, to read.") from None
    try:
        drug = Drug.model_validate(tables)
    except ValidationError as error:
        raise _refusal(path, _cause(error)) from None
    if not drug.units_checked and (slip := slip_in(drug)):
        raise _refusal(path, slip)
    return drug


def _refusal(path: Path | None, cause: str) -> UserError:
    return UserError(f"{path}: {cause}. See `rlapps therapy example heparin`.")


def _cause(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the spelling is the better clue.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return {
        "missing": f"{key} is missing",
        "extra_forbidden": f"{shown(key)} is not a key of a drug's file",
        "value_error": f"in [{key}], {reason}" if key else reason,
    }.get(fault["type"], f"{key} cannot be {shown(fault['input'])}: {reason}")


def read(options: Settings, data: Sequence[Path]) -> list[str]:
    drug = read_drug(data[0])
    unit, target = drug.dose_unit + "/h" * drug.infused, drug.target
    return [
        f"The drug {shown(drug.name)} ({drug.route}) starts at {drug.nomogram.start:g} {unit}, and "
        f"may reach {drug.limits.max_dose:g}, in {drug.visits:,} visits {drug.every_h:g} h apart.",
        f"Its target is {target.low:g} to {target.high:g} {drug.level_unit}"
        f"{' at the trough' * (target.at == 'trough')}, and it is toxic above {target.toxic:g}.",
    ]
