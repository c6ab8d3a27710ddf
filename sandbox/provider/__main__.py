"""python -m sendonce.sandbox.provider --port N"""

import argparse
import gc
import pkgutil
import ssl

from aiohttp import web
from pydantic import ValidationError

from .options import DEFAULT_API_KEYS, DEFAULT_WEBHOOK_SECRET, Options
from .server import make_app
from .service import Service

# By name, so that a stand-in starts without the libraries of the others.
_SERVICES = {
    "resend": "Resend",
    "ses": "Ses",
    "postmark": "Postmark",
    "sendgrid": "SendGrid",
    "mailgun": "Mailgun",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m sendonce.sandbox.provider",
        description="A stand-in provider. It delivers nothing, and its control API has no login.",
    )
    parser.add_argument("--kind", choices=_SERVICES, default="resend")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--public-url", help="its address for others (default: host and port)")
    parser.add_argument("--api-key", action="extend", nargs="+", help="keys to accept")
    parser.add_argument("--rate", type=float, help="requests a second (default: no limit)")
    parser.add_argument("--latency", type=float, default=0, help="seconds before each reply")
    parser.add_argument("--webhook-url", help="where to send events (default: nowhere)")
    parser.add_argument("--webhook-secret", default=DEFAULT_WEBHOOK_SECRET)
    parser.add_argument("--event-queue", action="store_true", help="SES: put events in its queue")
    parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"), help="serve HTTPS")
    arguments = parser.parse_args()
    kind = arguments.kind
    tls = None
    if arguments.tls:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            tls.load_cert_chain(*arguments.tls)
        except OSError as error:
            parser.error(f"--tls: must be the PEM files of a certificate and its key: {error}")
    scheme = "https" if tls else "http"
    url = arguments.public_url or f"{scheme}://{arguments.host}:{arguments.port}"
    service: Service = pkgutil.resolve_name(f"{__package__}.{kind}.service:{_SERVICES[kind]}")(url)
    try:
        options = Options(
            kind=kind,
            latency=arguments.latency,
            rate=arguments.rate,
            api_keys=arguments.api_key or [DEFAULT_API_KEYS[kind]],
            webhook_url=arguments.webhook_url,
            webhook_secret=arguments.webhook_secret,
            event_queue=arguments.event_queue,
        )
        service.check_options(options)
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        parser.error(f"--{option}: {problem['msg']}")
    except ValueError as error:
        parser.error(str(error))

    # The ledger only grows, and collections that walk it would show up as latency.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.callbacks.append(lambda phase, _: phase == "stop" and gc.freeze())
    try:
        # Not on uvloop, which accepts one connection a pass: when busy, new ones would time out.
        web.run_app(
            make_app(service, options),
            host=arguments.host,
            port=arguments.port,
            ssl_context=tls,
            backlog=4096,
            access_log=None,
            shutdown_timeout=0.1,
        )
    except (OSError, OverflowError) as error:
        parser.exit(1, f"Cannot listen on {arguments.host}:{arguments.port}: {error}\n")


if __name__ == "__main__":
    main()
