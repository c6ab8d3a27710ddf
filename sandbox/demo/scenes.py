"""The scenes. Each does something to the pipeline, then checks what it observes."""

import time
from collections.abc import Callable

from ...outbox import Receipt
from .stage import Stage

_BACKLOG = 40
_RATE = 10


def paid_order(stage: Stage) -> None:
    order = stage.shop.place()
    paid_at = time.time()
    [receipt] = stage.shop.pay(order)
    stage.wait_for_state("accepted", receipt)
    [mail, *extra] = stage.copies(receipt)
    path = stage.details(receipt, "attempt.started")[0]["via"]
    stage.screen.claim(
        not extra
        and mail.to == [order.customer]
        and path == ("stream" if stage.kafka else "sweep"),
        f"The provider had it {(mail.at - paid_at) * 1000:,.0f} ms later. It came by the {path}.",
    )


def repeated_payment(stage: Stage) -> None:
    order = stage.shop.place()
    [first] = stage.shop.pay(order)
    stage.wait_for_state("accepted", first)
    receipts = [first, *stage.shop.pay(order), *stage.shop.pay(order)]
    created = sum(receipt.created for receipt in receipts)
    copies = len(stage.copies(*receipts))
    stage.screen.claim(
        created == copies == len({receipt.id for receipt in receipts}) == 1,
        f"{len(receipts)} calls to enqueue made {_count(created, 'notification')}. "
        f"The provider has {_count(copies, 'mail')}.",
    )


def rolled_back_order(stage: Stage) -> None:
    receipt = stage.shop.pay_and_roll_back(stage.shop.place())
    # A later order shows that the pipeline has had its chance to send this one.
    stage.wait_for_state("accepted", *stage.shop.pay(stage.shop.place()))
    requests = len(stage.requests_under_key(receipt))
    stage.screen.claim(
        receipt.created and stage.state(receipt) is None and requests == 0,
        f"The provider saw {_count(requests, 'request')} for it. "
        "The next order's receipt went out.",
    )


def busy_tenant(stage: Stage) -> None:
    with stage.screen.waiting("sendonce tenant set"):
        stage.installation.run("tenant", "set", "megastore", "--rate", _RATE, "--burst", 1)
    stage.screen.note("Mail over its rate waits in Postgres, for the worker's sweep to send.")
    orders = [stage.shop.place("megastore") for _ in range(_BACKLOG)]
    other_order = stage.shop.place()
    paid_at = time.time()
    backlog = stage.shop.pay(*orders)
    [other] = stage.shop.pay(other_order)
    stage.wait_for_state("accepted", other, *backlog)

    arrivals = [mail.at for mail in stage.copies(*backlog)]
    seconds = max(arrivals) - paid_at
    stage.screen.claim(
        len(arrivals) == _BACKLOG and seconds >= (_BACKLOG - 1) / _RATE,
        f"Held to {_RATE} a second, its {len(arrivals)} receipts took {seconds:.1f} s.",
    )
    other_arrival = stage.copies(other)[0].at
    overtaken = sum(arrival > other_arrival for arrival in arrivals)
    stage.screen.claim(
        overtaken > 0, f"Another tenant's receipt, paid later, overtook {overtaken} of them."
    )


def lost_reply(stage: Stage) -> None:
    _claim_sent_once(stage, _pay_into_fault(stage, "accept_then_drop"))


def killed_worker(stage: Stage) -> None:
    receipt = _pay_into_fault(stage, "accept_then_hang")
    stage.wait_for("the provider to take the mail", lambda: stage.copies(receipt))
    stage.worker.kill()
    stage.provider.release()
    state = stage.state(receipt)
    stage.screen.claim(
        state == "attempting", f"SIGKILL left the receipt {state}. A new worker takes over."
    )
    stage.start_worker()
    _claim_sent_once(stage, receipt)


def dead_letter(stage: Stage) -> None:
    receipt = _pay_into_fault(stage, "invalid")
    stage.wait_for_state("quarantined", receipt)
    command = ["dlq", "list", *(["--topic"] if stage.kafka else [])]
    [letter, *_] = stage.wait_for("the dead letter", lambda: stage.installation.report(*command))
    place = (
        f"Kafka (partition {letter['partition']}, offset {letter['offset']})"
        if stage.kafka
        else "Postgres"
    )
    stage.screen.claim(
        letter["id"] == str(receipt.id) and not stage.copies(receipt),
        f"`sendonce {' '.join(command)}` read the dead letter back from {place}: "
        f"{letter['reason']}, after {_count(letter['attempts'], 'attempt')}.",
    )


SCENES: list[tuple[str, Callable[[Stage], None]]] = [
    ("An order is paid, and its receipt is saved in the same transaction", paid_order),
    ("The same payment is reported again and again", repeated_payment),
    ("An order is rolled back after its receipt was saved", rolled_back_order),
    ("One tenant sends a burst of mail", busy_tenant),
    ("The provider takes a mail, but its reply is lost", lost_reply),
    ("The worker is killed in the middle of a send", killed_worker),
    ("The provider refuses a mail for good", dead_letter),
]


def _pay_into_fault(stage: Stage, fault: str) -> Receipt:
    order = stage.shop.place()
    stage.provider.inject(fault, recipient=order.customer)
    return stage.shop.pay(order)[0]


def _claim_sent_once(stage: Stage, receipt: Receipt) -> None:
    stage.wait_for_state("accepted", receipt)
    results = stage.details(receipt, "attempt.finished")
    told = [
        result["outcome"] + (f" ({result['reason']})" if "reason" in result else "")
        for result in results
    ]
    stage.screen.claim(
        (results[0]["outcome"], results[-1]["outcome"]) == ("unknown", "accepted"),
        f"Its timeline says: {', then '.join(told)}.",
    )
    requests, copies = len(stage.requests_under_key(receipt)), len(stage.copies(receipt))
    stage.screen.claim(
        requests > 1 and copies == 1,
        f"{_count(requests, 'request')} under one idempotency key. "
        f"The provider has {_count(copies, 'mail')}.",
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
