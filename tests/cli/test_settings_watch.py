"""What a running process makes of its files when they change."""

import asyncio

import pytest
from structlog.testing import capture_logs

from sendonce.cli.settings_watch import SettingsWatch
from tests.production.mounted_secret import MountedSecret

TOML = """
namespace = "shop"
database_url = "postgresql://worker:dummy-1@127.0.0.1/shop"
[access]
url = "http://127.0.0.1:1/access"
secret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"
[attachments]
url = "s3://bucket/mail"
endpoint = "http://127.0.0.1:1"
access_key_id = "dummy-id"
secret_access_key = "dummy-2"
[providers.main]
api_key = "re_dummy_toml"
base_url = "http://127.0.0.1:1"
"""
BACKUP = '[providers.backup]\napi_key = "re_dummy_backup"\nbase_url = "http://127.0.0.1:1"\n'
EVENTS = '[events]\nurl = "http://127.0.0.1:1"\nsecret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"\n'


class Scene:
    def __init__(self, folder):
        self.toml = folder / "sendonce.toml"
        self.toml.write_text(TOML)
        self.secret = MountedSecret(folder / "secrets", providers__main__api_key="re_dummy_old")
        self.adopted = []

    def start(self, **options):
        self.watch = SettingsWatch(**options)
        self.watch.follow(self.adopted.append)

    def save(self, text):
        """As an editor does."""
        draft = self.toml.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(self.toml)

    def look(self, times=3):
        """Returns the log."""
        with capture_logs() as lines:
            for _ in range(times):
                asyncio.run(self.watch.look())
        assert "dummy" not in str(lines)
        return lines

    def keys(self):
        return [one.providers["main"].api_key.get_secret_value() for one in self.adopted]


@pytest.fixture
def scene(bare_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SENDONCE_SECRETS_DIR", str(tmp_path / "secrets"))
    scene = Scene(tmp_path)
    scene.start()
    return scene


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        (TOML + BACKUP, "providers.backup"),
        (TOML + "batch_size = 1", "providers.main.batch_size"),
        (TOML.replace("dummy-1", "dummy-3"), "database_url.login"),
        (TOML.replace("dummy-2", "dummy-3"), "attachments.secret_access_key"),
        (TOML.replace("/access", "/check"), "access.url"),
        (TOML.replace("MDEy", "QUJD"), "access.secret"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_change_is_taken_once_and_so_is_the_way_back(scene, text, changed):
    for version in (text, TOML):
        scene.save(version)
        assert [line["changed"] for line in scene.look()] == [[changed]]
    assert len(scene.adopted) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "sendonce.toml is empty"),
        (TOML[: TOML.index("_toml")], "not valid TOML"),
        (TOML + "batch_size = 0", "providers.main.batch_size"),
        (TOML.replace("dummy-1", "dummy%"), "write % as %25"),
        (TOML.replace("1/shop", "1/other"), "restart is needed to change database_url."),
        ("concurrency = 5" + TOML, "restart is needed to change concurrency."),
        (TOML.replace("/mail", "/other"), "restart is needed to change attachments.url."),
        (TOML + EVENTS, "restart is needed to change events."),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_nothing_is_taken_until_all_of_it_can_be(scene, text, cause):
    scene.save(text)
    scene.secret.update(providers__main__api_key="re_dummy_new")
    [line] = scene.look()
    assert cause in line["cause"]
    assert (scene.adopted, scene.watch.has_refused) == ([], True)

    scene.save(TOML)
    scene.look()
    assert (scene.keys(), scene.watch.has_refused) == (["re_dummy_new"], False)


def test_a_key_that_is_being_written_is_not_taken(scene):
    file = scene.secret.folder / "SENDONCE_PROVIDERS__MAIN__API_KEY"
    file.write_text("")
    [line] = scene.look()
    assert f"{file.name} is empty" in line["cause"]
    file.write_text("re_dum")
    assert scene.look(times=1) == []
    file.write_text("re_dummy_new\r\n")
    scene.look()
    file.unlink()
    scene.look()
    assert scene.keys() == ["re_dummy_new", "re_dummy_toml"]


def test_what_a_process_does_not_use_needs_no_restart(scene):
    scene.start(unused=["events"])
    scene.save(TOML + EVENTS)
    scene.secret.update(providers__main__api_key="re_dummy_new")
    scene.look()
    assert scene.keys() == ["re_dummy_new"]
