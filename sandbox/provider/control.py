"""The control API under /_sandbox/."""

from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from .account import Account
from .faults import Injection
from .options import Options
from .replies import Reply, as_json, success
from .service import Call, Service
from .webhooks import Release


class _ClockStep(BaseModel):
    seconds: float = Field(ge=0, allow_inf_nan=False)


class _SmtpMail(BaseModel):
    id: str
    sender: str
    to: list[str]
    mime: Base64Bytes


class Control:
    def __init__(self, service: Service, options: Options) -> None:
        self._service = service
        self._initial_options = options
        self.account = Account(service, options)

    async def report(self, call: Call) -> Reply:
        account, ledger, query = self.account, self.account.ledger, call.request.query
        match call.request.match_info["name"]:
            case "ledger":
                document = (
                    ledger.with_bodies() if query.get("bodies") == "true" else ledger.accepted
                )
            case "copies":
                document = [(row.id, row.notification_id, row.at) for row in ledger.accepted]
            case "strikes":
                document = account.injections.struck_at
            case "requests":
                document = ledger.requests
            case "counts":
                document = {
                    "accepted": len(ledger.accepted),
                    "requests": len(ledger.requests),
                    "throttled": account.throttled_count,
                    "lookups": account.lookup_count,
                    "confirmations": self._service.confirmation_count(),
                }
            case "webhooks":
                document = dict(account.webhooks.counts)
            case "options":
                document = account.options.model_dump()
            case "event-settings":
                queue = query.get("queue") == "true"
                document = self._service.event_settings(account.options, queue)
            case _:
                return self._service.not_found
        return success(document)

    async def command(self, call: Call) -> Reply:
        try:
            return self._obey(call.request.match_info["name"], call.body)
        except ValidationError as error:
            message = "; ".join(
                f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}"
                for problem in error.errors()
            )
        except ValueError as error:
            message = str(error)
        return Reply(422, as_json({"message": message}))

    def _obey(self, name: str, body: bytes) -> Reply:
        account = self.account
        match name:
            case "inject":
                account.inject(Injection.model_validate_json(body))
            case "clear-faults":
                account.injections.clear()
                account.release()
            case "release":
                account.release()
            case "configure":
                self._configure(Options.model_validate_json(body))
            case "advance-clock":
                account.keys.advance_clock(_ClockStep.model_validate_json(body).seconds)
            case "release-webhooks":
                account.webhooks.release(Release.model_validate_json(body), account.options)
            case "request-subscription":
                account.webhooks.request_subscription(account.options)
            case "smtp-mail":
                mail = _SmtpMail.model_validate_json(body)
                account.tell_of_smtp_mail(mail.id, mail.sender, mail.to, mail.mime)
            case "reset":
                account.webhooks.abandon()
                account.release()
                self._service.reset()
                self.account = Account(self._service, self._initial_options)
            case _:
                return self._service.not_found
        return success({})

    def _configure(self, changes: Options) -> None:
        if "kind" in changes.model_fields_set:
            raise ValueError("kind: It is chosen at start.")
        options = self.account.options.model_copy(update=changes.model_dump(exclude_unset=True))
        self._service.check_options(options)
        self.account.options = options
