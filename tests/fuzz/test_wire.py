"""Damaged HTTP and SMTP, from a server on loopback that then hangs up."""

import asyncio
import re
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendonce.consumers.providers.contract import Outcome
from tests.fuzz.mutations import KIM, examples, garbled
from tests.fuzz.results import NOT_SENT, assert_fit_for_the_record
from tests.providers.adapters import Adapter
from tests.providers.mail import message
from tests.providers.wire import Server, http_reply, send_to

HTTP_REPLIES = [
    http_reply(200, {"id": "m-1"}, ["Content-Type: application/json"]),
    http_reply(503, {"message": KIM}, ["Retry-After: Fri, 01 Jan 2100 00:00:30 GMT"]),
    b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nc\r\n{"id":"m-1"}\r\n0\r\n\r\n',
]

MAIL = message(cc=["lee@mail.example"])
USUAL = {
    "greeting": b"220 Hello",
    "hello": b"250-mail.example\r\n250 SIZE 1000000",
    "sender": b"250 Ok",
    "kim": b"250 Ok",
    "lee": b"250 Ok",
    "data": b"354 Go on",
    "dot": b"250 Ok: queued as 4ABCDEF",
}
CODES = (b"250", b"550", b"450", b"221", b"354", b"421", b"552", b"535", b"000", b"999", b"-25")
WORDS = (
    *(b"", b"\0", b"caf\xe9", b"x" * 9000, b"queued as " + KIM.encode(), b"Ok " + b"9" * 200),
    *(b"5.1.1 <%s> User unknown" % KIM.encode(), b"5.7.1 Relay access denied", b"\x1b[2J"),
    *(b"Account is on probation, enabled in 9999 seconds", b"5.4.5 Daily sending quota"),
    *(b"SIZE " + b"9" * 5000, "SIZE ²".encode(), b"SIZE 0", b"SIZE -1", b"AUTH", b"SMTPUTF8"),
)
SMTP_REPLIES = st.builds(
    lambda code, words, is_long: (code + b"-mail.example\r\n") * is_long + code + b" " + words,
    st.sampled_from(CODES),
    st.sampled_from(WORDS),
    st.booleans(),
)


class ScriptedSmtp:
    def __init__(self, runner):
        self.listener = runner.run(asyncio.start_server(self._serve, "127.0.0.1", 0))
        url = f"smtp://127.0.0.1:{self.listener.sockets[0].getsockname()[1]}"
        self._adapter = Adapter(runner, {"kind": "smtp", "url": url})

    def send(self, changes, last="dot"):
        """The server hangs up after the step `last`."""
        self._replies, self._last, self.steps = USUAL | changes, last, []
        self._ended = asyncio.Event()
        result = self._adapter.send(MAIL)
        self._adapter.run(self._adapter.provider.close())
        self._adapter.run(self._ended.wait())
        return result

    async def _serve(self, reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, OSError):
            for step, answer in self._replies.items():
                if step != "greeting":
                    await reader.readuntil(b"\r\n.\r\n" if step == "dot" else b"\r\n")
                self.steps.append(step)
                writer.write(answer + b"\r\n")
                if step == self._last:
                    break
        self._ended.set()


@pytest.fixture(scope="module")
def smtp(runner):
    server = ScriptedSmtp(runner)
    with closing(server.listener):
        yield server


@examples(100)
@given(content=st.sampled_from(HTTP_REPLIES).flatmap(garbled))
def test_damaged_http_never_says_that_the_mail_was_not_sent(runner, db, content):
    async def say_and_hang_up(writer):
        writer.write(content)
        writer.close()

    async def exchange():
        async with Server(say_and_hang_up) as server:
            return await send_to(server.url)

    result = runner.run(exchange())
    assert result.outcome not in NOT_SENT
    assert result.outcome is Outcome.UNKNOWN or re.search(rb'(?s) 200\b.*"id"', content)
    assert_fit_for_the_record(db, result)


@examples(150)
@given(data=st.data())
def test_only_the_reply_to_the_dot_settles_an_smtp_mail(smtp, db, data):
    steps = st.sampled_from(["dot", "dot", *USUAL])
    changes, last = data.draw(st.dictionaries(steps, SMTP_REPLIES, min_size=1, max_size=2)), "dot"
    if data.draw(st.booleans()):
        last = data.draw(steps)
        changes[last] = data.draw(garbled(USUAL[last]))
    result = smtp.send(changes, last)

    replies = USUAL | changes
    if "data" not in smtp.steps:
        assert result.outcome in NOT_SENT
    elif "dot" not in smtp.steps:
        # The dot may have left before the adapter saw the server hang up.
        assert result.outcome is not Outcome.ACCEPTED
    elif result.outcome is not Outcome.UNKNOWN:
        code = rb"(?m)^2\d\d" if result.outcome is Outcome.ACCEPTED else rb"(?m)^[45]\d\d"
        assert re.search(code, replies["dot"])
    for address in result.bounced:
        assert b"User unknown" in replies[address.partition("@")[0]]
    assert_fit_for_the_record(db, result)


def test_a_size_that_is_no_number_sets_no_limit(smtp):
    result = smtp.send({"hello": b"250-mail.example\r\n250 SIZE " + b"9" * 5000})
    assert (result.outcome, result.provider_message_id) == ("accepted", "4ABCDEF")
