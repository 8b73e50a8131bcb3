"""For each parser that is fuzzed: sound samples, how they change, and what a result must be."""

import csv
import gzip
import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from rlapps.plugin.descriptors import load
from scripts.fuzz_mutations import mutated_file, mutated_json, mutated_policy, mutated_text, zipped

ROOT = Path(__file__).parents[1]


class Sample(NamedTuple):
    name: str
    contents: bytes


class Target(NamedTuple):
    samples: Callable[[], list[Sample]]
    mutated: Callable[[bytes, Random], bytes]
    read: Callable[[Path], None]  # It raises AssertionError for a result that is not proper.


def _samples(*patterns: str, **texts: str) -> list[Sample]:
    """The project's files that match, and texts by a name whose last _ stands for a dot."""
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    named = [Sample(".".join(name.rsplit("_", 1)), text.encode()) for name, text in texts.items()]
    return [Sample(path.name, path.read_bytes()) for path in paths] + named


def _read_problem(task_id: str, path: Path) -> None:
    from rlapps.plugin.host import host

    task = host().tasks[task_id]
    problem = load(task.problem)(load(task.options)(), [path])
    if model := problem.model:
        assert np.allclose(model.expected(np.ones(len(model.rewards))), 1)
        assert np.isclose(model.start.sum(), 1)
        assert abs(model.rewards).max() < 1e100, "values would overflow"
        assert model.emissions is None or np.allclose(model.emissions.sum(axis=2), 1)


def _task(id: str, *patterns: str, **texts: str) -> Target:
    return Target(partial(_samples, *patterns, **texts), mutated_text, partial(_read_problem, id))


_POMDP = """discount: 0.9 values: cost
states: 3 actions: 2 observations: 2
start include: 0 1
T: * uniform
T: 0 identity
T: 1 : 2 reset
T: 1 : 0
0.5 0.25 0.25
O: * : * : * 0.5
O: 1
1 0 0 1 0.5 0.5
R: * : * : * : * 1
R: 0 : 1 : 2 3 4
R: 1 : 0 1 2 3 4 5 6
"""
_NUMBERED_MDP = "s;a;s';p;r;done\n0;1;1;0,5;1;0\n0;1;2;0,5;2,5;1\n1;0;0;1;-1;0\n2;;;;;\n"
_TABLE = """time,name,sold,price,note
2025-03-13 14:00,caf\u00e9,t,1.5,"two
lines"
2025-03-13 15:00,NA,f,2.5,"a ""b"" c"
2025-03-13 16:00,1.10,t,3,
"""
_LISTED_GAME = "row,column,row payoff,column payoff\na,x,1,2\na,y,0,0\nb,x,0,0\nb,y,2,1\n"

_GAMES: dict[str, tuple[Any, ...]] = {
    "tic_tac_toe:TicTacToe": (),
    "connect_four:ConnectFour": (),
    "othello:Othello": (),
    "backgammon:Backgammon": (),
    "checkers:Checkers": (),
    "go:Go": (5, 7.5),
    "chess:Chess": (),
    "openspiel:OpenSpielGame": ("pig(winscore=20)",),
}
_RECORDS = {
    "chess_pgn": '[SetUp "1"]\n[FEN "r3k2r/pP4pp/8/3pP3/8/8/P5PP/R3K2R w KQkq d6 0 20"]\n\n% note\n'
    "20. exd6 { [%clk 0:03:00] } 20... O-O $1 (20... h6 21. a3) 21. bxa8=Q!? ; wins\n1-0\n",
    "checkers_pdn": '[GameType "21"]\n[FEN "B:W21-32:B1-12"]\n'
    "1. 11-15 {a} 22-18 (23-19) 2. 15x22! 1-1",
    "othello_txt": "f5d6c3",
    "connect_four_txt": "4453",
}


@cache
def _game(module: str) -> Any:
    code = next(code for code in _GAMES if module == code.partition(":")[0])
    return load(f"rlapps_games.{code}")(*_GAMES[code])


def _game_samples() -> list[Sample]:
    """Of each game, a list of moves and the position that they lead to."""
    samples, rng = _samples(**_RECORDS), Random(0)
    for module in (code.partition(":")[0] for code in _GAMES):
        game, moves = _game(module), list[str]()
        state = game.start(1)[0]
        for _ in range(4 if module == "tic_tac_toe" else 7):
            code = rng.choice(game.legal(np.array([state])).codes.tolist())
            moves.append(game.move_text(state, code))
            state = game.after(state, code)
        samples.append(Sample(f"{module}.json", json.dumps({"moves": moves}).encode()))
        if text := game.position_text(state):
            samples.append(Sample(f"{module}.position", text.encode()))
    return samples


def _mutated_game(contents: bytes, rng: Random) -> bytes:
    if contents.startswith(b"{"):
        return rng.choice([mutated_json, mutated_text])(contents, rng)
    if rng.random() < 0.5:  # A position's cells are single characters.
        cells = bytearray(contents)
        for _ in range(rng.choice([1, 2, 6])):
            here, there = rng.randrange(len(cells)), rng.randrange(len(cells))
            cells[here], cells[there] = cells[there], rng.choice([cells[here], cells[there]])
        return bytes(cells)
    return mutated_text(contents, rng)


def _read_game(path: Path) -> None:
    game, observation = _game(path.stem), path.read_text(errors="surrogateescape")
    if path.suffix == ".json":
        with suppress(ValueError, RecursionError):  # Any other text is an observation too.
            observation = json.loads(observation)
    states = np.array([game.read(observation)])
    assert np.isfinite(game.encode(states)).all()
    assert game.draw(states[0], 0)
    for code in game.legal(states).codes.tolist()[:30]:
        assert game.move_text(states[0], code)
        game.status(np.array([game.after(states[0], code)]))


def _feeder_samples() -> list[Sample]:
    line = {"length_km": 1.0, "r_ohm_per_km": 0.2, "x_ohm_per_km": 0.1, "c_nf_per_km": 200.0}
    sizes = {
        "sn_mva": 25.0,
        "vn_hv_kv": 110.0,
        "vn_lv_kv": 20.0,
        "vk_percent": 12.0,
        "vkr_percent": 0.3,
    }
    taps = {
        "tap_side": "hv",
        "tap_neutral": 0,
        "tap_min": -9,
        "tap_max": 9,
        "tap_pos": 0,
        "tap_step_percent": 1.5,
        "tap_changer_type": "Ratio",
    }
    tables: dict[str, list[dict[str, Any]]] = {
        "bus": [{"vn_kv": kv, "in_service": True} for kv in (110.0, 20.0, 20.0, 20.0)],
        "ext_grid": [{"bus": 0, "vm_pu": 1.0}],
        "trafo": [{"hv_bus": 0, "lv_bus": 1, **sizes, **taps}],
        "line": [{"from_bus": bus, "to_bus": bus + 1, **line} for bus in (1, 2)],
        "load": [{"bus": 2, "p_mw": 1.0, "q_mvar": 0.2}],
        "sgen": [{"bus": 3, "p_mw": 2.0, "sn_mva": 2.5, "type": "PV"}],
        "switch": [{"bus": 2, "element": 1, "et": "l", "closed": True}],
    }
    net = {
        kind: {
            "_object": {
                "columns": [*rows[0]],
                "index": [*range(len(rows))],
                "data": [[*row.values()] for row in rows],
            }
        }
        for kind, rows in tables.items()
    }
    return [Sample("feeder.json", json.dumps({"_object": net}).encode())]


def _read_feeder(path: Path) -> None:
    load("rlapps_power.voltage.feeder:feeder_of")(
        load("rlapps_power.voltage.tables:read_network")(path)
    )


def _table_samples() -> list[Sample]:
    """One table in each kind of file."""
    import pandas as pd

    frame = pd.read_csv(io.StringIO(_TABLE))
    wide = _TABLE.replace(",", ";").replace(".5", ",5")
    samples = _samples(plain_csv=_TABLE, report_csv=f"Sales\n\n{wide}Total;;;7;\nSource: us\n")
    return [
        *samples,
        Sample("unicode.txt", _TABLE.replace(",", "\t").encode("utf-16")),
        Sample("packed.csv.gz", gzip.compress(_TABLE.encode(), mtime=0)),
        Sample("lines.jsonl", frame.to_json(orient="records", lines=True).encode()),
        Sample("array.json", frame.to_json(orient="records").encode()),
        Sample("columns.parquet", frame.to_parquet(compression=None)),
        Sample("packed.zip", zipped({"table.csv": _TABLE.encode()})),
        Sample("book.xlsx", _workbook([*csv.reader(io.StringIO(_TABLE))])),
    ]


def _workbook(rows: list[list[str]]) -> bytes:
    def cell(place: str, text: str) -> str:
        if re.fullmatch(r"[\d.]+", text):
            return f'<c r="{place}"><v>{text}</v></c>'
        return f'<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>'

    lines = ("".join(map(cell, (f"{c}{n}" for c in "ABCDE"), row)) for n, row in enumerate(rows, 1))
    cells = "".join(f'<row r="{n}">{line}</row>' for n, line in enumerate(lines, 1))
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    related = f'<Relationships><Relationship Id="a" Type="{kinds}/%s" Target="%s"/></Relationships>'
    members = {
        "_rels/.rels": related % ("officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": related % ("worksheet", "worksheets/sheet1.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{kinds}">'
        '<sheets><sheet name="S" r:id="a"/></sheets></workbook>',
        "xl/worksheets/sheet1.xml": f'<worksheet><dimension ref="A1:E{len(rows)}"/>'
        f"<sheetData>{cells}</sheetData>"
        '<mergeCells><mergeCell ref="B2:B3"/></mergeCells></worksheet>',
    }
    return zipped({name: text.encode() for name, text in members.items()})


def _read_table(path: Path) -> None:
    from rlapps.api import Column, read_table
    from rlapps.api.tables import timestamps

    kinds: dict[str, Any] = {"time": "time", "name": "text", "sold": "flag", "price": "number"}
    columns = [Column(role, kind) for role, kind in kinds.items()]
    table = read_table(path, [*columns, Column("note", "auto", required=False)])
    held = [table.texts["name"].codes, table.flags["sold"], table.numbers["price"]]
    assert {len(each) for each in held} == {len(table)}
    assert (np.diff(table.lines) > 0).all()
    timestamps(table)


def _read_policy(path: Path) -> None:
    """Load it, and ask for decisions as a server would."""
    from rlapps.policy.reading import read_policy
    from rlapps.serving.openapi import example_request
    from rlapps.spaces import plain
    from rlapps.spaces.features import Candidates
    from rlapps.spaces.notation import Notation

    with np.errstate(all="ignore"):  # Absurd weights may overflow. What counts is the decision.
        policy = read_policy(path)
        request, rng = example_request(policy), np.random.default_rng(0)
        if policy.slow:  # A search may take as long as its file allows.
            request["options"] = {name: its.low for name, its in policy.manifest.options.items()}
        for explore in (False, True):
            decision = policy.act(**request, explore=explore, rng=rng)
            json.dumps([plain(decision.action), decision.state, decision.info], allow_nan=False)
            assert decision.probability is None or 0 <= decision.probability <= 1 + 1e-9
            if not isinstance(policy.actions, Candidates | Notation):
                try:
                    policy.actions.encode(decision.action, "action")
                except ValueError as error:
                    raise AssertionError(str(error)) from None
            if decision.state is not None:
                request |= {"state": decision.state, "start": False}


TARGETS = {
    "pomdp": _task("classic/pomdp", "examples/data/*.pomdp", numbered_pomdp=_POMDP),
    "maze": _task(
        "classic/maze",
        "examples/data/maze.txt",
        sheet_csv="My maze\nS,,#\n#,?,G\n",
        spaced_txt="  S . #\n  # . G\n",
        blank_txt="#####\n#S  #\n## G#\n",
    ),
    "mdp": _task("classic/mdp", "examples/data/machine.csv", numbered_csv=_NUMBERED_MDP),
    "payoffs": _task(
        "classic/matrix-game",
        "examples/data/penalty-kicks.csv",
        listed_csv=_LISTED_GAME,
        pairs_txt="  a b\nx (3, 3) (0, 5)\ny (5, 0) (1, 1)\n",
        bare_csv="1,-1,0\n-1,1,2\n",
    ),
    "network": _task(
        "networks/routing",
        "examples/data/networks/*.csv",
        numbered_txt="source target\n0 1\n1 2\n2 3\n3 0\n",
    ),
    "feeder": Target(_feeder_samples, mutated_json, _read_feeder),
    "game": Target(_game_samples, _mutated_game, _read_game),
    "drug": _task(
        "therapy/titration", "plugins/*/data/heparin.toml", "examples/data/therapy/*.toml"
    ),
    "table": Target(_table_samples, mutated_file, _read_table),
    "policy": Target(
        partial(_samples, "tests/formats/*/*.safetensors"), mutated_policy, _read_policy
    ),
}
