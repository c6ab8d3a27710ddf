"""Settings that change under running workers, and a worker's clock that steps."""

import copy
import json
import time
import tomllib
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from sendonce.sandbox.stack.processes import wait_until

from .scene import NotSeen, Scene, insist
from .tenants import LIMITED

# By name. SES has a pair of keys, and SMTP has its password in its URL.
_WITH_API_KEY = {
    "main": "resend",
    "postmark": "postmark",
    "sendgrid": "sendgrid",
    "mailgun": "mailgun",
}
_DAMAGES = [
    lambda text: text + "\n[providers.main\n",
    lambda text: "lease_secnods = 3\n" + text,
    lambda text: text.replace("lease_seconds = ", "lease_seconds = -"),
    lambda _: "",
]


def rotate_key(scene: Scene) -> None:
    """In the documented order, or with the old key revoked first."""
    name = scene.dice.choice(list(_WITH_API_KEY))
    stand_in = scene.stage.providers.stand_ins[_WITH_API_KEY[name]]
    old, new = stand_in.api_key, f"{stand_in.api_key[:-4]}{scene.dice.randrange(10_000):04}"
    stand_in.configure(api_keys=[new] if scene.dice.random() < 0.3 else [new, old])
    stand_in.api_key = new
    logs = _follow_workers(scene)
    time.sleep(1)
    _replace(scene.stage.secrets / f"SENDONCE_PROVIDERS__{name.upper()}__API_KEY", f"{new}\n")
    try:
        wait_until(
            lambda: all(f"{name}.api_key" in log() or "worker.started" in log() for log in logs),
            "every worker to take the key",
        )
        time.sleep(1)
    finally:
        stand_in.configure(api_keys=[new])
    accepted = stand_in.accepted_count()
    wait_until(lambda: stand_in.accepted_count() > accepted, "mail under the new key")


def invalid_settings(scene: Scene) -> None:
    path = scene.stage.workers_config
    valid, logs = path.read_text(), _follow_workers(scene)
    _replace(path, scene.dice.choice(_DAMAGES)(valid))
    try:
        wait_until(lambda: any("settings.refused" in log() for log in logs), "a refusal", 10)
        scene.lasts(1, 3)
    finally:
        _replace(path, valid)


def apply_limits(scene: Scene) -> None:
    """Rates only fall, and then return, so the limits that the checker knows still hold."""
    before = tomllib.loads(scene.stage.run("export").stdout)
    changed = copy.deepcopy(before)
    changed["tenants"][LIMITED]["rate"] *= 0.75
    changed["policies"]["default"]["max_backoff"] = "3s"
    changed.setdefault("providers", {})["main"] = {"rate": scene.stage.providers.limits["main"] / 2}
    try:
        if len(_apply(scene, changed)["changes"]) < 3:
            raise NotSeen("`apply` changed less than the file asked for.")
        scene.lasts(3, 5)
    finally:
        insist(lambda: _apply(scene, before), 120)


def _apply(scene: Scene, limits: dict[str, Any]) -> dict[str, Any]:
    path, lines = scene.stage.stack.directory / "limits-changed.toml", []
    for section, tables in limits.items():
        for name, table in tables.items():
            lines.append(f"[{section}.{json.dumps(name)}]")
            lines += [f"{key} = {json.dumps(value)}" for key, value in table.items()]
    path.write_text("\n".join(lines))
    return json.loads(scene.stage.run("apply", path, "--prune", "--json").stdout)


def step_worker_clock(direction: int, scene: Scene) -> None:
    """It is then put right, which is a step the other way."""
    stage = scene.stage
    worker = scene.dice.choice(scene.working_workers())
    clock = stage.clocks[stage.workers.index(worker)]
    ahead = direction * scene.dice.choice([60, 3600, 90_000])
    log = worker.follow_log()

    def has_logged_wrong_time() -> bool:
        lines = (json.loads(line) for line in log().splitlines() if "settings.taken" in line)
        stamps = (datetime.fromisoformat(line["time"]).timestamp() for line in lines)
        return any(abs(stamp - time.time() - ahead) < 30 for stamp in stamps)

    clock.set_ahead(ahead)
    try:
        scene.lasts(2, 4)
        # Any change to the file makes a worker log a line, and with it the time.
        _replace(stage.workers_config, stage.workers_config.read_text() + "\n")
        wait_until(has_logged_wrong_time, "the worker to log the wrong time", 10)
    finally:
        clock.set_ahead(0)


def _follow_workers(scene: Scene) -> list[Callable[[], str]]:
    return [worker.follow_log() for worker in scene.stage.workers]


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(".draft")
    draft.write_text(text)
    draft.replace(path)
