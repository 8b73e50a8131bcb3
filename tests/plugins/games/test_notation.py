"""Positions and moves as people write them."""

import gnubg_nn
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.api import UserError
from rlapps.api.games import MOVE, OVER
from rlapps_games.backgammon import Backgammon, halves
from rlapps_games.checkers import Checkers
from rlapps_games.chess import Chess
from rlapps_games.connect_four import ConnectFour
from rlapps_games.go import Go
from rlapps_games.openspiel import OpenSpielGame
from rlapps_games.othello import Othello
from rlapps_games.tic_tac_toe import TicTacToe

GAMES = {
    game.name.partition("(")[0]: game
    for game in (
        TicTacToe(),
        ConnectFour(),
        Othello(),
        Backgammon(),
        Checkers(),
        Go(5, 7.5),
        Chess(),
    )
} | {"pig": OpenSpielGame("pig(winscore=20)")}
EMPTY_ROWS = "......./" * 4


def names(game, state):
    return sorted(game.move_text(state, c) for c in game.legal(np.array([state])).codes.tolist())


@pytest.mark.parametrize("name", GAMES)
def test_what_is_written_reads_back(name):
    game, rng = GAMES[name], np.random.default_rng(1)
    for _ in range(1 if name == "chess" else 4):
        state, played = game.start(1)[0], []
        while (phase := game.status(np.array([state])).phases[0]) != OVER:
            if phase == MOVE and (text := game.position_text(state)) and name != "go":
                again = game.read(text)
                assert game.position_text(again) == text
                assert names(game, again) == names(game, state)
            assert game.draw(state, 0) and game.draw(state, 1)
            code = int(rng.choice(game.legal(np.array([state])).codes))
            played.append(game.move_text(state, code))
            assert game.read_move(state, played[-1]) == code
            state = game.after(state, code)
        assert game.draw(game.read(played), 0) == game.draw(state, 0)


def test_a_go_position_is_set_up_with_either_side_to_move():
    game = GAMES["go"]
    for rows in (
        "XXO../.XO../..O../...../.....",
        "O..../...../..O../...../....O",
        "/".join(["....."] * 5),
    ):
        for side in "XO":
            assert game.position_text(game.read(f"{rows} {side}")) == f"{rows} {side}"


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("tic-tac-toe", [["b2", "a3"], "B2 A3", "b2,a3", "O../.X./...", "o-- -x- ---\nx"]),
        ("connect-four", ["443", [4, 4, 3], "4, 4, 3", {"position": "44", "moves": ["3"]}, EMPTY_ROWS + "...O.../..XX..."]),
        ("othello", ["f5d6", "F5 D6", ["f5", " D6"], "-" * 27 + "OX------OXX-----O" + "-" * 20 + " X"]),
        ("backgammon", [["31", "8/5 6/5", "62"], ["1-3", "6/5, 8/5", 26], {"position": "4HPwATDgc/ABMA 31", "moves": ["8/5 6/5", "6 2"]}]),
        ("backgammon", [["65", "24/13"], ["65", "24/18 18/13"], ["65", "24/18/13"]]),
        ("checkers", [["11-15", "22-18", "15x22"], "1. 11-15 22-18 2. 15x22", ["11 15", "22-18", "15-22"]]),
        ("go", [["C3", "pass"], "c3 PASS"]),
        ("chess", [["e4", "d5", "exd5"], ["e2e4", "d7d5", "e4d5"], "1. e4 d5 2. ed5!", "1. e2-e4 {best} d5 2. exd5 1/2-1/2", "rnbqkbnr/ppp1pppp/8/3P4/8/8/PPPP1PPP/RNBQKBNR b KQkq - 0 2"]),
    ],
)  # fmt: skip
def test_spellings_of_one_position_agree(name, spellings):
    game = GAMES[name]
    assert len({game.draw(game.read(each), 0) for each in spellings}) == 1


@pytest.mark.parametrize(
    ("name", "observation", "named"),
    [
        ("tic-tac-toe", ["b2", "b2"], "Move 2: 'b2' is not legal"),
        ("tic-tac-toe", "XX./.../...", "2 of X and 0 of O"),
        ("tic-tac-toe", "X../.../... X", "turn of O"),
        ("tic-tac-toe", "X../..", "has 5 cells"),
        ("tic-tac-toe", "Q../.../...", "holds 'Q'"),
        ("tic-tac-toe", {"board": ""}, "no field 'board'"),
        ("tic-tac-toe", 7, "must be a position"),
        ("tic-tac-toe", [None], "Move 1: None must be text"),
        ("connect-four", "4444444", "Move 7: '4' is not legal"),
        ("connect-four", "12121212", "Move 8: '2' comes after the end"),
        ("connect-four", [1] * 43, "43 moves"),
        ("connect-four", EMPTY_ROWS + "X....../.O.....", "floats in column 1"),
        ("connect-four", EMPTY_ROWS + "X....../O......", "in turn"),
        ("connect-four", EMPTY_ROWS + "OOO..../XXXX..O", "already has four"),
        ("othello", "f5a1", "Move 2: 'a1' is not legal here. Legal: f4, d6, f6"),
        ("othello", "-" * 64 + "X", "d4 is empty"),
        ("othello", "X" + "-" * 26 + "OX------XO" + "-" * 27 + "X", "a1 is cut off"),
        ("othello", "-" * 27 + "OX------XO" + "-" * 27, "side to move"),
        ("backgammon", ["66"], "'66' is not legal"),
        ("backgammon", ["31", "8/5"], "'8/5' is not legal"),
        ("backgammon", ["65", "24/19 24/18"], "is not legal"),
        ("backgammon", "//////////////", "more than 15"),
        ("backgammon", "AAAAAAAAAAAAAA", "no checkers"),
        ("backgammon", "4HPwATDgc/ABMA 71", "not a position"),
        ("checkers", ["11-15", "22-18", "9-13"], "Legal: 15x22"),
        ("go", "XO.../O..../...../...../..... X", "A5 has no liberties"),
        ("chess", ["e4", "e4"], "Move 2: 'e4'"),
        ("chess", "8/8/8/8/8/8/8/8 w - - 0 1", "one king"),
        ("chess", "4k3/8/8/8/8/8/8/4RK2 w - - 0 1", "not to move is in check"),
        ("chess", "4k3/8/8/8/8/8/8/4K3 w K - 0 1", "castling right K"),
        ("chess", "4k3/8/8/8/8/8/8/4K3 w - e6 0 1", "just passed e6"),
        ("chess", "P3k3/8/8/8/8/8/8/4K3 w - - 0 1", "a pawn stands"),
        ("chess", "4k3/PPPPPPPP/P7/8/8/8/8/4K3 b - - 0 1", "more than 8 pawns"),
        ("chess", "4k4/8/8/8/8/8/8/4K3 w - - 0 1", "8 squares"),
        ("pig", "anything", "Send a list of moves"),
    ],
)
def test_a_fault_is_named(name, observation, named):
    with pytest.raises(UserError, match=named):
        GAMES[name].read(observation)


@given(st.sampled_from(list(GAMES)), st.text("XO.-/ 123456abe*x()k²", max_size=70), st.booleans())
def test_any_text_is_read_or_refused(name, text, as_move):
    game = GAMES[name]
    try:
        state = game.read([*game.example, text] if as_move else text)
    except UserError:
        return
    assert game.draw(state, 0)


def test_an_othello_transcript_may_leave_a_pass_out():
    game, opening = GAMES["othello"], "d3c3b3b2f5a3a1c1"
    assert names(game, game.read(opening)) == ["pass"]
    assert (game.read(opening + "e3") == game.read(opening + " pass e3")).all()


def test_backgammon_ids_are_those_of_gnu_backgammon():
    game, rng = GAMES["backgammon"], np.random.default_rng(0)
    states = game.start(20)
    for _ in range(40):
        states = game.at_random(game.settle(states, rng), rng)
    for state in states:
        board = [half[1:].tolist() for half in halves(state)[::-1]]
        assert game.position_text(state) == gnubg_nn.position_id(board)


def test_backgammon_moves_show_hits_and_repeats():
    game = GAMES["backgammon"]
    assert {"13/8(2)", "13/3 8/3(2)", "13/3(2)"} & set(
        names(game, game.read("4HPwATDgc/ABMA 55"))
    ) == {"13/3 8/3(2)", "13/3(2)"}
    exposed = game.read(["61", "24/18 24/23", "61"])
    assert {"13/7*/6", "8/7* 8/2*"} <= set(names(game, exposed))
    assert game.move_text(exposed, game.read_move(exposed, "13/7 7/6")) == "13/7*/6"
    assert game.move_text(exposed, game.read_move(exposed, "13/6")) == "13/7*/6"


def test_a_chain_of_jumps_is_one_move():
    game = GAMES["checkers"]
    state = game.read("9-13 22-18 12-16 24-20 8-12 27-24 10-15 25-22 4-8 22-17")
    assert "13x22" in names(game, state)
    assert names(game, game.read("")) == [
        "10-14",
        "10-15",
        "11-15",
        "11-16",
        "12-16",
        "9-13",
        "9-14",
    ]


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("kuhn_poker", "everything in view"),
        ("hexx", "Did you mean hex"),
        ("hex(sides=3)", "cannot load"),
        ("pig(players=3)", "not for two players"),
        ("efg_game(filename=game.efg)", "would read a file"),
    ],
)
def test_an_openspiel_game_that_does_not_fit_says_why(name, named):
    with pytest.raises(UserError, match=named):
        OpenSpielGame(name)
