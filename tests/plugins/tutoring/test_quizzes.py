"""Marks with a column for each question."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.api import UserError
from rlapps_tutoring.answer_log import read_answers
from tests.plugins.tutoring import logs
from tests.plugins.tutoring.logs import listed

ENGLISH = """\
Surname,First name,ID number,Email address,State,Started on,Completed,Time taken,Grade/4.00,Q. 1 /1.00,Q. 2 /2.50,Q. 3 /0.50
Lee,Ann,,a@x.org,Finished,14 March 2025  1:05 PM,14 March 2025  1:15 PM,10 mins,Not yet graded,1.00,2.50,Requires grading
Lee,Ann,,a@x.org,Finished,13 March 2025  10:05 AM,13 March 2025  10:15 AM,10 mins,1.00,-0.25,1.25,-
Lee,Bob,,b@x.org,Finished,13 March 2025  10:06 AM,13 March 2025  10:16 AM,10 mins,1.50,1.00,0.00,0.50
Roy,Cy,,c@x.org,In progress,13 March 2025  10:07 AM,-,-,-,-,-,-
Overall average,,,,,,,,1.25,0.58,1.25,0.50
"""
GERMAN = """\
Nachname;Vorname;Status;Begonnen am;Beendet;Bewertung/4,00;F 1 /1,00;F 2 /2,50;F 3 /0,50
Lee;Ann;Beendet;14. April 2025 13:05;14. April 2025 13:15;Bisher nicht bewertet;1,00;2,50;Bewertung notwendig
Lee;Ann;Beendet;13. April 2025 10:05;13. April 2025 10:15;1,00;-0,25;1,25;-
Lee;Bob;Beendet;13. April 2025 10:06;13. April 2025 10:16;1,50;1,00;0,00;0,50
Roy;Cy;In Bearbeitung;13. April 2025 10:07;-;-;-;-;-
Gesamtdurchschnitt;;;;;1,25;0,58;1,25;0,50
"""


@pytest.mark.parametrize(
    ("text", "q"),
    [
        (ENGLISH, "Q."),
        (ENGLISH.replace("Ann,,", "Ann,7,").replace("Bob,,", "Ann,8,"), "Q."),
        (GERMAN, "F"),
        (GERMAN.replace("Gesamtdurchschnitt", "Keskiarvo"), "F"),
    ],
    ids=range(4),
)
def test_moodles_export_gives_each_marked_answer_in_order(read, text, q):
    log = read(text)
    answers = [(0, 1, 0), (0, 2, 0), (0, 1, 1), (0, 2, 1), (1, 1, 1), (1, 2, 0), (1, 3, 1)]
    assert listed(log) == [(who, [f"{q} {number}"], right) for who, number, right in answers]
    notes = " ".join(log.notes)
    assert "1 answer(s) with part marks" in notes and "each question counts as one" in notes


@given(
    st.lists(st.lists(st.sampled_from([0, 1, ""]), min_size=3, max_size=3), max_size=8),
    st.sampled_from(["Q{}", "item_{}", "Question {}"]),
)
def test_a_wide_table_holds_the_answers_of_the_long_one(tmp_path_factory, marks, heading):
    folder, names = tmp_path_factory.getbasetemp(), [heading.format(i) for i in (1, 2, 10)]
    rows = [(f"p{i}", *row) for i, row in enumerate([[1, 0, 1], *marks])]
    long = [(w, n, m) for w, *row in rows for n, m in zip(names, row, strict=True) if m != ""]
    wide = logs.write(folder / "wide.csv", ",".join(["student", *names]), rows)
    long = logs.write(folder / "long.csv", "student,skill,correct", long)
    assert listed(read_answers([wide])[0]) == listed(read_answers([long])[0])


def test_any_columns_can_be_named_as_questions(read):
    text = "Sukunimi,Etunimi,add,sub,add,all\nLee,Ann,0,1,1,2\nLee,Bob,t,f,t,2\n"
    with pytest.raises(UserError, match=r"--column correct=FIRST\.\.LAST"):
        read(text)
    log = read(text, correct="add..add", learner="Sukunimi,Etunimi")
    assert log.skills == ("add", "sub") and log.learners.tolist() == [0, 0, 0, 1, 1, 1]
    assert log.correct.tolist() == [0, 1, 1, 1, 0, 1]


def test_files_are_one_quiz_unless_the_same_learners_took_both(read):
    later = ENGLISH.replace("March", "May")
    assert read(ENGLISH, later).skills[2:4] == ("log0: Q. 3", "log1: Q. 1")
    assert read(ENGLISH, later, per="quiz").skills == ("log0", "log1")
    assert listed(read(ENGLISH, ENGLISH)) == listed(read(ENGLISH))
    both = read(ENGLISH, later.replace("x.org", "y.org"))
    assert (len(both.skills), both.learner_count, len(both.correct)) == (3, 4, 14)


def test_a_column_of_skills_goes_before_the_questions(read):
    log = read("student,topic,Q1,Q2,score\na,add,0,1,50\na,sub,1,1,100\n")
    assert listed(log) == [(0, ["add"], 0), (0, ["add"], 1), (0, ["sub"], 1), (0, ["sub"], 1)]


def test_one_try_at_each_question_shows_no_learning(read):
    log = read("Q1,Q2\n1,0\n0,0\n")
    assert log.learner_count == 2 and not log.shows_learning
    assert "not how it is learned" in log.notes[-1]
    assert read("Q1,Q2\n1,0\n0,0\n", per="quiz").shows_learning


def test_points_need_their_full_marks(read):
    with pytest.raises(UserError, match=r"line 2: correct is '5'.*'Q1 /5'.*column 'Q2'"):
        read("student,Q1,Q2\na,1,5\nb,4,3\n")
    assert read("student,Q1 /4,Q2 (5 points)\na,1,5\nb,4,3\n").correct.tolist() == [0, 1, 1, 0]
