"""python -m sendonce.sandbox.shop: pays a sample order every two seconds, until it is stopped."""

import itertools
import os
import signal
import threading

import psycopg
from sqlalchemy import create_engine

from .demo.shop import Shop
from .demo.traffic import SECONDS_BETWEEN_ORDERS, take_order
from .provider.client import SandboxProvider


def main() -> None:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    if os.environ.get("SHOP_CLOSED"):
        # It stays up, or Compose would restart it and `up --wait` would fail.
        print("The shop is closed: sample orders are only for the sandbox.", flush=True)
        stopping.wait()
        return

    url, provider_url = os.environ.get("SHOP_DATABASE_URL"), os.environ.get("SHOP_PROVIDER_URL")
    if not (url and provider_url):
        raise SystemExit("Set SHOP_DATABASE_URL and SHOP_PROVIDER_URL to those of a sandbox.")
    shop = Shop(create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url)))
    with SandboxProvider.at(provider_url) as provider:
        for count in itertools.count(1):
            print(take_order(shop, provider, count), flush=True)
            if stopping.wait(SECONDS_BETWEEN_ORDERS):
                return


if __name__ == "__main__":
    main()
