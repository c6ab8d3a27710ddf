"""A plain mail for tests to vary."""

from sendonce.consumers.compose import compose

ID = "0b9f6c1e-52a7-8d34-9c10-7e5a3f2b8d61"
EMAIL = {
    "from": "Shop <orders@shop.example>",
    "to": ["kim@mail.example"],
    "subject": "Your receipt",
    "text": "Thank you.",
}


def message(notification_id=ID, **changes):
    return compose(notification_id, EMAIL | changes)


def attachment(filename="receipt.pdf", content="JVBERg==", **fields):
    return {"filename": filename, "content": content, **fields}
