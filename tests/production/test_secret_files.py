"""SENDONCE_SECRETS_DIR."""

import pytest

from sendonce.cli.settings import load_settings
from sendonce.store.errors import OperatorError
from tests.cli.conftest import bare_cli

__all__ = ["bare_cli"]


@pytest.fixture
def mount(bare_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SENDONCE_SECRETS_DIR", str(tmp_path / "secrets"))
    return tmp_path / "secrets"


def test_variables_win_over_files_and_files_over_the_toml(mount, monkeypatch):
    (mount.parent / "sendonce.toml").write_text(
        'namespace = "toml"\nconcurrency = 7\n[providers.main]\napi_key = "re_toml"\n'
        'base_url = "http://127.0.0.1:1"'
    )
    files = {
        "SENDONCE_DATABASE_URL": b"postgresql://file@127.0.0.1/shop\n",
        "SENDONCE_NAMESPACE": b"file\n",
        "SENDONCE_CONCURRENCY": b"\n",
        "SENDONCE_PROVIDERS__MAIN__API_KEY": b"re_file\n",
        "SENDONCE_KAFKA__CONNECT_PASSWORD": b"\xef\xbb\xbftwo words \r\n",
    }
    # As Kubernetes mounts a Secret.
    (mount / "..2030_01_31").mkdir(parents=True)
    (mount / "..data").symlink_to("..2030_01_31")
    for name, content in files.items():
        (mount / "..data" / name).write_bytes(content)
        (mount / name).symlink_to(f"..data/{name}")
    monkeypatch.setenv("SENDONCE_NAMESPACE", "variable")
    monkeypatch.setenv("SENDONCE_KAFKA__BROKERS", "127.0.0.1:1")
    monkeypatch.setenv("SENDONCE_KAFKA__CONNECT_USERNAME", "shop")

    settings = load_settings()

    assert (settings.namespace, settings.concurrency) == ("variable", 7)
    assert settings.database_url.get_secret_value() == "postgresql://file@127.0.0.1/shop"
    assert settings.kafka.connect_password.get_secret_value() == "two words "
    assert settings.providers["main"].api_key.get_secret_value() == "re_file"
    assert settings.providers["main"].base_url == "http://127.0.0.1:1"


def test_a_missing_folder_is_named(mount):
    with pytest.raises(OperatorError, match="Cannot read SENDONCE_SECRETS_DIR"):
        load_settings()
