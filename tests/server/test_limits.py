import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sendonce.outbox.model import MEGABYTE
from tests.server.conftest import refusal

CHUNK = b"100000\r\n" + b" " * MEGABYTE + b"\r\n"


@pytest.mark.parametrize(("path", "megabytes"), [("notifications", 11), ("attachments", 25)])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_it_ends(server, api, path, megabytes, chunked):
    declared = f"Content-Length: {megabytes * MEGABYTE + 1}"
    head = (
        f"POST /v1/{path} HTTP/1.1\r\nHost: sendonce\r\nIdempotency-Key: large\r\n"
        f"Authorization: {api.headers['authorization']}\r\n"
        f"{'Transfer-Encoding: chunked' if chunked else declared}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(head.encode() + (CHUNK * megabytes + b"1\r\n \r\n" if chunked else b""))
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b'{"email": {"data": ' + b"[" * 50 + b"0," * 30_000, b"400"),
        (b"[" * 60_000, b"400"),
        (b'{"email": {"to": [' + b'"kim@mail.example",' * 3000, b"422"),
        (b'{"email": {"attachments": [' + b'{"filename": "a"},' * 3000, b"422"),
    ],
    ids=["nesting", "deep nesting", "recipients", "attachments"],
)
def test_a_body_past_a_limit_of_its_shape_is_refused_before_it_ends(server, api, start, status):
    head = (
        "POST /v1/notifications HTTP/1.1\r\nHost: sendonce\r\nIdempotency-Key: shape\r\n"
        f"Authorization: {api.headers['authorization']}\r\nContent-Length: {MEGABYTE}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(head.encode() + start)
        assert connection.recv(12) == b"HTTP/1.1 " + status


def test_bodies_that_cannot_be_read(api, stored):
    for body, status in [
        (b"", 400),
        (b"[" * 41 + b"0" + b"]" * 41, 400),
        (b"[" * 100_000, 400),
        (b"[" + b"[]," * 200_000 + b"[]]", 413),
        (b"9" * 5000, 400),
        (b"[]", 422),
        (rb'{"\ud800": 1}', 422),
    ]:
        assert refusal(api.submit_raw(body))[0] == status, body[:20]
    assert refusal(api.post("/v1/notifications")) == (400, "invalid_header", "Idempotency-Key")
    assert refusal(api.submit("k" * 257)) == (400, "invalid_header", "Idempotency-Key")
    assert refusal(api.post("/v1/attachments", files={"file": b"x"}))[0] == 415
    assert stored() == 0


def test_a_large_mail_is_taken(api, stored):
    assert api.submit(email={"text": "x" * 9 * MEGABYTE}).status_code == 202
    assert stored() == 1


def test_many_uploads_at_once_share_bounded_memory(server, api, installation):
    report = b"%PDF" + bytes(20 * MEGABYTE)
    process = psutil.Process(server.process.pid)
    processes = [process, *process.children(recursive=True)]

    def memory():
        return sum(one.memory_info().rss for one in processes)

    before = peak = memory()
    with ThreadPoolExecutor(16) as pool:
        uploads = [pool.submit(api.upload, report) for _ in range(16)]
        for upload in uploads:
            upload.result()
            peak = max(peak, memory())

    digest = hashlib.sha256(report).hexdigest()
    assert {upload.result().json()["digest"] for upload in uploads} == {digest}
    [copy] = installation.config_path.parent.rglob(digest)
    assert copy.read_bytes() == report
    assert peak - before < 200 * MEGABYTE
