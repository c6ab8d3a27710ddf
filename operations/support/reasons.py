"""Reason codes in plain words, and what to do about those of dead letters."""

# Each can follow a colon. A code that is not here, such as a provider's, is read as it stands.
_REASONS = {
    "access_revoked": "the application no longer allows it",
    "age_exhausted": "it failed for too long",
    "attempts_exhausted": "every attempt failed",
    "cancelled_by_application": "the application cancelled it",
    "database_changed": "the database may have gone back in time",
    "database_interrupted": "the database failed before anything was sent",
    "deadline_passed": "its expiry came first",
    "discarded": "an operator discarded it",
    "general": "the provider gave no cause",
    "larger_than_claimed": "it turned out to need a longer lease",
    "lease_expired": "its worker died or froze",
    "lease_too_short": "its worker had too little time left for a request",
    "marked_sent": "an operator marked it as sent",
    "original_delivered": "the mail that it is a copy of arrived after all",
    "outcome_unknown": "no clear answer came from the provider",
    "quarantine_expired": "nobody decided about it in time",
    "recipient_erased": "a recipient's data was erased",
    "recipient_limit": "a recipient has had as much mail as the policy allows",
    "recipient_not_allowed": "the settings allow no mail to one of its recipients",
    "replaced": "the application replaced it with a newer mail",
    "rescheduled": "the application moved it to a later time",
    "waiting_for_budget": "it was prepared, and then found no budget",
}
ADVICE = {
    "outcome_unknown": "It may have been sent. Look for it at the provider before you replay.",
    "attempts_exhausted": "Every attempt failed. Replay once the provider is well.",
    "age_exhausted": "It failed for too long. Replay once the provider is well.",
    "invalid_recipient": "A replay goes to the same address, so this is usually discarded.",
    "workers_lost": "Four workers died while they held it. Look at their logs before you replay.",
    "not_recordable": "The database refused to store what became of it. Look at its log.",
    "provider_removed": "Put its provider back in the settings, then replay.",
    "template_failed": "Push a fix, then run `sendonce dlq replay --newest-template`.",
}


def plain(code: str) -> str:
    return code.replace("_", " ")


def in_words(reason: str) -> str:
    return _REASONS.get(reason) or plain(reason)
