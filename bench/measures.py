"""The measurements that every contender goes through."""

import time
from dataclasses import dataclass

from bench.cheap_provider import CheapProvider
from bench.contenders import Contender
from bench.rig import percentile
from bench.usage import cpu_seconds, megabytes
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until

Figures = dict[str, float]

_SLOWEST_MAILS_PER_SECOND = 200


@dataclass(frozen=True)
class Measures:
    stack: LocalStack
    provider: CheapProvider

    def drain(self, contender: Contender, count: int, **options: object) -> Figures:
        """A backlog waits. Timed from the first request to the last stored result."""
        contender.fill(count, **options)
        contender.wait_until_queued(count)
        contender.start()
        already = wait_until(self.provider.accepted_count, "the first request")
        before = self._cpu(contender)
        figures = self._finish(contender, count, before, count - already)
        first_request = min(arrival.at for arrival in self.provider.ledger())
        return figures | {"mails/s": count / (contender.finished_at(count) - first_request)}

    def end_to_end(self, contender: Contender, count: int) -> Figures:
        """Workers wait. Timed from the first enqueue to the last stored result."""
        contender.start()
        contender.wait_until_ready()
        before = self._cpu(contender)
        began = contender.fill(count)
        figures = self._finish(contender, count, before, count)
        return figures | {"mails/s": count / (contender.finished_at(count) - began)}

    def latency(self, contender: Contender, count: int = 300) -> Figures:
        """From just before the commit to arrival at the provider, at 50 a second."""
        wanted = self.provider.accepted_count() + count
        commits = contender.trickle(count, 50)
        wait_until(lambda: self.provider.accepted_count() >= wanted, "the single mails")
        arrivals = {arrival.notification_id: arrival.at for arrival in self.provider.ledger()}
        waits = [1000 * (arrivals[mail] - moment) for mail, moment in commits.items()]
        return {"p50 ms": percentile(waits, 0.5), "p99 ms": percentile(waits, 0.99)}

    def enqueue_overhead(self, contender: Contender) -> Figures:
        """With the workers gone, so that sending does not compete for the cores."""
        for worker in contender.workers:
            worker.kill()
        return {"enqueue ms": 1000 * contender.enqueue_overhead(500)}

    def _finish(self, contender: Contender, count: int, before: Figures, timed: int) -> Figures:
        workers = [worker.pid for worker in contender.workers]
        peak = megabytes(workers)
        deadline = time.monotonic() + 30 + count / _SLOWEST_MAILS_PER_SECOND
        while self.provider.accepted_count() < count:
            assert time.monotonic() < deadline, f"It stalled:\n{contender.workers[0].log_text()}"
            peak = max(peak, megabytes(workers))
            time.sleep(0.1)
        contender.finished_at(count)
        after = self._cpu(contender)
        assert not self.provider.repeats(), "A key was accepted twice."

        figures = {f"CPU {name}": 1000 * (after[name] - before[name]) / timed for name in after}
        if paths := contender.paths():
            figures["by stream %"] = 100 * paths.get("stream", 0) / sum(paths.values())
        return figures | {"peak MB": peak}

    def _cpu(self, contender: Contender) -> Figures:
        return cpu_seconds(
            {
                "worker": [worker.pid for worker in contender.workers],
                "Postgres": [self.stack.postgres.pid],
                **contender.services,
                "provider": [self.provider.pid],
            }
        )
