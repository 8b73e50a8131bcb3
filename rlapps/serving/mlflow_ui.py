"""MLflow's UI on loopback.

`mlflow server` trusts a page from any port of localhost, and checks the origin on only some of its
routes. So its app runs here, behind the same check as our own server.
"""

import os
import socket

import uvicorn

from rlapps.serving.access import Allowed, with_access_checks
from rlapps_registry.locations import Locations


def serve_ui(bound: socket.socket, locations: Locations, allowed: Allowed) -> None:
    port = bound.getsockname()[1]
    os.environ.update(
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_SERVER_ALLOWED_HOSTS="*",  # Our check has refused the others by then.
        MLFLOW_SERVER_CORS_ALLOWED_ORIGINS=",".join(
            [*allowed.origins, *(f"*://{host}*" for host in allowed.hosts)]
        ),
    )
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = locations.tracking_uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = locations.tracking_uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = locations.artifacts
    os.chdir(locations.home)
    from mlflow.server.fastapi_app import create_fastapi_app

    app = with_access_checks(create_fastapi_app(), allowed, port)
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([bound])
