"""Faults of the processes, of the topic and of the links between them."""

import signal
import time

import httpx

from sendonce.sandbox.stack.processes import wait_until
from sendonce.sandbox.stack.service import Service

from .plan import LEASE_SECONDS, SESSION_SECONDS
from .queries import QUERIES
from .scene import NotSeen, Scene, insist
from .stage import NAMES, PROVIDER_LINKS


def kill_broker(scene: Scene) -> None:
    with scene.broker:
        _crash(scene, scene.stage.stack.kafka)


def kill_connect(scene: Scene) -> None:
    _crash(scene, scene.stage.stack.connect)


def kill_postgres(scene: Scene) -> None:
    _crash(scene, scene.stage.stack.postgres)


def _crash(scene: Scene, service: Service) -> None:
    service.kill()
    scene.lasts(0.5, 2)
    service.start()


def kill_server(scene: Scene) -> None:
    if not scene.stage.server.running:
        raise NotSeen("The server is not running.")
    scene.stage.server.send_signal(signal.SIGKILL)


def kill_worker(scene: Scene) -> None:
    with scene.witnesses:
        scene.dice.choice(scene.working_workers()).send_signal(signal.SIGKILL)


def rebalance(scene: Scene) -> None:
    """The worker leaves the group in good order, and its successor joins."""
    with scene.witnesses:
        scene.dice.choice(scene.working_workers()).send_signal(signal.SIGTERM)


def freeze_worker(scene: Scene) -> None:
    with scene.witnesses:
        worker, began = scene.dice.choice(scene.working_workers()), time.time()
        worker.send_signal(signal.SIGSTOP)
        scene.lasts(LEASE_SECONDS + 0.5, SESSION_SECONDS + 2)
        worker.send_signal(signal.SIGCONT)
        scene.freezes.append((began, time.time()))


def rewind_offsets(scene: Scene) -> None:
    with scene.broker, scene.witnesses, scene.stage.supervised.left_alone():
        scene.working_workers()
        for worker in scene.stage.workers:
            worker.stop(timeout=10)
        insist(scene.topic.rewind, 4 * SESSION_SECONDS)


def garbage(scene: Scene) -> None:
    scene.topic.write_garbage()


def cut_link(link: str, scene: Scene) -> None:
    """Nothing gets through. Then what was sent meanwhile arrives late, or connections are reset."""
    _impair(link, scene, {"is_cut": True}, resets=scene.dice.random() < 0.5)


def slow_link(link: str, scene: Scene) -> None:
    _impair(link, scene, {"delay": scene.dice.choice([0.02, 0.1, 0.3, 0.7])}, resets=False)


def _impair(link: str, scene: Scene, harm: dict[str, float], resets: bool) -> None:
    network, began = scene.stage.network, time.time()
    before = network.change(link)
    try:
        network.change(link, **harm)
        scene.lasts(1.5, LEASE_SECONDS + 2)
        wait_until(lambda: network.change(link) > before, f"data on the link {link}", 5)
    finally:
        network.change(link, is_cut=False, delay=0, resets=resets)
        if link in PROVIDER_LINKS:
            scene.freezes.append((began, time.time() + harm.get("delay", 0)))


def fail_events(how: str, scene: Scene) -> None:
    stage = scene.stage
    began, turned_away = stage.value("clock"), stage.events.turned_away

    def is_met() -> bool:
        # Only the workers know of a connection that was refused.
        if how == "refuse":
            return stage.value("has_event_failed_since", began)
        return stage.events.turned_away > turned_away

    stage.events.fail(how)
    try:
        scene.lasts(3, 6)
        wait_until(is_met, "an event to be turned away", 12)
    finally:
        stage.events.recover()


def drop_slot(scene: Scene) -> None:
    with scene.stage.connect() as connection:
        connection.execute(QUERIES["evict_slot_reader"], [NAMES.slot])
        connection.execute(QUERIES["drop_slot"], [NAMES.slot])


def cut_connections(scene: Scene) -> None:
    with scene.stage.connect() as connection:
        if connection.execute(QUERIES["cut_connections"]).fetchone() == (0,):
            raise NotSeen("There was no connection to cut.")


def repair_connector(scene: Scene) -> None:
    """As an operator would. Debezium gives up if it is cut off while it makes a slot."""
    url = f"{scene.stage.stack.connect.url}/connectors/{NAMES.connector}/status"
    tasks = httpx.get(url, trust_env=False).json()["tasks"]
    if failed := [task["trace"].partition("\n")[0] for task in tasks if task["state"] == "FAILED"]:
        with scene.schema:
            scene.stage.run("setup")
        scene.notes.setdefault("connector_repaired_after", []).extend(failed)
