import pytest

from rlapps.api.commands import data_files
from rlapps_dialogue.options import Options
from rlapps_dialogue.problem import problem

HOTELS = """\
name,area,stars,parking
Alder House,north,3,yes
Birch Lodge,north,4,no
Cedar Inn,south,3,no
Damson Court,south,4,yes
Elm Rooms,centre,3,
Fir Hall,north,3,no
"""


@pytest.fixture
def hotels(tmp_path):
    """Builds the problem for a small table, with rules that are not tuned."""

    def build(text=HOTELS, columns=None, **options):
        (tmp_path / "hotels.csv").write_text(text)
        with data_files(tmp_path / "hotels.csv", columns) as paths:
            return problem(Options(**{"tuning_turns": 0} | options), paths)

    build.text = HOTELS
    return build
