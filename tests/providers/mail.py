"""A plain mail for tests to vary."""

from sendonce.consumers.mail.compose import compose
from tests.records import EMAIL

ID = "0b9f6c1e-52a7-8d34-9c10-7e5a3f2b8d61"


def message(notification_id=ID, **changes):
    return compose(notification_id, EMAIL | changes)


def attachment(filename="receipt.pdf", content="JVBERg==", **fields):
    return {"filename": filename, "content": content, **fields}
