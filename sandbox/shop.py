"""python -m sendonce.sandbox.shop: pays a sample order every two seconds, until it is stopped."""

import os
import signal
import threading

import psycopg
from sqlalchemy import create_engine

from .demo.shop import Shop

SECONDS_BETWEEN_ORDERS = 2
DECLINE_EVERY = 5


def take_order(shop: Shop) -> str:
    order = shop.place()
    if order.number % DECLINE_EVERY == 0:
        shop.pay_and_roll_back(order)
        return f"Order {order.number} was rolled back, and gets no receipt."
    [receipt] = shop.pay(order)
    return f"Order {order.number} is paid. Its receipt is {receipt.id}."


def main() -> None:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    if os.environ.get("SHOP_CLOSED"):
        # It stays up, or Compose would restart it and `up --wait` would fail.
        print("The shop is closed: sample orders are only for the sandbox.", flush=True)
        stopping.wait()
        return

    url = os.environ.get("SHOP_DATABASE_URL")
    if not url:
        raise SystemExit("Set SHOP_DATABASE_URL to the database of a sandbox installation.")
    shop = Shop(create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url)))
    while not stopping.is_set():
        print(take_order(shop), flush=True)
        stopping.wait(SECONDS_BETWEEN_ORDERS)


if __name__ == "__main__":
    main()
