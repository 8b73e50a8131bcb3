"""What a check finds, and the way to run one so that a plugin's exception is a finding too."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeVar

from rlapps.errors import MissingExtraError, UserError

T = TypeVar("T")

_NOT_A_PLUGIN = {*sys.stdlib_module_names, "rlapps", "numpy", "gymnasium", "pydantic"}

# For an exception that a check did not foresee.
_MENDS = {
    "code": 'Name code as "module:attribute", and list what it imports in pyproject.toml.',
    "problem": "Make problem(options, data) return a Problem with the default options.",
    "recipes": "Name installed agents that fit the task, and settings that they have.",
    "episodes": "Make reset and step work for every action that the mask allows.",
    "baselines": "Make its policy(problem) return a Policy, from a Rule or `assemble`, or None.",
    "serving": (
        "Give `stage` only arrays and JSON, in which a tuple becomes a list. An operation must "
        "take one row as well as a batch: index with rows[..., i]."
    ),
    "checkpoint": "Make state() return named numeric arrays, and restore() take the same names.",
    "learning": "Correct what raises this. A learner has advance, policy, state and restore.",
}


class FaultError(Exception):
    """`check` is for a fault of another kind than the one that was looked for."""

    def __init__(self, message: str, mend: str, check: str = "") -> None:
        super().__init__(message)
        self.mend, self.check = mend, check


class SkipError(Exception):
    """The check cannot be made. The message says why, and what would let it."""


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    status: Literal["passed", "skipped", "fault"]
    message: str = ""
    mend: str = ""

    def __str__(self) -> str:
        mend = f"\n  To mend it: {self.mend}" if self.mend else ""
        return f"{self.subject}, {self.check}: {self.message}{mend}"


@dataclass
class Report:
    name: str
    findings: list[Finding] = field(default_factory=list)

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "fault"]

    @property
    def skipped(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "skipped"]

    def add(self, new: Finding) -> None:
        """A check may run several times on a subject. It has a bare pass only if each was one."""
        bare = Finding(new.subject, new.check, "passed")
        same = [f for f in self.findings if (f.subject, f.check) == (new.subject, new.check)]
        if new not in same and not (same and new == bare):
            self.findings = [*(finding for finding in self.findings if finding != bare), new]

    def as_json(self) -> dict[str, Any]:
        findings = [asdict(finding) for finding in self.findings]
        return {"name": self.name, "ok": not self.faults, "findings": findings}


@dataclass(frozen=True)
class Subject:
    """A plugin, task or agent under check."""

    id: str
    report: Report

    def passed(self, check: str, remark: str = "") -> None:
        self.report.add(Finding(self.id, check, "passed", remark))

    def skip(self, check: str, reason: str) -> None:
        self.report.add(Finding(self.id, check, "skipped", reason))

    def fault(self, check: str, message: str, mend: str) -> None:
        self.report.add(Finding(self.id, check, "fault", message, mend))

    def run(self, check: str, function: Callable[..., T], *given: Any, about: str = "") -> T | None:
        """The function's result if it passes, and otherwise None."""
        prefix = f"{about}: " if about else ""
        try:
            result = function(*given)
        except (SkipError, MissingExtraError) as reason:
            self.skip(check, f"{prefix}{reason}")
        except FaultError as error:
            self.fault(error.check or check, f"{prefix}{error}", error.mend)
        except Exception as error:
            mend = _MENDS.get(check, "Correct the code that raises this.")
            self.fault(check, prefix + _described(error), mend)
        else:
            self.passed(check)
            return result
        return None


def _described(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    steps = [*traceback.walk_tb(error.__traceback__)]
    own = [
        s for s in steps if s[0].f_globals.get("__name__", "").split(".")[0] not in _NOT_A_PLUGIN
    ]
    frame, line = (own or steps)[-1]
    return f"{type(error).__name__}: {error} ({frame.f_code.co_filename}, line {line})"
