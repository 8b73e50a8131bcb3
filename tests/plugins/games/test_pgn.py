"""Games as chess and draughts programs export them."""

import pytest

from rlapps.api import UserError
from rlapps_games.checkers import Checkers
from rlapps_games.chess import Chess

CHESS, CHECKERS = Chess(), Checkers()
# The Ruy Lopez after 5. O-O.
SPANISH = "r1bqkb1r/1ppp1ppp/p1n2n2/4p3/B3P3/5N2/PPPP1PPP/RNBQ1RK1 b kq - 3 5"
LICHESS = """[Event "Rated blitz game"]
[Site "https://lichess.org/abcd1234"]
[White "A \\"B\\" [C]"]
[Result "1/2-1/2"]
[Variant "Standard"]

1. e4 { [%eval 0.2] [%clk 0:03:00] } 1... e5 { [%clk 0:03:00] } 2. Nf3?! { (0.3 → 0.1) Bad; } (2. Bc4 Nf6
(2... Bc5 3. Qh5 { 1-0 }) 3. d3) 2... Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O { Draw agreed. } 1/2-1/2

"""
CHESSBASE = (
    '\ufeff[Event "?"]\r\n[SetUp "0"]\r\n% 1. d4 {\r\n\r\n{[%evp 0,9,19,\r\n38]} 1.e4 $1 e5$2 2.Ngf3 '
    "({Or} 2.f4 -- 3.fxe5 $18) 2...Nc6!? ; 3. d4 ( {\r\n3.Bb5 +/= a6 4.Ba4 N Nf6 5.0-0 +- *\r\n"
)


@pytest.mark.parametrize(
    "observation",
    [
        LICHESS,
        CHESSBASE,
        LICHESS.replace("\n", " "),
        "1. e2-e4 e7-e5 2. ♘f3 ♞c6 3. Bf1-b5 a6 4. ba4 4… nf6 5. o-o ½–½",  # noqa: RUF001
        '[SetUp "1"]\n[FEN "r1bqkbnr/1ppp1ppp/p1n5/4p3/B3P3/5N2/PPPP1PPP/RNBQK2R b KQkq - 1 4"]\n'
        '[Variant "From Position"]\n\n4... Nf6 5. e1g1 0-1',
        {"position": "1. e4 e5 2. Nf3 Nc6", "moves": "3. Bb5 {pins} a6 4. Ba4 Nf6 5. O-O"},
        f'[FEN "{SPANISH}"]\n\n*',
    ],
)
def test_an_exported_game_gives_the_end_of_its_main_line(observation):
    assert CHESS.position_text(CHESS.read(observation)) == SPANISH


@pytest.mark.parametrize(
    ("start", "move", "placement"),
    [
        ("4k3/8/8/8/8/2p5/1P6/4B1K1 w - -", "bxc3", "4k3/8/8/8/8/2P5/8/4B1K1"),
        ("4k3/8/8/8/8/2p5/1P6/4B1K1 w - -", "Bxc3", "4k3/8/8/8/8/2B5/1P6/6K1"),
        ("8/P7/8/8/8/8/7p/k3K3 w - -", "a8=R+", "R7/8/8/8/8/8/7p/k3K3"),
        ("4k3/8/8/3pP3/8/8/8/4K3 w - d6", "exd6 e.p.", "4k3/8/3P4/8/8/8/8/4K3"),
        ("r3k3/8/8/8/8/8/8/4K3 b q -", "0-0-0", "2kr4/8/8/8/8/8/8/4K3"),
    ],
)
def test_a_move_in_san(start, move, placement):
    assert CHESS.position_text(CHESS.read(f'[FEN "{start}"] {move}')).split()[0] == placement


def test_players_may_go_on_after_a_repetition_that_nobody_claimed():
    state = CHESS.read("Nf3 Nf6 Ng1 Ng8 " * 3 + "e4")
    assert CHESS.position_text(state).startswith("rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b")


@pytest.mark.parametrize(
    ("game", "text", "named"),
    [
        (CHESS, LICHESS * 2, "several games: a second begins in line 10"),
        (CHESS, '[Event "a"]\n1. e4\n[Event "b"]\n1. d4', "several games"),
        (CHESS, "1. e4 1-0 1. d4 0-1", "several games"),
        (CHESS, '[Variant "Chess960"] 1. e4', "'Chess960', not standard"),
        (CHESS, '[SetUp "1"] 1. e4', "no FEN tag"),
        (CHESS, "1. e4\n{ never", "line 2 .* never closes"),
        (CHESS, "1. e4 (1. d4 (1. c4)", "variation .* never closes"),
        (CHESS, "1. e4 ) e5", "closes no variation"),
        (CHESS, "[Event Open] 1. e4", "tag pair"),
        (CHESS, "1. e4 -- 2. d4", "Move 2: '--' is not legal"),
        (CHESS, "1. Nf3 e5 2. d4 e4 3. Nd2", "Move 5: 'Nd2' is not legal"),
        (CHESS, "1. e4 d5 2. d5", "Move 3: 'd5' is not legal"),
        (CHESS, "1. f3 e5 2. g4 Qh4# 3. a3", "after the end"),
        (CHECKERS, '[GameType "20"] 1. 32-28', "English draughts is 21"),
        (CHECKERS, '[FEN "W:W18,K10:B12,K22"] 1. 18-15', "cannot set up"),
    ],
)
def test_a_fault_in_a_game_is_named(game, text, named):
    with pytest.raises(UserError, match=named):
        game.read(text)


def test_a_game_of_draughts_in_pdn():
    text = (
        '[Event "Match: 1"]\r\n[GameType "21,B,8,8,N1,0"]\r\n[FEN "B:W21-32:B1-12"]\r\n'
        "1. 11-15! {Single corner} 22 - 18 (1... 23-19 2. 8-11) 2. 15x22* $1 25x18(?) 1-1"
    )
    plain = CHECKERS.read(["11-15", "22-18", "15x22", "25x18"])
    assert CHECKERS.read(text).history() == plain.history()
