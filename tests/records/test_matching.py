"""The truth is known here: each row carries its number in the file that was learned from."""

from dataclasses import replace

import numpy as np
import pytest

from rlapps.records import Records, hashes, learned

DAY, START, ROWS, TRAINED = 86_400_000, 1.8e12, 6000, 4800

CONTEXTS = {
    "stores": lambda rng, n: rng.integers(0, 200, n),
    "three decimals": lambda rng, n: rng.random(n).round(3),
    "five decimals": lambda rng, n: rng.random(n).round(5),
    "continuous": lambda rng, n: rng.random(n),
    "categories": lambda rng, n: rng.integers(0, 5, n),
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "none": lambda rng, n: np.zeros(n),
}
TIMES = {
    "dates": lambda rng, n: START + np.arange(n) // 100 * DAY,
    "timetable": lambda rng, n: START + np.arange(n) * 600e3,
    "seconds": lambda rng, n: START + rng.integers(0, 1700, n).cumsum() * 1e3,
    "none": lambda rng, n: None,
}


def log(rng, context="stores", time="dates", n=ROWS):
    return Records(
        hashes(CONTEXTS[context](rng, n)),
        hashes(rng.integers(0, 2, n)),
        rng.integers(0, 2, n),
        TIMES[time](rng, n),
    )


def trained(records, rows=ROWS, first=TRAINED):
    return learned(records[:first], records[first:rows])


def revised(records, rng, share=0.3):
    late = rng.random(len(records)) < share
    return replace(records, outcomes=np.where(late, 1.0, records.outcomes))


EDITS = {
    "sorted": lambda rng, r: np.lexsort((r.contexts, np.arange(len(r)) // 100)),
    "sorted by reward": lambda rng, r: np.argsort(r.outcomes, kind="stable"),
    "reversed": lambda rng, r: np.arange(len(r))[::-1],
    "filtered": lambda rng, r: np.flatnonzero(r.contexts % 4 > 0),
    "halved": lambda rng, r: np.flatnonzero(rng.random(len(r)) < 0.5),
    "erased": lambda rng, r: np.delete(np.arange(len(r)), np.arange(100, len(r), 400)),
    "shuffled": lambda rng, r: rng.permutation(len(r)),
    "doubled": lambda rng, r: np.tile(np.arange(len(r)), 2),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("context", ["stores", "five decimals", "continuous"])
def test_no_training_row_survives_an_edit(context, edit):
    rng = np.random.default_rng(0)
    for time in TIMES:
        whole = log(rng, context, time)
        known, rows = trained(whole), EDITS[edit](rng, whole)
        changes = {"none": whole, "revised": revised(whole, rng, 0.1)}
        if time != "none":
            changes["no time"] = replace(whole, times=None)
            changes["time zone"] = replace(whole, times=whole.times + 5 * 3600e3)
        for change, records in changes.items():
            found = known.seen(records[rows]).rows
            if edit in ("shuffled", "sorted by reward") and change in (
                "no time",
                "time zone",
                "none",
            ):
                # Equal rows cannot be told apart, and it does not matter which of them stays.
                left, held = (np.sort(r.key("contexts", "actions", "outcomes")) for r in (whole[rows][~found], whole[TRAINED:]))  # fmt: skip
                assert np.array_equal(left, held), (time, change)
                continue
            assert found[rows < TRAINED].all(), (time, change)
            if time != "none" and change in ("none", "revised"):
                assert found[rows >= TRAINED].mean() < 0.01, (time, change)


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("context", CONTEXTS)
def test_just_the_held_out_and_the_new_rows_survive_in_a_file_that_grows(context, time):
    rng = np.random.default_rng(1)
    whole = log(rng, context, time, 9000)
    known, numbers = trained(whole), np.arange(9000)
    for rows in (numbers[:ROWS], numbers, numbers[2000:], numbers[TRAINED:]):
        for records in (whole, revised(whole, rng)):
            found = known.seen(records[rows])
            assert np.array_equal(found.rows, rows < TRAINED)
            assert np.array_equal(found.outcomes[found.rows], whole.outcomes[rows[found.rows]])
            assert np.array_equal(found.ages[found.rows], TRAINED - 1 - rows[found.rows])
    rows = EDITS["erased"](rng, whole)
    found = known.seen(whole[rows]).rows
    assert found[rows < TRAINED].all() and found[rows >= TRAINED].sum() <= 3


@pytest.mark.parametrize("context", ["binary", "none", "categories"])
def test_a_shuffled_file_with_a_handful_of_distinct_rows_keeps_its_held_out_counts(context):
    rng = np.random.default_rng(2)
    whole = log(rng, context, "none")
    shuffled = whole[rng.permutation(ROWS)]
    left = shuffled[~trained(whole).seen(shuffled).rows]
    columns = ("contexts", "actions", "outcomes")
    assert np.array_equal(np.sort(left.key(*columns)), np.sort(whole[TRAINED:].key(*columns)))


@pytest.mark.parametrize(
    ("context", "share"), [("stores", 0.02), ("categories", 0.2), ("binary", 0.5)]
)
def test_a_filter_on_a_column_that_is_no_feature_is_seen_through(context, share):
    rng = np.random.default_rng(8)
    whole, rows = log(rng, context, "none"), np.flatnonzero(rng.random(ROWS) < share)
    assert trained(whole).seen(whole[rows]).rows[rows < TRAINED].all()


def test_rows_that_were_held_out_by_lot_are_told_exactly():
    rng = np.random.default_rng(9)
    whole, held = log(rng, "binary", "none", 9000), np.repeat(rng.random(900) < 0.2, 10)
    known = learned(whole[:ROWS], held[:ROWS])
    assert np.array_equal(known.seen(whole).rows, ~held & (np.arange(9000) < ROWS))
    assert np.array_equal(learned(whole, held, known).seen(whole).rows, ~held)


def same_people(records, rng):
    return replace(records, contexts=hashes(np.arange(len(records))))


DESIGNS = {
    "plain": lambda r, rng: r,
    "deterministic rewards": lambda r, rng: replace(r, outcomes=r.key("contexts", "actions") % 2),
    "deterministic actions": lambda r, rng: replace(r, actions=r.contexts % 2),
    "sorted": lambda r, rng: r[np.lexsort((r.outcomes, r.actions, r.contexts))],
    "sorted daily": lambda r, rng: r[np.lexsort((r.actions, r.contexts, np.arange(len(r)) // 100))],
    "drifting": lambda r, rng: replace(
        r, actions=hashes(rng.random(len(r)) < np.linspace(0, 1, len(r)))
    ),
    "taking turns": lambda r, rng: replace(r, actions=hashes(np.arange(len(r)) % 2)),
    "row numbers": lambda r, rng: replace(r, ids=hashes(np.arange(len(r)))),
    "same people": same_people,
    "panel": lambda r, rng: replace(r, units=hashes(np.arange(len(r)) % 100)),
    "balanced": lambda r, rng: replace(r, contexts=hashes(np.arange(len(r)) % 50)),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.slow
def test_a_fresh_log_keeps_every_row(design):
    rng, losses = np.random.default_rng(3), []
    for context in CONTEXTS:
        for time in ("dates", "seconds", "none"):
            for n in (300, 1500):
                old, new = (DESIGNS[design](log(rng, context, time, n), rng) for _ in range(2))
                if trained(old, n, n * 4 // 5).seen(new).rows.any():
                    losses.append((context, time, n))
    assert not losses


def test_ids_tell_rows_apart_whatever_else_has_changed():
    rng = np.random.default_rng(4)
    whole = replace(log(rng, "binary", "none", 9000), ids=hashes([f"d{i}" for i in range(9000)]))
    rows = rng.choice(9000, 40)
    for records in (revised(whole, rng), replace(whole, contexts=hashes(rng.random(9000)))):
        assert np.array_equal(trained(whole).seen(records[rows]).rows, rows < TRAINED)


def test_rows_that_were_numbered_anew_are_still_found():
    rng = np.random.default_rng(5)
    whole, rows = log(rng), rng.permutation(ROWS)
    numbers = hashes(np.arange(ROWS))
    found = trained(replace(whole, ids=numbers)).seen(replace(whole[rows], ids=numbers))
    assert np.array_equal(found.rows, rows < TRAINED)


@pytest.mark.parametrize("time", ["dates", "none"])
def test_a_set_with_an_origin_keeps_rows_that_have_gone_and_takes_the_latest_outcomes(time):
    rng = np.random.default_rng(6)
    whole = log(rng, "binary", time, 9000)
    later = revised(whole, rng)
    found = learned(later[2000:8000], later[8000:], trained(whole)).seen(whole)
    assert np.array_equal(found.rows, np.arange(9000) < 8000)
    assert np.array_equal(
        found.outcomes[:8000], [*whole.outcomes[:2000], *later.outcomes[2000:8000]]
    )
    assert np.array_equal(found.ages[:8000], np.arange(8000)[::-1])


def test_a_set_whose_origin_had_other_columns_knows_both():
    whole = log(np.random.default_rng(7), n=9000)
    untimed = replace(whole, times=None)
    known = learned(untimed[TRAINED:8000], untimed[8000:], trained(whole))
    assert np.array_equal(known.seen(whole).rows, np.arange(9000) < 8000)
    assert known.facts["learned"]["span"] is None


def test_hashes_survive_saving_a_file_again():
    assert np.array_equal(hashes([0.1, -0.0, 3, np.nan]), hashes(np.float32([0.1, 0, 3, -np.nan])))
    assert len(set(hashes([2**40, 2**40 + 1]))) == 2
    assert hashes(["a"], ["b"]) != hashes(["b"], ["a"])
    assert hashes(["é", "b"])[0] == hashes(np.array(["é"], object))[0]
