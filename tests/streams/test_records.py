import pytest
from pydantic import ValidationError

from sendonce.streams.records import read_notification_id
from sendonce.streams.settings import KafkaSettings

ID = "0b9f6a52-3c1d-4e7f-8a90-123456789abc"


def test_newer_records_are_read():
    value = f'{{"version": 3, "id": "{ID.upper()}", "new": [1]}}'
    assert read_notification_id(value.encode()) == ID


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "tombstone"),
        (b"", "not_json"),
        (b"[" * 30_000 + b"]" * 30_000, "not_json"),
        (b" " * 70_000, "too_large"),
        (b"[]", "not_an_object"),
        (f'{{"version": true, "id": "{ID}"}}'.encode(), "bad_version"),
        (f'{{"version": 1, "id": "{ID}\\n"}}'.encode(), "bad_id"),
        (b'{"version": 1, "id": 7}', "bad_id"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_is_unreadable(value, reason):
    assert read_notification_id(value).reason == reason


@pytest.mark.parametrize("brokers", [" a:1 , [::1]:2, c,", ["a:1", "[::1]:2", "c"]])
def test_brokers_as_people_write_them(brokers):
    assert KafkaSettings(brokers=brokers).brokers == "a:1,[::1]:2,c:9092"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"brokers": "kafka://user:MARKER@host:9092"}, "no scheme"),
        ({"sasl_password": "MARKER"}, "set all of"),
        ({"tls_ca_file": __file__}, "tls = true"),
    ],
)
def test_settings_errors_give_the_fix_and_no_secret(given, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        KafkaSettings(**{"brokers": "host"} | given)
    assert "MARKER" not in str(refusal.value)
