"""Finds mail at Postmark by our ID in its metadata, with one search for each."""

from collections.abc import AsyncIterator, Mapping, Sequence
from urllib.parse import urlencode

from ..contract import ID_TAG, Proof, Sought
from ..events import plain_id
from ..http.adapter import Ask
from ..http.client import Request
from ..json_reading import objects_in
from .metadata import our_id_in
from .settings import PostmarkSettings

_MOST_RESULTS = 10


async def search(
    sought: Sequence[Sought], ask: Ask, settings: PostmarkSettings, headers: Mapping[str, str]
) -> AsyncIterator[Proof]:
    for mail in sought:
        query = {
            "count": _MOST_RESULTS,
            "offset": 0,
            "messagestream": settings.stream,
            f"metadata_{ID_TAG}": mail.id,
        }
        url = f"{settings.base_url}/messages/outbound?{urlencode(query)}"
        page = await ask(Request("GET", url, headers))
        for result in objects_in(page.get("Messages")):
            # A search that ignored its filter, or matched loosely, must not pass for proof.
            if our_id_in(result) == mail.id:
                yield Proof(mail.id, plain_id(result.get("MessageID")))
                break
