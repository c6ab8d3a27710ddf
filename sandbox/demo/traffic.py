"""An ordinary day at the shop: several tenants, and now and then some trouble."""

from ..provider.client import SandboxProvider
from .shop import Shop

SECONDS_BETWEEN_ORDERS = 2

_TENANTS = ("corner-shop", "megastore", "bookshop")
_DECLINE_EVERY = 5
# By an order's place in each round. A fault strikes once, so a replay of its dead letter succeeds.
_ROUND = 20
_FAULTS = {
    2: ("server_error", "The provider will fail once, so it is retried."),
    4: ("invalid", "The provider will refuse it, which makes a dead letter."),
    13: ("accept_then_drop", "The provider will take it, but its reply will be lost."),
}
_BOUNCE = 3


def take_order(shop: Shop, provider: SandboxProvider, count: int) -> str:
    """Take the day's `count`th order, and say what happened."""
    place = count % _ROUND
    tenant = _TENANTS[count % len(_TENANTS)]
    # The stand-in bounces mail to bounced+anything.
    order = shop.place(tenant, mailbox="bounced+" if place == _BOUNCE else "customer")
    if count % _DECLINE_EVERY == 0:
        shop.pay_and_roll_back(order)
        return f"Order {order.number} was rolled back, and gets no receipt."

    outlook = "It will bounce." if place == _BOUNCE else ""
    if place in _FAULTS:
        fault, outlook = _FAULTS[place]
        provider.inject(fault, recipient=order.customer)
    [receipt] = shop.pay(order)
    return f"Order {order.number} is paid. Its receipt is {receipt.id}. {outlook}".strip()
