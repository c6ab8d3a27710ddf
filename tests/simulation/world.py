"""An application, two workers, an operator and a provider, each moved one step at a time."""

import asyncio
import json
import uuid
from collections import defaultdict
from concurrent.futures import wait
from dataclasses import dataclass
from datetime import timedelta

import orjson

from sendonce.consumers.delivery import Ended, Member
from sendonce.consumers.leases import Lease
from sendonce.consumers.providers.resend.events import read_event
from sendonce.operations.retention.removal import Retention
from sendonce.operations.retention.settings import RetentionSettings
from sendonce.outbox import Email, enqueue
from sendonce.sandbox.installation import provider_settings
from tests.delivery.workers import IDLE, Worker
from tests.records import EMAIL
from tests.simulation.clocks import RepeatableRecords
from tests.simulation.observer import Observer

HOUR = 3600
# The stand-in remembers idempotency keys by API key, so each of these is a provider of its own.
MAIN_KEYS, BACKUP_KEY = ("re_old", "re_new"), "re_backup"
RETENTION = RetentionSettings(
    content_days=0, attachment_days=0.5, quarantine_days=0.5, evidence_days=1
)
ADD_TEMPLATE = """
    INSERT INTO sendonce.templates (name, version, subject, text)
    VALUES ('receipt', 1, 'Your receipt', 'Order {{ n }}')
"""
TEMPLATED = {"from": EMAIL["from"], "to": EMAIL["to"], "template": "receipt", "data": {"n": 1}}


@dataclass(eq=False)
class Held:
    """One mail or one batch in a worker's hands, and how far its delivery has come."""

    worker: Worker
    leases: list[Lease]
    members: list[Member] | None = None
    results: list[Ended] | None = None

    def has(self, mail):
        return any(lease.id == mail for lease in self.leases)


class World:
    def __init__(self, db, url, provider, loop, worker_clock):
        self.db, self.provider = db, provider
        self.url, self._loop, self._worker_clock = url, loop, worker_clock
        provider.reset()
        provider.configure(api_keys=[*MAIN_KEYS, BACKUP_KEY], key_scope="api_key")
        self.records = RepeatableRecords(db)
        self.records.add_policy("brief", max_attempts=2)
        db.execute(ADD_TEMPLATE)
        self.observer = Observer(db, provider)
        self.keys = {}  # By notification ID, oldest first.
        self.held = []
        self._api_keys = [MAIN_KEYS[0]] * 2
        self.workers = [self._new_worker(key) for key in self._api_keys]

    def close(self):
        for worker in self.workers:
            worker.close()

    def pass_time(self, seconds):
        self.records.advance_clock(seconds=seconds)
        self.provider.advance_clock(seconds)
        self._worker_clock.seconds += seconds

    # The application

    def enqueue(self, templated=False, expires_in=None, policy="default", roll_back=False):
        """Plain mail is started by its claim, and templated mail in a step of its own."""
        key = f"order-{len(self.keys)}" + "-abandoned" * roll_back
        recipient = {"to": [f"{key}@mail.example"]}
        email = Email.from_document((TEMPLATED if templated else EMAIL) | recipient)
        expires_at = expires_in and self.records.now() + timedelta(seconds=expires_in)
        with self.db.transaction(force_rollback=roll_back):
            mail = str(
                enqueue(self.db, key=key, email=email, policy=policy, expires_at=expires_at).id
            )
        if roll_back:
            self.observer.application.rolled_back.add(mail)
        else:
            self.observer.application.committed.add(mail)
            self.keys[mail] = key
        return mail

    def enqueue_again(self, mail):
        email = Email.from_document(EMAIL | {"text": "Second thoughts."})
        receipt = enqueue(self.db, key=self.keys[mail], email=email)
        assert (str(receipt.id), receipt.created) == (mail, False)

    def cancel(self, mail):
        self.records.cancel(self.keys[mail])
        self.observer.withdraw(mail)

    # The workers

    def sweep(self, number):
        """With the checks and lookups that it calls for."""
        sender = self.workers[number].sender

        async def sweep_and_ask():
            await sender.sweep_once()
            await asyncio.gather(*sender._jobs.values())

        self.workers[number].wait(sweep_and_ask())

    def claim(self, number, slots=10, offered=()):
        """Mail that has yet to start stays together, as one start may take it all."""
        worker = self.workers[number]
        claim = worker.sender.claims.claim(offered, recover=True, slots=slots, room=IDLE)
        groups = defaultdict(list)
        for lease in sorted(worker.wait(claim).leases, key=lambda lease: self.keys[lease.id]):
            groups[lease.attempt_id or lease.batch_id].append(lease)
        taken = [Held(worker, leases) for leases in groups.values()]
        self.held += taken
        return taken

    def start(self, held):
        """It goes on with its first request. Others, and what did not start, are held apart."""
        delivery = held.worker.sender._delivery
        prepare = delivery.compose if held.leases[0].attempt_id else delivery.start
        requests = defaultdict(list)
        for lease, what in held.worker.wait(prepare(held.leases)):
            requests[lease.attempt_id].append((lease, what))
        parts = [held, *(Held(held.worker, []) for _ in range(len(requests) - 1))]
        for part, attempt in zip(parts, sorted(requests, key=lambda one: not one), strict=True):
            part.members = requests[attempt]
            part.leases = [lease for lease, _ in part.members]
            part.results = None if attempt else part.members
        self.held += parts[1:]

    def send(self, held, fault=None, member=None):
        """A fault with a `member` is about that mail, and not about its request."""
        if fault:
            self.provider.inject(fault, key=member)
        sending = held.worker.begin(held.worker.sender._delivery.send(held.members))
        while not wait([sending], timeout=0.02).done:
            self.provider.release()
        held.results = sending.result()
        if fault:
            self.provider.clear_faults()

    def record(self, held, most=None):
        """A worker records members apart when the database refuses them together."""
        now, later = held.results[:most], held.results[most or len(held.results) :]
        held.worker.wait(held.worker.sender.claims.record(now))
        if later:
            held.results = later
        else:
            self.held.remove(held)

    def step(self, held, fault=None, member=None):
        if held.results:
            self.record(held)
        elif held.members:
            self.send(held, fault, member)
        else:
            self.start(held)

    def await_result(self, held, fault=None):
        while not held.results:
            self.step(held, fault)

    def finish(self, held, fault=None):
        self.await_result(held, fault)
        self.record(held)

    def restart(self, number, rotate_key=False):
        """The worker dies with whatever it holds, and another takes its place."""
        dead = self.workers[number]
        self.held = [held for held in self.held if held.worker is not dead]
        dead.close()
        if rotate_key:
            self._api_keys[number] = MAIN_KEYS[self._api_keys[number] == MAIN_KEYS[0]]
        self.workers[number] = self._new_worker(self._api_keys[number])

    def retain(self):
        worker = self.workers[0]
        worker.wait(Retention(worker.database, RETENTION, None).remove_rows())

    def drain(self):
        """With no more faults, give all mail and then its search the time to end."""
        while self.held:
            self.finish(self.held[0])
        for seconds in [0, 31, 5, 121, *[1200] * 10, 10, 10, 121, 5]:
            self.pass_time(seconds)
            # Each may have the only key that some mail in doubt can go under.
            for worker in self.workers:
                worker.run()
            if not self.records.states().keys() & {"queued", "attempting"}:
                return

    # The operator and the provider

    def decide(self, action, mail, accept_risk=False):
        query = """
            SELECT sendonce.decide_dead_letters(
                %s, %s::uuid[], sendonce.clock(), %s, false, 'operator', 'simulated'
            ) AS verdicts
        """
        return self.db.execute(query, [action, [mail], accept_risk]).fetchone()["verdicts"]

    def end_search(self, mail):
        query = "SELECT sendonce.end_searches_early(%s::uuid[], 'operator', 'simulated')"
        self.db.execute(query, [[mail]])

    def erase(self, mail):
        query = "SELECT sendonce.erase_mail(%s::uuid[], false, 'operator', 'simulated')"
        self.db.execute(query, [[mail]])
        self.observer.withdraw(mail)

    def report_delivery(self, copy):
        """What the server does with an event about a ledger's row, once its signature is good."""
        data = {"email_id": copy.id, "to": copy.to, "tags": {"sendonce_id": copy.notification_id}}
        body = json.dumps({"type": "email.delivered", "data": data}).encode()
        report = vars(read_event(uuid.UUID(copy.id).hex, body)) | {"provider": "main"}
        query = "CALL sendonce.receive_events(%s::json)"
        self.db.execute(query, [orjson.dumps([report]).decode()])

    def _new_worker(self, api_key):
        providers = {
            "main": provider_settings(self.provider, api_key=api_key, proof_seconds=120),
            "backup": provider_settings(self.provider, api_key=BACKUP_KEY, proof_seconds=0),
        }
        return Worker(self._loop, self.url, {"providers": providers})
