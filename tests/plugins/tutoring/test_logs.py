"""Logs as they come."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.api import UserError
from rlapps_tutoring.answer_log import read_answers
from rlapps_tutoring.deck import NEW, SEEN, deck_of
from rlapps_tutoring.memory import DEFAULT_WEIGHTS
from rlapps_tutoring.review_log import read_reviews
from tests.plugins.tutoring import logs
from tests.plugins.tutoring.logs import listed

# Two learners' answers in order, as (learner, skills, correct).
CLEAN = [(0, ["add"], 0), (0, ["add", "sub"], 1), (0, ["sub"], 1), (1, ["sub"], 0)]


EXPORTS = {
    "plain": "learner,skill,correct\na,add,0\nb,sub,0\na,add~~sub,1\na,sub,1\n",
    "typed": "Term 1\n\nStudent ID;Topic;Is Correct\na;add;FALSE\n\na;add~~sub;yes\na; sub ;1,0\nb;sub;Wrong\n",
    "assistments": """order_id,assignment_id,user_id,problem_id,original,correct,skill_id,skill_name,position
31,1,7,100,1,0,10,add,1
35,1,7,101,1,1,10,add,1
35,1,7,101,1,1,10,add,1
35,1,7,101,1,1,11,sub,1
40,1,7,102,1,1,11,sub,1
12,1,8,102,1,0,11,sub,1
33,1,7,103,1,1,,,1
32,1,7,104,0,0,10,add,1
""",
    "assistments, collapsed": """order_id,user_id,problem_id,correct,skill_id,skill_name
40,7,102,1,11,sub
31,7,100,0,10,add
35,7,101,1,10_11,add
12,8,102,0,11,sub
""",
    "assistments 2012": """problem_log_id,skill,problem_id,user_id,original,correct,problemlogid
35,add,101,7,1,1.0,35
35,sub,101,7,1,1.0,35
31,add,100,7,1,0.0,31
40,sub,102,7,1,1.0,40
12,sub,102,8,1,0.0,12
""",
    "carnegie learning": "Anon Student Id|Outcome|KC (M)\na|INITIAL_HINT|add\na|OK|add~~sub\na|OK|sub\nb|JIT|sub\n",
    "a typed list": 'user,skills,correct\na,add,0\na,"add, sub",1\na,sub,1\nb,sub,0\n',
    "a topic above the skill": "user,topic,skill_id,correct\na,x,add,0\na,x,add~~sub,1\na,x,sub,1\nb,x,sub,0\n",
    "a row's id": """log_id,user,skill,correct,created
c-1,a,sub,1,2024-03-14 10:00:03
c-2,a,add,0,2024-03-14 10:00:01
c-3,a,add~~sub,1,2024-03-14 10:00:02
c-4,b,sub,0,2024-03-14 10:00:04
""",
    "cognitive tutor": """,Row,Anon Student Id,Problem Name,Step Name,First Transaction Time,Correct First Attempt,Corrects,KC(Default)
0,2,a,P1,S2,18:17.0,1,1,add~~sub
1,1,a,P1,S1,18:05.0,0,1,add
2,3,a,P2,S1,02:00.0,1,1,sub
2,3,a,P2,S1,02:00.0,1,1,sub
3,4,b,P2,S1,05:00.0,0,1,sub
""",
    "datashop steps": """Row|Anon Student Id|Problem Name|Step Name|First Transaction Time|First Attempt|KC (Single-KC)|KC (Mine)|KC (Unique-step)
1|a|P2|S1|2020-03-01 10:05:07|correct|Single-KC|sub|KC1
2|a|P1|S1|2020-03-01 10:00:01|hint|Single-KC|add|KC2
3|a|P1|S2|2020-03-01 10:00:31|correct|Single-KC|add~~sub|KC3
4|b|P2|S1|2020-03-01 09:00:02|incorrect|Single-KC|sub|KC1
""",
    "datashop transactions": """Row|Anon Student Id|Time|Problem Name|Step Name|Attempt At Step|Outcome|KC (Default)|KC Category (Default)|KC (Default)|KC (Other)
1|a|2020-03-01 10:00:01|P1|S1|1|INCORRECT|add|||x
2|a|2020-03-01 10:00:09|P1|S1|2|CORRECT|add|||x
3|a|2020-03-01 10:00:31|P1|S2|1|CORRECT|add||sub|x
4|a|2020-03-01 10:00:41|P1|||||||
5|a|2020-03-01 10:05:07|P2|S1|1|CORRECT|sub|||x
6|b|2020-03-01 09:00:02|P2|S1|1|HINT|sub|||x
""",
    "date and time": """Student,Skill,Correct,Date,Time
a,sub,1,14/03/2024,9:00:05
a,add~~sub,1,13/03/2024,14:10:07
b,sub,0,13/03/2024,8:00:01
a,add,0,13/03/2024,9:30:02
""",
    "order within a quiz": """user,skill,correct,order,date
a,sub,1,1,2024-03-15
a,add~~sub,1,1,2024-03-14
a,add,0,2,2024-03-13
b,sub,0,1,2024-03-13
""",
    "a spreadsheet's days": """user,skill,correct,time
a,sub,1,45365.42017
a,add,0,45363.41671
a,add,1,45364.62501
a,sub,1,45364.62501
b,sub,0,45365.37502
""",
    "time as a duration": "user,skill,correct,time\na,add,0,31.5\na,add~~sub,1,8\na,sub,1,12\nb,sub,0,9\n",
    "newest first": """user,concept,result,timestamp
b,sub,0,1700000099
a,sub,1,1700000031
a,add,1,1700000012
a,sub,1,1700000012
a,add,0,1700000001
""",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_gives_the_same_answers(read, name):
    assert listed(read(EXPORTS[name])) == CLEAN


def test_what_is_left_out_or_shared_is_reported(read):
    assert read(EXPORTS["assistments"]).notes == (
        "Left out 1 row(s) of log0.csv that are scaffolding for a missed problem, first on line 9.",
        "Left out 1 row(s) of log0.csv with no skill, first on line 8.",
        "Left out 1 row(s) of log0.csv that repeat an answer, first on line 4.",
        "1 answer(s) have several skills. Each is practice of them all, and is scored once.",
    )


@pytest.mark.parametrize("time", ["0", "2024-05-01", "2024-05-01 10:00:07"])
def test_equal_rows_are_kept_when_the_time_cannot_tell_answers_apart(read, time):
    log = read("learner,skill,correct,timestamp\n" + f"a,add,1,{time}\n" * 5)
    assert len(log.correct) == 5 and not log.notes


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("submitted_at", "2024-03-0{quiz} 10:00:07"),
        ("order", "{place}"),
        ("order,problem", "{place},{quiz}-{place}"),
        ("order,date", "{place},2024-03-01"),
    ],
)
def test_a_quizs_answers_stay_apart_and_in_order(read, headings, cells):
    rng, places = random.Random(0), [(quiz, place) for quiz in (1, 2, 3) for place in (1, 2, 3)]
    rows = [(who, rng.randrange(2), *place) for who in "abcdef" for place in places]
    text = "".join(f"{w},add,{ok},{cells.format(quiz=q, place=p)}\n" for w, ok, q, p in rows)
    log = read(f"user,skill,correct,{headings}\n{text}")
    assert log.correct.tolist() == [ok for _, ok, *_ in rows]


def test_a_name_with_a_mark_in_it_is_one_skill(read):
    assert read("user,skill_id,correct\na,3_1,1\na,3_2,0\n").skills == ("3_1", "3_2")
    assert read("user,skill,correct\na,add,1\na,add; long,0\n").skills == ("add", "add; long")


def test_files_in_seconds_and_in_milliseconds_share_a_clock(read):
    header = "user,skill,correct,timestamp\n"
    log = read(header + "a,add,0,1700000001000\n", header + "a,add,1,2024-01-01 10:00:01\n")
    assert log.correct.tolist() == [False, True]


def test_overlapping_exports_are_merged_by_time(read):
    header, *rows = EXPORTS["newest first"].splitlines()
    log = read("\n".join([header, *rows[:4]]), "\n".join([header, *rows[2:]]))
    assert listed(log) == CLEAN


def test_a_skill_is_one_skill_in_any_letter_case(read):
    log = read("learner,skill,correct\na,skill 10,1\na,Skill 9,1\na,skill 9,0\n")
    assert log.skills == ("Skill 9", "skill 10")
    assert len(read("learner,skill,correct\na,caf\u00e9,1\na,cafe\u0301,1\n").skills) == 1


def test_columns_and_the_order_of_dates_can_be_named(read):
    text = "who,what,ok,when\na,add,1,01/02/2024\na,add,0,02/01/2024\n"
    named = {"learner": "who", "skill": "What", "correct": "ok", "time": "when"}
    assert read(text, dates="day-first", **named).correct.tolist() == [False, True]
    assert read(text, dates="month-first", **named).correct.tolist() == [True, False]
    with pytest.raises(UserError, match=r"line 2: .*day or the month first.*--date-order"):
        read(text, **named)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "learner,skill,correct\na,add,1\n\na,add,0.5\n",
            "line 4: correct is '0.5', but must be 0 or 1",
        ),
        ("learner,skill,score\na,add,\n", "line 2: correct is empty"),
        ("learner,skill,correct\na,add,1\n,add,1\n", "line 3: the learner is empty"),
        (
            "learner,unit,correct\na,add,1\n",
            "line 1: there is no column for skill.*--column skill=",
        ),
        ("learner,skill,marks\na,add,1\n", "line 1: there is no column for correct.*'marks'"),
        (
            "user,KC (A),KC (B),correct\na,x,y,1\n",
            r"'KC \(A\)', 'KC \(B\)' could each be the skill",
        ),
        ("learner,skill,correct,timestamp\na,add,1,5\na,add,1,\n", "line 3: the time is empty"),
        ("learner,skill,correct\na,,1\n", "holds no answer to a skill"),
        ("", "is empty"),
        ("card,rating,time\n1,3,5\n", "holds reviews, where a log of answers is needed"),
    ],
)
def test_a_fault_gets_its_row_and_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 3), st.sets(st.sampled_from("abc"), min_size=1), st.integers(0, 1)
        ),
        min_size=1,
        max_size=25,
    ),
    st.integers(0, 99),
)
def test_shuffled_and_repeated_rows_change_nothing(tmp_path_factory, answers, seed):
    rows = [(n, who, s, ok) for n, (who, skills, ok) in enumerate(answers) for s in sorted(skills)]
    rng = random.Random(seed)
    rows += rng.choices(rows, k=3)
    rng.shuffle(rows)
    path = logs.write(tmp_path_factory.getbasetemp() / "rows.csv", "order_id,user,kc,correct", rows)
    numbers = sorted({who for who, *_ in answers})
    expected = [(numbers.index(who), sorted(skills), ok) for who, skills, ok in answers]
    assert listed(read_answers([path])[0]) == sorted(expected, key=lambda answer: answer[0])


ODD = ("1.0", "1.1", "1.10", "[US] Spring", "NA", "none", "null")


def test_names_that_look_like_something_else_stay_names(read):
    log = read("user,skill,correct\n" + "".join(f"{a},{b},t\n" for a in ODD for b in ODD))
    assert (log.skills, log.learner_count, log.correct.all()) == (ODD, 7, True)
    assert "'NA' is taken for a skill's name" in log.notes[0]


@pytest.mark.parametrize(
    ("headings", "rows", "skills"),
    [
        ("skill_id,skill_name", ["1,add", "NA,NA"], ("add",)),
        ("skill_id,skill_name", ["1,add", ",null"], ("add",)),
        ("skill_id,skill_name", ["1,add", "2,NA", "NA,NA"], ("2", "add")),
        ("skill_id,skill_name", ["1,add", "2,NA", ","], ("add", "NA")),
        ("skill_id", ["1", "NA"], ("1",)),
        ("order_id,original,skill_name", ["1,1,add", "2,1,NA"], ("add",)),
        ("order_id,original,skill_name", ["1,1,add", "2,1,NA", "3,1,"], ("add", "NA")),
    ],
)
def test_na_is_no_skill_only_where_the_file_shows_it(read, headings, rows, skills):
    log = read(f"user,correct,{headings}\n" + "".join(f"a,1,{row}\n" for row in rows))
    assert log.skills == skills
    assert any("not taken for a skill's name" in note for note in log.notes) == ("NA" not in skills)


def test_raw_assistments_is_read_whatever_its_answer_texts_hold(tmp_path):
    texts = ['"90\xb0"', '"x,\ny"', '"3 \x81\x9d ""in""\r\n\r\n4,1,2"', '5"', ""]
    rows = [f"{i},{i // 10},{i},1,{i % 2},7,Area,{texts[i % 5]},1" for i in range(200)]
    header = "order_id,user_id,problem_id,original,correct,skill_id,skill_name,answer_text,hint"
    text = "\r\n".join([header, *rows, rows[3], "900,1,1,1,1,,,,1"])
    (tmp_path / "a.csv").write_bytes(text.encode("latin-1"))
    log = read_answers([tmp_path / "a.csv"])[0]
    assert (log.skills, log.learner_count, log.correct.tolist()) == (("Area",), 20, [0, 1] * 100)


@pytest.mark.parametrize("row", ["a,add,7,1700000000", ",add,1,1700000000", "a,add,1,"])
def test_one_impossible_answer_is_left_out_and_many_are_refused(read, row):
    header = "user,skill,correct,timestamp\n"
    rows = "".join(f"a,add,1,{1_700_000_001 + i}\n" for i in range(40))
    log = read(f"{header}{row}\n{rows}")
    assert len(log.correct) == 40 and log.notes[0].endswith("first on line 2.")
    with pytest.raises(UserError, match=r"log0\.csv, line 2: .*--column.*3 such rows"):
        read(header + f"{row}\n" * 3 + rows)


def sittings(cards=60):
    """Each card is missed and passed on its first day, and passed 2 days and 1 hour later."""
    first = 1_700_000_000_000
    steps = [(0, 1, 20_000), (600_000, 3, 5000), (177_000_000, 3, 8000)]
    return [(c, rating, first + c + later, ms) for c in range(cards) for later, rating, ms in steps]


def test_ankis_export_and_its_own_table_give_the_same_reviews(tmp_path):
    rows = sittings()
    export = logs.write(
        tmp_path / "a.csv", logs.ANKI, [*rows[::-1], rows[0], (5, 0, rows[0][2], 0)]
    )
    table = logs.write(tmp_path / "b.csv", "cid,ease,id,time", rows)
    words = [(c, ["Again", "", "good"][r - 1], t, ms / 1000) for c, r, t, ms in rows]
    typed = logs.write(tmp_path / "c.csv", "Card,Rating,Time,Duration (s)", words, ";")
    for path in (export, table, typed):
        log = read_reviews([path])
        assert log.reviews.ratings.tolist() == [1, 3, 3] * 60
        assert log.reviews.days.tolist() == [-1, 0, 2] * 60
        assert log.seconds.tolist() == [20, 5, 8] * 60
    assert [note[:14] for note in read_reviews([export]).notes] == ["Left out 1 row"] * 2


def test_ankis_table_is_read_as_anki_fits_it(tmp_path):
    start, day = 1_600_000_000_000, 86_400_000
    # Day, rating, type and factor.
    crammed_then_reset = [(0, 3, 0, 0), (1, 1, 3, 0), (3, 2, 1, 2500), (4, 0, 4, 0), (9, 4, 0, 0)]
    rare = [(-1, *row) for row in crammed_then_reset] + [(-2, 0, 3, 1, 2500), (-2, 5, 3, 1, 2500)]
    rows = [(card, rating, start + days * day, 5000, *rest) for card, days, rating, *rest in rare]
    rows += [(*row, 0, 0) for row in sittings()]
    log = read_reviews([logs.write(tmp_path / "a.csv", "cid,ease,id,time,type,factor", rows)])
    early = log.times < start + 10 * day
    assert log.reviews.ratings[early].tolist() == [3, 2, 4]
    assert log.reviews.days[early].tolist() == [-1, 3, -1]
    rows = [(*row, 2 if row[0] < 7 else 1) for row in sittings()]
    log = read_reviews([logs.write(tmp_path / "b.csv", logs.ANKI + ",review_state", rows)])
    assert log.notes == (
        "Left out 21 row(s) of b.csv for cards whose first reviews the log lacks, first on line 2.",
    )


@pytest.mark.parametrize(("rating", "ms"), [(9, 5000), (3, -5000)])
def test_one_impossible_review_is_left_out_and_many_are_refused(tmp_path, rating, ms):
    odd = [("NA", rating, 1_700_000_000_000, ms)]
    log = read_reviews([logs.write(tmp_path / "a.csv", logs.ANKI, odd + sittings())])
    assert len(log.times) == 180 and log.notes[0].endswith("first on line 2.")
    with pytest.raises(UserError, match=r"line 2: .*--column.*9 such rows"):
        read_reviews([logs.write(tmp_path / "a.csv", logs.ANKI, 9 * odd + sittings())])


def test_a_deck_takes_its_ratings_and_times_from_the_log(tmp_path):
    log = read_reviews([logs.write(tmp_path / "a.csv", logs.ANKI, sittings(999))])
    deck = deck_of(log, DEFAULT_WEIGHTS)
    np.testing.assert_allclose(deck.shares, [[1, 0, 0, 0], [0, 0, 1, 0]], atol=1e-3)
    np.testing.assert_allclose(deck.seconds[[NEW, SEEN], [0, 2]], [25, 8], atol=0.01)
    assert (deck.misses[NEW, 0], deck.passes[NEW, 0], deck.passes[SEEN, 2]) == (0, 1, 0)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (logs.ANKI, [(1, 5, 1700000000, 1)], "line 2: rating is '5', but must be 1"),
        (logs.ANKI, [(1, 3, "soon", 1)], "line 2: time 'soon' is not a date"),
        ("card,rating,time", [(1, 0, 1700000000)], "line 2: rating is '0', but must be 1"),
        ("card,rating", [(1, 3)], "no column for time"),
        (logs.ANKI, sittings(10), "10 review.*at least 50"),
    ],
)
def test_a_fault_in_reviews_gets_its_cause(tmp_path, header, rows, message):
    with pytest.raises(UserError, match=message):
        read_reviews([logs.write(tmp_path / "a.csv", header, rows)])
