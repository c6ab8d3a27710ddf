import json

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.errors import OperatorError
from sendonce.streams.clients import admin_client
from sendonce.streams.dead_letters import read_dead_letters
from sendonce.streams.topics import consumer_lag, ensure_topics, group_size
from tests.streams.harness import record


def test_topics_are_made_once(settings, names):
    with pytest.raises(OperatorError, match="sendonce setup"):
        consumer_lag(settings, names)
    topics = [names.notifications_topic, names.dead_letters_topic, names.heartbeat_topic]
    assert ensure_topics(settings, names) == topics
    assert ensure_topics(settings, names) == []
    assert consumer_lag(settings, names) == 0


def test_the_group_is_read_without_the_calls_that_can_abort_the_process(
    topic, settings, names, monkeypatch
):
    """librdkafka fails an assertion if the broker dies while these wait for the coordinator."""
    for call in ("list_consumer_group_offsets", "describe_consumer_groups"):
        monkeypatch.setattr(AdminClient, call, None)
    topic.write([record(1), record(2)])
    assert (consumer_lag(settings, names), group_size(settings, names)) == (2, 0)

    member = Consumer({"bootstrap.servers": settings.brokers, "group.id": names.consumer_group})
    member.subscribe([names.notifications_topic])
    wait_until(lambda: member.poll(0.1) or member.assignment(), "the member to join")
    assert group_size(settings, names) == 1
    member.close()


def test_lag_is_read_from_a_broker_that_is_still_loading(topic, settings, names, monkeypatch):
    list_offsets = AdminClient.list_offsets
    answers = [KafkaError.UNKNOWN_LEADER_EPOCH, KafkaError.NOT_LEADER_FOR_PARTITION]

    def refuse_at_first(*arguments, **options):
        if answers:
            raise KafkaException(KafkaError(answers.pop()))
        return list_offsets(*arguments, **options)

    monkeypatch.setattr(AdminClient, "list_offsets", refuse_at_first)
    topic.write([record(1), record(2)])
    assert (consumer_lag(settings, names), answers) == (2, [])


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
