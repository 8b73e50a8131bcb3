import pytest

from rlapps.plugin.host import host
from rlapps.plugin.versions import API_VERSION
from tests.plugin.installing import declare, on_the_path, write


def offering(command, *lines):
    hook = f"@hookimpl\ndef rlapps_commands(): return [Command({command!r}, '', 'click:Command')]"
    return "\n".join(["from rlapps.api import Command, hookimpl", *lines, hook])


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = write(
        tmp_path_factory.mktemp("site"),
        silent=offering("silent"),
        current=offering("current", "RLAPPS_API = 2"),
        previous=offering("previous", "RLAPPS_API = 1", "from rlapps.api import team_problem"),
        newer=offering("newer", "RLAPPS_API = 4"),
        older=offering("older", "RLAPPS_API = 0"),
        unimportable=offering("x", "from rlapps.api import Novelty", "RLAPPS_API: int = 7  # Ours"),
        broken=offering("x", "from rlapps.api import Novelty", "RLAPPS_API = 1"),
        spelled=offering("spelled", "RLAPPS_API = '1.0'"),
        a_bad_hook=offering(
            "leaked", "RLAPPS_API = 2", "@hookimpl\ndef rlapps_tasks(unknown): return []"
        ),
    )
    (folder / "plug_parent").mkdir()
    (folder / "plug_parent/__init__.py").write_text("from rlapps.api import Novelty")
    (folder / "plug_parent/entry.py").write_text("RLAPPS_API = 3")
    declare(folder, "nested", "plug_parent.entry")
    declare(folder, "absent", "plug_nowhere.entry")
    declare(folder, "malformed", ".no module")
    with on_the_path(folder):
        yield {plugin.id: " ".join(plugin.faults) for plugin in host().plugins}


def test_only_plugins_for_a_known_version_are_loaded(plugins):
    ours = {id for id in host().commands if "plug-" in host().owner("command", id).distribution}
    assert ours == {"previous", "current"}
    assert "needs the line RLAPPS_API = 2" in plugins["silent"]
    assert plugins["previous"] == plugins["current"] == plugins["classic"] == ""


@pytest.mark.parametrize(
    ("name", "version", "way_out"),
    [
        ("newer", 4, "Upgrade rlapps, or install a release of plug-newer for API 2"),
        ("older", 0, "Upgrade plug-older"),
        ("unimportable", 7, "Upgrade rlapps"),
        ("nested", 3, "Upgrade rlapps"),
    ],
)
def test_a_refusal_names_both_versions_and_the_way_out(plugins, name, version, way_out):
    assert (
        f"written for plugin API {version}, and this rlapps has API 2. {way_out}" in plugins[name]
    )


def test_other_failures_keep_their_own_cause(plugins):
    assert "ImportError: cannot import name 'Novelty'" in plugins["broken"]
    assert "No module named 'plug_nowhere'" in plugins["absent"]
    assert "failed to load" in plugins["malformed"]
    assert "Write it as RLAPPS_API = 2" in plugins["spelled"]


def test_bundled_plugins_declare_the_version():
    for plugin in (p for p in host().plugins if p.distribution == "rlapps"):
        assert getattr(plugin.entry.load(), "RLAPPS_API", None) == API_VERSION, plugin.id
