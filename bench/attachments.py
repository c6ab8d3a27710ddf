"""A 20 MB report, uploaded once and sent to 50 recipients: copies, bytes and peak memory."""

import argparse
import base64
import hashlib
import random
import re
import sys
import time
from pathlib import Path

import orjson

from bench.rig import RECEIPT, fresh_run
from sendonce.outbox.model import MEGABYTE
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack

RECIPIENTS = 50


def peak_megabytes(pid: int) -> float:
    """Linux keeps the peak, so no spike falls between two samples."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def check_bytes(provider: SandboxProvider, report: bytes) -> None:
    """The stand-in keeps only the last bodies. The others are checked by their digests."""
    ledger = provider.ledger(bodies=True)
    kept = ledger[-1].body
    assert kept is not None
    assert base64.b64decode(kept["attachments"][0]["content"]) == report
    received = {request.idempotency_key: request.digest for request in provider.requests()}
    for mail in ledger:
        tags = [kept["tags"][0] | {"value": mail.notification_id}]
        expected = orjson.dumps(kept | {"to": mail.to, "tags": tags})
        assert received[mail.idempotency_key] == hashlib.sha256(expected).hexdigest()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if sys.platform != "linux":
        sys.exit("This benchmark reads the worker's memory from /proc, so it needs Linux.")
    report = random.Random(0).randbytes(20 * MEGABYTE)
    with (
        LocalStack(kafka=False) as stack,
        SandboxProvider(latency=0.05) as provider,
        fresh_run(stack, provider, attachments={"url": str(stack.directory / "store")}) as run,
    ):
        file = stack.directory / "report.pdf"
        file.write_bytes(report)
        digest = run.installation.run("attachment", "put", file, "--tenant", "acme").stdout.strip()
        attachments = [{"filename": file.name, "digest": digest}]
        run.enqueue(RECIPIENTS, email=RECEIPT | {"attachments": attachments})
        [worker] = run.start_workers(recovery_seconds=0.01)
        began = time.monotonic()
        run.wait_until_sent(RECIPIENTS, timeout=120)
        seconds = time.monotonic() - began

        assert run.sent_each_once(RECIPIENTS)
        check_bytes(provider, report)
        paths = (stack.directory / "store").rglob("*")
        stored = [path.stat().st_size for path in paths if path.is_file()]
        print(f"Sent {RECIPIENTS} mails in {seconds:.1f} s, each byte for byte")
        print(f"Stored: {sum(stored) / MEGABYTE:g} MB")
        print(f"The worker's peak memory: {peak_megabytes(worker.pid):.0f} MB")


if __name__ == "__main__":
    main()
