import json

import pytest

from sendonce.store.errors import OperatorError
from sendonce.streams.clients import admin_client
from sendonce.streams.dead_letters import read_dead_letters
from sendonce.streams.topics import consumer_lag, ensure_topics
from tests.streams.harness import record


def test_topics_are_made_once(settings, names):
    with pytest.raises(OperatorError, match="sendonce setup"):
        consumer_lag(settings, names)
    topics = [names.notifications_topic, names.dead_letters_topic, names.heartbeat_topic]
    assert ensure_topics(settings, names) == topics
    assert ensure_topics(settings, names) == []
    assert consumer_lag(settings, names) == 0


def test_more_replicas_than_brokers_is_explained(settings, names):
    with pytest.raises(OperatorError, match="`replicas`"):
        ensure_topics(settings.model_copy(update={"replicas": 3}), names)


def test_dead_letters_are_read_past_garbage_with_no_group(topic, settings, names):
    assert list(read_dead_letters(settings, names)) == []
    place = {"topic": "t", "partition": 4, "offset": 9, "digest": "ab", "problem": "not_json"}
    values = [
        record(1, reason="refused", attempts=2, in_doubt=True, newer="field"),
        b"MARKER",
        record(2, reason=["MARKER"]),
        json.dumps({"version": 1, "reason": "unreadable_record", **place}),
    ]
    topic.write(values, topic=names.dead_letters_topic)

    letters = list(read_dead_letters(settings, names))
    mail, garbage, misshapen, unreadable = letters
    assert (mail.id.int, mail.tenant, mail.attempts, mail.in_doubt) == (1, "acme", 2, True)
    assert (garbage.reason, garbage.problem) == ("unreadable_dead_letter", "not_json")
    assert misshapen.problem == "bad_fields"
    assert (unreadable.offset, unreadable.original_offset) == (3, 9)
    assert "MARKER" not in str(letters)
    assert list(read_dead_letters(settings, names)) == letters
    with admin_client(settings) as (admin, _):
        groups = admin.list_consumer_groups().result().valid
    assert not [group for group in groups if group.group_id.startswith(f"{names.namespace}.")]
