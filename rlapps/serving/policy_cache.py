"""The folder through which the server's first process hands policies to its workers.

Only that process talks to the registry. So workers stay small, agree on what they serve, and can
be restarted while the registry is away.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rlapps.errors import UserError
from rlapps.files import write_atomically
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy

_INDEX = "index.json"


@dataclass
class ServedPolicy:
    policy: str  # As replies name it.
    file: str
    alias: str | None = None
    problem: str | None = None  # Why it may be behind its alias.
    failures: int = 0


@dataclass
class PolicyPublisher:
    folder: Path
    entries: dict[str, ServedPolicy] = field(default_factory=dict)
    _files: int = 0

    def put(self, name: str, policy: Policy, alias: str | None) -> None:
        old, self._files = self.entries.get(name), self._files + 1
        file = f"{self._files}.safetensors"
        self.folder.mkdir(mode=0o700, exist_ok=True)  # A cleaner of old files may have taken it.
        policy.save(self.folder / file)
        self.entries[name] = ServedPolicy(
            policy.name, file, alias, failures=old.failures if old else 0
        )
        self.publish()
        if old:
            (self.folder / old.file).unlink(missing_ok=True)

    def publish(self) -> None:
        index = {name: asdict(entry) for name, entry in self.entries.items()}
        write_atomically(self.folder / _INDEX, json.dumps(index).encode())


class PolicyCache:
    """A worker's view. A refresh replaces `policies` whole, so a request never sees half of one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, ServedPolicy] = {}
        self.policies: dict[str, Policy] = {}
        # A file may be replaced while it is being read.
        if not any(self.refresh() for _ in range(5)):
            raise UserError(f"The policies in {folder} cannot be read. Restart the server.")

    def refresh(self) -> bool:
        try:
            index = json.loads((self.folder / _INDEX).read_bytes())
            entries = {name: ServedPolicy(**fields) for name, fields in index.items()}
            policies = {name: self._policy(name, entry) for name, entry in entries.items()}
        except (OSError, UserError):
            return False
        self.policies, self.entries = policies, entries
        return True

    def _policy(self, name: str, entry: ServedPolicy) -> Policy:
        if name in self.entries and self.entries[name].file == entry.file:
            return self.policies[name]
        policy = read_policy(self.folder / entry.file)
        policy.name = entry.policy
        return policy
