import json
import os
from pathlib import Path

import numpy as np
import pytest

from rlapps.errors import UserError
from scripts import fuzz
from scripts.fuzz_targets import TARGETS, Sample, Target


@pytest.mark.parametrize("name", TARGETS)
def test_a_few_dozen_inputs_are_each_read_or_refused(name, tmp_path):
    kinds = set()
    for _, mutant in fuzz.inputs(name, TARGETS[name], 40, seed=0):
        (tmp_path / mutant.name).write_bytes(mutant.contents)
        kind, detail = fuzz.outcome_of(TARGETS[name], tmp_path / mutant.name)
        assert kind in (fuzz.READ, fuzz.REFUSED), detail
        kinds.add(kind)
    assert len(kinds) == 2


def planted(path):
    match path.read_text():
        case "refuse":
            raise UserError("No.")
        case "raise":
            raise IndexError
        case "abort":
            os.abort()
        case "spin":
            while True:
                pass
        case "grow":
            np.zeros(2**28)
        case "grow, then refuse":
            try:
                np.zeros(2**28)
            except MemoryError:
                raise UserError("Too large.") from None


FAULTS = {
    "sound": None,
    "refuse": None,
    "raise": "crash",
    "grow": "memory",
    "grow, then refuse": "memory",
    "spin": "hang",
    "abort": "crash",
}
_waiting = []


def sound():
    return [Sample("input.txt", b"sound")]


def next_fault(contents, rng):
    return _waiting.pop(0).encode()


def test_a_planted_crash_hang_or_blow_up_is_caught_and_saved(monkeypatch, tmp_path, capsys):
    _waiting[:] = FAULTS
    monkeypatch.setitem(TARGETS, "planted", Target(sound, next_fault, planted))
    status = fuzz.main(
        [
            *["--target", "planted", "--runs", "7", "--seconds", "0.2", "--json", "--out"],
            str(tmp_path),
        ]
    )
    (result,) = json.loads(capsys.readouterr().out)["targets"]
    assert (status, result["read"], result["refused"]) == (1, 1, 1)
    caught = {Path(each["input"]).read_text(): each["kind"] for each in result["failures"]}
    assert caught == {fault: kind for fault, kind in FAULTS.items() if kind}
