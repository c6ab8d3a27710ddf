"""Writes email.schema.json from the model: `python -m sendonce.outbox.schema`."""

import json
from pathlib import Path
from typing import Any

from .message import Email

SCHEMA_FILE = Path(__file__).with_name("email.schema.json")


def email_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Email.model_json_schema()}


if __name__ == "__main__":
    SCHEMA_FILE.write_text(json.dumps(email_schema(), indent=2) + "\n", encoding="utf-8")
