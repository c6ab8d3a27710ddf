"""One notification's page."""

from starlette.responses import Response

from ...operations.support.notifications import read_story
from ...operations.support.timeline import steps_of
from ...operations.typed import linked_mail
from .refusals import Refusal
from .rendering import mail_link
from .suppressions import lift_link
from .visits import Pages, Visit

pages = Pages()


@pages.page("GET", "/notifications/{id:uuid}")
def notification(visit: Visit) -> Response:
    _, asked = linked_mail(visit.address())
    story = read_story(visit.connection, visit.request.path_params["id"], asked)
    if story is None:
        raise no_such_mail()
    mail, lead = story.mail, story.lead
    here = mail_link({"id": mail["id"], "recipient_number": lead.number})
    return visit.show(
        "notification",
        story=story,
        mail=mail,
        steps=steps_of(mail["timeline"]),
        lift=lift_link(visit, mail["tenant"], lead.address_hash, here),
    )


def no_such_mail() -> Refusal:
    return Refusal(404, "No mail has this ID", "Retention may have removed it.")
