"""`sendonce serve`."""

from typing import Annotated

import structlog
import typer
import uvicorn

from ...server.app import create_app
from ...server.resources import Resources
from ...store.schema import open_installation
from ..logs import configure_logs
from ..settings import load_settings

log = structlog.get_logger()


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port to listen on.")] = 8000,
) -> None:
    """It speaks plain HTTP, so put TLS in front of it. Run as many as you like."""
    settings = load_settings()
    configure_logs(settings.log_level)
    open_installation(settings).close()
    app = create_app(Resources(settings, settings, settings.kafka, settings.kafka))
    log.info("server.starting", host=host, port=port)
    uvicorn.run(
        app,
        host=host.strip(),
        port=port,
        log_config=None,
        # A path or a query can hold a key or an address.
        access_log=False,
        server_header=False,
        ws="none",
        # Longer than load balancers keep an idle connection, so that they close it first.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=20,
    )
