import os

import click

from rlapps.cli.serve import access_options


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
@access_options
def command(port: int, allow_host: tuple[str, ...], allow_origin: tuple[str, ...]) -> None:
    """Start MLflow's UI on this machine's loopback address, to browse runs, curves and policies."""
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    from rlapps.loading import registry
    from rlapps.serving.access import Allowed
    from rlapps.serving.mlflow_ui import serve_ui
    from rlapps.serving.server import listen
    from rlapps_registry.errors import redacted

    allowed = Allowed.checked(allow_host, allow_origin)
    with registry() as store:
        locations = store.locations
    if isinstance(locations.tracking, str):
        click.echo(f"Your MLflow server has the UI: {redacted(locations.tracking)}")
        return
    with listen("127.0.0.1", port) as bound:
        address = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
        click.echo(f"MLflow's UI is starting on {address}\nCtrl-C stops it.", err=True)
        serve_ui(bound, locations, allowed)
