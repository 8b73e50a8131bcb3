import csv
import io

import numpy as np
import onnxruntime
import pyspiel
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import exploitability
from scipy.stats import chisquare

from rlapps.api import UserError, play, seeds
from rlapps.api.scoring import TEST, Sample
from rlapps.policy.csv_export import to_csv
from rlapps.policy.onnx_export import to_onnx
from rlapps_classic.matrix_game.payoff_file import read_game
from rlapps_classic.matrix_game.problem import mixed_policy, solved, strategies_of
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed

TASK = "classic/matrix-game"
EQUILIBRIUM = np.array([1 / 2, 1 / 3, 1 / 6])  # Each column of the uneven game then pays 0.
HANDS = ("rock", "paper", "scissors")


def written(tmp_path, text):
    (path := tmp_path / "game.csv").write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("seed", range(3))
def test_exploitability_is_half_of_openspiels_nash_conv(tmp_path, seed):
    rng = np.random.default_rng(seed)
    payoffs, mixes = rng.integers(-9, 10, (2, 3, 4)), [rng.dirichlet(np.ones(n)) for n in (3, 4)]
    rows = [f"r{i}," + ",".join(f"({a},{b})" for a, b in payoffs[:, i].T) for i in range(3)]
    problem = setup_of(TASK, written(tmp_path, "\n".join([",a,b,c,d", *rows]))).problem
    game = pyspiel.convert_to_turn_based(pyspiel.create_matrix_game(*payoffs.tolist()))
    theirs = spiel_policy.TabularPolicy(game)
    for player, mix in enumerate(mixes):
        theirs.policy_for_key(theirs.states_per_player[player][0])[: len(mix)] = mix
    policy = mixed_policy(problem, mixes)
    measured = problem.judge(policy, Sample(TEST, 0, 1))
    assert 2 * measured.score.mean == pytest.approx(exploitability.nash_conv(game, theirs))
    played = play(problem, policy, seeds(8000, seed)).measures
    for name, returns in played.items():
        assert returns.mean() == pytest.approx(measured.metrics[name], abs=0.25)


@pytest.mark.parametrize(
    ("agent", "steps"), [("regret-matching", 10**6), ("wolf-phc", 5 * 10**6), ("minimax-q", 3000)]
)
def test_each_agent_finds_the_uneven_equilibrium_and_resumes(tmp_path, agent, steps):
    runner = learn(TASK, agent, steps)
    assert runner.score < 0.01
    for mix in strategies_of(runner.policy):
        assert mix == pytest.approx(EQUILIBRIUM, abs=0.01)
    resumed, whole = stopped_and_resumed(tmp_path, TASK, agent, 6000, options={"noise": 1.0})
    assert resumed == whole


@pytest.mark.parametrize("agent", ["regret-matching", "wolf-phc", "minimax-q"])
def test_players_may_have_different_numbers_of_actions(tmp_path, agent):
    # Without the dominated c, the row plays a 2/5 of the time, and the column 2/5 too.
    data = written(tmp_path, ",a,b,c\na,2,-1,5\nb,-1,1,5\n")
    steps = 3000 if agent == "minimax-q" else 3 * 10**6
    row, column = strategies_of(learn(TASK, agent, steps, data=data).policy)
    assert [*row, *column] == pytest.approx([0.4, 0.6, 0.4, 0.6, 0], abs=0.02)


def test_prisoners_defect_and_minimax_q_refuses_them():
    options = {"game": "prisoners-dilemma"}
    policy = learn(TASK, steps=10_000, options=options).policy
    assert [mix[1] for mix in strategies_of(policy)] == pytest.approx([1, 1], abs=0.001)
    with pytest.raises(UserError, match="minimax-q needs a zero-sum game"):
        runner_for(TASK, "minimax-q", options=options)


@pytest.fixture(scope="module")
def mixed():
    return solved(setup_of(TASK).problem)


def test_a_mixed_strategy_samples_even_when_told_not_to(mixed):
    rng, prob_of = np.random.default_rng(0), dict(zip(HANDS, EQUILIBRIUM, strict=True))
    alone = mixed.member("row").act_batch([0] * 600, explore=False, rng=rng)
    asked = [mixed.act({"row": 0}, explore=False, rng=rng) for _ in range(300)]
    for decisions in (alone, [d._replace(action=d.action["row"]) for d in asked]):
        assert all(d.probability == pytest.approx(prob_of[d.action]) for d in decisions)
        counts = [sum(d.action == hand for d in decisions) for hand in HANDS]
        assert chisquare(counts, EQUILIBRIUM * len(decisions)).pvalue > 0.01


def test_an_exported_graph_samples_for_each_player_by_itself(mixed):
    session, zeros = onnxruntime.InferenceSession(to_onnx(mixed)), np.zeros(50_000, np.int64)
    feed = {"row/observation": zeros, "column/observation": zeros}
    with pytest.raises(ValueError, match="row/random"):
        session.run(None, feed)
    draws = np.random.default_rng(0).random((2, len(zeros)))
    feed |= {"row/random": draws[0], "column/random": draws[1]}
    rows, columns, told = session.run(["row/action", "column/action", "row/probability"], feed)
    shares = np.bincount(3 * rows + columns, minlength=9) / len(zeros)
    assert shares == pytest.approx(np.outer(EQUILIBRIUM, EQUILIBRIUM).ravel(), abs=0.015)
    assert np.allclose(told, EQUILIBRIUM[rows])


def test_an_exported_table_has_the_mix_and_no_best_action(mixed):
    header, row, *_ = csv.reader(io.StringIO(to_csv(mixed).decode("utf-8-sig")))
    assert header == ["member", "state", *(f"probability of {hand}" for hand in HANDS)]
    assert row == ["row", "0", "0.5", "0.333333", "0.166667"]


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\nx,0,-1.5,2\ny,1,0,-3\n",
        "\ufeffPayoffs, in euros\r\n\r\nus\\them;a;b;c;;\r\nx;0;-1,5;2;;\r\n;;;\r\ny;1;0;\u22123;;\r\n",
        "   a     b   c\nx  0  -1.5   2\ny  1     0  -3\n\nSource: our own guess\n",
        "| | a | b | c |\n|---|--:|--:|--:|\n| x | 0 | -3/2 | +2 |\n| y | 1 | 0 | (3) |\n",
        'Move,a,b,c\nx,"0,0","-1.5,1.5","2,-2"\ny,"1,-1","0,0","-3,3"\n',
        ",a,b,c\nx,(0, 0),(-1.5, 1.5),(2, -2)\ny,(1, -1),(0, 0),(-3, 3)\n",
        "\ta\tb\tc\nx\t0, 0\t-1.5, 1.5\t2, -2\ny\t1, -1\t0, 0\t-3, 3\n",
        ",a,b,c\nx,0;0,-1.5;1.5,2;-2\ny,1;-1,0;0,-3;3\n",
        ",a,b,c\nx,0/0,-1.5/1.5,2/-2\ny,1/-1,0/0,-3/3\n",
        "   a      b          c\nx  0, 0   -1.5, 1.5  2, -2\ny  1, -1  0, 0       -3, 3\n",
        ",,Player 2,,\n,,a,b,c\nPlayer 1,x,0,-1.5,2\n,y,1,0,-3\n",
        "Row action,Column action,Payoff\nx,a,0\nx,b,-1.5\nX,c,2\ny,a,1\ny,B,0\ny,c,-3\n",
    ],
)
def test_a_table_means_the_same_however_it_is_typed(tmp_path, text):
    game = read_game(written(tmp_path, text), "auto")
    assert game.actions == (("x", "y"), ("a", "b", "c"))
    assert game.payoffs.tolist() == [[[0, -1.5, 2], [1, 0, -3]], [[0, 1.5, -2], [-1, 0, 3]]]


@given(
    st.integers(2, 4).flatmap(
        lambda n: st.lists(
            st.lists(st.integers(-99, 99), min_size=n, max_size=n), min_size=2, max_size=4
        )
    ),
    st.sampled_from(",;\t "),
    st.sampled_from(["bare", "numbered", "named"]),
)
def test_any_matrix_is_read_back(tmp_path_factory, matrix, separator, form):
    rows = matrix
    assume(form != "bare" or len(matrix) != len(matrix[0]) + 1)  # Its first row may be a header.
    if form != "bare":
        name = "{}".format if form == "numbered" else "n{}".format
        top = ["bid", *map(name, range(len(matrix[0])))]
        rows = [top, *([name(i), *row] for i, row in enumerate(matrix))]
    text = "\n".join(separator.join(map(str, row)) for row in rows)
    path = written(tmp_path_factory.getbasetemp(), text)
    assert read_game(path, "auto").payoffs[0].tolist() == matrix


def test_cells_that_may_be_numbers_or_pairs_need_the_option(tmp_path):
    path = written(tmp_path, ";a;b\nx;3,3;0,5\ny;5,0;1,1\n")
    with pytest.raises(UserError, match=r"line 2: '3,3' may be one number or a pair"):
        read_game(path, "auto")
    assert read_game(path, "numbers").payoffs[0].tolist() == [[3.3, 0.5], [5, 1.1]]
    assert read_game(path, "pairs").payoffs.tolist() == [[[3, 0], [5, 1]], [[3, 5], [0, 1]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no payoffs"),
        (",a,b\nx,1,o\ny,0,1\nz,1,1\n", "line 2: 'o' is neither a number nor a pair"),
        (",a,b\nx,one,two\ny,0,1\nz,1,1\n", "line 2: 'one' is neither a number nor a pair"),
        (",a,b,c\nx,1,,2\ny,0,1,2\n", "line 2: a payoff is empty"),
        (",a,b,c\nx,1,2\ny,0,1,2\nz,0,1,2\n", "line 2: it has 3 cell"),
        (",a,b\nx,1,2\ny,0\nz,1,1\n", "line 3: it has 2 cell"),
        (",a,b\nx,(1,2),3\ny,(0,1),(1,1)\n", "line 2: '3' is not a pair"),
        (",a,A\nx,1,2\ny,0,1\n", "line 1: 'A' is there twice"),
        (",a,b\nx,1,2\ny,0,1\nTotal,1,3\n", "line 4: 'Total' is no action's name"),
        (",a,b\nx,1,2\n", "the row player 1 action"),
        ("x,1,2\ny,0,1\n", "no header fits"),
        (";a;b\nx;1.000;2\ny;0;1\n", "'1.000' is not clearly one number"),
        ("3,3  0,5\n5,0  1,1\n", "'3,3' may be one number or a pair"),
        ("3 0\n5 1\n\n3 5\n0 1\n", "line 4: a second matrix may start here"),
        ("0,1,2\n0,-1,1\n1,0,-1\n-1,1,0\n", "line 1: this row may be a header"),
        ("price,low,high\n10,1,2\n5,3,4\n", "the first column may be names or payoffs"),
        ("row,column,payoff,their payoff\nx,a,3,3\n", "whose is 'their payoff'"),
        ("row,column,payoff\nx,a,1\nx,b,1\ny,a,1\n", "no row for 'y' against 'b'"),
        ("row,column,payoff\nx,a,1\ny,b,1\nx,a,2\n", "line 4: an earlier row"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_game(written(tmp_path, text), "auto")
