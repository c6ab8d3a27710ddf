"""The rule for connections without TLS: they stay on this machine, unless someone allows them."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def refuse_plain_http(url: str, exposed: str) -> None:
    """`exposed` names what others on the network could read."""
    parts = urlsplit(url)
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError(
            f"http:// to another host would send {exposed} in the clear. Use https://, or set "
            "allow_plaintext to true if you trust that network"
        )
