"""Each cause of waiting that admin/waits.sql gives: its scope, its words and its fix."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

HELD_MAIL = "Mail is held back, because the database was restored or replaced"
HOW_TO_RELEASE = (
    "It may have been sent already. If commits may be missing, run `sendonce setup "
    "--after-restore`. If you know that none is, run `sendonce setup --nothing-lost`."
)

Scope = Literal[
    "installation", "stream", "worker", "policy", "tenant", "domain", "credential", "provider"
]


class Nature(Enum):
    HARMLESS = auto()  # Its mail is never late.
    ORDINARY = auto()  # A concern only once its mail is late.
    CHOSEN = auto()  # An operator wants it so, and only urgent mail is late for it.
    FAULT = auto()  # A concern as soon as mail waits for it.


@dataclass(frozen=True)
class Cause:
    scope: Scope
    nature: Nature
    # With {name}, {provider} and {reason}. In a fix, the name is quoted for a shell.
    what: str
    fix: str


_NOTHING = "Nothing needs doing."
_NEW_KEY = (
    "Put a valid credential under [providers.{provider}] or in its secret file. Workers pick it "
    "up without a restart."
)
_QUOTA = "Raise the quota at the provider, or wait for it to renew. Mail then goes by itself."
_ACCOUNT = "Ask the provider to let the account send again. Mail then goes by itself."
_ADD_PROVIDER = "Add the provider to the workers' settings, or change the route with "

CAUSES = {
    "scheduled": Cause("installation", Nature.HARMLESS, "Its send time has not come", _NOTHING),
    "recipient_limit": Cause(
        "tenant",
        Nature.HARMLESS,
        "A recipient of the tenant {name} has had as much mail as the policy allows",
        "It goes by itself once the limit has room.",
    ),
    "proof": Cause(
        "provider",
        Nature.HARMLESS,
        "It may have been sent, and proof is being sought at {name}",
        "Wait. If none is found, it becomes a dead letter for you to decide.",
    ),
    "sending": Cause("installation", Nature.ORDINARY, "A worker is sending it now", _NOTHING),
    "stream": Cause(
        "stream",
        Nature.ORDINARY,
        "The stream has not brought it to a worker yet",
        "If this lasts, run `sendonce doctor` to check the stream, or add workers.",
    ),
    "worker": Cause(
        "installation",
        Nature.ORDINARY,
        "It is in line for a free worker",
        "If this lasts, add workers, or raise their `concurrency` or the provider's `connections`.",
    ),
    "interrupted": Cause(
        "installation",
        Nature.ORDINARY,
        "The worker that held it died, froze or lost the database",
        "It is tried again by itself. If this lasts, read the workers' and the database's logs.",
    ),
    "no_worker": Cause(
        "installation", Nature.FAULT, "No worker is running", "Start one with `sendonce worker`."
    ),
    "restore": Cause("installation", Nature.ORDINARY, HELD_MAIL, HOW_TO_RELEASE),
    "all_paused": Cause(
        "installation",
        Nature.CHOSEN,
        "All tenants are paused",
        "Run `sendonce resume --tenant '*'`. Paused mail can expire.",
    ),
    "tenant_paused": Cause(
        "tenant",
        Nature.CHOSEN,
        "The tenant {name} is paused",
        "Run `sendonce resume --tenant {name}`. Paused mail can expire.",
    ),
    "daily_cap": Cause(
        "tenant",
        Nature.CHOSEN,
        "The tenant {name} has used its daily cap",
        "Raise it with `sendonce tenant set {name} --daily-cap N`, or wait for midnight UTC.",
    ),
    "tenant_rate": Cause(
        "tenant",
        Nature.CHOSEN,
        "The tenant {name} is sending at its own rate",
        "If that is too slow, raise it with `sendonce tenant set {name} --rate N`.",
    ),
    "no_provider": Cause(
        "tenant",
        Nature.FAULT,
        "The tenant {name} is routed to {provider}, which no running worker has",
        _ADD_PROVIDER + "`sendonce tenant set {name} --route NAME`.",
    ),
    "default_route": Cause(
        "installation",
        Nature.FAULT,
        "The default route names {provider}, which no running worker has",
        _ADD_PROVIDER + "`sendonce tenant set '*' --route NAME`.",
    ),
    "policy_route": Cause(
        "policy",
        Nature.FAULT,
        "The policy {name} is routed to {provider}, which no running worker has",
        _ADD_PROVIDER + "`sendonce policy set {name} --route NAME`.",
    ),
    "credential_gone": Cause(
        "credential",
        Nature.FAULT,
        "Mail in doubt needs an earlier credential of {name}, which no running worker has",
        "Run a worker with that credential, or decide about the mail once it is a dead letter.",
    ),
    "provider_paused": Cause(
        "provider",
        Nature.CHOSEN,
        "The provider {name} is paused by an operator",
        "Run `sendonce resume --provider {name}`. Paused mail can expire.",
    ),
    "credential": Cause(
        "credential",
        Nature.FAULT,
        "The provider {name} refuses the credential or the account ({reason})",
        "Check the settings under [providers.{provider}], and the account at the provider. "
        "Workers pick up changed settings without a restart.",
    ),
    "outage": Cause(
        "provider",
        Nature.FAULT,
        "The provider {name} is failing ({reason})",
        "Check the provider's status page, the network and `timeout_seconds`. Mail goes by itself "
        "once the provider answers.",
    ),
    "throttled": Cause(
        "provider",
        Nature.ORDINARY,
        "The provider {name} asks for a slower pace",
        "Ask it for a higher limit, or match its limit with "
        "`sendonce provider set {name} --rate N`.",
    ),
    "domain": Cause(
        "domain",
        Nature.FAULT,
        "The provider {provider} refuses the sender domain {name} ({reason})",
        "Verify the domain at the provider. Its mail then goes by itself.",
    ),
    "cut_off": Cause(
        "provider",
        Nature.FAULT,
        "No worker can connect to the provider {name}",
        "Check the address under [providers.{provider}], and the workers' DNS, proxy and firewall.",
    ),
    "retry": Cause(
        "provider",
        Nature.ORDINARY,
        "An attempt at {name} failed ({reason}), and will be repeated",
        "It is tried again by itself. If this lasts, check the provider's status page.",
    ),
    "provider_rate": Cause(
        "provider",
        Nature.ORDINARY,
        "The provider {name} is used at its full rate",
        "If its plan allows more, run `sendonce provider set {name} --rate N`. Otherwise slow the "
        "busiest tenant with `sendonce tenant set`.",
    ),
    "access_check": Cause(
        "installation",
        Nature.FAULT,
        "The application's access check gives no decision ({reason})",
        "Check `url` and `secret` under [access] in the workers' settings, and the endpoint.",
    ),
    "attachment_store": Cause(
        "installation",
        Nature.FAULT,
        "The attachment store does not give out files ({reason})",
        "Check [attachments] in the workers' settings, and the store.",
    ),
    "renderer": Cause(
        "installation",
        Nature.FAULT,
        "Templates are not being rendered ({reason})",
        "Look for a slow template in the workers' logs, and check their memory and CPU.",
    ),
}

# These can fail for one tenant alone.
SERVICES = ("access_check", "attachment_store", "renderer")

# What mends a refused credential, where its reason tells.
CREDENTIAL_FIXES = {
    **dict.fromkeys(("bad_api_key", "login_failed", "login_refused", "login_expired"), _NEW_KEY),
    **dict.fromkeys(("daily_quota", "monthly_quota", "no_credits", "limit_exceeded"), _QUOTA),
    **dict.fromkeys(("account_suspended", "sending_paused", "sending_disabled"), _ACCOUNT),
    "unverified_key_domain": "Verify the domain that the key belongs to, at the provider.",
    "wrong_endpoint": "Correct the address under [providers.{provider}].",
    "wrong_clock": "Set the clock of the workers' machines right.",
}
