"""The replies that Resend documents."""

from dataclasses import dataclass
from typing import Any

import orjson


@dataclass(slots=True, frozen=True)
class Reply:
    status: int
    body: bytes
    content_type: str = "application/json"
    retry_after: str | None = None


def success(document: Any) -> Reply:
    return Reply(200, orjson.dumps(document))


def error(status: int, name: str, message: str, retry_after: str | None = None) -> Reply:
    body = orjson.dumps({"statusCode": status, "name": name, "message": message})
    return Reply(status, body, retry_after=retry_after)


def unverified_domain(domain: str) -> Reply:
    return error(403, "validation_error", f"The {domain} domain is not verified.")


def invalid(message: str) -> Reply:
    return error(422, "validation_error", message)


NO_USER_AGENT = Reply(403, b"error code: 1010", "text/plain")
MISSING_KEY = error(401, "missing_api_key", "The request has no API key.")
MALFORMED_KEY = error(400, "validation_error", "API key is invalid")
UNKNOWN_KEY = error(401, "validation_error", "API key is invalid")
SEND_ONLY_KEY = error(401, "restricted_api_key", "This API key can only send emails.")
NOT_FOUND = error(404, "not_found", "There is no such endpoint.")
WRONG_METHOD = error(405, "method_not_allowed", "This endpoint does not take that method.")
BAD_IDEMPOTENCY_KEY = error(400, "invalid_idempotency_key", "A key has 1 to 256 characters.")
CONCURRENT = error(409, "concurrent_idempotent_requests", "A request with this key is running.")
CONFLICT = error(409, "invalid_idempotent_request", "This key was used with another body.")
TOO_LARGE = invalid("The mail is larger than 40 MB.")
RATE_LIMITED = error(429, "rate_limit_exceeded", "Too many requests.", retry_after="1")
DAILY_QUOTA = error(429, "daily_quota_exceeded", "The daily quota is used up.")
MONTHLY_QUOTA = error(429, "monthly_quota_exceeded", "The monthly quota is used up.")
SERVER_ERROR = error(500, "application_error", "Something went wrong.")
EMPTY_502 = Reply(502, b"", "text/plain")
HTML_503 = Reply(503, b"<html><body><h1>503 Service Unavailable</h1></body></html>", "text/html")
NO_ID = success({})
