import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.errors import UserError
from rlapps_classic.pomdp_file import read_pomdp
from tests.harness import ROOT, learn, setup_of


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "input.txt").write_text(text)
        return tmp_path / "input.txt"

    return write


# The recycling robot of Sutton and Barto's example 3.3.
ROBOT = """state,action,next_state,probability,reward
high,search,high,0.8,3
high,search,low,0.2,3
high,wait,high,1,1
low,search,low,0.5,3
low,search,high,0.5,-3
low,wait,low,1,1
low,recharge,high,1,0
"""


@pytest.mark.parametrize(
    "text",
    [
        ROBOT,
        "Robot\n\n"
        + ROBOT.replace(",", ";").replace("0.", "0,").replace("next_state", "Next State"),
        ROBOT.replace("low,recharge,high", "LOW,Recharge, High")
        .replace("0.8", "80%")
        .replace("Recharge", "recharge"),
    ],
)
def test_a_table_with_names_gives_a_policy_that_speaks_them(file, text):
    run = learn("classic/mdp", data=file(text), options={"discount": 0.9})
    assert [run.policy.act(state).action for state in ("high", "low")] == ["search", "recharge"]
    # v = 3 + 0.9 (0.8 v + 0.2 * 0.9 v)
    assert run.score == pytest.approx(3 / (1 - 0.72 - 0.162), abs=1e-6)
    assert run.metrics["start_value"] == pytest.approx(run.score, abs=1e-6)
    assert run.policy.stored_mask.tolist() == [[True, True, False], [True, True, True]]


def test_numbered_states_keep_their_numbers(file):
    policy = learn(
        "classic/mdp", data=file("s,a,s',p,r\n20,7,10,1,0\n20,5,20,1,-1\n10.0,5,10,1,1\n")
    ).policy
    assert [policy.act(state).action for state in (10, 20)] == [5, 7]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("a,go,won,1,5,yes", {}),
        ("a,go,,1,5,yes", {}),
        ("a,go,won,1,5\nwon", {}),
        ("a,go,won,1,5\nwon,stay,won,1,0", {}),
        ("a,go,END,1,5", {}),
        ("a,go,won,1,5\nwon,go,a,1,9", {"terminal": "won"}),
    ],
)
def test_the_ways_to_write_an_ending(file, rows, options):
    table = file(f"state,action,next,p,reward,done\n{rows}\n")
    assert learn("classic/mdp", data=table, options={"discount": 1} | options).score == 5


def test_the_start_can_be_chosen(file):
    table = file("state,action,next,p,reward\na,go,end,1,2\nb,go,end,1,4\n")
    scores = [
        learn("classic/mdp", data=table, options=o).score
        for o in ({}, {"start": "b"}, {"start": "all"})
    ]
    assert scores == [2, 4, 3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.2,3", "0.1,3", "line 2: the probabilities of 'search' in state 'high' add up to 0.9"),
        ("recharge,high", "recharge,hihg", "line 8: Unknown state 'hihg'. Did you mean high"),
        ("0.5,-3", "-0.5,-3", "line 6: the probability is not from 0 to 1"),
        ("wait,low,1,1", "wait,low,1,", "line 7: the reward is empty"),
        ("high,wait", "high,", "line 4: the action is empty"),
        ("low,wait", "lwo,,,,\nlow,wait", "line 7: it has no action"),
        ("high,1,0", "high,1,1e200", "line 8: the reward is beyond"),
        ("probability", "weight", "line 1: there is no column for probability"),
    ],
)
def test_a_bad_table_gets_the_line_and_the_cause(file, old, new, cause):
    with pytest.raises(UserError, match=cause):
        setup_of("classic/mdp", file(ROBOT.replace(old, new)))


@pytest.mark.parametrize(
    "drawing",
    [
        "#####\n#S#G#\n#...#\n#####\n",
        "My first maze\n\n  #####  \n  #s#e#\n  #   #\n  #####",
        "S # G\n. . .\n",
        "S,#,G\n,,\n",
        "S\t#\tG\n\t\t\n",
        "S  \n   \n  G\n\n",
    ],
)
def test_a_drawn_maze_pays_100_after_its_shortest_path(file, drawing):
    assert learn("classic/maze", data=file(drawing)).score == pytest.approx(100 * 0.99**3)


def test_a_wall_costs_1_and_slipping_goes_sideways(file):
    # Aiming right: 0.8 to leave, and 0.2 to bump a wall and try again.
    score = learn("classic/maze", data=file("SG"), options={"slip": 0.2, "discount": 0.5}).score
    assert score == pytest.approx((0.8 * 100 - 0.2) / (1 - 0.5 * 0.2))


@pytest.mark.parametrize(
    ("drawing", "cause"),
    [
        ("S..\n...\n", "lines 1 to 2: the maze has no exit"),
        ("..G\n", "no start"),
        ("..oo.xxx\nS......G\n", "line 1: 'o' in column 3"),
        ("\n..#G\nS.##\n", "line 3: no exit can be reached"),
        ("S..\n.%G\n", "line 2: '%' in column 2"),
        ("S...\n.G\n", "line 2: it has 2 cells, and line 1 has 4"),
    ],
)
def test_a_bad_drawing_gets_the_line_and_the_cause(file, drawing, cause):
    with pytest.raises(UserError, match=cause):
        setup_of("classic/maze", file(drawing))


@given(st.integers(2, 12), st.integers(0, 999), st.floats(0, 0.35))
def test_every_random_maze_can_be_solved(size, layout, walls):
    assert (
        learn(
            "classic/maze", options={"size": size, "layout": layout, "walls": walls, "slip": 0}
        ).score
        > 0
    )


PREAMBLE = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: go stay\nobservations: 2\n"
PLAIN = "T: * identity\nO: * uniform\n"


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start:\n0.2 0.3 5e-1", [0.2, 0.3, 0.5]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start include: a 2", [0.5, 0, 0.5]),
        ("start exclude: a", [0, 0.5, 0.5]),
    ],
)
def test_every_form_of_start(file, line, start):
    assert read_pomdp(file(f"{PREAMBLE}{line}\n{PLAIN}")).start == pytest.approx(start)


def test_every_form_of_entry_with_later_ones_overriding(file):
    pomdp = read_pomdp(
        file(
            PREAMBLE.replace("reward", "cost")
            + """start: c
            T: go  0 1 0  0 0 1  1 0 0   # a matrix
            T: stay identity
            T: stay : a uniform
            T: stay : b reset
            T:go:c  0.5 0.5 0
            T: 1 : 2 : * 0   T: 1 : 2 : 0 1.0
            O: *  1 0  0 1  0.25 0.75
            O: stay : * uniform
            O: stay : c : 0 1   O: stay : c : 1 0
            R: * : * : * : * 1
            R: go : b : c  4 8
            R: go : c  2 0  0 6  9 9
            R: stay : * : b : 1 +3
            """
        )
    )
    assert pomdp.transitions[0].tolist() == [[0, 1, 0], [0, 0, 1], [0.5, 0.5, 0]]
    assert pomdp.transitions[1] == pytest.approx(np.array([[1 / 3] * 3, [0, 0, 1], [1, 0, 0]]))
    assert pomdp.emissions.tolist() == [
        [[1, 0], [0, 1], [0.25, 0.75]],
        [[0.5, 0.5], [0.5, 0.5], [1, 0]],
    ]
    assert (-pomdp.rewards).tolist() == [1, 0.25 * 4 + 0.75 * 8, 2, 6, 1, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (PLAIN + "T: go : d : a 1", "line 8: Unknown state 'd'"),
        (PLAIN + "O: go : a : 2 1", "line 8: Unknown observation '2'. They run from 0 to 1"),
        (
            PLAIN + "T: go\n1 0 0\n0 0.5 0.4\n0 0 1",
            "line 10: the probabilities of T: go : b add up to 0.9",
        ),
        (PLAIN + "T: go : a\n1 0\nR: * : * : * : * 1", "line 9: expected 3 number"),
        (PLAIN + "T: go : a\n1 0 0 0", "line 9: '0' is one number too many"),
        (PLAIN + "T: go : a\n1 O 0", "line 9: expected a number, but found 'O'"),
        (PLAIN + "T: go : a\n1.5 -0.5 0", "line 9: the probability 1.5"),
        (PLAIN + "R go : a : * : * 1", "line 8: expected a colon"),
        ("T: go identity\nO: * uniform", "never gave T: stay : a"),
        ("start: 0.5 0.2 0.2\n" + PLAIN, "line 6: start .* adds up to 0.9"),
    ],
)
def test_a_bad_pomdp_gets_the_line_and_the_cause(file, body, cause):
    with pytest.raises(UserError, match=cause):
        read_pomdp(file(PREAMBLE + body))


def test_a_rule_that_is_repeated_counts_where_it_last_stands(file):
    head = "discount: 0.9 states: 2 actions: 1 observations: 1 O: * uniform\n"
    rules = "T: * identity T: 0 : 0 0.5 0.5 T: * identity T: 0 : 1 uniform\n"
    rewards = "R: * : * : 1 : * 1 R: 0 : 1 : * : * 2 R: * : * : 1 : * 3 R: * : 0 : 0 : * 1e-005"
    pomdp = read_pomdp(file(head + rules + rewards))
    assert pomdp.transitions.tolist() == [[[1, 0], [0.5, 0.5]]]
    assert pomdp.rewards.tolist() == [0.00001, 2, 3]


def test_a_faulty_pomdp_is_refused_before_its_tables_are_made(file):
    head = "discount: 0.9 states: 9000 actions: 1 observations: 2\n" + "T: * identity\n" * 50
    tracemalloc.start()
    for rest, cause in [
        ("", "never gave O: 0 : 0"),
        ("R: 0 : 0 1 2", "expected 18000"),
        ("R: * : * : * : * 1e400", "beyond the limit"),
    ]:
        with pytest.raises(UserError, match=cause):
            read_pomdp(file(head + rest))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 9000**2 / 10


def test_a_huge_declaration_is_refused_before_it_is_allocated(file):
    with pytest.raises(UserError, match=r"line 1: .*limit"):
        read_pomdp(file("states: 999999999"))


@given(st.data())
def test_a_mangled_pomdp_is_read_or_refused_but_never_crashes(tmp_path_factory, data):
    words = (
        (PREAMBLE + "start: a\n" + PLAIN + "R: go : a : * : * 1 R: * : b 1 2 3 4 5 6")
        .replace(":", " : ")
        .split()
    )
    for _ in range(2):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(
            st.sampled_from([*words, "", "-1", "reset"])
        )
    path = tmp_path_factory.mktemp("pomdp") / "p"
    path.write_text(" ".join(words))
    try:
        assert read_pomdp(path).transitions.sum(axis=2) == pytest.approx(1)
    except UserError as error:
        assert "line 1" in str(error)


def test_the_example_files_train():
    data = ROOT / "examples/data"
    for task, name in (("mdp", "machine.csv"), ("maze", "maze.txt"), ("pomdp", "inspection.pomdp")):
        assert learn(f"classic/{task}", data=data / name).score > 0
