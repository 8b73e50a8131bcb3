"""Prometheus metrics, added up over all workers. Import it once PROMETHEUS_MULTIPROC_DIR is set."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from rlapps.serving.policy_cache import PolicyCache

_BUCKETS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1)

_requests = Counter("rlapps_requests", "Requests to act", ["name", "status"], registry=None)
_decisions = Counter("rlapps_decisions", "Decisions made", ["name", "policy"], registry=None)
_seconds = Histogram(
    "rlapps_request_seconds", "Time to answer", ["name"], buckets=_BUCKETS, registry=None
)
unlogged = Counter(
    "rlapps_unlogged_decisions", "Decisions answered with no id", ["name"], registry=None
)
rewards = Counter("rlapps_rewards", "Rewards sent, by what came of them", ["status"], registry=None)


@cache
def _series(name: str, policy: str, status: int) -> tuple[Counter, Counter | None, Histogram]:
    decided = _decisions.labels(name, policy) if status == 200 else None
    return _requests.labels(name, status), decided, _seconds.labels(name)


def count(name: str, policy: str, status: int, decisions: int, seconds: float) -> None:
    """`name` must be a served one or empty: a label for each name that a client tries is a leak."""
    requests, decided, timing = _series(name, policy, status)
    requests.inc()
    timing.observe(seconds)
    if decided:
        decided.inc(decisions)


class _Served(Collector):
    def __init__(self, policy_cache: PolicyCache) -> None:
        self.policy_cache = policy_cache

    def collect(self) -> Iterator[Metric]:
        served = GaugeMetricFamily(
            "rlapps_policy_info", "What is served", labels=["name", "policy"]
        )
        stale = GaugeMetricFamily(
            "rlapps_policy_stale", "1 if its alias cannot be followed", labels=["name"]
        )
        failures = CounterMetricFamily(
            "rlapps_follow_failures", "Failed looks at an alias", labels=["name"]
        )
        for name, entry in self.policy_cache.entries.items():
            served.add_metric([name, entry.policy], 1)
            stale.add_metric([name], entry.problem is not None)
            failures.add_metric([name], entry.failures)
        yield from (served, stale, failures)


def exposition(policy_cache: PolicyCache) -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    registry.register(_Served(policy_cache))
    return generate_latest(registry)
