"""The documented upgrade from the first release, with mail open and in doubt."""

import signal
import time
from pathlib import Path

from sendonce.sandbox.installation import has_started
from sendonce.sandbox.stack.processes import Process, wait_until

from .scene import NotSeen, Scene
from .stage import FAULT_QUERIES, Stage

_APPLICATION = Path(__file__).with_name("old_application.py")


def upgrade(after_seconds: float, scene: Scene) -> None:
    stage, stop_file = scene.stage, scene.stage.stack.directory / "stop"
    command = stage.release.python(_APPLICATION.read_text())
    command += [stage.database_url, str(stop_file), FAULT_QUERIES["add_order"]]
    with Process("The old client", command, log_path=stage.logs / "old-client.log") as client:
        time.sleep(after_seconds)
        stage.providers.resend.inject("accept_then_drop", 20, recipient="unlucky@old.example")
        stage.providers.smtp.inject("accept_then_drop")
        wait_until(lambda: _open_mail(stage)[1] >= 2, "mail to be in doubt")
        with stage.supervised.left_alone():
            began = time.monotonic()
            stage.run("setup")
            seconds = round(time.monotonic() - began, 1)
            still_open, in_doubt = _open_mail(stage)
            for worker in stage.workers:
                worker.send_signal(signal.SIGTERM)
            stage.use_new_release()
            for worker in stage.workers:
                worker.wait(30)
                worker.start()
            for worker in stage.workers:
                worker.wait_ready(lambda worker=worker: has_started(worker))
        stage.upgraded_at = time.time()
        # It may rightly fail, for the mail that waited during the upgrade.
        (stage.logs / "doctor.log").write_text(stage.run("doctor", check=False).stdout)
        stop_file.touch()
        if client.wait(30):
            raise client.failure("failed")
    scene.notes["upgrade"] = {"setup_seconds": seconds, "open": still_open, "in_doubt": in_doubt}
    if not in_doubt:
        raise NotSeen("No mail was in doubt when the schema changed.")


def _open_mail(stage: Stage) -> tuple[int, int]:
    with stage.connect() as connection:
        return connection.execute(FAULT_QUERIES["open_mail"]).fetchone()
