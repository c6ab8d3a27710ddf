"""A topic to write to, and a stream whose delivery the test controls."""

import asyncio
import functools
import json
import time
from uuid import UUID

import uvloop
from confluent_kafka import Producer, TopicPartition

from sendonce.streams.clients import lone_reader
from sendonce.streams.stream import Stream


def on_uvloop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        uvloop.run(test(*arguments, **fixtures))

    return run


async def until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met in time"
        await asyncio.sleep(0.05)


def record(number, **more):
    return json.dumps({"version": 1, "id": str(UUID(int=number)), "tenant": "acme", **more})


class Topic:
    def __init__(self, settings, names):
        self.settings, self.names = settings, names

    def write(self, values, partition=0, topic=None):
        """Whole numbers become notification records."""
        producer = Producer(self.settings.client_options())
        for value in values:
            value = record(value) if isinstance(value, int) else value
            producer.produce(topic or self.names.notifications_topic, value, partition=partition)
        assert producer.flush(20) == 0

    def committed(self, partition=0):
        with lone_reader(self.settings, self.names.consumer_group) as reader:
            asked = TopicPartition(self.names.notifications_topic, partition)
            [answer] = reader.committed([asked], timeout=20)
        return max(0, answer.offset)


class Worker:
    """Finishes every record at once, except the numbers in `hold`."""

    def __init__(self, topic, hold=()):
        self.hold = hold
        self.offered, self.set_aside, self.held = [], [], {}
        self.stream = Stream(topic.settings, topic.names, self.offer, self._set_aside)

    def offer(self, notification_id, finished):
        number = UUID(notification_id).int
        self.offered.append(number)
        if number in self.hold:
            self.held[number] = finished
        else:
            finished()

    async def _set_aside(self, *record):
        await asyncio.sleep(0)
        self.set_aside.append(record)

    async def __aenter__(self):
        self.running = asyncio.create_task(self.stream.run())
        return self

    async def __aexit__(self, *_):
        self.stream.stop()
        await asyncio.wait_for(self.running, 15)
