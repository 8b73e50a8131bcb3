import json
import os
import shlex
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

if TYPE_CHECKING:
    from rlapps.policy.runtime import Policy


def access_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for kind, about in (
        ("origin", "Let this site's pages call it, as in https://app.example.com."),
        ("host", "Answer to this name too, as behind a proxy."),
    ):
        command = click.option(
            f"--allow-{kind}",
            multiple=True,
            envvar=f"RLAPPS_ALLOW_{kind.upper()}S",
            show_envvar=True,
            metavar=kind.upper(),
            help=f"{about} May be repeated.",
        )(command)
    return command


def _announce(url: str, policies: Mapping[str, "Policy"]) -> None:
    from rlapps.serving.openapi import example_request

    token = ' -H "Authorization: Bearer $RLAPPS_TOKEN"' if os.environ.get("RLAPPS_TOKEN") else ""
    lines = [f"Serving on {url} (docs at {url}/docs). Ctrl-C stops it."]
    for name, policy in policies.items():
        lines.append(f"\n{policy.name}  {policy.manifest.notice}".rstrip())
        if len(body := json.dumps(example_request(policy))) < 400:
            lines.append(
                f"  curl {url}/v1/policies/{quote(name)}/act{token} -d {shlex.quote(body)}"
            )
    click.echo("\n".join(lines), err=True)


@click.command()
@click.argument("policies", metavar="POLICY...", nargs=-1, required=True)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any other needs RLAPPS_TOKEN."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 picks a free one.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Processes that answer.",
)
@click.option(
    "--max-body",
    type=click.IntRange(1, 1024),
    default=4,
    show_default=True,
    metavar="MB",
    help="The largest request.",
)
@click.option(
    "--log-decisions", is_flag=True, help="Store each decision, and take rewards at /v1/rewards."
)
@access_options
def command(
    policies: tuple[str, ...],
    host: str,
    port: int,
    workers: int,
    max_body: int,
    log_decisions: bool,
    allow_host: tuple[str, ...],
    allow_origin: tuple[str, ...],
) -> None:
    """Serve policies over HTTP.

    NAME@ALIAS follows the alias as it moves. NAME stays on the version that is newest now.
    """
    # A decision is a few small products; BLAS threads would only spin beside the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rlapps.serving.access import Allowed
    from rlapps.serving.server import serve

    allowed = Allowed.checked(allow_host, allow_origin)
    serve(policies, host, port, workers, max_body * 2**20, log_decisions, allowed, _announce)
