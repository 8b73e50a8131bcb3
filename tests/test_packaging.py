import json
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.harness import ROOT

PACKAGES = {
    "rlapps",
    "rlapps_ads",
    "rlapps_classic",
    "rlapps_games",
    "rlapps_networks",
    "rlapps_power",
    "rlapps_tutoring",
    "rlapps_robotics",
    "rlapps_therapy",
    "rlapps_registry",
    "rlapps_migrations",
}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.services)])
def test_it_trains_when_installed_outside_the_checkout(source, tmp_path, monkeypatch):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        (wanted,) = tmp_path.glob("*.whl")
    elif not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout")
    venv.create(tmp_path / "env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    # It borrows our dependencies, but not the editable install, whose own .pth it never reads.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python"
    run(
        python,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        wanted,
    )

    assert {path.name for path in site.iterdir() if not path.suffix} == PACKAGES
    assert str(site) in run(python, "-c", "import rlapps_therapy; print(rlapps_therapy.__file__)")
    assert (site / "rlapps/serving/docs.html").exists()
    assert "rlapps-fleet" in run(tmp_path / "env/bin/rlapps", "plugin", "new", "fleet")
    arguments = ("therapy/sepsis", "--agent", "value-iteration", "--json")
    result = json.loads(run(tmp_path / "env/bin/rlapps", "train", *arguments))
    assert result["score"]["mean"] > result["baselines"]["clinicians"]["mean"]
