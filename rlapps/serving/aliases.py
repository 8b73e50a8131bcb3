"""Keeping served policies on their aliases. Whatever goes wrong, the last good one stays."""

import logging
import threading
from contextlib import suppress

from rlapps.errors import UserError
from rlapps.loading import Reference, fetch, registry, version_of
from rlapps.serving.policy_cache import PolicyPublisher

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


def _catch_up(publisher: PolicyPublisher, reference: Reference) -> None:
    from rlapps_registry import versions

    entry = publisher.entries[reference.name]
    with registry() as store:
        holder = versions.aliases_of(store, reference.name).get(reference.alias or "")
        if f"{reference.name}:{holder}" != entry.policy:
            policy = fetch(store, version_of(store, reference))
            publisher.put(reference.name, policy, reference.alias)
            log.info("%s@%s is now %s", reference.name, reference.alias, policy.name)
        elif entry.problem:
            entry.problem = None
            publisher.publish()
            log.info("%s@%s is up to date again", reference.name, reference.alias)


def follow_aliases(
    publisher: PolicyPublisher, references: list[Reference], stop: threading.Event
) -> None:
    while not stop.wait(POLL_SECONDS):
        for reference in references:
            try:
                _catch_up(publisher, reference)
            except Exception as error:
                entry = publisher.entries[reference.name]
                # Only our own messages are known to hold no password.
                problem = (
                    str(error) if isinstance(error, UserError | OSError) else type(error).__name__
                )
                if problem != entry.problem:
                    log.warning("Still serving %s. %s", entry.policy, problem)
                entry.problem, entry.failures = problem, entry.failures + 1
                with suppress(OSError):
                    publisher.publish()
