"""Each provider's events, and the requests that carry them, signed as the provider would."""

import base64
import hmac
import time
import uuid
from types import SimpleNamespace

from sendonce.outbox.signatures import signature, signing_key
from tests.fuzz.mutations import KIM, Raw
from tests.fuzz.scripted import NOWHERE, SECRET, TABLES
from tests.providers import test_sendgrid_events as sendgrid
from tests.providers import test_ses_events as ses

MOMENT = "2030-01-31T09:00:00Z"
PROSE = f"550 5.1.1 <{KIM}> is unknown"
SVIX_SECRET = "whsec_" + base64.b64encode(2 * SECRET.encode()).decode()

_EVENT_KEYS = {
    "resend": {"webhook_secret": SVIX_SECRET},
    "postmark": {"webhook_secret": SECRET},
    "mailgun": {"webhook_secret": SECRET},
    "sendgrid": {"webhook_secret": sendgrid.public(sendgrid.KEY)},
    "ses": {"topic_arn": ses.TOPIC, "sns_url": NOWHERE, "events_queue_url": f"{NOWHERE}/1/mail"},
}
PROVIDERS = {kind: table | _EVENT_KEYS[kind] for kind, table in TABLES.items()}


def samples(kind, mail, prose=PROSE):
    """A hard bounce comes first. Each has one length for any mail, as the draws depend on it."""
    tags, unique = {"sendonce_id": mail}, uuid.UUID(mail)
    if kind == "resend":
        data = {"email_id": "m-1", "to": [KIM], "tags": tags}
        bounce = {"type": "Permanent", "subType": "General", "message": prose}
        return [
            {"type": "email.bounced", "created_at": MOMENT, "data": data | {"bounce": bounce}},
            {"type": "email.failed", "data": data | {"failed": {"reason": "quota"}}},
        ]
    if kind == "postmark":
        common = {"MessageID": "m-1", "Metadata": tags}
        bounce = {"Type": "HardBounce", "Email": KIM, "BouncedAt": MOMENT, "Details": prose}
        return [
            common | {"RecordType": "Bounce", "ID": 10**18 + unique.int % 10**18} | bounce,
            common | {"RecordType": "Delivery", "Recipient": KIM, "DeliveredAt": MOMENT},
        ]
    if kind == "mailgun":
        common = {"recipient": KIM, "timestamp": 1_896_080_400.5, "user-variables": tags}
        bounce = {"severity": "permanent", "reason": "bounce"}
        delivery = {"delivery-status": {"message": prose, "enhanced-code": "5.1.1"}}
        return [
            common | {"event": "failed"} | bounce | delivery,
            common | {"event": "complained", "message": {"headers": {"message-id": KIM}}},
        ]
    if kind == "sendgrid":
        common = tags | {"email": KIM, "timestamp": 1_896_080_400, "sg_message_id": "m-1.a"}
        bounce = {"type": "bounce", "status": "5.1.1", "bounce_classification": "Invalid Address"}
        return [
            common | {"event": "bounce", "sg_event_id": unique.hex, "reason": prose} | bounce,
            common | {"event": "dropped", "reason": "Bounced Address"},
        ]
    about = {"mail": {"messageId": "m-1", "destination": [KIM], "tags": {"sendonce_id": [mail]}}}
    recipients = [{"emailAddress": KIM, "status": "5.1.1", "diagnosticCode": prose}]
    bounce = {"bounceType": "Permanent", "bounceSubType": "General", "timestamp": MOMENT}
    complaint = {"complainedRecipients": recipients, "complaintFeedbackType": "abuse"}
    return [
        about | {"eventType": "Bounce", "bounce": bounce | {"bouncedRecipients": recipients}},
        about | {"eventType": "Complaint", "complaint": complaint},
        about | {"eventType": "Reject", "reject": {"reason": prose}},
    ]


def signed(kind, content, is_forged=False):
    """The headers and the body, as a value for `written`, that carry one event's bytes."""
    secret = "not-the-secret-at-all" if is_forged else SECRET
    unique, now = uuid.uuid4().hex, str(int(time.time()))
    if kind == "resend":
        key = secret.encode() if is_forged else signing_key(SVIX_SECRET)
        proof = signature(key, unique, now, content)
        return {"svix-id": unique, "svix-timestamp": now, "svix-signature": proof}, Raw(content)
    if kind == "postmark":
        login = base64.b64encode(f"anyone:{secret}".encode()).decode()
        return {"authorization": f"Basic {login}"}, Raw(content)
    if kind == "mailgun":
        proof = hmac.digest(secret.encode(), (now + unique).encode(), "sha256").hex()
        block = {"timestamp": now, "token": unique, "signature": proof}
        return {}, {"signature": block, "event-data": Raw(content)}
    if kind == "sendgrid":
        key = sendgrid.OTHER_KEY if is_forged else sendgrid.KEY
        headers, body = sendgrid.signed(b"[%s]" % content, key)
        return headers, Raw(body)
    text = content.decode(errors="replace")
    sns = SimpleNamespace(url=NOWHERE)
    envelope = ses.envelope(sns, MessageId=unique, Message="{}" if is_forged else text)
    return {}, envelope | {"Message": text}
