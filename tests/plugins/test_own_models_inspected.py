"""The readers of MDPs, games, mazes, networks and drugs, on the shared reader and under inspect."""

import gzip
import re

import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.training.inspecting import _attempt, _readers
from tests.harness import ROOT, setup_of

DATA = ROOT / "examples/data"
TASKS = {
    "classic/mdp": ("machine.csv", r"An MDP of \d states"),
    "classic/pomdp": ("inspection.pomdp", r"A POMDP of \d states"),
    "classic/maze": ("maze.txt", r"1 start\(s\), 1 exit"),
    "classic/matrix-game": ("penalty-kicks.csv", "3 by 3 and zero-sum"),
    "networks/routing": ("networks/backbone.csv", "two-way links"),
    "networks/traffic": ("traffic/*.sumocfg", r"SUMO network with \d+ signal"),
    "therapy/titration": ("therapy/oral-drug.toml", "100 to 200 ng/mL at the trough"),
}


def takers(path):
    return [task for task in TASKS if not _attempt(_readers()[task], {}, [path], True).refusal]


@pytest.mark.parametrize("task", TASKS)
def test_an_example_is_described_and_offered_to_its_own_task_alone(task):
    name, said = TASKS[task]
    path = next(DATA.glob(name))
    assert re.search(said, " ".join(rlapps.inspect(path, task).notes))
    assert takers(path) == [task]


@pytest.mark.parametrize(
    "text",
    [
        "date,open,close\n2024-01-02,1,2\n2024-01-03,2,3\n2024-01-04,3,1\n",
        "ad,clicks,views\na,1,20\nb,3,50\n",
        ",x,y\n0,1.5,2\n1,2.5,3\n2,0.5,1\n",
        "start,end,kwh\n2024-01-02 00:00,2024-01-02 01:00,1\n2024-01-02 01:00,2024-01-02 02:00,2\n",
        "t,x\n" + "1,2\n" * 5000,
    ],
    ids=["prices", "totals", "frame", "meter", "long"],
)
def test_another_table_is_offered_to_none(text, tmp_path):
    (tmp_path / "other.csv").write_text(text)
    assert takers(tmp_path / "other.csv") == []


NAMES = ["NA", "none", "1.1", "1.10", "007", "7", "Total", "1.0"]
RING = pd.DataFrame(
    {"Werk": "Nord", "Von": NAMES, "Nach": [*NAMES[1:], NAMES[0]], "Wert": 2, "P": 1}
)
RING = pd.concat([RING, RING.assign(Werk="Süd", Nach="NA", Wert=5)])


@pytest.fixture(params=["frame", "ring.csv.gz", "ring.parquet"])
def ring(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(RING.to_csv(sep=";", index=False).encode("cp1252")))
    elif path.suffix:
        RING.to_parquet(path)
    return path if path.suffix else RING


def test_an_mdp_in_any_container_with_named_columns_and_chosen_rows(ring):
    columns = {"state": "Von", "action": "Werk", "next_state": "Nach", "reward": "Wert"}
    problem = setup_of("classic/mdp", ring, columns=columns, where={"Werk": "nord"}).problem
    assert problem.observations.values == tuple(NAMES)
    assert problem.model.successors.tolist() == [*range(1, 8), 0]
    assert problem.model.rewards.tolist() == [2] * 8


def test_a_network_in_any_container_with_named_columns_and_chosen_rows(ring):
    columns = {"source": "Von", "target": "Nach", "delay": "Wert"}
    problem = setup_of("networks/routing", ring, columns=columns, where={"Werk": "Nord"}).problem
    network = problem.offers["a packet network"].network
    assert sorted(network.names) == sorted(NAMES)
    assert network.delays.tolist() == [[2, 2]] * 8


def test_a_listed_game_with_foreign_headings_is_told_the_option(tmp_path):
    path = tmp_path / "spiel.csv"
    path.write_text("Ich,Du,Gewinn\nNA,1.1,1\nNA,1.10,0\nnone,1.1,0\nnone,1.10,3\n")
    with pytest.raises(UserError, match=r"line 1: .*--column row=NAME --column column=NAME"):
        setup_of("classic/matrix-game", path)
    columns = {"row": "Ich", "column": "Du", "row_payoff": "Gewinn"}
    game = (
        setup_of("classic/matrix-game", path, columns=columns).problem.offers["a payoff table"].game
    )
    assert game.actions == (("NA", "none"), ("1.1", "1.10"))
    assert game.payoffs[0].tolist() == [[1, 0], [0, 3]]


@pytest.mark.parametrize("ending", ["sold out", "sold out,,,,", "Total,,,,", "Average"])
def test_a_last_row_with_only_a_state_is_an_ending_and_no_footer(ending, tmp_path):
    name, path = ending.rstrip(","), tmp_path / "shop.csv"
    rows = "".join(f"s{i},sell,s{i + 1},1,4\n" for i in range(5))
    path.write_text(
        f"state,action,next,p,reward\n{rows}s5,sell,{name},1,4\n{ending}\nSource: a textbook\n"
    )
    assert setup_of("classic/mdp", path).problem.model.ends.sum() == 2
