"""Each vendor's own SDK, aimed at its stand-in."""

import asyncio
import base64
import json
from email.message import EmailMessage

import boto3
import resend
import sendgrid
from botocore.config import Config
from mailgun.client import Client as MailgunClient
from mailgun.config import RetryPolicy
from postmark import ServerClient
from sendgrid.helpers import mail as sendgrid_mail

from sendonce.sandbox.provider import options

KINDS = ["resend", "ses", "postmark", "sendgrid", "mailgun"]
ID = "0198c0de-0000-7000-8000-000000000001"
SENDER, KIM = "orders@shop.example", "kim@mail.example"
SUBJECT, HTML, FILE = "Reçu", "<p>Merci</p>", b"\x00\xffpdf"
ENCODED_FILE = base64.b64encode(FILE).decode()


def aws(provider, service="sesv2", **changes):
    arguments = {
        "endpoint_url": provider.url,
        "region_name": options.SES_REGION,
        "aws_access_key_id": provider.api_key,
        "aws_secret_access_key": options.SES_SECRET_ACCESS_KEY,
        "config": Config(retries={"total_max_attempts": 1}),
    }
    return boto3.client(service, **arguments | changes)


def postmark(provider, use):
    async def run():
        async with ServerClient(provider.api_key, retries=0, base_url=provider.url) as client:
            return await use(client)

    return asyncio.run(run())


def sendgrid_api(provider):
    return sendgrid.SendGridAPIClient(provider.api_key, host=provider.url)


def mailgun(provider):
    return MailgunClient(
        auth=("api", provider.api_key),
        api_url=provider.url,
        retry_policy=RetryPolicy(max_retries=0),
    )


def mime(to=KIM, headers=None):
    message = EmailMessage()
    for name, value in {"From": SENDER, "To": to, "Subject": SUBJECT, **(headers or {})}.items():
        message[name] = value
    message.set_content(HTML, subtype="html")
    message.add_attachment(FILE, "application", "pdf", filename="a.pdf")
    return message


def send(provider, to=KIM, tag=ID, **changes):
    """Returns the provider's ID for the mail."""
    return _SENDERS[provider.kind](provider, to, tag, changes)


def _by_resend(provider, to, tag, changes):
    mail = {"from": SENDER, "to": to, "subject": SUBJECT, "html": HTML}
    mail["tags"] = [{"name": "sendonce_id", "value": tag}]
    mail["attachments"] = [{"filename": "a.pdf", "content": ENCODED_FILE}]
    return resend.Emails.send(mail | changes)["id"]


def _by_ses(provider, to, tag, changes):
    request = {
        "Content": {"Raw": {"Data": mime(to).as_bytes()}},
        "EmailTags": [{"Name": "sendonce_id", "Value": tag}],
        "ConfigurationSetName": options.SES_CONFIGURATION_SET,
    }
    return aws(provider).send_email(**request | changes)["MessageId"]


def _by_postmark(provider, to, tag, changes):
    mail = {"From": SENDER, "To": to, "Subject": SUBJECT, "HtmlBody": HTML}
    mail["Metadata"] = {"sendonce_id": tag}
    mail["Attachments"] = [{"Name": "a.pdf", "Content": ENCODED_FILE, "ContentType": "a/b"}]
    return postmark(provider, lambda client: client.outbound.send(mail | changes)).message_id


def _by_sendgrid(provider, to, tag, changes):
    mail = sendgrid_mail.Mail(SENDER, to, SUBJECT, html_content=HTML)
    mail.custom_arg = sendgrid_mail.CustomArg("sendonce_id", tag)
    mail.attachment = sendgrid_mail.Attachment(ENCODED_FILE, "a.pdf")
    return sendgrid_api(provider).send(mail.get() | changes).headers["X-Message-Id"]


def _by_mailgun(provider, to, tag, changes):
    form = {"from": SENDER, "to": to, "subject": SUBJECT, "html": HTML, "v:sendonce_id": tag}
    files = [("attachment", ("a.pdf", FILE))]
    with mailgun(provider) as sdk:
        reply = sdk.messages.create(data=form | changes, files=files, domain=options.MAILGUN_DOMAIN)
    reply.raise_for_status()
    return json.loads(reply.content)["id"].strip("<>")


_SENDERS = dict(
    zip(KINDS, [_by_resend, _by_ses, _by_postmark, _by_sendgrid, _by_mailgun], strict=True)
)
