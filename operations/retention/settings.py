"""How long each class of data is kept."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Days = Annotated[float, Field(gt=0, le=36_500)]


class RetentionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    content_days: Annotated[float, Field(ge=0, le=36_500)] = 7
    attachment_days: Days = 7
    quarantine_days: Days = 30
    evidence_days: Days = 90
    webhook_days: Days = 3
    outbox_hours: Annotated[float, Field(ge=0, le=8760)] = 1

    @property
    def periods(self) -> dict[str, timedelta]:
        """By the names that `retain()` in store/sql/admin/retention.sql knows."""
        return {
            "quarantine": timedelta(self.quarantine_days),
            "content": timedelta(self.content_days),
            "attachments": timedelta(self.attachment_days),
            "evidence": timedelta(self.evidence_days),
            "decisions": timedelta(self.evidence_days),
            "outbox": timedelta(hours=self.outbox_hours),
            "unreadable_records": timedelta(self.quarantine_days),
            # A signed event can be repeated for over a day, and only its ID stops a replay.
            "webhook_ids": timedelta(max(self.webhook_days, 2)),
            "recipient_uses": timedelta(0),
            # Reports look back a day.
            "activity": timedelta(hours=25),
        }

    @model_validator(mode="after")
    def _evidence_goes_last(self) -> Self:
        if self.evidence_days < max(self.content_days, self.attachment_days):
            raise ValueError("evidence_days must be at least content_days and attachment_days")
        return self
