"""The events that a configuration set publishes, whichever way they arrive."""

from typing import Any

from ....outbox.message import MAX_RECIPIENTS
from ..contract import ID_TAG
from ..events import Event, Status, address_may_exist, event_from, plain_id
from ..json_reading import as_list, as_object, as_text

_HARD_BOUNCES = ("General", "NoEmail")
# Kinds of feedback report that say nothing against the mail's content.
_NO_COMPLAINTS = ("not-spam", "auth-failure")


def read_events(webhook_id: Any, record: dict[str, Any]) -> list[Event]:
    mail = as_object(record.get("mail"))
    ids = as_list(as_object(mail.get("tags")).get(ID_TAG))
    if len(ids) != 1:
        return []
    findings = _findings(record, mail)
    # Without an ID of its own, an event would pass for a repeat of the last such one.
    is_numbered = len(findings) > 1 and plain_id(webhook_id)
    events = (
        event_from(
            ids[0],
            webhook_id=f"{webhook_id}.{place}" if is_numbered else webhook_id,
            provider_message_id=mail.get("messageId"),
            **finding,
        )
        for place, finding in enumerate(findings)
    )
    return [event for event in events if event]


def _findings(record: dict[str, Any], mail: dict[str, Any]) -> list[dict[str, Any]]:
    everyone = as_list(mail.get("destination"))
    match record.get("eventType"):
        case "Send":
            return [_finding(Status.SENT, everyone, mail)]
        case "Reject":
            cause = as_object(record.get("reject")).get("reason")
            return [_finding(Status.FAILED, everyone, mail, "rejected", cause)]
        case "Rendering Failure":
            return [_finding(Status.FAILED, everyone, mail, "rendering_failure")]
        case "Delivery":
            delivery = as_object(record.get("delivery"))
            return [_finding(Status.DELIVERED, as_list(delivery.get("recipients")), delivery)]
        case "DeliveryDelay":
            delay = as_object(record.get("deliveryDelay"))
            delayed = _addresses(delay.get("delayedRecipients"))
            return [_finding(Status.DELAYED, delayed, delay, delay.get("delayType"))]
        case "Bounce":
            bounce = as_object(record.get("bounce"))
            recipients = as_list(bounce.get("bouncedRecipients")) or [{}]
            return [_bounce(bounce, as_object(one)) for one in recipients[:MAX_RECIPIENTS]]
        case "Complaint":
            return _complaint(as_object(record.get("complaint")))
        case _:
            return []


def _bounce(bounce: dict[str, Any], recipient: dict[str, Any]) -> dict[str, Any]:
    subtype = bounce.get("bounceSubType")
    is_hard = bounce.get("bounceType") == "Permanent" and subtype in _HARD_BOUNCES
    if "Suppress" in as_text(subtype) or subtype == "UnsubscribedRecipient":
        status = Status.SUPPRESSED
    elif recipient.get("action") == "delayed":
        status = Status.DELAYED
    elif is_hard and not address_may_exist(recipient.get("status")):
        # The type is the whole report's, and the status is this recipient's.
        status = Status.BOUNCED
    else:
        status = Status.SOFT_BOUNCED
    address = recipient.get("emailAddress")
    return _finding(status, [address], bounce, subtype, recipient.get("diagnosticCode"))


def _complaint(complaint: dict[str, Any]) -> list[dict[str, Any]]:
    addresses = _addresses(complaint.get("complainedRecipients"))
    if subtype := complaint.get("complaintSubType"):
        # Every subtype names a suppression list: the mail was never attempted.
        return [_finding(Status.SUPPRESSED, addresses, complaint, subtype)]
    if (kind := complaint.get("complaintFeedbackType")) in _NO_COMPLAINTS:
        return []
    # Where the mailbox provider hides who complained, SES names all recipients at that domain.
    return [_finding(Status.COMPLAINED, addresses if len(addresses) == 1 else [], complaint, kind)]


def _finding(
    status: Status, recipients: list[Any], part: dict[str, Any], code: Any = None, prose: Any = None
) -> dict[str, Any]:
    return {
        "status": status,
        "recipients": recipients,
        "occurred_at": part.get("timestamp"),
        "code": code,
        "prose": prose,
    }


def _addresses(recipients: Any) -> list[Any]:
    return [as_object(recipient).get("emailAddress") for recipient in as_list(recipients)]
