"""Describes the requests. Routes read their own, so that limits apply before a body is whole."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from .callers import KEY_HEADER, TENANT_HEADER
from .problems import MEDIA_TYPE, ProblemDetails
from .submission import Submission

_SCHEMAS = "#/components/schemas/"
_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}ProblemDetails"}}}

_TENANT = {
    "name": TENANT_HEADER,
    "in": "header",
    "description": "Required with a service token.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 128},
}
_KEY = {
    "name": KEY_HEADER,
    "in": "header",
    "required": True,
    "description": "Names this one mail within its tenant, for good.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 256},
}
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "format": "uuid"}}


def _operation(*parameters: dict[str, Any], body: dict[str, Any] | None = None) -> dict[str, Any]:
    return {
        "security": [{"token": []}],
        "parameters": [*parameters, _TENANT],
        "responses": {
            "4XX": {"description": "Refused. A 429 has Retry-After.", "content": _PROBLEM},
            "503": {"description": "Repeat the request after Retry-After.", "content": _PROBLEM},
        },
        **({"requestBody": {"required": True, "content": body}} if body else {}),
    }


BY_ID = _operation(_ID)
SUBMITTING = _operation(
    _KEY, body={"application/json": {"schema": {"$ref": f"{_SCHEMAS}Submission"}}}
)
UPLOADING = _operation(
    body={"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
)


def publish_openapi(app: FastAPI) -> None:
    document = app.openapi()
    _, schemas = models_json_schema(
        [(Submission, "validation"), (ProblemDetails, "validation")],
        ref_template=_SCHEMAS + "{model}",
    )
    document["components"]["schemas"] |= schemas["$defs"]
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    app.openapi = lambda: document
