"""The S3 login and endpoint that are given are the ones used, whatever the environment holds."""

import pytest

from sendonce.consumers.settings import AttachmentSettings
from tests.production.listener import listening

KEYS = {"access_key_id": "given-key", "secret_access_key": "given-secret"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other-secret")
    with listening() as running:
        yield running


def login_seen(server, **settings):
    AttachmentSettings(url="s3://reports", **settings).open("shop").mark()
    [headers] = server.seen
    key = headers["Authorization"].partition("Credential=")[2].partition("/")[0]
    return key, headers["x-amz-security-token"]


@pytest.mark.parametrize("variable", ["AWS_SESSION_TOKEN", "AWS_TOKEN", "AWS_SKIP_SIGNATURE"])
def test_given_keys_go_alone(server, monkeypatch, variable):
    monkeypatch.setenv(variable, "true")
    assert login_seen(server, endpoint=server.url, **KEYS) == ("given-key", None)


def test_given_keys_go_with_a_given_token(server, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "other-token")
    seen = login_seen(server, endpoint=server.url, session_token="given-token\n", **KEYS)
    assert seen == ("given-key", "given-token")


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])
def test_a_given_endpoint_wins(server, monkeypatch, variable):
    with listening() as other:
        monkeypatch.setenv(variable, other.url)
        assert login_seen(server, endpoint=server.url, **KEYS) == ("given-key", None)
    assert other.seen == []


def test_with_nothing_given_the_environment_is_used_whole(server, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "other-token")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
    assert login_seen(server) == ("other-key", "other-token")


def test_half_a_login_is_refused(monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
    with pytest.raises(ValueError, match="set both"):
        AttachmentSettings(url="s3://reports", endpoint="http://127.0.0.1:1", access_key_id="key")
