"""MLflow's own tools, on what rlapps registers."""

import os

import httpx
import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.loading import registry
from tests.harness import BIN, background, free_port, wait_for_http

LEANING = [[0, 0, -0.1, 0], [0, 0, 0.1, 0]]


@pytest.fixture
def tracked(home, monkeypatch):
    result = rlapps.train("classic/cartpole", steps=30_000, name="pole")
    rlapps.promote("pole", "production", force=True)
    with registry() as store:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", store.locations.tracking_uri)
    return result


def test_pyfunc_takes_arrays_tables_and_requests(tracked):
    import mlflow.pyfunc

    model = mlflow.pyfunc.load_model("models:/pole@production")
    table = pd.DataFrame(LEANING, columns=rlapps.load_policy("pole").observations.names)
    for batch in (np.array(LEANING), LEANING, pd.DataFrame(LEANING), table.iloc[:, ::-1]):
        assert model.predict(batch).tolist() == [0, 1]
    assert model.predict({"observation": LEANING[1]})["action"] == 1
    with pytest.raises(rlapps.UserError, match="no feature 'angle'"):
        model.predict(table.rename(columns={"pole_angle": "angle"}))
    rlapps.train("classic/tiger", "qmdp")
    reply = mlflow.pyfunc.load_model("models:/classic-tiger/1").predict(
        {"observation": "start", "start": True}
    )
    assert reply == {"action": "listen", "probability": 1, "state": [0.5, 0.5, 0]}


def test_a_version_copied_in_mlflow_loads_and_outlives_its_original(
    cli, home, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rlapps.train("classic/cliff", "optimum", name="trial")
    with registry() as store:
        store.mlflow.copy_model_version("models:/trial/1", "live")
    cli("delete", "trial:1")
    assert rlapps.load_policy("live").act(36).action == 0
    cli("delete", "live:1")
    assert not list(home.rglob("policy.safetensors")) + list(tmp_path.glob("mlflow.db"))


@pytest.mark.services
def test_mlflow_models_serve(tracked):
    port, environment = free_port(), os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    arguments = [
        "models",
        "serve",
        "-m",
        "models:/pole@production",
        "--env-manager",
        "local",
        "-p",
        port,
    ]
    with background(*arguments, program="mlflow", env=environment) as process:
        wait_for_http(process, f"http://127.0.0.1:{port}/ping")
        reply = httpx.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": LEANING})
    assert reply.json() == {"predictions": [0, 1]}


@pytest.mark.services
def test_the_ui_shows_runs_curves_plots_and_models(tracked, page, tmp_path):
    port = free_port()
    with registry() as store:
        experiment = store.mlflow.get_run(tracked.run).info.experiment_id
    with background("ui", "--port", port) as process:
        base = f"http://127.0.0.1:{port}"
        wait_for_http(process, f"{base}/health")
        for foreign in ({"Origin": "http://localhost:1"}, {"Host": "10.0.0.1"}):
            assert httpx.post(f"{base}/graphql", json={}, headers=foreign).status_code == 403
        run = f"/experiments/{experiment}/runs/{tracked.run}"
        views = {
            f"/experiments/{experiment}/runs": "text=ppo, seed 0",
            run: "text=baseline/controller",
            f"{run}/model-metrics": ".js-plotly-plot",
            f"{run}/artifacts/learning_curve.png": "img[src^='blob:']:visible",
            "/models/pole": "text=production",
        }
        for index, (view, expected) in enumerate(views.items()):
            page.goto(f"{base}/#{view}?workflowType=machine_learning")
            page.wait_for_selector(expected)
            page.screenshot(path=tmp_path / f"view{index}.png")
        page.goto("about:blank")
    assert page.outside == []
