"""Files whose checksum matches, but whose parts do not fit together."""

import tracemalloc

import numpy as np
import pytest

import rlapps
from rlapps.policy import sealed
from rlapps.policy.decisions import FaultyPolicyError
from rlapps.policy.manifest import FORMAT
from tests.harness import ROOT, serving


@pytest.fixture
def resealed(tmp_path):
    def write(sample, changes):
        """Each change has an array's name, or a path into the manifest."""
        (path,) = ROOT.glob(f"tests/formats/*/{sample}.safetensors")
        header, tensors, _ = sealed.read(path, "policy file", FORMAT)
        for place, value in changes.items():
            parent, (*steps, key) = (
                (tensors, [place]) if isinstance(place, str) else (header, place)
            )
            for step in steps:
                parent = parent[step]
            parent[key] = value(parent[key]) if callable(value) else value
        sealed.write(tmp_path / "p.safetensors", header, tensors)
        return tmp_path / "p.safetensors"

    return write


HUGE = 2 * 10**9


@pytest.mark.parametrize(
    ("sample", "changes", "cause"),
    [
        ("lstm", {"0.sizes": np.array([HUGE])}, "not within the limit"),
        ("lstm", {"1.recurrent": np.zeros((0, HUGE))}, "four gates"),
        ("rainbow", {("operations", 0, "config", "frames"): HUGE}, "not within the limit"),
        ("sac", {("observations",): {"kind": "box", "shape": [HUGE]}}, "not within the limit"),
        ("belief", {("operations", 1, "config", "action_count"): HUGE}, "at most 100,000"),
        ("belief", {"0.transitions": np.ones((3, 3, 2))}, "same states"),
        ("elevators", {("operations", 0, "config", "building", "cars"): HUGE}, "so many"),
        ("mastery-threshold", {"0.guess": lambda guess: guess[:1]}, "IndexError"),
        ("review", {("finishing",): []}, "turns its choices"),
        ("sac", {("actions", "low"): [9.0]}, "low at most high"),
        ("mastery", {("opening",): [0.0, 77.0, 0.0]}, "example is no observation"),
        ("sparse-plan", {"mask.actions": lambda actions: actions + 1}, "not in order"),
    ],
)
def test_it_is_refused_as_it_loads_and_in_little_memory(resealed, sample, changes, cause):
    rlapps.load_policy(resealed(sample, {}))
    path = resealed(sample, changes)
    tracemalloc.start()
    with pytest.raises(rlapps.UserError, match=cause) as refusal:
        rlapps.load_policy(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert str(path) in str(refusal.value)
    assert peak < 10**7


def test_no_action_that_is_not_a_number_is_given(resealed):
    changes = {
        "0.scale": lambda a: 0 * a,
        "0.mean": lambda a: 0 * a,
        ("operations", 0, "config", "clip"): float("nan"),
    }
    policy = rlapps.load_policy(resealed("sac", changes))
    for explore in (False, True):
        with pytest.raises(FaultyPolicyError, match="not finite"):
            policy.act([1, 0, 0], explore=explore)


@pytest.mark.slow
def test_a_fault_that_only_some_observations_meet_is_blamed_on_the_policy(resealed):
    path = resealed("plan", {"0.sizes": np.array([8]), "0.values": lambda values: values[:8]})
    with pytest.raises(FaultyPolicyError, match=r"p cannot decide this.*IndexError"):
        rlapps.load_policy(path).act(12)
    with serving(path) as client:
        reply = client.post("/v1/policies/p/act", json={"observation": 12})
        assert (reply.status_code, reply.json()["detail"][:22]) == (500, "The policy has a fault")
        assert "IndexError" in client.process.log()
