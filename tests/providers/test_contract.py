"""What every adapter promises, each against its own stand-in."""

import socket
from types import SimpleNamespace

import pytest

from sendonce.sandbox.installation import provider_settings
from tests.providers.adapters import opened, send, verdict
from tests.providers.mail import ID


def resend_case(request):
    server = request.getfixturevalue("provider")
    return SimpleNamespace(
        server=server,
        table=provider_settings(server),
        wrong_login=provider_settings(server, api_key="re_wrong"),
        at_port=lambda port: provider_settings(server, base_url=f"http://127.0.0.1:{port}"),
        invalid="invalid",
        unverified="unverified_domain",
    )


def smtp_case(request):
    server = request.getfixturevalue("smtp")
    return SimpleNamespace(
        server=server,
        table=server.settings(),
        wrong_login=server.settings(url=f"smtp://sandbox:wrong@127.0.0.1:{server.port}"),
        at_port=lambda port: server.settings(url=f"smtp://127.0.0.1:{port}"),
        invalid="recipient_5xx",
        unverified="sender_5xx",
    )


@pytest.fixture(params=[resend_case, smtp_case])
def case(request):
    return request.param(request)


def test_acceptance_names_the_providers_id(case):
    result = send(case.table)
    [row] = case.server.ledger()
    assert (result.outcome, result.provider_message_id, result.refused) == ("accepted", row.id, ())
    assert (row.notification_id, row.to) == (ID, ["kim@mail.example"])


@pytest.mark.parametrize(
    ("fault", "reason"), [("accept_then_drop", "connection_lost"), ("accept_then_hang", "timeout")]
)
def test_a_lost_reply_is_unknown_and_not_repeated(case, fault, reason):
    case.server.inject(fault)
    assert verdict(send(case.table, timeout=1.5)) == ("unknown", reason)
    assert case.server.accepted_count() == 1


def test_refusals_send_nothing_and_leave_the_adapter_usable(case):
    expected = {
        "rate_limit": ("throttled", False),
        "daily_quota": ("blocked", False),
        case.unverified: ("blocked", True),
        case.invalid: ("permanent", False),
    }
    with opened(case.table) as adapter:
        for fault, meaning in expected.items():
            case.server.inject(fault)
            result = adapter.send()
            assert (result.outcome, result.blamed == "domain") == meaning
            assert result.reason.isidentifier()
            assert result.note
        assert case.server.accepted_count() == 0
        assert adapter.send().outcome == "accepted"


def test_a_refused_connection_is_not_sent(case):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with opened(case.at_port(closed.getsockname()[1])) as adapter:
            for result in (adapter.send(), adapter.check()):
                assert verdict(result) == ("transient", "connect_failed")


def test_a_wrong_credential_blocks_and_a_check_sends_nothing(case):
    with opened(case.table) as good, opened(case.wrong_login) as bad:
        assert good.check() is None
        assert bad.check().outcome == bad.send().outcome == "blocked"
        assert good.provider.fingerprint != bad.provider.fingerprint
    assert case.server.accepted_count() == 0


def test_a_key_window_is_claimed_only_where_a_repeat_is_safe(case):
    with opened(case.table) as adapter:
        adapter.send()
        adapter.send()
        assert case.server.accepted_count() == (1 if adapter.provider.key_window_seconds else 2)
