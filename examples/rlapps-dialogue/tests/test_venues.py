import pytest

import rlapps
from rlapps.api import UserError


def test_a_table_as_people_save_it_means_the_same(hotels):
    rows = hotels.text.replace(",", " ; ").splitlines()[1:]
    rows = [f"{row};555 01{i}" for i, row in enumerate(rows)]
    rows[5] = rows[5].replace("north", "NORTH.").replace("3", "3.0")
    rows[4] = rows[4].replace("; ;", "; n/a;")
    messy = hotels(
        "\n".join(["Hotel list", "", "Hotel;AREA;Stars;Parking;Phone", *rows, ";;", rows[0]])
    )
    clean = hotels()
    assert (messy.observations, messy.actions) == (clean.observations, clean.actions)
    assert (messy.env(1).world.parameters.table == clean.env(1).world.parameters.table).all()
    assert clean.observations.known["area.value"] == ("dontcare", "centre", "north", "south")
    assert "seldom recur: phone" in messy.notes[0]


@pytest.mark.parametrize(
    "title", ["Our hotel list", "Hotel, Leeds", "Hotel | Leeds | 2024", "Hotel list,,,"]
)
def test_a_title_that_sounds_like_a_header_is_not_one(hotels, title):
    assert hotels(f"{title}\n{hotels.text}").actions == hotels().actions


def test_a_cell_may_hold_line_breaks_and_other_separators(hotels):
    header, *rows = hotels.text.splitlines()
    rows = [f'{row},"{i} High St; hotel\nOld Town\nLeeds"' for i, row in enumerate(rows)]
    assert hotels("\n".join([f"{header},address", *rows])).actions == hotels().actions


def test_options_name_the_columns(hotels):
    built = hotels(hotels.text.replace("name", "Haus"), {"name": "haus"}, slots="Stars, area")
    assert built.actions == hotels(columns={"slot": "Stars,area"}).actions
    assert built.actions.parts[1].values == ("", "stars", "area")


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("name", "haus", {}, "--column name=NAME"),
        ("Fir Hall", "Cedar Inn", {}, "line 7: another venue is named 'Cedar Inn'"),
        ("Fir Hall", "", {}, "line 7: the venue has no name"),
        ("north,4,no", "?,n/a,", {}, "line 3: it has a name, but no value"),
        ("stars", "Area", {}, "two columns named 'area'"),
        ("", "", {"slots": "aera"}, "Did you mean area"),
        ("Fir Hall", "x,north,3,no\n" * 5000 + "y", {}, "the limit of 5,000"),
    ],
    ids=range(7),
)
def test_a_fault_is_named(hotels, old, new, options, message):
    with pytest.raises(UserError, match=message):
        hotels(hotels.text.replace(old, new), **options)


def test_a_table_with_nothing_to_ask_about_is_refused(hotels):
    with pytest.raises(UserError, match="0 columns"):
        hotels("name,city\nAlder House,Leeds\nBirch Lodge,Leeds\n")


def test_names_that_look_like_something_else_stay_names(hotels):
    names = ("NA", "none", "null", "1.10", "1.1", "[US] Spring")
    header, *rows = hotels.text.splitlines()
    rows = [f"{name},{row.partition(',')[2]}" for name, row in zip(names, rows, strict=True)]
    assert hotels("\n".join([header, *rows])).actions.parts[3].values == ("", *names)


def test_inspect_offers_the_task_only_for_venues(hotels, tmp_path):
    (path := tmp_path / "a.csv").write_text(hotels.text)
    found = rlapps.inspect(path)
    assert found.tasks == ["dialogue/booking"] and found.files[0]["rows"] == 6
    path.write_text(hotels.text.replace("area,stars,parking", "ward,age,smoker"))
    assert not rlapps.inspect(path).tasks and rlapps.inspect(path, "dialogue/booking").tasks
