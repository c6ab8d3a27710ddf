"""How fast one worker sends over SMTP with STARTTLS, and what writing one mail's MIME costs."""

import argparse
import email.policy
import timeit
from email.message import EmailMessage

from bench.rig import QUERIES, RECEIPT, Run, fresh_run
from sendonce.consumers.compose import compose
from sendonce.consumers.providers.mime import mime_bytes
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.smtp.client import SandboxSmtp
from sendonce.sandbox.stack.local import LocalStack


def with_the_standard_library() -> bytes:
    mail = EmailMessage(email.policy.SMTP)
    mail["From"], mail["To"], mail["Subject"] = RECEIPT["from"], "kim@mail.example", "Receipt"
    mail.set_content(RECEIPT["text"])
    mail.add_alternative(RECEIPT["html"], subtype="html")
    return mail.as_bytes()


def compare_writers() -> None:
    message = compose("id", {**RECEIPT, "to": ["kim@mail.example"]})
    writers = {"ours": lambda: mime_bytes(message, "now"), "email": with_the_standard_library}
    for name, write in writers.items():
        print(f"MIME, {name}: {timeit.timeit(write, number=300) / 300 * 1e6:,.0f} µs a mail")


def drain(run: Run, count: int) -> float:
    """Mails a second, from the first arrival to the last stored result."""
    run.enqueue(count)
    run.start_workers()
    run.wait_until_sent(count, timeout=60 + count / 500)
    ledger = run.provider.ledger()
    assert len(ledger) == len({mail.notification_id for mail in ledger}) == count
    return count / (run.value(QUERIES["last_closed"]) - ledger[0].at)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=12_000)
    parser.add_argument("--connections", type=int, default=100)
    parser.add_argument("--latency", type=float, default=0.05, help="seconds after the final dot")
    options = parser.parse_args()

    compare_writers()
    with (
        LocalStack(kafka=False) as stack,
        SandboxProvider() as unused,
        SandboxSmtp(options.latency, tls=True) as smtp,
    ):
        providers = {"main": smtp.settings(connections=options.connections)}
        with fresh_run(stack, unused, providers=providers, recovery_seconds=0.1) as run:
            rate = drain(Run(run.installation, smtp), options.mails)
            attempts = sum(run.value(QUERIES["attempts_by_path"]).values())
        print(f"{rate:,.0f} mails/s: {attempts:,} attempts, {smtp.connection_count()} connections")


if __name__ == "__main__":
    main()
