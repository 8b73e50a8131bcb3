import os
import sys

import click


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
def command(port: int) -> None:
    """Start MLflow's UI on this machine's loopback address, to browse runs, curves and policies."""
    from rlapps.loading import registry
    from rlapps.serving.server import listen
    from rlapps_registry.errors import redacted

    with registry() as store:
        locations = store.locations
    if isinstance(locations.tracking, str):
        click.echo(f"Your MLflow server has the UI: {redacted(locations.tracking)}")
        return
    listen("127.0.0.1", port).close()
    address = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
    click.echo(f"MLflow's UI is starting on {address}\nCtrl-C stops it.", err=True)
    # The address goes by the environment, because any user can read a command line.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": locations.tracking_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
    }
    arguments = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--no-serve-artifacts",
    ]
    arguments += [
        "--default-artifact-root",
        locations.artifacts,
        "--uvicorn-opts",
        "--log-level warning",
    ]
    os.chdir(locations.home)
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *arguments], environment)
